//! Ids for messages and tool calls.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Serialize, Serializer};
use smol_str::SmolStr;
use superstep_core::state::Volatile;

/// The characters at [`MARKER_RANGE`] of every generated id, which distinguish it from an id that a caller chose.
const MARKER: &str = "-ss-";
/// The range of the base64 id that contains the UUID's version and variant bits. The rest has 104 random bits.
const MARKER_RANGE: std::ops::Range<usize> = 8..12;
const ID_LEN: usize = 22;

/// Returns a random id of 22 URL-safe characters. That is short enough for `SmolStr` to store inline, and every
/// provider accepts these characters in a tool call id.
pub(crate) fn generate_id() -> SmolStr {
    let mut id = URL_SAFE_NO_PAD.encode(uuid::Uuid::new_v4());
    id.replace_range(MARKER_RANGE, MARKER);
    SmolStr::new(id)
}

/// Serializes `id`. A generated id differs each time that a node runs, so it is excluded from fingerprints.
pub(super) fn serialize_id<S: Serializer>(id: &str, serializer: S) -> Result<S::Ok, S::Error> {
    let random_part = id.strip_prefix("call_").unwrap_or(id);
    if random_part.len() == ID_LEN && random_part.get(MARKER_RANGE) == Some(MARKER) {
        Volatile(id).serialize(serializer)
    } else {
        serializer.serialize_str(id)
    }
}

pub(super) fn serialize_optional_id<S: Serializer>(id: &Option<SmolStr>, serializer: S) -> Result<S::Ok, S::Error> {
    match id {
        Some(id) => serialize_id(id, serializer),
        None => serializer.serialize_none(),
    }
}

#[cfg(test)]
mod tests {
    use superstep_core::{Edit, Update};

    use crate::{Message, MessagesState, MessagesStateUpdate, ToolCall};

    fn build_conversation() -> MessagesStateUpdate {
        let call = ToolCall::raw("search", "{}");
        let result = Message::tool(&call.id, "found");
        MessagesState::update().messages([Message::user("hi"), call.into(), result])
    }

    #[test]
    fn fingerprint_ignores_generated_ids_before_and_after_a_reload() {
        let reloaded = MessagesStateUpdate::decode(&build_conversation().encode().unwrap()).unwrap();
        assert_eq!(reloaded.fingerprint().unwrap(), build_conversation().fingerprint().unwrap());
    }

    #[test]
    fn fingerprint_includes_chosen_and_removed_ids() {
        let compute_digest = |edit: Edit<Message>| MessagesState::update().messages([edit]).fingerprint().unwrap();
        let build_put = |id| Edit::Put(Message::user("hi").with_id(id));
        assert_ne!(compute_digest(build_put("a")), compute_digest(build_put("b")));
        let build_removal = || Edit::remove(super::generate_id());
        assert_ne!(compute_digest(build_removal()), compute_digest(build_removal()));
    }
}
