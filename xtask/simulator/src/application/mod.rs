//! The application under test: graphs and agents that interpret a program, written as a user would write them.

mod agents;
mod context;
mod graphs;
mod interpreter;
mod model;
mod values;

pub(crate) use self::{
    agents::ToolArguments,
    context::{Context, Release},
    graphs::{compile_releases, compile_root_graph},
    values::{Answer, GraphState, Question, Receipts},
};
