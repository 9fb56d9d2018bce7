//! The built-in middleware.

mod approval;
mod cost_budget;
mod fallback;
mod limits;
mod retry;
mod summarize;
mod token_counter;
mod token_limit;
mod trim;

#[cfg(test)]
pub(crate) use self::summarize::Summary;
pub use self::{
    approval::Approval,
    cost_budget::CostBudget,
    fallback::ModelFallback,
    limits::{CallLimits, TokenBudget},
    retry::{ModelRetry, ToolRetry},
    summarize::Summarize,
    token_counter::estimate_tokens,
    trim::Trim,
};
