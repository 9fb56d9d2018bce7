//! Tool calls requested by a model.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::generate_id;

/// A model's request to run a tool.
///
/// The arguments are stored as the exact text that the model generated, so that invalid JSON can be reported back to
/// the model.
///
/// ```
/// use serde_json::{Value, json};
/// use superstep_model::ToolCall;
///
/// let call = ToolCall::new("add", json!({"a": 1}));
/// assert_eq!(call.parse::<Value>()?["a"], 1);
/// assert!(ToolCall::raw("add", r#"{"a": oops"#).parse::<Value>().is_err());
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The call's id, which the tool message with the result refers to.
    #[serde(rename = "id", serialize_with = "super::id::serialize_id")]
    pub id: String,
    /// The tool's name.
    #[serde(rename = "name")]
    pub name: String,
    /// The arguments as the model generated them. They should be JSON, but are not validated.
    #[serde(rename = "arguments")]
    pub arguments: String,
    /// Gemini's thought signature, which must be sent with the call in later requests.
    #[serde(rename = "signature", skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl ToolCall {
    /// Creates a call to the tool `name`, with a new random id.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self::raw(name, arguments.to_string())
    }

    /// Like [`new`](Self::new), but takes `arguments` as text that need not be valid JSON. Blank text becomes `{}`.
    pub fn raw(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self::from_parts(None, name.into(), arguments.into())
    }

    /// Creates a call. Generates an id if `id` is missing or empty, and replaces blank `arguments` with `{}`.
    pub(crate) fn from_parts(id: Option<String>, name: String, arguments: String) -> Self {
        Self {
            id: id.filter(|id| !id.is_empty()).unwrap_or_else(|| format!("call_{}", generate_id())),
            name,
            arguments: if arguments.trim_start().is_empty() { "{}".to_owned() } else { arguments },
            signature: None,
        }
    }

    /// Sets the id.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// Deserializes the arguments as `T`.
    ///
    /// # Errors
    ///
    /// Fails if the arguments are not valid JSON, or do not match `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.arguments)
    }
}
