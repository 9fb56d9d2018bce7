//! The tool-calling agent: a graph with the nodes `model` and `tools`.
//!
//! `transitions` decides synchronously how a turn proceeds. `model_step`, `tool_step` and `end_turn` make the
//! asynchronous calls to the model, the tools and the hooks. Each node collects its writes in a `PendingWrites`. Those
//! writes include everything that the node's route needs, so the route selects the next node from the state alone.

// Each group of modules imports only from the groups above it.
mod pending_writes;
mod structured_output;

mod definition;
mod transitions;

mod end_turn;

mod model_step;
mod tool_step;

mod graph;

mod builder;

mod as_tool;
mod builder_hooks;

#[cfg(test)]
pub(crate) use self::transitions::ModelStepInput;
pub use self::{
    builder::{AgentBuilder, create_react_agent},
    graph::Agent,
    structured_output::StructuredOutput,
};
