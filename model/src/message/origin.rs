//! The provider and model that generated a reply.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The provider and model that generated a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// The provider's name, such as `anthropic`.
    #[serde(rename = "provider")]
    pub provider: String,
    /// The model name in the request.
    #[serde(rename = "model")]
    pub model: String,
    /// The model name in the response, which often identifies a specific version.
    #[serde(rename = "response_model", skip_serializing_if = "Option::is_none")]
    pub response_model: Option<String>,
    /// The provider's id for the response.
    #[serde(rename = "response_id", skip_serializing_if = "Option::is_none")]
    pub response_id: Option<String>,
}

impl Origin {
    /// Creates an origin without `response_model` and `response_id`.
    pub fn new(provider: impl Into<String>, model: impl Into<String>) -> Self {
        Self { provider: provider.into(), model: model.into(), ..Self::default() }
    }
}
