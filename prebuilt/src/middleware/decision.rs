//! The result of reviewing a tool call.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A reviewer's decision on a tool call.
///
/// Its JSON form is `{"type": "approve"}`, `{"type": "edit", "arguments": {…}}` or `{"type": "reject", "reason": "…"}`.
/// It also deserializes from `true`, which approves the call, and from `false`, which rejects it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", from = "DecisionInput")]
#[non_exhaustive]
pub enum Decision {
    /// Run the call unchanged.
    #[serde(rename = "approve")]
    Approve,
    /// Run the call with different arguments, which are validated in the same way as the model's.
    #[serde(rename = "edit")]
    Edit {
        /// The complete new arguments. They are not merged with the original ones.
        #[serde(rename = "arguments")]
        arguments: Value,
    },
    /// Do not run the call.
    #[serde(rename = "reject")]
    Reject {
        /// The explanation that is sent to the model.
        #[serde(rename = "reason")]
        reason: Option<String>,
    },
}

impl Decision {
    /// Creates a decision to run the call with `arguments`.
    pub fn edit(arguments: Value) -> Self {
        Self::Edit { arguments }
    }

    /// Creates a decision to reject the call and send `reason` to the model.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self::Reject { reason: Some(reason.into()) }
    }
}

/// The forms that a [`Decision`] deserializes from.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = r#"expected true, false, or an object whose "type" is "approve", "edit" (with "arguments") or "reject" (with an optional "reason")"#
)]
enum DecisionInput {
    Boolean(bool),
    Tagged(TaggedDecision),
}

/// The object form of a [`Decision`].
///
/// Unknown fields are rejected, because the sender of an `approve` with `arguments` meant to edit the call. `Approve`
/// has braces because `deny_unknown_fields` does not apply to a unit variant.
#[derive(Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum TaggedDecision {
    #[serde(rename = "approve")]
    Approve {},
    #[serde(rename = "edit")]
    Edit {
        #[serde(rename = "arguments")]
        arguments: Value,
    },
    #[serde(rename = "reject")]
    Reject {
        #[serde(rename = "reason")]
        reason: Option<String>,
    },
}

impl From<DecisionInput> for Decision {
    fn from(input: DecisionInput) -> Self {
        match input {
            DecisionInput::Boolean(true) | DecisionInput::Tagged(TaggedDecision::Approve {}) => Self::Approve,
            DecisionInput::Boolean(false) => Self::Reject { reason: None },
            DecisionInput::Tagged(TaggedDecision::Edit { arguments }) => Self::Edit { arguments },
            DecisionInput::Tagged(TaggedDecision::Reject { reason }) => Self::Reject { reason },
        }
    }
}
