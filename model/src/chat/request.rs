//! A request to a chat model, and its options.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Message, Messages};

/// A request to a chat model. The messages and tools are shared by reference count, so the cost of creating or cloning
/// a request does not depend on the length of the conversation.
///
/// A request can be converted from `&Messages`, from a list of values that convert to [`Message`], or from a string,
/// which becomes one user message.
///
/// ```
/// use superstep_model::ChatRequest;
///
/// let request = ChatRequest::new([("user", "hi")]).system("Be brief.").temperature(0.2);
/// assert_eq!(request.messages.len(), 1);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ChatRequest {
    /// The system prompt, which is sent before `messages`.
    pub system: Option<Arc<str>>,
    /// The conversation history.
    pub messages: Messages,
    /// The tools that the model may call.
    pub tools: Arc<[ToolSpec]>,
    /// Whether the model must, may or must not call `tools`.
    pub tool_choice: ToolChoice,
    /// If set, the reply must be JSON that conforms to this schema.
    pub response_schema: Option<Arc<ResponseSchema>>,
    /// The sampling temperature. Higher values make the reply more random.
    pub temperature: Option<f64>,
    /// The nucleus sampling threshold: the cumulative probability of the most likely tokens to sample from.
    pub top_p: Option<f64>,
    /// The maximum number of output tokens.
    pub max_tokens: Option<u32>,
    /// Stop sequences: generation ends when the model produces one of them.
    pub stop: Vec<String>,
    /// How much reasoning the model does before it replies.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// Additional fields for the provider's request body, applied as a JSON Merge Patch: objects merge recursively,
    /// `null` removes a generated field, and any other value replaces it.
    pub extra: Map<String, Value>,
    /// If `true`, the reply is not sent to the run's `messages` stream. Use this for internal calls, such as
    /// summarization or classification.
    pub quiet: bool,
}

impl ChatRequest {
    /// Creates a request for `messages`, with default options.
    pub fn new(messages: impl Into<Self>) -> Self {
        messages.into()
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn system(self, prompt: impl Into<Arc<str>>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// Sets the tools that the model may call.
    #[must_use]
    pub fn tools(self, tools: impl Into<Arc<[ToolSpec]>>) -> Self {
        Self { tools: tools.into(), ..self }
    }

    /// Sets whether the model must, may or must not call tools.
    #[must_use]
    pub fn tool_choice(self, tool_choice: ToolChoice) -> Self {
        Self { tool_choice, ..self }
    }

    /// Requests a reply that is JSON and conforms to `schema`.
    #[must_use]
    pub fn response_schema(self, schema: impl Into<Arc<ResponseSchema>>) -> Self {
        Self { response_schema: Some(schema.into()), ..self }
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Sets the nucleus sampling threshold.
    #[must_use]
    pub fn top_p(self, top_p: f64) -> Self {
        Self { top_p: Some(top_p), ..self }
    }

    /// Sets the maximum number of output tokens.
    #[must_use]
    pub fn max_tokens(self, max_tokens: u32) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// Sets the stop sequences.
    #[must_use]
    pub fn stop(self, sequences: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { stop: sequences.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets how much reasoning the model does before it replies.
    #[must_use]
    pub fn reasoning_effort(self, effort: ReasoningEffort) -> Self {
        Self { reasoning_effort: Some(effort), ..self }
    }

    /// Merges `value` into the top-level `field` of the provider's request body. See [`extra`](#structfield.extra).
    #[must_use]
    pub fn extra(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra.insert(field.into(), value.into());
        self
    }

    /// Excludes the reply from the run's `messages` stream.
    #[must_use]
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    fn from_messages(messages: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        messages.into_iter().map(Into::into).collect::<Messages>().into()
    }
}

impl From<Messages> for ChatRequest {
    fn from(messages: Messages) -> Self {
        Self { messages, ..Self::default() }
    }
}

impl From<&Messages> for ChatRequest {
    fn from(messages: &Messages) -> Self {
        messages.clone().into()
    }
}

impl From<&ChatRequest> for ChatRequest {
    fn from(request: &ChatRequest) -> Self {
        request.clone()
    }
}

impl<M: Into<Message>> From<Vec<M>> for ChatRequest {
    fn from(messages: Vec<M>) -> Self {
        Self::from_messages(messages)
    }
}

impl<M: Into<Message>, const N: usize> From<[M; N]> for ChatRequest {
    fn from(messages: [M; N]) -> Self {
        Self::from_messages(messages)
    }
}

impl From<&[Message]> for ChatRequest {
    fn from(messages: &[Message]) -> Self {
        Self::from_messages(messages)
    }
}

impl From<Message> for ChatRequest {
    fn from(message: Message) -> Self {
        Self::from_messages([message])
    }
}

impl From<&str> for ChatRequest {
    fn from(text: &str) -> Self {
        Self::from_messages([text])
    }
}

impl From<String> for ChatRequest {
    fn from(text: String) -> Self {
        Self::from_messages([text])
    }
}

/// The description of a tool that is sent to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that the model uses to call the tool.
    #[serde(rename = "name")]
    pub name: String,
    /// What the tool does, and when the model should use it.
    #[serde(rename = "description")]
    pub description: String,
    /// The JSON Schema of the tool's arguments.
    #[serde(rename = "parameters")]
    pub parameters: Value,
}

impl ToolSpec {
    /// Creates a tool description. `parameters` is the JSON Schema of the tool's arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: impl Into<Value>) -> Self {
        Self { name: name.into(), description: description.into(), parameters: parameters.into() }
    }
}

/// Controls whether the model calls tools.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides whether to call tools.
    #[default]
    Auto,
    /// The model must not call any tool.
    None,
    /// The model must call at least one tool.
    Required,
    /// The model must call the tool with this name.
    Tool(String),
}

/// A named JSON Schema that a reply must conform to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ResponseSchema {
    /// The schema's name, which is sent to the provider.
    pub name: String,
    /// The JSON Schema.
    pub schema: Value,
    /// If `true`, the default, a provider's reply that does not conform to `schema` is an
    /// [`InvalidOutput`](crate::ModelErrorKind::InvalidOutput) error.
    pub validates_reply: bool,
}

impl ResponseSchema {
    /// Creates a response schema from a `name` and a JSON Schema.
    pub fn new(name: impl Into<String>, schema: impl Into<Value>) -> Self {
        Self { name: name.into(), schema: schema.into(), validates_reply: true }
    }

    /// Accepts a reply that does not conform to the schema, for a caller that validates the reply itself.
    #[must_use]
    pub fn without_validation(self) -> Self {
        Self { validates_reply: false, ..self }
    }

    /// Generates the response schema of the type `T`.
    pub fn of<T: JsonSchema>() -> Self {
        let mut schema = schemars::schema_for!(T);
        schema.remove("$schema");
        Self::new(T::schema_name(), schema)
    }
}

/// How much a reasoning model thinks before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// Not at all, where the model allows that.
    None,
    /// Briefly.
    Low,
    /// A fair amount.
    Medium,
    /// At length.
    High,
}
