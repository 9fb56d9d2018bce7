//! Hooks into an agent's loop, and the built-in middleware.
//!
//! Implement [`Middleware`] to write your own. The built-in middleware is:
//!
//! | middleware | purpose |
//! |---|---|
//! | [`Approval`] | pauses the run until a person approves, edits or rejects a tool call |
//! | [`Trim`], [`Summarize`] | limit the number of tokens that are sent to the model |
//! | [`ModelRetry`], [`ModelFallback`], [`ToolRetry`] | retry a failed model call or tool call |
//! | [`CallLimits`], [`TokenBudget`], [`CostBudget`] | end a turn that reaches a limit on calls, tokens or cost |

// Each group of modules imports only from the groups above it.
mod call_anchor;
mod decision;
mod flow;
mod registry;

mod requests;

mod approval_rules;
mod request_changes;

mod chain;

mod closure;
mod review;

mod model_call;
mod tool_call;

mod builtin;

#[cfg(test)]
pub(crate) use self::builtin::Summary;
pub use self::{
    approval_rules::ApprovalRequest,
    builtin::{
        Approval, CallLimits, CostBudget, ModelFallback, ModelRetry, Summarize, TokenBudget, ToolRetry, Trim,
        estimate_tokens,
    },
    chain::{Middleware, NextModel, NextTool},
    decision::Decision,
    flow::{Flow, IntoFlow},
    requests::{ModelRequest, ToolRequest},
};
pub(crate) use self::{
    chain::{MiddlewareChain, check_not_paused},
    closure::{ClosureHook, HookStage},
    flow::Jump,
};
