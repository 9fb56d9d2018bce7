//! The [`ChatModel`] trait, and the streaming, tracing and reply validation that wrap every call.

use std::{future::ready, sync::Arc};

use async_trait::async_trait;
use futures_util::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc;
use tracing::Instrument;

use super::{run::RunReporter, span::ChatSpan, writer::ChunkSender};
use crate::{ChatRequest, ChunkWriter, FinishReason, Message, MessageChunk, ModelError, ModelErrorKind};

/// A language model that generates the next message of a conversation.
///
/// Callers use [`invoke`](Self::invoke) or [`stream`](Self::stream). An implementation only has to define
/// [`name`](Self::name) and [`generate`](Self::generate): `invoke` and `stream` add streaming to the current run,
/// callbacks and tracing spans. To select a model at run time, use `Arc<dyn ChatModel>`.
///
/// ```
/// use superstep_model::{ChatModel, ChatRequest, ChunkWriter, Message, ModelError, async_trait};
///
/// struct UppercaseModel;
///
/// #[async_trait]
/// impl ChatModel for UppercaseModel {
///     fn name(&self) -> &str {
///         "uppercase"
///     }
///
///     async fn generate(&self, request: &ChatRequest, _: &mut ChunkWriter) -> Result<Message, ModelError> {
///         let last_text = request.messages.last().map_or("", Message::text);
///         Ok(Message::assistant(last_text.to_uppercase()))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), ModelError> {
/// assert_eq!(UppercaseModel.invoke("hi").await?.text(), "HI");
/// # Ok(()) }
/// ```
#[async_trait]
pub trait ChatModel: Send + Sync {
    /// Returns the model's name, which appears in errors, callbacks and spans.
    fn name(&self) -> &str;

    /// Returns the provider's name, which is recorded as the OpenTelemetry attribute `gen_ai.provider.name`.
    fn provider(&self) -> &str {
        "custom"
    }

    /// Returns the maximum number of tokens in a request and its reply together, or `None` if it is unknown.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// Generates the complete reply to `request`, and writes each part to `chunks` as it becomes available.
    ///
    /// If an implementation writes nothing to `chunks`, the returned reply is streamed after the call, with its text as
    /// a single chunk. A model that wraps another model should pass `chunks` to the inner model's `generate`.
    async fn generate(&self, request: &ChatRequest, chunks: &mut ChunkWriter) -> Result<Message, ModelError>;

    /// Sends `request` and returns the reply, which always has a new id. Inside a run, the reply's chunks are also sent
    /// to the run's `messages` stream.
    ///
    /// # Errors
    ///
    /// Returns any error from [`generate`](Self::generate). Returns [`Refusal`](ModelErrorKind::Refusal) if the model
    /// declined the request, and [`Truncated`](ModelErrorKind::Truncated) if a reply with tool calls reached the token
    /// limit. A text-only reply that reached the limit is not an error: it has [`FinishReason::Length`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future cancels the request.
    fn invoke(&self, request: impl Into<ChatRequest>) -> impl Future<Output = Result<Message, ModelError>> + Send
    where
        Self: Sized,
    {
        invoke_model(self, request.into(), None)
    }

    /// Like [`invoke`](Self::invoke), but returns the reply as a stream of chunks. The last item is either
    /// [`Delta::Done`](crate::Delta::Done) or an error. Dropping the stream cancels the request.
    fn stream(&self, request: impl Into<ChatRequest>) -> BoxStream<'_, Result<MessageChunk, ModelError>>
    where
        Self: Sized,
    {
        stream_model(self, request.into())
    }
}

macro_rules! impl_for_pointer {
    ($pointer:ident) => {
        #[async_trait]
        impl<M: ChatModel + ?Sized> ChatModel for $pointer<M> {
            fn name(&self) -> &str {
                (**self).name()
            }

            fn provider(&self) -> &str {
                (**self).provider()
            }

            fn context_window(&self) -> Option<u64> {
                (**self).context_window()
            }

            async fn generate(&self, request: &ChatRequest, chunks: &mut ChunkWriter) -> Result<Message, ModelError> {
                (**self).generate(request, chunks).await
            }
        }
    };
}

impl_for_pointer!(Arc);

impl_for_pointer!(Box);

/// Calls `model.generate` inside a span, and reports the call to the current run. Chunks are also sent to `sender`, if
/// there is one.
async fn invoke_model(
    model: &dyn ChatModel,
    request: ChatRequest,
    sender: Option<ChunkSender>,
) -> Result<Message, ModelError> {
    let reporter = RunReporter::start(model.name(), &request);
    let span = ChatSpan::open(model.name(), model.provider(), &request, || reporter.traces_content());
    let mut chunks = ChunkWriter::new(reporter, sender);

    let generated = model.generate(&request, &mut chunks).instrument(span.handle()).await;
    let result = generated
        .and_then(|reply| validate_reply(reply.with_id(&chunks.message_id)))
        .map_err(|error| error.with_model_name(model.name()));
    chunks.reporter.record_usage(model.name(), &result);
    if let Ok(reply) = &result {
        chunks.finish(reply).await;
    }
    span.close(&result, chunks.first_chunk_time);
    chunks.reporter.finish(&result);
    result
}

/// Returns a stream that drives the call when it is polled. Nothing is spawned, so the call runs in the caller's task
/// and is cancelled when the stream is dropped.
fn stream_model(model: &dyn ChatModel, request: ChatRequest) -> BoxStream<'_, Result<MessageChunk, ModelError>> {
    let (sender, mut receiver) = mpsc::channel(1);
    let call = async move {
        if let Err(error) = invoke_model(model, request, Some(sender.clone())).await {
            let _ = sender.send(Err(error)).await;
        }
    };
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
    stream::select(chunks, call.into_stream().filter_map(|()| ready(None))).boxed()
}

/// Converts a refusal, or a truncated reply with tool calls, to an error, so that a caller cannot act on it by mistake.
fn validate_reply(reply: Message) -> Result<Message, ModelError> {
    let error = match reply.finish_reason() {
        Some(FinishReason::Refusal) if reply.text().is_empty() => {
            ModelError::new(ModelErrorKind::Refusal, "the model or the provider's content filter declined the request")
        }
        Some(FinishReason::Refusal) => ModelError::new(ModelErrorKind::Refusal, reply.text()),
        // Even if the arguments parse, they may be incomplete, or later tool calls may be missing.
        Some(FinishReason::Length) if let Some(call) = reply.tool_calls().last() => ModelError::new(
            ModelErrorKind::Truncated,
            format!("the model reached the token limit while calling `{}`; raise `max_tokens`", call.name),
        ),
        _ => return Ok(reply),
    };
    Err(error.with_partial(reply))
}
