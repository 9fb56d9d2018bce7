//! Runs one call of a batch, and converts its output or error into a result message.

use std::{iter, sync::Arc};

use serde_json::Value;
use superstep_core::{NodeError, StreamMode, get_context};
use superstep_model::{Message, MessageChunk, Messages, ToolCall, UsageMeter};

use crate::{
    error::{Fatal, InvalidCall, PrefixedError, is_fatal},
    history::{create_error_result, find_last_reply_index},
    middleware::{MiddlewareChain, ToolRequest},
    state::HasMessages,
    stored_names::{LEFT_OVER_KEY, OFFERED_TOOLS_KEY},
    tool::{MAX_RESULT_BYTES, ToolCallResult, ToolOutput},
};

const NOT_COMPLETED: &str = "This call was not completed: it waited for an answer or an approval, and none was given.";

/// Runs one call through the middleware, and streams its result. An error that the model can react to becomes an error
/// result. `meter` covers this call only.
///
/// Returns `Err` only if the call interrupts or its error is fatal.
pub(super) async fn run_call<S: HasMessages, C: 'static>(
    chain: Arc<MiddlewareChain<S, C>>,
    request: ToolRequest<S, C>,
    meter: &UsageMeter,
) -> Result<ToolCallResult<S>, NodeError> {
    let call = request.call.clone();
    let runtime = request.runtime.clone();
    let result = match check_tool_was_offered(request.state.messages(), &call) {
        Ok(()) => chain.call_tool(request).await,
        Err(error) => Err(error.into()),
    };
    let mut result = match result {
        Ok(output) => ToolCallResult::from_output(output, &call)?,
        Err(error) if runtime.is_paused() => {
            // This result takes effect only if the thread receives new input instead of an answer to the interrupt.
            runtime.keep([create_left_over_update::<S>(create_error_result(&call, NOT_COMPLETED))])?;
            return Err(error);
        }
        Err(error) if is_fatal(&error) => {
            let prefix = format!("tool `{}` failed: ", call.name);
            return Err(Fatal::new(PrefixedError { prefix, error }).into());
        }
        Err(error) => {
            let mut result = ToolCallResult::from_output(ToolOutput::error(format!("Error: {error}")), &call)?;
            result.is_invalid_call = error.is::<InvalidCall>();
            result
        }
    };
    let metered_usage = meter.get_total();
    if metered_usage.total_tokens() > result.message.usage().unwrap_or_default().total_tokens() {
        result.message = result.message.with_usage(metered_usage);
    }
    if runtime.has_checkpointer() {
        result.limit_size(MAX_RESULT_BYTES);
    }
    let writer = runtime.stream_writer();
    if writer.wants(StreamMode::Messages) && !runtime.is_paused() {
        Box::pin(writer.message(MessageChunk::from_tool_result(result.message.clone()))).await;
    }
    Ok(result)
}

/// Like [`run_call`], but also saves the call's result and state updates as fallback updates.
///
/// Fallback updates are applied if new input discards the step before the other calls of the batch have finished.
pub(super) async fn run_call_with_fallback<S: HasMessages, C: 'static>(
    chain: Arc<MiddlewareChain<S, C>>,
    request: ToolRequest<S, C>,
) -> Result<ToolCallResult<S>, NodeError> {
    let runtime = request.runtime.clone();
    let meter = UsageMeter::start(&get_context()?)?;
    let result = run_call(chain, request, &meter).await?;
    if runtime.is_paused() {
        // The tool discarded the error of its interrupt, so it has not really finished.
        return Ok(result);
    }
    let mut message = result.message.clone();
    if let Some(node) = &result.handoff_target {
        message = message.with_content(format!("Not handed to {node}: new input came first."));
    }
    // As with a node, the updates that a tool returns replace the fallback updates that it saved while it was running.
    let tool_updates = result.command.updates().iter().cloned();
    runtime.keep_instead(iter::once(create_left_over_update::<S>(message)).chain(tool_updates))?;
    Ok(result)
}

fn create_left_over_update<S: HasMessages>(result: Message) -> S::Update {
    S::edit_messages(vec![result.with_metadata(LEFT_OVER_KEY, true).into()])
}

/// Fails if the tool of `call` was not in the model request that produced the latest reply.
///
/// A tool that middleware removed from the request must not run just because the model guessed its name or saw it
/// earlier.
fn check_tool_was_offered(messages: &Messages, call: &ToolCall) -> Result<(), InvalidCall> {
    if let Some(reply_index) = find_last_reply_index(messages)
        && let Some(Value::Array(offered_names)) = messages[reply_index].metadata(OFFERED_TOOLS_KEY)
        && !offered_names.iter().any(|name| name.as_str() == Some(&call.name))
    {
        return Err(InvalidCall::for_unknown_tool(&call.name, offered_names.iter().filter_map(Value::as_str)));
    }
    Ok(())
}
