//! The nodes and routes of an agent's graph.

use std::sync::Arc;

use superstep_core::{END, Graph, START, StateGraph, Target, send};

use super::{
    definition::AgentDefinition,
    model_step::run_model_step,
    tool_step::run_tool_step,
    transitions::{ModelStepInput, NextNode, select_next_node},
};
use crate::{
    state::{AgentState, HasTurn},
    stored_names::{MODEL, TOOLS},
};

/// A compiled agent. It is an ordinary graph: you can invoke, stream, resume and inspect it, or use it as a subgraph.
pub type Agent<S = AgentState, C = ()> = Graph<S, C>;

/// Adds the two nodes of `agent`, and their routes, to `graph`.
pub(super) fn add_agent_nodes<S: HasTurn, C: Send + Sync + 'static>(
    graph: StateGraph<S, C>,
    agent: AgentDefinition<S, C>,
) -> StateGraph<S, C> {
    let agent_for_model = Arc::new(agent);
    let agent_for_tools = agent_for_model.clone();
    graph
        .worker(MODEL, |input, runtime| async move { run_model_step(&agent_for_model, input, runtime).await })
        .node(TOOLS, |state, runtime| async move { run_tool_step(&agent_for_tools, state, runtime).await })
        .route_among(START, [MODEL], |_, _| send(MODEL, ModelStepInput::NewTurn))
        .route_among(MODEL, [TOOLS, MODEL, END], |state, _| select_target(state))
        .route_among(TOOLS, [TOOLS, MODEL, END], |state, _| select_target(state))
        .configure(MODEL, |node| node.targets([END]))
        .configure(TOOLS, |node| node.targets([END]))
}

fn select_target(state: &impl HasTurn) -> Target {
    match select_next_node(state) {
        NextNode::Model => send(MODEL, ModelStepInput::SameTurn),
        NextNode::Tools => TOOLS.into(),
        NextNode::End => END.into(),
    }
}
