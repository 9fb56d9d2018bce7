//! Builds a runtime without a graph, for unit tests of nodes.

use std::{
    any::Any,
    fmt,
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use serde_json::Value;
use superstep_store::StoreHandle;
use tokio::sync::Semaphore;

use super::{
    run_scope::RunScope,
    runtime::Runtime,
    scripted_thread::ScriptedThread,
    task_context::{TaskContext, TaskData},
};
use crate::{
    NodeName, Payload, RunnableConfig, State, StreamModes,
    stream::{EventReceiver, EventSink, RawEvent, RawTaskEvent, create_event_channel},
    task_position::TaskPosition,
};

/// Builds a [`Runtime`] for a unit test.
///
/// ```
/// use superstep_core::{NodeError, Runtime, block_on};
///
/// async fn greet(rt: Runtime<&'static str>) -> Result<bool, NodeError> {
///     rt.stream_writer().write(format!("hello, {}", rt.context())).await;
///     rt.interrupt("Continue?")
/// }
///
/// let (rt, mut streamed) = Runtime::builder("u1").answer(true).build_streaming();
/// assert!(block_on(greet(rt)).unwrap());
/// assert_eq!(streamed.custom()[0].as_str(), Some("hello, u1"));
/// ```
#[must_use]
pub struct RuntimeBuilder<C> {
    scope: RunScope,
    thread: ScriptedThread,
    node: NodeName,
    step: i64,
    remaining_steps: Option<u32>,
    state: Option<Arc<dyn Any + Send + Sync>>,
    context: PhantomData<fn() -> C>,
}

impl<C: Send + Sync + 'static> Runtime<C> {
    /// Starts building a runtime with `context`. By default, it belongs to a node named `test` in step 1.
    pub fn builder(context: C) -> RuntimeBuilder<C> {
        RuntimeBuilder {
            scope: RunScope { context: Some(Arc::new(context)), ..RunScope::new() },
            thread: ScriptedThread::default(),
            node: "test".into(),
            step: 1,
            remaining_steps: None,
            state: None,
            context: PhantomData,
        }
    }
}

impl<C> RuntimeBuilder<C> {
    /// Sets the config.
    pub fn config(mut self, config: RunnableConfig) -> Self {
        self.scope.config = config;
        self
    }

    /// Sets the value that [`settings`](TaskContext::settings) returns.
    pub fn settings(mut self, settings: impl Any + Send + Sync) -> Self {
        self.scope.settings = Some(Arc::new(settings));
        self
    }

    /// Sets the store.
    pub fn store(mut self, store: impl Into<StoreHandle>) -> Self {
        self.scope.store = Some(store.into());
        self
    }

    /// Sets the value that [`state`](TaskContext::state) returns.
    pub fn state(mut self, state: impl State) -> Self {
        self.state = Some(Arc::new(state));
        self
    }

    /// Sets the value that [`previous`](TaskContext::previous) returns.
    pub fn previous(mut self, state: impl State) -> Self {
        self.thread.set_previous_state(state);
        self
    }

    /// Sets the name of the node.
    pub fn node(mut self, name: impl Into<NodeName>) -> Self {
        self.node = name.into();
        self
    }

    /// Sets the number of the current step, and the number of steps that may follow it.
    pub fn step(mut self, step: i64, remaining_steps: u32) -> Self {
        self.step = step;
        self.remaining_steps = Some(remaining_steps);
        self
    }

    /// Queues an answer. Each call of [`interrupt`](TaskContext::interrupt) takes the next queued answer.
    pub fn answer(mut self, answer: impl Into<Value>) -> Self {
        self.thread.push_answer(answer.into());
        self
    }

    /// Builds the runtime. To test code that calls free functions such as [`get_config`](crate::get_config), run that
    /// code inside [`scope`](TaskContext::scope).
    pub fn build(mut self) -> Runtime<C> {
        let remaining_steps = self.remaining_steps.unwrap_or(self.scope.config.recursion_limit().saturating_sub(1));
        self.scope.scripted_thread = Some(Arc::new(self.thread));
        Runtime::new(TaskContext(Arc::new(TaskData {
            scope: Arc::new(self.scope),
            node: self.node,
            position: TaskPosition { step: self.step, remaining_steps, plan_generation: 0, index: 0 },
            attempt: 1,
            state: self.state,
            lazy: OnceLock::new(),
        })))
    }

    /// Builds the runtime, together with a collector of the events that are written to its stream writer.
    pub fn build_streaming(mut self) -> (Runtime<C>, Streamed) {
        let (sender, receiver) = create_event_channel(Semaphore::MAX_PERMITS);
        self.scope.sinks.add(EventSink { modes: StreamModes::ALL, sender });
        (self.build(), Streamed { receiver, custom: Vec::new(), messages: Vec::new() })
    }
}

/// The events that were written through a runtime from [`RuntimeBuilder::build_streaming`].
#[derive(Debug)]
pub struct Streamed {
    receiver: EventReceiver,
    custom: Vec<Payload>,
    messages: Vec<Payload>,
}

impl Streamed {
    /// The custom values that were written so far.
    pub fn custom(&mut self) -> &[Payload] {
        self.receive_events();
        &self.custom
    }

    /// The chunks of model replies that were written so far.
    pub fn messages(&mut self) -> &[Payload] {
        self.receive_events();
        &self.messages
    }

    fn receive_events(&mut self) {
        while let Some(event) = self.receiver.try_receive() {
            match event {
                RawEvent::Task(_, RawTaskEvent::Custom(data)) => self.custom.push(data),
                RawEvent::Task(_, RawTaskEvent::Message(chunk)) => self.messages.push(chunk),
                _ => {}
            }
        }
    }
}

impl<C> fmt::Debug for RuntimeBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder").field("node", &self.node).field("step", &self.step).finish_non_exhaustive()
    }
}
