//! A reply that the mock can encode in any protocol.

use serde_json::Value;

/// The content of a reply. In every protocol, its usage is 7 input tokens, 4 of them cached, and 5 output tokens, 3 of
/// them for reasoning.
#[derive(Clone, Debug)]
pub(crate) struct MockReply {
    pub(super) blocks: Vec<MockBlock>,
    /// The protocol's own name for the finish reason. The default is the reason of a successful reply.
    pub(super) finish_reason: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum MockBlock {
    Text(String),
    /// Reasoning, with a signature in the protocols that have one.
    Reasoning(String),
    Call {
        id: String,
        name: String,
        arguments: Value,
    },
    /// A call of a tool that the provider runs. Chat Completions has no such block, and omits it.
    HostedTool,
}

impl MockReply {
    pub(crate) fn new(blocks: impl IntoIterator<Item = MockBlock>) -> Self {
        Self { blocks: blocks.into_iter().collect(), finish_reason: None }
    }

    pub(crate) fn with_finish_reason(self, reason: &str) -> Self {
        Self { finish_reason: Some(reason.to_owned()), ..self }
    }

    pub(super) fn has_calls(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, MockBlock::Call { .. }))
    }

    /// Returns the explicit finish reason, or else the protocol's reason for an answer or for tool calls.
    pub(super) fn select_finish_reason<'a>(&'a self, answer_reason: &'a str, call_reason: &'a str) -> &'a str {
        self.finish_reason.as_deref().unwrap_or(if self.has_calls() { call_reason } else { answer_reason })
    }
}

impl MockBlock {
    pub(crate) fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub(crate) fn reasoning(text: &str) -> Self {
        Self::Reasoning(text.to_owned())
    }

    pub(crate) fn call(id: &str, name: &str, arguments: Value) -> Self {
        Self::Call { id: id.to_owned(), name: name.to_owned(), arguments }
    }
}

/// Splits `text` into two deltas.
pub(super) fn split_into_deltas(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
