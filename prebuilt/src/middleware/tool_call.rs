//! Passes a tool call through the middleware chain and the review to the tool.

use std::sync::Arc;

use serde_json::Value;
use superstep_core::{TaskContext, get_context};
use superstep_model::ToolCall;
use uuid::Uuid;

use super::{
    call_anchor::{CallAnchor, CallCounter},
    chain::{MiddlewareChain, NextTool, check_not_paused},
    decision::Decision,
    requests::ToolRequest,
    review::review_call,
};
use crate::{
    error::{PrefixedError, ToolError},
    state::HasMessages,
    stored_names::{TOOL_TASK, compute_fingerprint, derive_call_key, format_request_name},
    tool::{MAX_RESULT_BYTES, Tool, ToolCallResult, ToolOutput, ToolRuntime},
};

impl<S: HasMessages, C: 'static> MiddlewareChain<S, C> {
    /// Sends `request` through all the middleware to the tool. The caller must be in the context of this call alone.
    pub(crate) async fn call_tool(self: &Arc<Self>, mut request: ToolRequest<S, C>) -> Result<ToolOutput, ToolError> {
        if self.uses_anchored_calls(&request.runtime) {
            request.anchor = Some(CallAnchor::from_current_context()?);
        } else if !self.middleware.is_empty() {
            request.task_key = Some(request.runtime.peek_idempotency_key());
        }
        self.send_tool_request(0, request).await
    }

    /// Sends `request` to the middleware at `index`, or to the tool.
    async fn send_tool_request(
        self: &Arc<Self>,
        index: usize,
        request: ToolRequest<S, C>,
    ) -> Result<ToolOutput, ToolError> {
        if let Some(middleware) = self.middleware.get(index) {
            let next = NextTool {
                chain: self.clone(),
                next_index: index + 1,
                hook_acts_after_calls: middleware.acts_after_calls(),
                received_call: request.call.clone(),
                calls: CallCounter::default(),
            };
            return middleware.wrap_tool(request, next).await;
        }
        let tool = self.tools.get_tool(&request.call.name)?;
        let arguments = tool.parse_arguments(&request.call.arguments)?;
        match request.anchor.clone() {
            Some(anchor) => Box::pin(self.invoke_anchored_tool(&anchor, tool, arguments, request)).await,
            None => self.invoke_tool(tool, arguments, request).await,
        }
    }

    /// Returns the recorded output of the call, or else invokes the tool in a context of its own.
    async fn invoke_anchored_tool(
        &self,
        anchor: &CallAnchor,
        tool: &Tool,
        arguments: Value,
        mut request: ToolRequest<S, C>,
    ) -> Result<ToolOutput, ToolError> {
        let request_id = compute_fingerprint(&request.call);
        let attempt = anchor.calls.start_attempt(request_id);
        let name = format_request_name(TOOL_TASK, request_id, attempt.call_number);
        let mut anchored_call = anchor.context.anchor_call(&name).record_failure(attempt.attempt_number);
        if request.saves_output {
            anchored_call = anchored_call.save_result();
        }
        let call = request.call.clone();
        let is_repeated = attempt.call_number > 1;
        let invocation = async {
            if is_repeated {
                // An approval covers one call, so a repeated call is reviewed again. A rejection remains in effect.
                let mut decisions = request.reviews.lock().decisions.clone();
                decisions.retain(|(_, decision)| matches!(decision, Decision::Reject { .. }));
                request.reviews = Arc::default();
                request.reviews.lock().decisions = decisions;
                request.anchor = Some(CallAnchor::from_current_context()?);
            }
            convert_output::<S>(self.invoke_tool(tool, arguments, request).await?, &call, &anchor.context)
        };
        let result = anchored_call.run(invocation).await?;
        attempt.finish_call();
        Ok(result.into_output())
    }

    /// Has the call reviewed, and applies the reviewers' decision.
    async fn invoke_tool(
        &self,
        tool: &Tool,
        arguments: Value,
        request: ToolRequest<S, C>,
    ) -> Result<ToolOutput, ToolError> {
        // The tool runs in the innermost durable task, which is not necessarily the task of `request.runtime`.
        let mut runtime = ToolRuntime::new(get_context()?.runtime()?, request.call.id.as_str());
        if let Some(task_key) = request.task_key {
            runtime = runtime.with_call_key(derive_call_key(task_key, &request.call));
        }
        match review_call(self, request).await? {
            Decision::Approve => tool.execute_call(arguments, runtime).await,
            Decision::Edit { arguments } => execute_edited_call(tool, arguments, runtime).await,
            Decision::Reject { reason } => Ok(create_rejection_output(reason)),
        }
    }
}

