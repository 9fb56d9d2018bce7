//! Connects a model call to the graph run in which it is made.

use superstep_core::{Activity, Event, Observation, State, StreamMode, StreamWriter, TaskContext, get_context};

use super::meter::UsageMeter;
use crate::{ChatRequest, Message, MessageChunk, ModelError, Usage};

/// Reports a model call to the current run's callbacks and `messages` stream. Outside a run, all fields are `None` and
/// the methods do nothing.
#[derive(Default)]
pub(super) struct RunReporter {
    /// `Some` only if the run streams `messages` and the request is not `quiet`.
    writer: Option<StreamWriter>,
    observation: Option<Observation>,
    context: Option<TaskContext>,
}

impl RunReporter {
    /// Notifies the current run's callbacks that a call to the model `model_name` has started.
    pub(super) fn start(model_name: &str, request: &ChatRequest) -> Self {
        let Ok(context) = get_context() else { return Self::default() };
        let writer = context.stream_writer();
        let is_streaming = !request.quiet && writer.wants(StreamMode::Messages);
        Self {
            writer: is_streaming.then_some(writer),
            observation: Some(context.observe(Activity::Model, model_name)),
            context: Some(context),
        }
    }

    pub(super) fn is_streaming(&self) -> bool {
        self.writer.is_some()
    }

    pub(super) fn traces_content(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.config().trace_content())
    }

    pub(super) async fn send_chunk(&self, chunk: MessageChunk) {
        if let Some(writer) = &self.writer {
            writer.message(chunk).await;
        }
    }

    pub(super) fn report_retry(&self, error: &ModelError) {
        if let Some(observation) = &self.observation {
            observation.retry(error);
        }
    }

    /// Adds the usage of the reply, or of the partial reply of a failed call, to the enclosing meters.
    pub(super) fn record_usage(&self, model_name: &str, result: &Result<Message, ModelError>) {
        let Some(reply) = result.as_ref().map_or_else(ModelError::partial, Some) else { return };
        if let Some(usage) = reply.usage() {
            // If `model_name` belongs to a wrapper, such as a router, the origin names the model that was billed.
            let model_name = reply.origin().map_or(model_name, |origin| &origin.model);
            self.record_model_usage(model_name, usage);
        }
    }

    pub(super) fn record_model_usage(&self, model_name: &str, usage: Usage) {
        if let Some(context) = &self.context {
            UsageMeter::record_model_usage(context, Some(model_name), usage);
        }
    }

    /// Notifies the run's callbacks that the call has succeeded or failed.
    pub(super) fn finish(self, result: &Result<Message, ModelError>) {
        let Some(observation) = self.observation else { return };
        match result {
            Ok(_) => observation.end(),
            Err(error) => observation.fail(error),
        }
    }
}

/// Extracts model output from the events of a run that streams `messages`.
///
/// For example, `if let Some(token) = event.token() { print!("{token}") }` prints replies as they are generated.
pub trait MessageEvent {
    /// Returns the chunk that this event carries, or `None` for any other event.
    fn message_chunk(&self) -> Option<&MessageChunk>;

    /// Returns the reply text that this event carries, or `None` if the event is not a text chunk.
    fn token(&self) -> Option<&str> {
        self.message_chunk()?.text()
    }
}

impl<S: State, O> MessageEvent for Event<S, O> {
    fn message_chunk(&self) -> Option<&MessageChunk> {
        match self {
            Self::Messages { chunk, .. } => chunk.downcast_ref(),
            _ => None,
        }
    }
}
