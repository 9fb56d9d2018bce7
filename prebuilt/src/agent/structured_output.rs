//! Structured output: a turn that ends with a typed value.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use superstep_model::{ChatRequest, Message, ResponseSchema, ToolCall, ToolChoice, ToolSpec};

use crate::{
    error::{InvalidCall, SetupError},
    history::create_error_result,
    schema::{SchemaValidator, deserialize_value, generate_schema},
    tool::{Tool, sanitize_name},
};

/// The type of the value that an agent's turns end with, and the way in which the model returns that value.
///
/// The model's output is validated against the type's schema and then deserialized as the type. If either step fails,
/// the model receives the error and [retries](crate::AgentBuilder::max_corrections).
///
/// ```
/// use schemars::JsonSchema;
/// use serde::Deserialize;
/// use superstep_model::ScriptedModel;
/// use superstep_prebuilt::{StructuredOutput, create_react_agent};
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Review {
///     #[schemars(range(min = 1, max = 5))]
///     stars: u8,
/// }
///
/// let model = ScriptedModel::new([r#"{"stars": 10}"#, r#"{"stars": 5}"#]);
/// let agent = create_react_agent(model, []).structured_output(StructuredOutput::native::<Review>()).compile()?;
///
/// let review: Review = agent.invoke_blocking("Ten out of ten!", ())?.finished()?.turn.output()?;
/// assert_eq!(review.stars, 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct StructuredOutput {
    response_schema: ResponseSchema,
    validator: SchemaValidator,
    /// Checks that a value deserializes as the output type.
    check_type: fn(&Value) -> Result<(), String>,
    mode: OutputMode,
}

#[derive(Clone, Copy, Debug)]
enum OutputMode {
    /// The model writes the value as the text of its reply.
    Native,
    /// The model passes the value as the arguments of a tool call.
    Tool,
}

/// The result of parsing a reply as structured output.
pub(super) struct OutputAttempt {
    /// The validated value, or the validation error.
    pub(super) output: Result<Value, String>,
    /// The message to append after the reply: the result of its tool call, or a request to correct the output.
    pub(super) feedback: Option<Message>,
}

impl StructuredOutput {
    /// Has the model return a `T` by calling a tool that is named after the type. This works with any model that
    /// supports tool calls.
    pub fn by_tool<T: DeserializeOwned + JsonSchema>() -> Self {
        Self::new::<T>(OutputMode::Tool)
    }

    /// Has the model return a `T` as the JSON text of its answer, using the provider's support for response schemas.
    pub fn native<T: DeserializeOwned + JsonSchema>() -> Self {
        Self::new::<T>(OutputMode::Native)
    }

    fn new<T: DeserializeOwned + JsonSchema>(mode: OutputMode) -> Self {
        // The agent validates the reply itself, so that it can request a correction.
        let response_schema =
            ResponseSchema::new(sanitize_name(&T::schema_name()), generate_schema::<T>()).without_validation();
        Self {
            validator: SchemaValidator::new(&response_schema.schema),
            response_schema,
            check_type: |value| deserialize_value::<T>(value).map(drop),
            mode,
        }
    }

    fn schema_name(&self) -> &str {
        &self.response_schema.name
    }

    /// Returns the name of the output tool, or `None` in native mode.
    pub(super) fn tool_name(&self) -> Option<&str> {
        match self.mode {
            OutputMode::Native => None,
            OutputMode::Tool => Some(self.schema_name()),
        }
    }

    /// Adds the response schema to `request`, or the output tool to `tools`. Fails if the schema is invalid.
    pub(super) fn configure_request(&self, request: &mut ChatRequest, tools: &mut Vec<Tool>) -> Result<(), String> {
        if let Some(error) = self.validator.compile_error() {
            return Err(format!("structured output `{}`: {error}", self.schema_name()));
        }
        match self.mode {
            OutputMode::Native => request.response_schema = Some(self.response_schema.clone().into()),
            OutputMode::Tool => {
                request.tool_choice = ToolChoice::Required;
                tools.push(self.create_output_tool().map_err(|error| error.to_string())?);
            }
        }
        Ok(())
    }

    /// Creates the output tool, whose body always fails.
    ///
    /// `parse_reply` handles a reply that calls only this tool, so the body runs only if the reply has other calls too.
    /// The model then wrote its answer without seeing their results.
    fn create_output_tool(&self) -> Result<Tool, SetupError> {
        let description = "Gives your final answer. Call it once, on its own, when you have all that you need.";
        let spec = ToolSpec::new(self.schema_name(), description, self.response_schema.schema.clone());
        Tool::dynamic(spec, |_, _| async {
            Err::<(), _>(InvalidCall("the final answer must be the only call in its reply".into()).into())
        })
    }

    /// Parses `reply` as structured output. Returns `None` if the reply has tool calls that must run first.
    pub(super) fn parse_reply(&self, reply: &Message) -> Option<OutputAttempt> {
        match reply.tool_calls() {
            [] => Some(self.parse_reply_text(reply.text())),
            [call] if self.tool_name() == Some(&call.name) => Some(self.parse_output_call(call)),
            _ => None,
        }
    }

    fn parse_reply_text(&self, text: &str) -> OutputAttempt {
        let output = self.validate_output(strip_code_fence(text));
        let feedback = match (&output, self.tool_name()) {
            (Ok(_), _) => None,
            (Err(error), Some(tool_name)) => Some(Message::user(format!("Error: {error}. Call `{tool_name}`."))),
            (Err(error), None) => Some(Message::user(format!("Error: {error}. Answer with only the JSON."))),
        };
        OutputAttempt { output, feedback }
    }

    fn parse_output_call(&self, call: &ToolCall) -> OutputAttempt {
        let output = self.validate_output(&call.arguments);
        let result = match &output {
            Ok(_) => Message::tool(&call.id, "Accepted.").with_name(&call.name),
            Err(error) => create_error_result(call, &format!("Error: {error}")),
        };
        OutputAttempt { output, feedback: Some(result) }
    }

    fn validate_output(&self, json_text: &str) -> Result<Value, String> {
        let format_error = |reason| format!("invalid `{}`: {reason}", self.schema_name());
        let value = self.validator.parse_json(json_text).map_err(format_error)?;
        (self.check_type)(&value).map_err(format_error)?;
        Ok(value)
    }
}

/// Removes a Markdown code fence and its language tag from around `text`. Models often wrap JSON in one.
fn strip_code_fence(text: &str) -> &str {
    if let Some(after_opening) = text.trim().strip_prefix("```")
        && let Some(code) = after_opening.strip_suffix("```")
    {
        return code.trim_start_matches(char::is_alphabetic);
    }
    text
}

impl fmt::Debug for StructuredOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StructuredOutput").field("name", &self.schema_name()).field("mode", &self.mode).finish()
    }
}
