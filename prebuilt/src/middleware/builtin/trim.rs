//! Omits old messages from model requests.

use async_trait::async_trait;
use superstep_core::NodeError;
use superstep_model::{Message, Messages, Role};

use super::{
    token_counter::{TokenCounter, collect_leading_system_messages},
    token_limit::TokenLimit,
};
use crate::{
    middleware::{
        chain::{Middleware, NextModel},
        requests::ModelRequest,
    },
    state::HasTurn,
};

/// Sends the model only the newest messages that fit in a token budget. The stored conversation is not changed.
///
/// A tool call is never separated from its result. These messages are sent even if they exceed the budget:
///
/// - the system messages at the start of the conversation;
/// - the user message that started the turn;
/// - the newest message, or the latest reply and its results if the newest message is a tool result.
///
/// If the model rejects the request as too long, the agent repeats it with its largest messages truncated.
///
/// ```
/// use superstep_model::ScriptedModel;
/// use superstep_prebuilt::{create_react_agent, middleware::Trim};
///
/// let model = ScriptedModel::new(["Fine."]);
/// let agent = create_react_agent(model.clone(), []).middleware(Trim::to_tokens(8)).compile()?;
/// let state = agent.invoke_blocking([("user", "hi"), ("ai", "Hello!"), ("user", "How are you?")], ())?.finished()?;
///
/// assert_eq!(model.requests()[0].messages.len(), 1);
/// assert_eq!(state.messages.len(), 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Trim {
    limit: TokenLimit,
    counter: TokenCounter,
}

impl Trim {
    /// Creates a middleware with a budget of `max_tokens`, counted by [`estimate_tokens`](super::estimate_tokens).
    /// The system prompt and the tool definitions do not count towards it.
    pub fn to_tokens(max_tokens: usize) -> Self {
        Self { limit: TokenLimit::Fixed(max_tokens), counter: TokenCounter::default() }
    }

    /// Creates a middleware that fits each request, with its system prompt and tools, in `fraction` of its model's
    /// [context window](superstep_model::ChatModel::context_window). A value such as 0.7 leaves room for the reply and
    /// for the error of the estimate.
    ///
    /// The model call fails if the context window is unknown, or if `fraction` is not above 0 and at most 1.
    pub fn to_context_window(fraction: f64) -> Self {
        Self { limit: TokenLimit::ContextWindow(fraction), counter: TokenCounter::default() }
    }

    /// Counts the tokens of a message with `count_tokens`, such as the model's own tokenizer, instead of estimating
    /// them.
    pub fn counter(self, count_tokens: impl Fn(&Message) -> usize + Send + Sync + 'static) -> Self {
        Self { counter: TokenCounter::new(count_tokens), ..self }
    }

    /// Returns the messages to send. `user_message_id` is the id of the message that started the turn.
    fn trim_messages(&self, messages: &Messages, user_message_id: Option<&str>, max_tokens: usize) -> Messages {
        let mut pinned_messages = collect_leading_system_messages(messages);
        let system_message_count = pinned_messages.len();
        let mut remaining_tokens = max_tokens;
        for message in &pinned_messages {
            remaining_tokens = remaining_tokens.saturating_sub(self.counter.count_tokens(message));
        }
        let mut window_start = self.counter.find_window_start(messages, system_message_count, remaining_tokens);
        if window_start == system_message_count {
            return messages.clone();
        }

        // If `Summarize` has replaced the user message, pin the summary, which directly follows the system messages.
        let user_index = user_message_id.and_then(|id| messages.position(id)).unwrap_or(system_message_count);
        if user_index < window_start && is_user_message(&messages[user_index]) {
            let user_message = &messages[user_index];
            pinned_messages.push(user_message);
            remaining_tokens = remaining_tokens.saturating_sub(self.counter.count_tokens(user_message));
            window_start = self.counter.find_window_start(messages, window_start, remaining_tokens);
        } else {
            // Some providers reject a conversation that starts with an assistant message.
            window_start += messages.iter().skip(window_start).position(is_user_message).unwrap_or(0);
        }
        pinned_messages.into_iter().chain(messages.iter().skip(window_start)).cloned().collect()
    }
}

fn is_user_message(message: &Message) -> bool {
    *message.role() == Role::User
}

#[async_trait]
impl<S: HasTurn, C: 'static> Middleware<S, C> for Trim {
    async fn wrap_model(&self, mut request: ModelRequest<S, C>, next: NextModel<S, C>) -> Result<Message, NodeError> {
        let user_message_id = request.state.turn().user_message_id.as_deref();
        let max_tokens = self.limit.resolve(&*request.model, &request.chat, &self.counter)?;
        request.chat.messages = self.trim_messages(&request.chat.messages, user_message_id, max_tokens);
        next.run_as_same_call(request).await
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}
