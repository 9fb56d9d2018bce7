//! The errors of config validation. No message includes a `configurable` value, because the value may be a secret.

use std::fmt;

use serde_json::Value;

use crate::suggest::{format_names, format_suggestion};

/// An error in the config of a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The graph has a checkpointer, and the call's thread id is missing or blank.
    #[error("thread_id is required when checkpointer is provided")]
    ThreadIdRequired,
    /// A node read a `configurable` key that the call did not set.
    #[error("`configurable` has no key `{key}`{}", format_suggestion(nearest.as_deref()))]
    MissingKey {
        /// The requested key.
        key: String,
        /// The most similar key that the call did set.
        nearest: Option<String>,
    },
    /// A setting has an invalid value.
    #[error("`{key}` is not valid: {problem}")]
    Invalid {
        /// The name of the setting or the `configurable` key.
        key: String,
        /// A description of why the value is invalid.
        problem: String,
    },
    /// `configurable` violates the graph's config schema, or the call violates the graph's entry policy.
    #[error("the config was refused:{}", .0.iter().map(|violation| format!("\n  {violation}")).collect::<String>())]
    Violations(Vec<Violation>),
    /// The run was started with these `configurable` keys, and the call that continues it omits them. Their values are
    /// never stored, so each call must pass them.
    #[error("this thread's run was started with {} in `configurable`; pass the same keys to continue it", format_names(.0))]
    KeysNotRepeated(Vec<String>),
    /// The graph requires a context of this type, and the call neither provides nor inherits one.
    #[error("this graph needs a context of type `{0}`; add `.with_context(…)` to the config")]
    MissingContext(&'static str),
}

/// One violation of a config schema or an entry policy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Violation {
    /// The location of the violation, as a JSON pointer into the config, such as `/configurable/search_depth`.
    pub path: String,
    /// A description of the violation.
    pub problem: String,
}

impl Violation {
    pub(super) fn for_key(key: &str, problem: impl Into<String>) -> Self {
        Self { path: format!("/configurable/{key}"), problem: problem.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.problem)
    }
}

impl ConfigError {
    pub(crate) fn invalid(key: &str, problem: impl ToString) -> Self {
        Self::Invalid { key: key.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn wrong_type<T>(key: &str, value: &Value) -> Self {
        let actual = describe_json_type(value);
        let expected = std::any::type_name::<T>();
        Self::invalid(key, format_args!("the value is {actual} that cannot be read as `{expected}`"))
    }

    /// Returns an error with all `violations`, sorted and deduplicated, or `Ok` if there are none.
    pub(crate) fn check_violations(mut violations: Vec<Violation>) -> Result<(), Self> {
        if violations.is_empty() {
            return Ok(());
        }
        violations.sort();
        violations.dedup();
        Err(Self::Violations(violations))
    }
}

pub(super) fn describe_json_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}
