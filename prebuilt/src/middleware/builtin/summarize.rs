//! Replaces old messages in model requests with a summary.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use superstep_core::NodeError;
use superstep_model::{ChatModel, ChatRequest, Message, Messages, Usage};

use super::{
    token_counter::{TokenCounter, collect_leading_system_messages},
    token_limit::TokenLimit,
};
use crate::{
    middleware::{
        chain::{Middleware, NextModel},
        requests::ModelRequest,
    },
    state::HasMessages,
    stored_names::{SUMMARY_KEY, format_summary_task_name},
};

const DEFAULT_PROMPT: &str = "Summarize this conversation for an assistant that must carry it on without seeing it. \
    Keep the user's goals and wishes, the facts, names and numbers that were found, what was done, and what is left to \
    do. Write only the summary.";

/// Replaces the older messages of a model request with a summary, once the request exceeds a number of tokens.
///
/// The stored conversation is not changed, and a tool call is never separated from its result.
///
/// Each summary is generated once and is not streamed. It is stored in the `summary` metadata of the next reply, and
/// its tokens are added to that reply's usage. A later summary is generated from the previous one and the messages
/// after it.
///
/// ```
/// use superstep_model::ScriptedModel;
/// use superstep_prebuilt::{create_react_agent, middleware::Summarize};
///
/// let model = ScriptedModel::new(["Fine."]);
/// let summary_model = ScriptedModel::new(["They said hello."]);
/// let agent = create_react_agent(model.clone(), []).middleware(Summarize::new(summary_model, 15)).compile()?;
/// let state = agent.invoke_blocking([("user", "hi"), ("ai", "Hello!"), ("user", "How are you?")], ())?.finished()?;
///
/// assert!(model.requests()[0].messages[0].text().ends_with("They said hello."));
/// assert_eq!(state.messages.len(), 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Summarize {
    model: Arc<dyn ChatModel>,
    threshold: TokenLimit,
    retained_tokens: Option<usize>,
    prompt: Arc<str>,
    counter: TokenCounter,
}

/// The value of a reply's `summary` metadata.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    #[serde(rename = "text")]
    pub(crate) text: String,
    /// The id of the first message that the summary does not cover.
    #[serde(rename = "until")]
    pub(crate) end_message_id: String,
}

impl Summarize {
    /// Creates a middleware that has `model` generate a summary whenever the messages after the previous summary exceed
    /// `threshold_tokens`, counted by [`estimate_tokens`](super::estimate_tokens).
    pub fn new(model: impl ChatModel + 'static, threshold_tokens: usize) -> Self {
        Self::with_threshold(Arc::new(model), TokenLimit::Fixed(threshold_tokens))
    }

    /// Like [`new`](Self::new), but the threshold is reached when a request, with its system prompt and tools, exceeds
    /// `fraction` of the [context window](ChatModel::context_window) of the agent's model. A value such as 0.7 leaves
    /// room for the summary, the reply and the error of the estimate.
    ///
    /// The model call fails if the context window is unknown, or if `fraction` is not above 0 and at most 1.
    pub fn for_context_window(model: impl ChatModel + 'static, fraction: f64) -> Self {
        Self::with_threshold(Arc::new(model), TokenLimit::ContextWindow(fraction))
    }

    fn with_threshold(model: Arc<dyn ChatModel>, threshold: TokenLimit) -> Self {
        Self {
            model,
            threshold,
            retained_tokens: None,
            prompt: DEFAULT_PROMPT.into(),
            counter: TokenCounter::default(),
        }
    }

    /// Sets how many tokens of the newest messages are left out of a new summary and sent unchanged.
    ///
    /// The default is a quarter of the threshold. A value above the threshold is reduced to the threshold.
    pub fn keep(self, retained_tokens: usize) -> Self {
        Self { retained_tokens: Some(retained_tokens), ..self }
    }

    /// Sets the system prompt of the request that generates a summary.
    pub fn prompt(self, prompt: impl Into<Arc<str>>) -> Self {
        Self { prompt: prompt.into(), ..self }
    }

    /// Counts the tokens of a message with `count_tokens`, such as the model's own tokenizer, instead of estimating
    /// them.
    pub fn counter(self, count_tokens: impl Fn(&Message) -> usize + Send + Sync + 'static) -> Self {
        Self { counter: TokenCounter::new(count_tokens), ..self }
    }

    /// Returns the index of the first message to send unchanged, given that the messages before `start_index` are
    /// already summarized. The result is `start_index` if no new summary is needed.
    fn find_summary_end(&self, messages: &Messages, start_index: usize, threshold_tokens: usize) -> usize {
        if self.counter.find_window_start(messages, start_index, threshold_tokens) == start_index {
            return start_index;
        }
        let retained_tokens = self.retained_tokens.unwrap_or(threshold_tokens / 4).min(threshold_tokens);
        self.counter.find_window_start(messages, start_index, retained_tokens)
    }

