//! Turns a [`ChatRequest`] into a request that the target model accepts, regardless of which providers generated its
//! messages.
//!
//! This pass is deterministic and changes no stored message. Appending to a conversation does not change how its
//! earlier turns are converted, so providers can cache the prefix.

mod history;
mod identifier;
mod media;
mod options;
mod reduction;
mod replay;
mod target;
mod tools;

pub(super) use self::{
    history::{ToolResult, Turn},
    options::Options,
    reduction::Reductions,
    target::Target,
    tools::{OutputFormat, Toolset},
};
use crate::{ChatRequest, ModelError, ToolChoice};

/// A request that needs only to be encoded.
pub(super) struct PreparedRequest {
    pub(super) system: Option<String>,
    pub(super) turns: Vec<Turn>,
    pub(super) toolset: Toolset,
    pub(super) options: Options,
}

pub(super) fn prepare_request(
    request: &ChatRequest,
    target: &Target<'_>,
    reductions: Reductions,
) -> Result<PreparedRequest, ModelError> {
    if request.messages.is_empty() && request.system.is_none() {
        return Err(ModelError::invalid_request("the request has no messages and no system prompt"));
    }
    let mut toolset = Toolset::new(request, target)?;
    let mut options = Options::new(request, target, &toolset)?;
    let mut reductions = reductions;
    // Anthropic can drop a thinking block whose prefix has changed only while adaptive thinking is on.
    if target.capabilities.binds_reasoning_to_prefix && !options.is_reasoning {
        reductions.omits_reasoning = true;
    }
    let history = history::convert_history(&request.messages, target, &toolset, reductions)?;
    options.adapt_to_history(&history.turns, target);

    let mut instructions: Vec<String> = request.system.iter().map(|prompt| prompt.to_string()).collect();
    instructions.extend(history.instructions);
    if let Some(OutputFormat::JsonMode(schema)) = &toolset.output_format {
        instructions.push(format!("Reply with JSON that fits this JSON Schema:\n{schema}"));
    }
    if !options.allows_forced_tool_choice(target) {
        let instruction = match &toolset.choice {
            ToolChoice::Required => Some("You must reply by calling a tool.".to_owned()),
            ToolChoice::Tool(name) => Some(format!("You must reply by calling the tool `{name}`.")),
            ToolChoice::Auto | ToolChoice::None => None,
        };
        if let Some(instruction) = instruction {
            instructions.push(instruction);
            toolset.choice = ToolChoice::Auto;
        }
    }
    instructions.retain(|text| !text.trim().is_empty());
    let system = (!instructions.is_empty()).then(|| instructions.join("\n\n"));
    Ok(PreparedRequest { system, turns: history.turns, toolset, options })
}
