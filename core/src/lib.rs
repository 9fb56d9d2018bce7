//! The Superstep graph engine: typed state, supersteps, config, interrupts and streams.
//!
//! Derive [`State`](trait@State) for your data, describe its nodes and edges with [`StateGraph`], and call the
//! [`Graph`] that it compiles to. Each node receives a [`Runtime`], and each call returns an [`Outcome`]. The crate
//! `superstep` re-exports all of this, and adds databases, models and agents.

#![forbid(unsafe_code)]

// Lets `#[derive(State)]` name this crate from inside it.
extern crate self as superstep_core;

mod blocking;
mod builder;
mod catch_panic;
pub mod collections;
mod command;
mod compiled;
mod config;
mod context;
mod engine;
mod entrypoint;
mod erased_value;
mod error;
mod graph;
mod inspect;
mod json;
mod mermaid;
mod node_error;
mod node_result;
mod observe;
mod outcome;
mod path;
mod recorded_error;
mod recorder;
mod resume;
mod run;
mod runtime_shutdown;
pub mod state;
mod stored_state;
mod stream;
mod suggest;
mod target;
mod task_position;

pub use blocking::block_on;
pub use builder::{CompileError, Fault, NodeOptions, StateGraph};
pub use collections::{Edit, Keyed, KeyedList, List, Map};
pub use command::{Command, NodeOutput};
pub use compiled::{CachePolicy, RetryPolicy};
pub use config::{
    Activity, Call, CallbackEvent, ConfigError, EntryPolicy, IntoCall, JsonMap, Phase, RunnableConfig, Violation,
};
pub use context::{
    AnchoredCall, JoinHandle, RetryScope, Runtime, RuntimeBuilder, StreamWriter, Streamed, TaskContext, get_config,
    get_context, get_store, get_stream_writer, interrupt, interrupt_ignoring, spawn, spawn_blocking, task,
    task_with_key,
};
pub use entrypoint::{Workflow, WorkflowState};
pub use error::{Error, ErrorKind, RecursionLimit, Result, ResumeError};
pub use graph::Graph;
pub use inspect::{History, RunInfo, StateSnapshot, TaskSnapshot};
pub use json::{HistoryQuery, JsonGraph, JsonRun, JsonStream};
pub use node_error::{Interrupted, NodeError, Panicked, TimedOut};
pub use node_result::{NodeResult, convert_error, convert_handler_error};
pub use observe::Observation;
pub use outcome::{Finished, Interrupt, Outcome, PauseReason, Paused, SupersededInterrupt};
pub use path::{END, GraphPath, MAX_NESTING, NodeName, START};
pub use recorded_error::RecordedError;
pub use resume::Resume;
pub use run::Run;
pub use state::{FieldError, Reducer, State, Update};
pub use stream::{Event, EventStream, Origin, Payload, StreamMode, StreamModes, TaskStatus};
pub use superstep_checkpoint::log::{CheckpointSource, Durability, JoinProgress};
pub use superstep_checkpoint::{CheckpointId, InterruptId, MemoryCheckpointer, ThreadId, ThreadStatus};
pub use superstep_macros::CoreState as State;
pub use target::{IntoTargets, RouteOutput, Target, send};
pub use tokio_util::sync::CancellationToken;

/// Re-exports for the code that the macros generate, so that users do not need these dependencies.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde, serde_json};
}
