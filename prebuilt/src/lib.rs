//! Tools, middleware and a tool-calling agent for Superstep.
//!
//! ```
//! use serde_json::json;
//! use superstep_model::{ScriptedModel, ToolCall};
//! use superstep_prebuilt::{create_react_agent, tool};
//!
//! /// Adds two numbers.
//! #[tool]
//! async fn add(a: i64, b: i64) -> i64 {
//!     a + b
//! }
//!
//! let model = ScriptedModel::new([ToolCall::new("add", json!({"a": 1, "b": 2}))]).then("It is 3.");
//! let agent = create_react_agent(model, [add()]).compile()?;
//!
//! let state = agent.invoke_blocking("1+2", ())?.finished()?;
//! assert_eq!(state.messages[2].text(), "3");
//! assert_eq!(state.turn.answer()?, "It is 3.");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Terms
//!
//! | term | meaning |
//! |---|---|
//! | reply | an assistant message from the model, which may contain tool calls |
//! | result | the tool message that carries the output of one tool call |
//! | open call | a tool call that has no result yet |
//! | round | one reply and the execution of its tool calls, which takes two steps |
//! | turn | all the rounds that an agent runs for one input; see [`Turn`] |

#![forbid(unsafe_code)]

// Lets the expansion of `#[tool]` refer to this crate by name from inside the crate.
extern crate self as superstep_prebuilt;

// Each group of modules imports only from the groups above it. The error types are the one exception.
mod error;
mod stored_names;

mod history;
mod schema;
mod state;
mod truncate;
mod turn;
mod usage;

mod tool;

pub mod middleware;

mod tool_node;

mod agent;

#[cfg(feature = "mcp")]
pub mod mcp;

#[cfg(test)]
mod golden_tests;

pub use async_trait::async_trait;
#[doc(inline)]
pub use superstep_macros::prebuilt_tool as tool;

pub use self::{
    agent::{Agent, AgentBuilder, StructuredOutput, create_react_agent},
    error::{AgentError, Fatal, InvalidCall, SetupError, ToolError, ToolTimedOut},
    history::close_open_calls,
    middleware::{Flow, Middleware},
    state::{AgentState, AgentStateUpdate, HasMessages, HasTurn},
    stored_names::{MODEL, TOOLS},
    tool::{IntoToolOutput, NoArguments, Tool, ToolHandler, ToolOutput, ToolRuntime},
    tool_node::{ToolNode, ended_by_tool, tools_condition},
    turn::{StopReason, Turn},
};

/// Re-exports for macro expansions, so that users do not have to depend on these crates themselves.
#[doc(hidden)]
pub mod __private {
    pub use pastey::paste;
    pub use schemars;
    pub use serde;
    pub use superstep_core::{Edit, State, state::RestrictJsonInput};
    pub use superstep_model::{Message, Messages};

    pub use crate::{
        state::remove_internal_metadata,
        tool::{IntoToolOutput, PlainValue, ReturnValue},
    };
}
