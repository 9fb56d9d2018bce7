//! The fields of a config, and how two configs are merged.

use std::{sync::Arc, time::Duration};

use superstep_checkpoint::{CheckpointId, ThreadId, log::Durability};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    ConfigError, JsonMap,
    callback::Callback,
    limits::{MAX_TAG_COUNT, validate_metadata, validate_tags},
};
use crate::NodeName;

/// The fields of a [`RunnableConfig`](super::RunnableConfig).
///
/// `None` means "not set". This lets a call that explicitly passes a default value override a value that is bound to
/// the graph.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) thread_id: Option<ThreadId>,
    pub(crate) configurable: Arc<JsonMap>,
    pub(crate) tags: Vec<String>,
    pub(crate) metadata: JsonMap,
    pub(crate) recursion_limit: Option<u32>,
    pub(crate) run_name: Option<NodeName>,
    pub(crate) run_id: Option<Uuid>,
    pub(crate) max_concurrency: Option<usize>,
    pub(crate) callbacks: Vec<Callback>,
    pub(crate) durability: Option<Durability>,
    pub(crate) thread_wait: Option<Duration>,
    pub(crate) trace_content: Option<bool>,
    pub(crate) drain: Option<CancellationToken>,
    pub(crate) local: LocalSettings,
    /// The error from a `with_*` method that received an invalid value. It is reported when the config is used.
    pub(crate) builder_error: Option<ConfigError>,
}

/// The settings that apply only to the called graph. Its nodes and subgraphs do not inherit them.
#[derive(Clone, Default)]
pub(crate) struct LocalSettings {
    pub(crate) checkpoint_id: Option<CheckpointId>,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) interrupt_before: Option<Vec<NodeName>>,
    pub(crate) interrupt_after: Option<Vec<NodeName>>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) cancellation: Option<CancellationToken>,
}

impl Settings {
    /// Merges `overrides` into these settings: maps are merged by key, tags and callbacks are appended, and every other
    /// value that `overrides` sets replaces the current one.
    pub(super) fn merge(&mut self, overrides: Settings) {
        fn override_option<T>(option: &mut Option<T>, overrides: Option<T>) {
            if overrides.is_some() {
                *option = overrides;
            }
        }
        if self.configurable.is_empty() {
            self.configurable = overrides.configurable;
        } else if !overrides.configurable.is_empty() {
            Arc::make_mut(&mut self.configurable).extend(Arc::unwrap_or_clone(overrides.configurable));
        }
        self.metadata.extend(overrides.metadata);
        // A node may pass its own config to a subgraph, which also inherits that config, so duplicates are dropped.
        self.add_tags(overrides.tags);
        for callback in overrides.callbacks {
            if !self.callbacks.iter().any(|existing| Arc::ptr_eq(existing, &callback)) {
                self.callbacks.push(callback);
            }
        }
        override_option(&mut self.thread_id, overrides.thread_id);
        override_option(&mut self.recursion_limit, overrides.recursion_limit);
        override_option(&mut self.run_name, overrides.run_name);
        override_option(&mut self.run_id, overrides.run_id);
        override_option(&mut self.max_concurrency, overrides.max_concurrency);
        override_option(&mut self.durability, overrides.durability);
        override_option(&mut self.thread_wait, overrides.thread_wait);
        override_option(&mut self.trace_content, overrides.trace_content);
        override_option(&mut self.drain, overrides.drain);
        override_option(&mut self.builder_error, overrides.builder_error);
        override_option(&mut self.local.checkpoint_id, overrides.local.checkpoint_id);
        override_option(&mut self.local.idempotency_key, overrides.local.idempotency_key);
        override_option(&mut self.local.interrupt_before, overrides.local.interrupt_before);
        override_option(&mut self.local.interrupt_after, overrides.local.interrupt_after);
        override_option(&mut self.local.deadline, overrides.local.deadline);
        override_option(&mut self.local.cancellation, overrides.local.cancellation);
    }

    /// Appends each of `tags` that is new. It stops one tag past the limit, which bounds the time that this takes and
    /// makes [`validate`](Self::validate) fail.
    pub(super) fn add_tags(&mut self, tags: impl IntoIterator<Item = String>) {
        for tag in tags {
            if self.tags.len() <= MAX_TAG_COUNT && !self.tags.contains(&tag) {
                self.tags.push(tag);
            }
        }
    }

    /// Rejects values that are invalid for every graph.
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if let Some(error) = &self.builder_error {
            return Err(error.clone());
        }
        if self.recursion_limit == Some(0) {
            return Err(ConfigError::invalid("recursion_limit", "the value must be at least 1"));
        }
        if self.max_concurrency == Some(0) {
            return Err(ConfigError::invalid("max_concurrency", "the value must be at least 1"));
        }
        if self.local.idempotency_key.as_deref() == Some("") {
            let problem = "the key is empty, so all calls with an empty key would be treated as duplicates";
            return Err(ConfigError::invalid("idempotency_key", problem));
        }
        validate_tags(&self.tags)?;
        validate_metadata(&self.metadata)
    }
}