    /// Extends `summary` to cover `messages`, and returns the new text and the usage of the model calls.
    ///
    /// Each request holds about `threshold_tokens` of messages, or half of the summary model's context window if that
    /// is less, so that an imported conversation of any length can be summarized.
    async fn generate_summary(
        &self,
        mut summary: Option<String>,
        messages: Vec<&Message>,
        threshold_tokens: usize,
    ) -> Result<(String, Usage), NodeError> {
        let half_window = self.model.context_window().and_then(|window| usize::try_from(window / 2).ok());
        let batch_tokens = threshold_tokens.min(half_window.unwrap_or(usize::MAX));
        let mut remaining_messages = messages.into_iter().peekable();
        let mut usage = Usage::default();
        while remaining_messages.peek().is_some() {
            let mut lines = Vec::new();
            if let Some(summary) = &summary {
                lines.push(format_summary(summary));
            }
            let mut token_count = 0_usize;
            while token_count <= batch_tokens
                && let Some(message) = remaining_messages.next()
            {
                token_count = token_count.saturating_add(self.counter.count_tokens(message));
                lines.push(message.to_string());
            }

            let request = ChatRequest::new(lines.join("\n")).system(self.prompt.clone()).quiet();
            let reply = self.model.invoke(request).await?;
            if reply.text().trim().is_empty() {
                return Err(format!("model `{}` returned an empty summary", self.model.name()).into());
            }
            usage += reply.usage().unwrap_or_default();
            summary = Some(reply.text().to_owned());
        }
        Ok((summary.unwrap_or_default(), usage))
    }
}

#[async_trait]
impl<S: HasMessages, C: 'static> Middleware<S, C> for Summarize {
    async fn wrap_model(&self, mut request: ModelRequest<S, C>, next: NextModel<S, C>) -> Result<Message, NodeError> {
        let messages = request.chat.messages.clone();
        let system_messages = collect_leading_system_messages(&messages);
        let (previous_summary, start_index) = match find_latest_summary(&messages) {
            Some((text, end_index)) => (Some(text), end_index),
            None => (None, system_messages.len()),
        };
        let threshold_tokens = self.threshold.resolve(&*request.model, &request.chat, &self.counter)?;
        let end_index = self.find_summary_end(&messages, start_index, threshold_tokens);
        let recent_messages = messages.iter().skip(end_index);
        if end_index == start_index {
            if let Some(summary) = &previous_summary {
                request.chat.messages = build_request_messages(&system_messages, summary, recent_messages);
            }
            return next.run_as_same_call(request).await;
        }

        let old_messages = messages.iter().take(end_index).skip(start_index).collect();
        let end_message_id = messages[end_index].id().to_owned();
        let task_name = format_summary_task_name(&end_message_id);
        let (text, summary_usage) = request
            .runtime
            .task(&task_name, self.generate_summary(previous_summary, old_messages, threshold_tokens))
            .await?;
        request.chat.messages = build_request_messages(&system_messages, &text, recent_messages);

        let reply = next.run_as_same_call(request).await?;
        let usage = reply.usage().unwrap_or_default() + summary_usage;
        let metadata = serde_json::to_value(Summary { text, end_message_id })?;
        Ok(reply.with_usage(usage).with_metadata(SUMMARY_KEY, metadata))
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}

/// Returns the text of the newest summary, and the index of the first message that it does not cover.
///
/// A summary is stored on a reply that it does not cover, so the search reads only messages that are still sent
/// unchanged.
fn find_latest_summary(messages: &Messages) -> Option<(String, usize)> {
    let summary =
        messages.iter().rev().find_map(|message| Summary::deserialize(message.metadata(SUMMARY_KEY)?).ok())?;
    let end_index = messages.position(&summary.end_message_id)?;
    Some((summary.text, end_index))
}

fn build_request_messages<'a>(
    system_messages: &[&Message],
    summary: &str,
    recent_messages: impl Iterator<Item = &'a Message>,
) -> Messages {
    let summary_message = Message::user(format_summary(summary));
    system_messages.iter().copied().cloned().chain([summary_message]).chain(recent_messages.cloned()).collect()
}

fn format_summary(summary: &str) -> String {
    format!("Summary of the conversation so far:\n{summary}")
}

impl fmt::Debug for Summarize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Summarize")
            .field("model", &self.model.name())
            .field("threshold", &self.threshold)
            .finish_non_exhaustive()
    }
}
