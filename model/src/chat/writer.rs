//! The writer to which a model streams its reply.

use std::{fmt, time::Instant};

use smol_str::SmolStr;
use tokio::sync::mpsc;

use super::run::RunReporter;
use crate::{Delta, Message, MessageChunk, ModelError, message::generate_id};

/// Sends chunks to the stream that `ChatModel::stream` returned.
pub(super) type ChunkSender = mpsc::Sender<Result<MessageChunk, ModelError>>;

/// The writer to which a [`ChatModel`](crate::ChatModel) streams its reply.
///
/// A slow consumer applies backpressure: the write methods wait until it has capacity. If there is no consumer, they
/// return immediately without allocating.
pub struct ChunkWriter {
    pub(super) message_id: SmolStr,
    pub(super) reporter: RunReporter,
    sender: Option<ChunkSender>,
    has_streamed: bool,
    /// When a provider sent its first event, whether or not there is a consumer.
    pub(crate) first_chunk_time: Option<Instant>,
}

impl ChunkWriter {
    pub(super) fn new(reporter: RunReporter, sender: Option<ChunkSender>) -> Self {
        Self { message_id: generate_id(), reporter, sender, has_streamed: false, first_chunk_time: None }
    }

    /// Appends `text` to the streamed reply.
    pub async fn text(&mut self, text: &str) {
        if self.has_consumer() && !text.is_empty() {
            self.send(Delta::Text(text.to_owned())).await;
        }
    }

    /// Appends `text` to the streamed reasoning.
    pub async fn reasoning(&mut self, text: &str) {
        if self.has_consumer() && !text.is_empty() {
            self.send(Delta::Reasoning(text.to_owned())).await;
        }
    }

    /// Starts the tool call `id` to the tool `name`, or continues it. `arguments` is appended to the call's arguments.
    pub async fn tool_call(&mut self, id: &str, name: &str, arguments: &str) {
        if self.has_consumer() {
            self.send(Delta::ToolCall { id: id.to_owned(), name: name.to_owned(), arguments: arguments.to_owned() })
                .await;
        }
    }

    /// Returns `true` if a chunk has been sent to a consumer. After that, retrying the request would duplicate tokens.
    pub fn has_streamed(&self) -> bool {
        self.has_streamed
    }

    /// Reports to the run's callbacks and the trace that an attempt failed with `error` and will be retried.
    pub fn report_retry(&self, error: &ModelError) {
        tracing::warn!(kind = ?error.kind(), status = error.status(), "a model call failed and will be retried");
        self.reporter.report_retry(error);
    }

    /// Adds `usage` of the model `model_name` to the enclosing meters.
    #[cfg(feature = "providers")]
    pub(crate) fn record_model_usage(&self, model_name: &str, usage: crate::Usage) {
        self.reporter.record_model_usage(model_name, usage);
    }

    /// Streams the complete `message`: its reasoning, then its text split as `text_chunks`, then its tool calls.
    pub(crate) async fn write_message(&mut self, message: &Message, text_chunks: impl IntoIterator<Item = &str>) {
        if !self.has_consumer() {
            return;
        }
        for block in message.reasoning() {
            self.reasoning(&block.text).await;
        }
        for text_chunk in text_chunks {
            self.text(text_chunk).await;
        }
        for call in message.tool_calls() {
            self.tool_call(&call.id, &call.name, &call.arguments).await;
        }
    }

    /// Sends the final [`Delta::Done`] chunk. If the model streamed nothing, streams `message` first.
    pub(super) async fn finish(&mut self, message: &Message) {
        if self.has_consumer() {
            if !self.has_streamed {
                self.write_message(message, [message.text()]).await;
            }
            self.send(Delta::Done(message.clone())).await;
        }
    }

    fn has_consumer(&self) -> bool {
        self.reporter.is_streaming() || self.sender.is_some()
    }

    async fn send(&mut self, delta: Delta) {
        self.has_streamed = true;
        let chunk = MessageChunk { message_id: self.message_id.clone(), delta };
        if let Some(sender) = &self.sender {
            // Sending cannot fail: the stream owns both the receiver and this call, and drops them together.
            let _ = sender.send(Ok(chunk.clone())).await;
        }
        self.reporter.send_chunk(chunk).await;
    }
}

impl fmt::Debug for ChunkWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChunkWriter").field("message_id", &self.message_id).finish_non_exhaustive()
    }
}
