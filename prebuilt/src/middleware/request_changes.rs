//! Identifies a model request by what `wrap_model` hooks changed in it.
//!
//! The rest of the request is not part of its identity. It is equal for all calls of a step, but may differ when the
//! step runs again, for example because the prompt contains the time.

use std::{ptr, sync::Arc};

use superstep_checkpoint::value::{ValueError, fingerprint};
use superstep_model::{ChatModel, ChatRequest, Messages, ToolChoice};
use uuid::Uuid;

use super::requests::ModelRequest;

/// The fingerprints of the changed parts of a request. Their order and content are part of the stored format.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct RequestChanges {
    model: Option<Uuid>,
    system: Option<Uuid>,
    messages: Option<Uuid>,
    options: Option<Uuid>,
}

/// A request as a hook received it.
pub(super) struct ReceivedRequest {
    model: Arc<dyn ChatModel>,
    chat: ChatRequest,
}

impl ReceivedRequest {
    pub(super) fn new<S, C>(request: &ModelRequest<S, C>) -> Self {
        Self { model: request.model.clone(), chat: request.chat.clone() }
    }

    /// Returns the parts of `request` that differ from this request.
    pub(super) fn find_changes<S, C>(&self, request: &ModelRequest<S, C>) -> Result<RequestChanges, ValueError> {
        let ModelRequest { model, chat, .. } = request;
        let mut changes = RequestChanges::default();
        if !Arc::ptr_eq(model, &self.model) {
            changes.model = Some(fingerprint(&(model.provider(), model.name()))?);
        }
        if chat.system != self.chat.system {
            changes.system = Some(fingerprint(&chat.system.as_deref())?);
        }
        if !has_same_messages(&chat.messages, &self.chat.messages) {
            changes.messages = Some(fingerprint(&chat.messages)?);
        }
        let options = collect_options(chat);
        if options != collect_options(&self.chat) {
            changes.options = Some(fingerprint(&options)?);
        }
        Ok(changes)
    }
}

impl RequestChanges {
    /// Adds the changes of an inner hook, which replace those to the same part.
    pub(super) fn merge(self, inner: Self) -> Self {
        Self {
            model: inner.model.or(self.model),
            system: inner.system.or(self.system),
            messages: inner.messages.or(self.messages),
            options: inner.options.or(self.options),
        }
    }

    /// Returns the id of a request with these changes, which is nil if there are none.
    pub(super) fn compute_request_id(self) -> Uuid {
        if self == Self::default() {
            return Uuid::nil();
        }
        let parts = [self.model, self.system, self.messages, self.options];
        Uuid::new_v5(&Uuid::nil(), parts.map(|part| part.unwrap_or_default().into_bytes()).as_flattened())
    }
}

fn has_same_messages(left: &Messages, right: &Messages) -> bool {
    left.len() == right.len()
        && left.iter().zip(right.iter()).all(|(left, right)| ptr::eq(left, right) || left == right)
}

fn collect_options(chat: &ChatRequest) -> impl PartialEq + serde::Serialize {
    let tool_names: Vec<&str> = chat.tools.iter().map(|tool| tool.name.as_str()).collect();
    let tool_choice = match &chat.tool_choice {
        ToolChoice::None => ("none", ""),
        ToolChoice::Required => ("required", ""),
        ToolChoice::Tool(name) => ("tool", name.as_str()),
        _ => ("auto", ""),
    };
    let schema = chat.response_schema.as_ref().map(|response_schema| &response_schema.schema);
    let sampling = (chat.temperature, chat.top_p, chat.max_tokens, &chat.stop, chat.reasoning_effort);
    (tool_names, tool_choice, schema, sampling, &chat.extra)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The id is part of stored call keys. If this test fails, fix the code; never change the expected id.
    #[test]
    fn request_id_is_stable_and_has_the_innermost_change_of_each_part() {
        let create_part = |number| Some(Uuid::from_u128(number));
        let outer = RequestChanges { model: create_part(1), system: create_part(9), ..RequestChanges::default() };
        let inner = RequestChanges { system: create_part(2), options: create_part(4), ..RequestChanges::default() };
        assert_eq!(outer.merge(inner).compute_request_id().to_string(), "100b9557-38e4-506c-bcd4-a9b216ef9d07");
    }
}
