//! Human approval of tool calls.

use std::fmt;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    error::ToolError,
    middleware::{approval_rules::ApprovalRules, chain::Middleware, decision::Decision, requests::ToolRequest},
    state::HasMessages,
};

/// Pauses the run before selected tool calls, until a person approves, edits or rejects each of them.
///
/// Each selected call raises its own interrupt. The payload is an [`ApprovalRequest`](crate::middleware::ApprovalRequest), and
/// the answer is a [`Decision`], `true` or `false`. The other calls of the same reply run without waiting.
///
/// A decision applies only to the exact arguments in its request: if the call has changed since, a new interrupt is
/// raised. The call's result informs the model of an edit or a rejection.
///
/// The rules also apply, by tool name, in every agent and tool node that runs inside this agent's tools and hooks. A
/// call that several rules select raises one interrupt.
///
/// ```
/// use serde_json::json;
/// use superstep_core::{MemoryCheckpointer, Resume, block_on};
/// use superstep_model::{ScriptedModel, ToolCall};
/// use superstep_prebuilt::middleware::{Approval, ApprovalRequest, Decision};
/// use superstep_prebuilt::{create_react_agent, tool};
///
/// /// Pays an amount.
/// #[tool]
/// async fn pay(euros: u32) -> String {
///     format!("paid {euros}")
/// }
///
/// let model = ScriptedModel::new([ToolCall::new("pay", json!({"euros": 40}))]).then("Done.");
/// let agent = create_react_agent(model, [pay()])
///     .middleware(Approval::for_tools(["pay"]))
///     .checkpointer(MemoryCheckpointer::new())
///     .compile()?;
///
/// let paused = agent.invoke_blocking("Pay the bill", "t1")?;
/// let interrupt = &paused.interrupts()[0];
/// assert_eq!(interrupt.question::<ApprovalRequest>()?.arguments["euros"], 40);
///
/// let state = block_on(agent.resume(Resume::answer(interrupt.id, Decision::Approve), "t1"))?.finished()?;
/// assert_eq!(state.messages[2].text(), "paid 40");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Approval {
    rules: ApprovalRules,
}

impl Approval {
    /// Creates a middleware that selects no calls. Add rules with [`when`](Self::when).
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a middleware that requires approval for every call of the tools in `tool_names`.
    pub fn for_tools(tool_names: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut approval = Self::new();
        for tool_name in tool_names {
            approval.rules.set_predicate(tool_name.into(), |_| true);
        }
        approval
    }

    /// Requires approval for a call of `tool_name` if `predicate` returns `true` for its arguments, or if the arguments
    /// cannot be deserialized as an `A`.
    ///
    /// Once a call has raised its interrupt, it waits for the decision, whatever `predicate` returns on resume.
    pub fn when<A: DeserializeOwned>(
        mut self,
        tool_name: impl Into<String>,
        predicate: impl Fn(A) -> bool + Send + Sync + 'static,
    ) -> Self {
        let requires_approval = move |arguments: &Value| match A::deserialize(arguments) {
            Ok(arguments) => predicate(arguments),
            Err(_) => true,
        };
        self.rules.set_predicate(tool_name.into(), requires_approval);
        self
    }
}

#[async_trait]
impl<S: HasMessages, C: 'static> Middleware<S, C> for Approval {
    async fn review_tool(&self, request: &ToolRequest<S, C>) -> Result<Decision, ToolError> {
        self.rules.review_call(request).await
    }

    fn tool_names(&self) -> Vec<&str> {
        self.rules.list_tool_names()
    }

    fn approval_rules(&self) -> Option<&ApprovalRules> {
        Some(&self.rules)
    }

    fn acts_after_calls(&self) -> bool {
        false
    }
}

impl fmt::Debug for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Approval").field(&self.rules.list_tool_names()).finish()
    }
}
