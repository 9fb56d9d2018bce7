//! Sending stream events from a task.

use serde::Serialize;

use super::{current::require_current_task, task_context::TaskContext};
use crate::{
    Result,
    stream::{EventSinks, Payload, RawEvent, RawTaskEvent, StreamMode},
};

/// Sends events from a task to the streams of its run. An event whose mode has no subscriber is dropped.
#[derive(Clone, Debug)]
pub struct StreamWriter(TaskContext);

impl StreamWriter {
    /// Returns `true` if a stream is subscribed to `mode`. Check it before you compute an expensive event.
    pub fn wants(&self, mode: StreamMode) -> bool {
        self.sinks().is_subscribed(mode)
    }

    /// Sends `data` as an [`Event::Custom`](crate::Event::Custom). It waits while a stream's buffer is full.
    pub async fn write(&self, data: impl Serialize + Send + Sync + 'static) {
        if self.wants(StreamMode::Custom) {
            self.sinks().send(self.build_event(RawTaskEvent::Custom(Payload::new(data)))).await;
        }
    }

    /// Like [`write`](Self::write), for [blocking nodes](crate::StateGraph::blocking_node) and other synchronous code.
    ///
    /// # Panics
    ///
    /// If it is called from async code while a stream is subscribed, because blocking there could also block the
    /// stream's consumer.
    pub fn write_blocking(&self, data: impl Serialize + Send + Sync + 'static) {
        if self.wants(StreamMode::Custom) {
            self.sinks().send_blocking(&self.build_event(RawTaskEvent::Custom(Payload::new(data))));
        }
    }

    /// Sends `chunk` as an [`Event::Messages`](crate::Event::Messages). Chat models call this for each chunk of a reply.
    pub async fn message(&self, chunk: impl Serialize + Send + Sync + 'static) {
        if self.wants(StreamMode::Messages) {
            self.sinks().send(self.build_event(RawTaskEvent::Message(Payload::new(chunk)))).await;
        }
    }

    fn sinks(&self) -> &EventSinks {
        &self.0.run_scope().sinks
    }

    fn build_event(&self, event: RawTaskEvent) -> RawEvent {
        RawEvent::Task(self.0.origin(), event)
    }
}

impl TaskContext {
    /// Returns a writer that sends events from this task to the run's streams.
    pub fn stream_writer(&self) -> StreamWriter {
        StreamWriter(self.clone())
    }
}

/// Returns the stream writer of the task that the caller runs in.
///
/// # Errors
///
/// [`Error::OutsideRun`](crate::Error::OutsideRun) if the caller is not in a run.
pub fn get_stream_writer() -> Result<StreamWriter> {
    require_current_task("get_stream_writer").map(StreamWriter)
}
