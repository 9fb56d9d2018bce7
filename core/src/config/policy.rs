//! The entry policy: requirements that every call on a graph must meet.

use serde_json::Value;

use super::{JsonMap, RunnableConfig, Violation};
use crate::suggest::{find_closest, format_suggestion};

/// Requirements for calls on a graph. A call that violates any of them fails before anything runs or is stored.
///
/// The value of a required key must not be null or a blank string.
///
/// ```
/// use superstep_core::{EntryPolicy, START, State, StateGraph};
///
/// #[derive(State, Clone, Default)]
/// struct Empty {}
///
/// let graph = StateGraph::<Empty>::new()
///     .node("work", |_, _| async { Ok(()) })
///     .edge(START, "work")
///     .entry_policy(EntryPolicy::new().require_metadata("request_id").max_recursion_limit(50))
///     .compile()?;
///
/// let error = graph.invoke_blocking(Empty::update(), ()).err().expect("the call has no request id");
/// assert!(error.to_string().contains("/metadata/request_id"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EntryPolicy {
    keys: Vec<String>,
    metadata: Vec<String>,
    tags: Vec<String>,
    pub(crate) max_recursion_limit: Option<u32>,
}

impl EntryPolicy {
    /// Creates a policy that accepts every call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires a `configurable` key.
    pub fn require_key(mut self, key: impl Into<String>) -> Self {
        self.keys.push(key.into());
        self
    }

    /// Requires a metadata key.
    pub fn require_metadata(mut self, key: impl Into<String>) -> Self {
        self.metadata.push(key.into());
        self
    }

    /// Requires a tag.
    pub fn require_tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }

    /// Rejects a call whose `recursion_limit` exceeds `steps`. A call that sets no limit uses the lower of `steps` and
    /// the default limit.
    pub fn max_recursion_limit(mut self, steps: u32) -> Self {
        self.max_recursion_limit = Some(steps);
        self
    }

    pub(crate) fn required_keys(&self) -> &[String] {
        &self.keys
    }

    /// Appends a violation for each requirement that `config` does not meet.
    pub(crate) fn collect_violations(&self, config: &RunnableConfig, violations: &mut Vec<Violation>) {
        for key in &self.keys {
            // The thread id is stored in its own field, not in `configurable`.
            if key == "thread_id" && config.require_thread_id().is_ok() {
                continue;
            }
            violations.extend(check_required_key("configurable", key, config.configurable()));
        }
        for key in &self.metadata {
            violations.extend(check_required_key("metadata", key, config.metadata()));
        }
        for tag in &self.tags {
            if !config.tags().contains(tag) {
                violations.push(Violation { path: "/tags".into(), problem: format!("the tag `{tag}` is required") });
            }
        }
        if let Some(max_limit) = self.max_recursion_limit
            && let Some(limit) = config.settings().recursion_limit
            && limit > max_limit
        {
            let problem = format!("{limit} exceeds this graph's maximum of {max_limit}");
            violations.push(Violation { path: "/recursion_limit".into(), problem });
        }
    }
}

fn check_required_key(section: &str, key: &str, values: &JsonMap) -> Option<Violation> {
    let problem = match values.get(key) {
        None => {
            format!("it is required{}", format_suggestion(find_closest(key, values.keys().map(String::as_str))))
        }
        Some(Value::Null) => "it is required, but the value is null".into(),
        Some(Value::String(text)) if text.trim().is_empty() => "it is required, but the value is blank".into(),
        Some(_) => return None,
    };
    Some(Violation { path: format!("/{section}/{key}"), problem })
}
