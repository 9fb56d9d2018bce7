//! Selects the tool calls that require a person's approval, and asks for it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{decision::Decision, requests::ToolRequest};
use crate::{error::ToolError, stored_names::format_approval_task_name};

/// The rules of one `Approval`. They do not depend on the state type, so sub-agents of any type can apply them.
#[derive(Clone, Default)]
pub struct ApprovalRules {
    predicates_by_tool: BTreeMap<String, ApprovalPredicate>,
}

/// Returns whether a call with these arguments requires approval.
type ApprovalPredicate = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

impl ApprovalRules {
    pub(super) fn set_predicate(
        &mut self,
        tool_name: String,
        predicate: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) {
        self.predicates_by_tool.insert(tool_name, Arc::new(predicate));
    }

    pub(super) fn list_tool_names(&self) -> Vec<&str> {
        self.predicates_by_tool.keys().map(String::as_str).collect()
    }

    /// Requests a person's decision if these rules select the call.
    pub(super) async fn review_call<S, C>(&self, request: &ToolRequest<S, C>) -> Result<Decision, ToolError> {
        match self.predicates_by_tool.get(&request.call.name) {
            Some(requires_approval) if requires_approval(&request.call.parse()?) => request_approval(request).await,
            _ => Ok(Decision::Approve),
        }
    }
}

/// Interrupts for a decision on the call, unless a person has already approved or written its exact arguments.
pub(super) async fn request_approval<S, C>(request: &ToolRequest<S, C>) -> Result<Decision, ToolError> {
    let ToolRequest { call, runtime, reviews, anchor, .. } = request;
    if reviews.lock().approved_calls.contains(call) {
        return Ok(Decision::Approve);
    }
    let payload = ApprovalRequest { tool: call.name.clone(), arguments: call.parse()?, tool_call_id: call.id.clone() };
    let name = format_approval_task_name(call);
    let ask_person = async { runtime.interrupt(payload) };
    let decision = match anchor {
        Some(anchor) => {
            if !was_approval_requested(request)? {
                anchor.context.save_value(&name, &true)?;
            }
            anchor.context.anchor_call(&name).save_result().run(ask_person).await?
        }
        None => runtime.task(&name, ask_person).await?,
    };

    let mut approved_call = call.clone();
    match &decision {
        Decision::Approve => {}
        Decision::Edit { arguments } => approved_call.arguments = arguments.to_string(),
        Decision::Reject { .. } => return Ok(decision),
    }
    reviews.lock().approved_calls.push(approved_call);
    Ok(decision)
}

/// Returns whether any execution of the step has requested a decision on the call.
pub(super) fn was_approval_requested<S, C>(request: &ToolRequest<S, C>) -> Result<bool, ToolError> {
    let Some(anchor) = &request.anchor else { return Ok(false) };
    Ok(anchor.context.load_value(&format_approval_task_name(&request.call))?.unwrap_or(false))
}

impl fmt::Debug for ApprovalRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ApprovalRules").field(&self.list_tool_names()).finish()
    }
}

/// The payload of an interrupt that [`Approval`](super::Approval) raises. It displays as `refund({"order":1042})`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The name of the tool.
    #[serde(rename = "tool")]
    pub tool: String,
    /// The arguments that the tool will receive if the call is approved.
    #[serde(rename = "arguments")]
    pub arguments: Value,
    /// The id of the call in the conversation.
    #[serde(rename = "tool_call_id")]
    pub tool_call_id: String,
}

impl fmt::Display for ApprovalRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.tool, self.arguments)
    }
}
