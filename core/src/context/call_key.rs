//! The keys that match the calls of a replayed task to their stored results.

use smol_str::{SmolStr, format_smolstr};

/// A kind of call whose result is stored with its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CallKind {
    Interrupt,
    DurableTask,
    Subgraph,
    RetryScope,
    /// A call of [`keep`](crate::TaskContext::keep) after the task has paused.
    PausedFallback,
}

/// Returns the key of call number `ordinal`, counted from 1, of this `kind` and `name`.
///
/// `parent_key` is the key of the durable task or retry scope that contains the call, or empty. The text of a key is part
/// of the stored format.
pub(crate) fn format_call_key(parent_key: &str, kind: CallKind, ordinal: u32, name: &str) -> SmolStr {
    // The length prefix prevents a name from being mistaken for a name followed by a nested key.
    format_smolstr!("{parent_key}{}{ordinal:04}.{}:{name}", kind.letter(), name.len())
}

/// Like [`format_call_key`], for a call whose `identity` includes a fingerprint of its key, payload or input.
///
/// Its letter is in upper case, so that no name can imitate an identity.
pub(super) fn format_identity_key(parent_key: &str, kind: CallKind, ordinal: u32, identity: &str) -> SmolStr {
    format_smolstr!("{parent_key}{}{ordinal:04}.{}:{identity}", kind.letter().to_ascii_uppercase(), identity.len())
}

/// If `key` belongs to a call of this `kind` made directly under `parent_key`, returns its name or identity.
pub(super) fn parse_direct_call<'a>(key: &'a str, parent_key: &str, kind: CallKind) -> Option<&'a str> {
    let rest =
        key.strip_prefix(parent_key)?.strip_prefix(|letter: char| letter.eq_ignore_ascii_case(&kind.letter()))?;
    let (length, name) = rest.split_once('.')?.1.split_once(':')?;
    (length.parse() == Ok(name.len())).then_some(name)
}

/// If `key` belongs to an interrupt, returns it without the fingerprint of the payload.
pub(super) fn strip_payload_fingerprint(key: &str) -> Option<&str> {
    let (prefix, _) = key.rsplit_once(':')?;
    let letter_and_parent = prefix.strip_suffix(".32")?.trim_end_matches(|digit: char| digit.is_ascii_digit());
    letter_and_parent.ends_with('Q').then_some(prefix)
}

impl CallKind {
    fn letter(self) -> char {
        match self {
            Self::Interrupt => 'q',
            Self::DurableTask => 't',
            Self::Subgraph => 'g',
            Self::RetryScope => 's',
            Self::PausedFallback => 'a',
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_have_their_stored_text() {
        let cases = [
            ("", CallKind::Interrupt, 1, "", "q0001.0:"),
            ("", CallKind::DurableTask, 2, "charge", "t0002.6:charge"),
            ("", CallKind::Subgraph, 12_345, "é", "g12345.2:é"),
            ("", CallKind::RetryScope, 1, "order", "s0001.5:order"),
            ("t0001.1:a", CallKind::PausedFallback, 1, "", "t0001.1:aa0001.0:"),
        ];
        for (parent_key, kind, ordinal, name, expected) in cases {
            assert_eq!(format_call_key(parent_key, kind, ordinal, name), expected);
        }
        assert_eq!(format_identity_key("t0001.1:a", CallKind::DurableTask, 1, "b#00ff"), "t0001.1:aT0001.6:b#00ff");
    }

    #[test]
    fn name_cannot_imitate_a_nested_key() {
        let parent_key = format_call_key("", CallKind::DurableTask, 1, "a");
        let nested_key = format_call_key(&parent_key, CallKind::DurableTask, 1, "b");
        assert_ne!(format_call_key("", CallKind::DurableTask, 1, "at0001.1:b"), nested_key);
    }

    #[test]
    fn only_direct_calls_of_the_kind_are_parsed() {
        let cases = [
            ("Q0001.2:ab", "", Some("ab")),
            ("q0002.0:", "", Some("")),
            ("t0001.1:aQ0001.2:ab", "t0001.1:a", Some("ab")),
            ("t0001.1:aQ0001.2:ab", "", None),
            ("Q0001.2:ab", "t0001.1:a", None),
        ];
        for (key, parent_key, expected) in cases {
            assert_eq!(parse_direct_call(key, parent_key, CallKind::Interrupt), expected, "{key}");
        }
    }
}
