//! Executes one call of a tool: argument validation, the timeout, panic handling, tracing and callbacks.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde_json::Value;
use superstep_core::{Activity, NodeError, TaskContext};
use tracing::{Instrument, Span, field::Empty};

use super::{definition::Tool, output::ToolOutput, runtime::ToolRuntime};
use crate::error::{InvalidCall, ToolError, ToolTimedOut};

impl Tool {
    /// Validates `arguments` and runs the tool directly, without a graph or a model.
    ///
    /// # Errors
    ///
    /// Returns [`InvalidCall`] if `arguments` do not match the tool's schema or argument type, and [`ToolTimedOut`] if
    /// the call exceeds the tool's timeout. An error or a panic in the tool is also returned as an error.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the tool's own future, which may have performed only some of its side effects.
    pub async fn call<C>(&self, arguments: Value, runtime: ToolRuntime<C>) -> Result<ToolOutput, ToolError> {
        let arguments = self.parse_arguments(&arguments.to_string())?;
        runtime.scope(self.execute_call(arguments, runtime.cast_context()?)).await
    }

    /// Parses `arguments_json` and validates it against the tool's schema.
    pub(crate) fn parse_arguments(&self, arguments_json: &str) -> Result<Value, InvalidCall> {
        self.validator
            .parse_json(arguments_json)
            .map_err(|reason| InvalidCall::for_invalid_arguments(self.name(), &reason))
    }

    /// Runs the tool on `arguments` from [`parse_arguments`](Self::parse_arguments), and reports the call to the run's
    /// callbacks and trace.
    pub(crate) async fn execute_call(&self, arguments: Value, runtime: ToolRuntime) -> Result<ToolOutput, ToolError> {
        let task = TaskContext::clone(&runtime);
        let span = self.create_span(runtime.tool_call_id());
        let traces_content = !span.is_disabled() && task.config().trace_content();
        if traces_content {
            span.record("gen_ai.tool.call.arguments", arguments.to_string());
        }

        let observation = task.observe(Activity::Tool, self.name());
        let result = self.run_body(arguments, runtime).instrument(span.clone()).await;
        if task.is_paused() {
            observation.pause();
        } else if let Some(error_message) = get_error_message(&result) {
            // The span omits the error message, because the message may quote the arguments.
            span.record("otel.status_code", "ERROR").record("error.type", "tool_error");
            observation.fail(&error_message);
        } else {
            observation.end();
        }

        let output = result?;
        if traces_content {
            span.record("gen_ai.tool.call.result", output.text());
        }
        Ok(if self.ends_turn && !output.is_error() { output.end_turn() } else { output })
    }

    /// Runs the tool's function, and converts a panic or a timeout into an error.
    async fn run_body(&self, arguments: Value, runtime: ToolRuntime) -> Result<ToolOutput, ToolError> {
        // `body` is called inside the async block, so that a panic before its first await is also caught.
        let future = AssertUnwindSafe(async { (self.body)(self.name(), arguments, runtime).await }).catch_unwind();
        let unwind_result = match self.timeout {
            // Boxing the timer keeps the future small for tools that have no timeout.
            Some(timeout) => {
                Box::pin(tokio::time::timeout(timeout, future)).await.map_err(|_| ToolTimedOut(timeout))?
            }
            None => future.await,
        };
        unwind_result.map_err(NodeError::from_panic)?
    }

    fn create_span(&self, tool_call_id: &str) -> Span {
        tracing::info_span!(
            target: "superstep_prebuilt::tool",
            "execute_tool",
            otel.name = format_args!("execute_tool {}", self.name()),
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = self.name(),
            gen_ai.tool.type = "function",
            gen_ai.tool.call.id = tool_call_id,
            gen_ai.tool.call.arguments = Empty,
            gen_ai.tool.call.result = Empty,
        )
    }
}

/// Returns the message of a failed call, whether the tool returned `Err` or an [error output](ToolOutput::error).
fn get_error_message(result: &Result<ToolOutput, ToolError>) -> Option<String> {
    match result {
        Ok(output) if output.is_error() => Some(output.text().to_owned()),
        Ok(_) => None,
        Err(error) => Some(error.to_string()),
    }
}
