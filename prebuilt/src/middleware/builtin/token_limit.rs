//! The number of tokens that the messages of a model request may have.

use superstep_core::NodeError;
use superstep_model::{ChatModel, ChatRequest, Message};

use super::token_counter::TokenCounter;

#[derive(Clone, Copy, Debug)]
pub(super) enum TokenLimit {
    Fixed(usize),
    /// A fraction of the context window of the request's model, for the entire request.
    ContextWindow(f64),
}

impl TokenLimit {
    /// Returns the limit for the messages of `request`.
    pub(super) fn resolve(
        self,
        model: &dyn ChatModel,
        request: &ChatRequest,
        counter: &TokenCounter,
    ) -> Result<usize, NodeError> {
        let fraction = match self {
            Self::Fixed(max_tokens) => return Ok(max_tokens),
            Self::ContextWindow(fraction) if fraction > 0.0 && fraction <= 1.0 => fraction,
            Self::ContextWindow(fraction) => {
                return Err(
                    format!("the context window `fraction` is {fraction}, expected above 0 and at most 1").into()
                );
            }
        };
        let Some(window) = model.context_window() else {
            let name = model.name();
            return Err(format!(
                "the context window of model `{name}` is unknown; set `context_window` with \
                 `Model::override_capabilities`, or give the middleware a number of tokens"
            )
            .into());
        };
        let input_window = window.saturating_sub(request.max_tokens.unwrap_or(0).into());
        let request_limit = (window as f64 * fraction).min(input_window as f64) as usize;
        Ok(request_limit.saturating_sub(counter.count_tokens(&Message::system(format_fixed_text(request)))))
    }
}

/// Returns the text of `request` other than its messages: the system prompt, the tools and the response schema.
fn format_fixed_text(request: &ChatRequest) -> String {
    let mut text = request.system.as_deref().unwrap_or_default().to_owned();
    for tool in request.tools.iter() {
        text.extend([&tool.name, &tool.description, &tool.parameters.to_string()].map(String::as_str));
    }
    text.extend(request.response_schema.as_ref().map(|response| response.schema.to_string()));
    text
}
