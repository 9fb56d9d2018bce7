//! Names that are written to stored threads.
//!
//! A thread written by an earlier release is read by these exact strings, so none of them may change. Field and variant
//! names are pinned by `#[serde(rename)]` on their types. The module `golden_tests` checks both kinds.

use superstep_model::ToolCall;
use uuid::Uuid;

/// The name of the agent's node that calls the model.
pub const MODEL: &str = "model";

/// The name of the node that runs tools, both in an agent and in a graph that routes with
/// [`tools_condition`](crate::tools_condition).
pub const TOOLS: &str = "tools";

/// Metadata key on a tool result that was saved as a fallback update, because new input discarded its batch of calls.
pub(crate) const LEFT_OVER_KEY: &str = "left_over";

/// Metadata key on a tool result that ends the turn.
pub(crate) const ENDS_TURN_KEY: &str = "ends_turn";

/// Metadata key on a reply that calls a tool which was not in the model request. The value lists the tools that were.
pub(crate) const OFFERED_TOOLS_KEY: &str = "offered_tools";

/// Metadata key on the first reply that the model generated from a new summary. The value is the summary.
pub(crate) const SUMMARY_KEY: &str = "summary";

/// The metadata keys that only the agent may write.
pub(crate) const INTERNAL_METADATA_KEYS: [&str; 4] = [LEFT_OVER_KEY, ENDS_TURN_KEY, OFFERED_TOOLS_KEY, SUMMARY_KEY];

/// The durable task that records a model's reply for a middleware.
pub(crate) const MODEL_TASK: &str = "model";

/// The durable task that records a tool's output for a middleware.
pub(crate) const TOOL_TASK: &str = "tool";

/// The start of the name of the anchored call that records one reply for a `wrap_model` hook.
pub(crate) const REPLY_PREFIX: &str = "reply";

/// The start of the name of the anchored call in which the inner hooks of a changed or repeated request run.
pub(crate) const HOOKS_PREFIX: &str = "hooks";

/// The retry scope of `ModelRetry` and `ToolRetry` in a step that was stored in format 1.
pub(crate) const RETRY_SCOPE: &str = "retry";

/// The retry scope in which `Middleware::review_tool` runs.
pub(crate) const REVIEW_SCOPE: &str = "review";

/// Returns the name of the durable task that runs `call`, which is at `call_index` in the model's reply.
///
/// The index sorts the calls' interrupts in the order of the reply. The fingerprint prevents an edited call from
/// receiving the answers or the result of the call that it replaced.
pub(crate) fn format_call_task_name(call_index: usize, call: &ToolCall) -> String {
    format!("{call_index:04} {}", compute_fingerprint(call))
}

/// Returns the name of the anchored call with `call_number` among those that have the same `request_id`.
pub(crate) fn format_request_name(prefix: &str, request_id: Uuid, call_number: u32) -> String {
    format!("{prefix} {call_number} {}", request_id.simple())
}

/// Returns the name of the durable task that requests approval for `call`, and of the saved value that marks the request.
///
/// The fingerprint binds the decision to these exact arguments.
pub(crate) fn format_approval_task_name(call: &ToolCall) -> String {
    format!("approve {}", compute_fingerprint(call))
}

/// Returns the name of the durable task that summarizes the messages before the one with `end_message_id`.
pub(crate) fn format_summary_task_name(end_message_id: &str) -> String {
    format!("summarize {end_message_id}")
}

/// Hashes the tool name and the argument text of `call`. The call's id is not included.
pub(crate) fn compute_fingerprint(call: &ToolCall) -> Uuid {
    let tool_namespace = Uuid::new_v5(&Uuid::nil(), call.name.as_bytes());
    Uuid::new_v5(&tool_namespace, call.arguments.as_bytes())
}

/// Derives the idempotency key of `call` from `task_key`, the key of the task that runs the call's middleware.
pub(crate) fn derive_call_key(task_key: Uuid, call: &ToolCall) -> Uuid {
    Uuid::new_v5(&task_key, compute_fingerprint(call).as_bytes())
}