impl<S: HasMessages, C: 'static> NextTool<S, C> {
    /// Sends `request` through the remaining middleware to the tool, and returns the output.
    ///
    /// If the node runs again after an interrupt, the tool's recorded output is used, and the tool is not called. An
    /// output belongs to the tool name and the arguments, so different calls can be made in any order.
    ///
    /// Sending a call again after it has returned `Ok` makes a second, independent call. After an `Err`, it is a retry:
    /// the tool has the same idempotency key and, with a checkpointer or in a
    /// [retry scope](superstep_core::TaskContext::retry_scope), does not repeat its finished durable tasks.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`Tool::call`], or the error of an inner middleware. A call that a reviewer rejects
    /// returns `Ok` with an [error output](ToolOutput::error).
    pub async fn run(&self, mut request: ToolRequest<S, C>) -> Result<ToolOutput, ToolError> {
        check_not_paused(&request.runtime)?;
        if let Some(anchor) = request.anchor.clone() {
            request.saves_output |= self.hook_acts_after_calls;
            let is_changed = request.call != self.received_call;
            let request_id = if is_changed { compute_fingerprint(&request.call) } else { Uuid::nil() };
            return anchor.run_inner_hooks(&self.calls, request_id, Box::pin(self.forward_request(request))).await;
        }
        if !self.hook_acts_after_calls {
            return self.forward_request(request).await;
        }
        let call = request.call.clone();
        let runtime = request.runtime.clone();
        let durable_task = runtime
            .task(TOOL_TASK, async { convert_output::<S>(self.forward_request(request).await?, &call, &runtime) });
        Ok(durable_task.await?.into_output())
    }

    /// Passes `request` on for a middleware that has no `wrap_tool` hook.
    pub(super) async fn forward_request(&self, request: ToolRequest<S, C>) -> Result<ToolOutput, ToolError> {
        self.chain.send_tool_request(self.next_index, request).await
    }
}

/// Converts the `output` of `call` to the form in which it is recorded.
fn convert_output<S: HasMessages>(
    output: ToolOutput,
    call: &ToolCall,
    context: &TaskContext,
) -> Result<ToolCallResult<S>, ToolError> {
    let mut result = ToolCallResult::from_output(output, call)?;
    if context.has_checkpointer() {
        result.limit_size(MAX_RESULT_BYTES);
    }
    Ok(result)
}

/// Runs `tool` with the `arguments` of a reviewer, and prefixes the output or error with a notice of the edit.
async fn execute_edited_call(tool: &Tool, arguments: Value, runtime: ToolRuntime) -> Result<ToolOutput, ToolError> {
    let prefix = format!("A reviewer changed the arguments to {arguments}. With those: ");
    let result = match tool.parse_arguments(&arguments.to_string()) {
        Ok(arguments) => tool.execute_call(arguments, runtime).await,
        Err(error) => Err(error.into()),
    };
    match result {
        Ok(output) => Ok(output.with_text_prefix(prefix)),
        Err(error) => Err(PrefixedError { prefix, error }.into()),
    }
}

fn create_rejection_output(reason: Option<String>) -> ToolOutput {
    const REJECTED: &str = "A reviewer rejected this call, so it did not run.";

    match reason {
        Some(reason) => ToolOutput::error(format!("{REJECTED} The reason: {reason}")),
        None => ToolOutput::error(REJECTED),
    }
}
