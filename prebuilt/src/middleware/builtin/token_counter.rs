//! Counts tokens, to find the window of recent messages that fits in a token budget.

use std::{fmt, sync::Arc};

use superstep_model::{Message, Messages, Role};

use crate::history::is_result;

const BYTES_PER_TOKEN: usize = 4;
const OVERHEAD_TOKENS_PER_MESSAGE: usize = 4;
const TOKENS_PER_MEDIA_PART: usize = 1000;

/// Estimates the number of tokens in `message` without a tokenizer.
///
/// The estimate is 1 token for every 4 bytes of text, tool calls and reasoning, plus 4 tokens for the message itself
/// and 1,000 for each image or file.
pub fn estimate_tokens(message: &Message) -> usize {
    let call_bytes: usize = message.tool_calls().iter().map(|call| call.name.len() + call.arguments.len()).sum();
    let reasoning_bytes: usize = message.reasoning().iter().map(|block| block.text.len()).sum();
    let text_tokens = (message.text().len() + call_bytes + reasoning_bytes).div_ceil(BYTES_PER_TOKEN);
    let media_tokens = TOKENS_PER_MEDIA_PART * message.content().media().count();
    OVERHEAD_TOKENS_PER_MESSAGE + text_tokens + media_tokens
}

/// A function that returns the number of tokens in a message. The default is [`estimate_tokens`].
#[derive(Clone)]
pub(super) struct TokenCounter(Arc<dyn Fn(&Message) -> usize + Send + Sync>);

impl TokenCounter {
    pub(super) fn new(count_tokens: impl Fn(&Message) -> usize + Send + Sync + 'static) -> Self {
        Self(Arc::new(count_tokens))
    }

    pub(super) fn count_tokens(&self, message: &Message) -> usize {
        (self.0)(message)
    }

    /// Returns the smallest index, at least `min_index`, from which the rest of `messages` fits in `max_tokens`.
    ///
    /// The window never starts at a tool result, which would separate the result from its call. It always contains the
    /// newest message, and the call if that message is a result, even if they exceed `max_tokens`.
    pub(super) fn find_window_start(&self, messages: &Messages, min_index: usize, max_tokens: usize) -> usize {
        let mut window_start = None;
        let mut token_count = 0_usize;
        for (index, message) in (min_index..messages.len()).rev().zip(messages.iter().rev()) {
            token_count = token_count.saturating_add(self.count_tokens(message));
            if token_count > max_tokens
                && let Some(window_start) = window_start
            {
                return window_start;
            }
            if !is_result(message) {
                window_start = Some(index);
            }
        }
        min_index
    }
}

impl Default for TokenCounter {
    fn default() -> Self {
        Self::new(estimate_tokens)
    }
}

impl fmt::Debug for TokenCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("TokenCounter")
    }
}

/// Returns the system messages at the start of `messages`. They are sent to the model whatever the window is.
pub(super) fn collect_leading_system_messages(messages: &Messages) -> Vec<&Message> {
    messages.iter().take_while(|message| *message.role() == Role::System).collect()
}

#[cfg(test)]
mod tests {
    use superstep_model::ToolCall;

    use super::*;

    #[test]
    fn window_fits_the_budget_and_never_starts_at_a_result() {
        let call = ToolCall::raw("search", "").with_id("c1");
        let messages: Messages =
            [Message::user("0"), Message::assistant("1"), Message::user("2"), call.into(), Message::tool("c1", "4")]
                .into();
        let counter = TokenCounter::new(|_| 1);
        for (min_index, max_tokens, expected) in
            [(0, 0, 3), (0, 1, 3), (0, 3, 2), (0, 4, 1), (0, 5, 0), (2, 9, 2), (5, 0, 5)]
        {
            let window_start = counter.find_window_start(&messages, min_index, max_tokens);
            assert_eq!(window_start, expected, "min_index {min_index}, max_tokens {max_tokens}");
        }
    }
}
