//! A fake chat model for tests.

use std::{collections::VecDeque, fmt, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{ChatModel, ChatRequest, ChunkWriter, Message, ModelError, ModelErrorKind, ToolCall};

/// The number of most recent requests that are recorded. The limit bounds memory use in a long run.
const MAX_RECORDED_REQUESTS: usize = 100;

/// A fake model for tests that returns predefined replies. Clones share the reply queue and the recorded requests.
///
/// Reply text is streamed one word per chunk.
///
/// ```
/// use serde_json::json;
/// use superstep_model::{ChatModel, ScriptedModel, ToolCall};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), superstep_model::ModelError> {
/// let model = ScriptedModel::new([ToolCall::new("add", json!({"a": 1, "b": 2}))]).then("It is 3.");
///
/// assert_eq!(model.invoke("1+2").await?.tool_calls()[0].name, "add");
/// assert_eq!(model.invoke("go on").await?.text(), "It is 3.");
/// assert_eq!(model.requests()[0].messages[0].text(), "1+2");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ScriptedModel {
    name: Arc<str>,
    context_window: Option<u64>,
    script: Arc<Mutex<Script>>,
    reply_fn: Option<Arc<ReplyFn>>,
}

type ReplyFn = dyn Fn(&ChatRequest) -> ScriptedReply + Send + Sync;

#[derive(Default)]
struct Script {
    replies: VecDeque<ScriptedReply>,
    requests: VecDeque<ChatRequest>,
    call_count: usize,
}

impl ScriptedModel {
    /// Creates a model that returns `replies` in order, and returns an error once they are exhausted.
    pub fn new(replies: impl IntoIterator<Item = impl Into<ScriptedReply>>) -> Self {
        let script = Script { replies: replies.into_iter().map(Into::into).collect(), ..Script::default() };
        Self { name: "scripted".into(), context_window: None, script: Arc::new(Mutex::new(script)), reply_fn: None }
    }

    /// Creates a model that computes each reply by calling `reply_fn` with the request.
    pub fn from_fn<R: Into<ScriptedReply>>(reply_fn: impl Fn(&ChatRequest) -> R + Send + Sync + 'static) -> Self {
        Self { reply_fn: Some(Arc::new(move |request| reply_fn(request).into())), ..Self::new(None::<ScriptedReply>) }
    }

    /// Appends `reply` to the queue. Queued replies take precedence over the function passed to
    /// [`from_fn`](Self::from_fn).
    #[must_use]
    pub fn then(self, reply: impl Into<ScriptedReply>) -> Self {
        self.script.lock().replies.push_back(reply.into());
        self
    }

    /// Sets the model's name. The default is `scripted`.
    #[must_use]
    pub fn with_name(self, name: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets the value that [`ChatModel::context_window`] returns. The model does not enforce it.
    #[must_use]
    pub fn with_context_window(self, token_count: u64) -> Self {
        Self { context_window: Some(token_count), ..self }
    }

    /// Returns the number of times that the model has been called.
    pub fn calls(&self) -> usize {
        self.script.lock().call_count
    }

    /// Returns the 100 most recent requests, oldest first.
    pub fn requests(&self) -> Vec<ChatRequest> {
        self.script.lock().requests.iter().cloned().collect()
    }

    /// Returns the most recent request, or `None` if the model has not been called.
    pub fn last_request(&self) -> Option<ChatRequest> {
        self.script.lock().requests.back().cloned()
    }

    /// Records `request`, and returns the next queued reply or the result of `reply_fn`.
    fn take_reply(&self, request: &ChatRequest) -> ScriptedReply {
        let mut script = self.script.lock();
        if script.requests.len() == MAX_RECORDED_REQUESTS {
            script.requests.pop_front();
        }
        script.requests.push_back(request.clone());
        script.call_count += 1;
        if let Some(reply) = script.replies.pop_front() {
            return reply;
        }
        let call_number = script.call_count;
        // Unlock first, because `reply_fn` is user code that may use a clone of this model.
        drop(script);
        match &self.reply_fn {
            Some(reply_fn) => reply_fn(request),
            None => {
                let message = format!("the script has no reply for call {call_number}; add one with `then`");
                ModelError::new(ModelErrorKind::Other, message).into()
            }
        }
    }
}

#[async_trait]
impl ChatModel for ScriptedModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn provider(&self) -> &str {
        "scripted"
    }

    fn context_window(&self) -> Option<u64> {
        self.context_window
    }

    async fn generate(&self, request: &ChatRequest, chunks: &mut ChunkWriter) -> Result<Message, ModelError> {
        let ScriptedReply { text_chunks, result } = self.take_reply(request);
        match &result {
            Ok(message) if text_chunks.is_empty() => {
                chunks.write_message(message, message.text().split_inclusive(' ')).await
            }
            _ => {
                for text_chunk in &text_chunks {
                    chunks.text(text_chunk).await;
                }
            }
        }
        result
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedModel").field("name", &self.name).field("calls", &self.calls()).finish_non_exhaustive()
    }
}

/// One reply of a [`ScriptedModel`]. It can be converted from text, one or more tool calls, a message, an error, or a
/// `Result` of any of these.
#[derive(Debug)]
pub struct ScriptedReply {
    text_chunks: Vec<String>,
    result: Result<Message, ModelError>,
}

impl ScriptedReply {
    /// Creates a text reply that is streamed as exactly `text_chunks`.
    pub fn chunks(text_chunks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let text_chunks: Vec<String> = text_chunks.into_iter().map(Into::into).collect();
        Self { result: Ok(Message::assistant(text_chunks.concat())), text_chunks }
    }

    /// Makes the call fail with `error` after the text passed to [`chunks`](Self::chunks) has been streamed.
    #[must_use]
    pub fn then_fail(self, error: ModelError) -> Self {
        Self { result: Err(error), ..self }
    }
}

impl From<Message> for ScriptedReply {
    fn from(message: Message) -> Self {
        Self { text_chunks: Vec::new(), result: Ok(message) }
    }
}

impl From<ModelError> for ScriptedReply {
    fn from(error: ModelError) -> Self {
        Self { text_chunks: Vec::new(), result: Err(error) }
    }
}

impl From<&str> for ScriptedReply {
    fn from(text: &str) -> Self {
        Message::assistant(text).into()
    }
}

impl From<String> for ScriptedReply {
    fn from(text: String) -> Self {
        Message::assistant(text).into()
    }
}

impl From<ToolCall> for ScriptedReply {
    fn from(call: ToolCall) -> Self {
        Message::from(call).into()
    }
}

impl From<Vec<ToolCall>> for ScriptedReply {
    fn from(calls: Vec<ToolCall>) -> Self {
        Message::assistant("").with_tool_calls(calls).into()
    }
}

impl<const N: usize> From<[ToolCall; N]> for ScriptedReply {
    fn from(calls: [ToolCall; N]) -> Self {
        Vec::from(calls).into()
    }
}

impl<R: Into<Self>> From<Result<R, ModelError>> for ScriptedReply {
    fn from(result: Result<R, ModelError>) -> Self {
        result.map_or_else(Self::from, Into::into)
    }
}
