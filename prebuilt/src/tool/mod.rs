//! Tools: the functions that a model can call. This module does not depend on middleware or agents.

mod call_result;
mod definition;
mod execute;
mod handler;
mod handoff;
mod into_output;
mod name;
mod output;
mod runtime;
mod size_limit;

pub(crate) use self::{
    call_result::ToolCallResult,
    name::{MAX_NAME_LENGTH, is_valid_name, sanitize_name},
    size_limit::{MAX_RESULT_BYTES, limit_batch_size},
};
pub use self::{
    definition::{NoArguments, Tool},
    handler::ToolHandler,
    into_output::{IntoToolOutput, PlainValue, ReturnValue},
    output::ToolOutput,
    runtime::ToolRuntime,
};
