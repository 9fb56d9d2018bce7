//! The context of a run.

use std::{sync::Arc, time::Duration};

use superstep::{
    Graph, RetryPolicy,
    prebuilt::{Agent, AgentState},
};

use super::values::GraphState;
use crate::{
    program::AgentKind,
    world::{Process, is_transient},
};

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) process: Process,
    pub(crate) release: Arc<Release>,
    /// The amount that a `Payload::Amount` asks for, and that its side effect uses.
    pub(crate) amount: u32,
}

/// The graphs of one version of the application. They have no checkpointer and read their instructions from their
/// input, so all seeds can share them.
pub(crate) struct Release {
    pub(super) subgraph: Graph<GraphState, Context>,
    pub(super) plain_agent: Agent<AgentState, Context>,
    pub(super) supervisor: Agent<AgentState, Context>,
}

impl Release {
    pub(super) fn get_agent(&self, kind: AgentKind) -> &Agent<AgentState, Context> {
        match kind {
            AgentKind::Plain => &self.plain_agent,
            AgentKind::Supervisor => &self.supervisor,
        }
    }
}

pub(super) fn create_retry_policy(max_attempts: u32) -> RetryPolicy {
    RetryPolicy::new(max_attempts).first_delay(Duration::from_millis(2)).jitter(false).when(is_transient)
}
