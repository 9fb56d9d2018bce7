//! Runs the tool calls of a reply, in an agent or as a node of a user-defined graph.

mod batch;
mod call;
mod node;
mod routes;

pub(crate) use self::batch::ToolBatch;
pub use self::{
    node::ToolNode,
    routes::{ended_by_tool, tools_condition},
};
