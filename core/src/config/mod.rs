//! The per-call configuration of a graph.

mod call;
mod callback;
mod declarations;
mod error;
mod json;
mod limits;
mod policy;
mod schema;
mod settings;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

pub(crate) use call::CallParts;
pub use call::{Call, IntoCall};
use callback::Callback;
pub use callback::{Activity, CallbackEvent, Phase};
pub(crate) use declarations::{ConfigDeclarations, GraphLevel};
pub use error::{ConfigError, Violation};
pub(crate) use limits::MAX_METADATA_BYTES;
pub use policy::EntryPolicy;
pub(crate) use schema::ConfigSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
pub(crate) use settings::{LocalSettings, Settings};
use superstep_checkpoint::{CheckpointId, ThreadId, log::Durability, value};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{NodeName, suggest::find_closest};

/// A map from string keys to JSON values.
pub type JsonMap = BTreeMap<String, Value>;

/// Shared by all empty configs, so that creating one does not allocate.
static EMPTY_SETTINGS: LazyLock<Arc<Settings>> = LazyLock::new(Arc::default);

/// The settings of one call. Nodes can read the config but cannot modify it. `configurable` values are never stored.
///
/// ```
/// use superstep_core::RunnableConfig;
///
/// let built = RunnableConfig::thread("42").with_value("model", "small").with_tag("beta");
/// let parsed: RunnableConfig =
///     serde_json::from_str(r#"{"configurable": {"thread_id": 42, "model": "small"}, "tags": ["beta"]}"#)?;
///
/// assert_eq!(parsed.thread_id(), built.thread_id());
/// assert_eq!(parsed.get::<String>("model")?, "small");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct RunnableConfig(Arc<Settings>);

impl RunnableConfig {
    /// The default maximum number of steps in a run.
    pub const DEFAULT_RECURSION_LIMIT: u32 = 25;

    /// The default time that a run waits for a thread that another run has claimed.
    pub const DEFAULT_THREAD_WAIT: Duration = Duration::from_secs(60);

    /// Creates a config with no settings.
    pub fn new() -> Self {
        Self(EMPTY_SETTINGS.clone())
    }

    /// Creates a config for a call on the thread `id`.
    pub fn thread(id: impl Into<ThreadId>) -> Self {
        Self::new().with_thread_id(id)
    }

    /// Sets the thread id. Calls with the same id share a state and a history, and other calls are independent.
    pub fn with_thread_id(self, id: impl Into<ThreadId>) -> Self {
        self.edit(|settings| settings.thread_id = Some(id.into()))
    }

    /// Selects a checkpoint of the thread to read or to fork from.
    pub fn with_checkpoint_id(self, id: CheckpointId) -> Self {
        self.edit(|settings| settings.local.checkpoint_id = Some(id))
    }

    /// Sets a `configurable` value. Nodes can read the value, but it is never stored, traced or printed.
    pub fn with_value(self, key: impl Into<String>, value: impl Serialize) -> Self {
        self.edit_with_json(key.into(), value, Settings::set_configurable)
    }

    /// Adds a tag, which is stored and traced. A call may have 1,024 tags of at most 1,024 bytes each.
    pub fn with_tag(self, tag: impl Into<String>) -> Self {
        self.edit(|settings| settings.add_tags([tag.into()]))
    }

    /// Sets a metadata entry, which is stored and traced. History and thread listings can be filtered by metadata.
    ///
    /// The metadata of a call, and the merged metadata of a thread, may have at most 1 MiB.
    pub fn with_metadata(self, key: impl Into<String>, value: impl Serialize) -> Self {
        self.edit_with_json(key.into(), value, |settings, key, value| {
            settings.metadata.insert(key, value);
            Ok(())
        })
    }

    /// Sets the maximum number of steps in the run. `steps` must be at least 1.
    pub fn with_recursion_limit(self, steps: u32) -> Self {
        self.edit(|settings| settings.recursion_limit = Some(steps))
    }

    /// Sets the run's name in callbacks, traces and history. The default is the graph's name.
    pub fn with_run_name(self, name: impl Into<NodeName>) -> Self {
        self.edit(|settings| settings.run_name = Some(name.into()))
    }

    /// Sets the run's id. The default is a random UUID.
    pub fn with_run_id(self, id: Uuid) -> Self {
        self.edit(|settings| settings.run_id = Some(id))
    }

    /// Limits how many items of a batch, tasks of a step, or tool calls of a task run concurrently. `limit` must be at
    /// least 1.
    ///
    /// The limit applies separately to each batch, step and task, so work that waits for nested work cannot deadlock.
    pub fn with_max_concurrency(self, limit: usize) -> Self {
        self.edit(|settings| settings.max_concurrency = Some(limit))
    }

    /// Adds a function that receives an event for every run, node, model call and tool call. A panic in the callback
    /// does not stop the run.
    pub fn with_callback(self, callback: impl Fn(&CallbackEvent<'_>) + Send + Sync + 'static) -> Self {
        self.edit(|settings| settings.callbacks.push(Arc::new(callback)))
    }

    /// Sets the points at which the run waits for its checkpointer to commit.
    pub fn with_durability(self, durability: Durability) -> Self {
        self.edit(|settings| settings.durability = Some(durability))
    }

    /// Sets how long to wait while another run has claimed the thread. With [`Duration::ZERO`], the call fails
    /// immediately.
    pub fn with_thread_wait(self, wait: Duration) -> Self {
        self.edit(|settings| settings.thread_wait = Some(wait))
    }

    /// Makes the call safe to retry. A later call on the same thread with the same key does not apply its input: it
    /// returns the outcome of this call, or completes this call's unfinished work. If it has another method, input,
    /// answer or update, it fails with [`KeyReused`](crate::Error::KeyReused). A thread retains its 4,096 most recent keys.
    pub fn with_idempotency_key(self, key: impl Into<String>) -> Self {
        self.edit(|settings| settings.local.idempotency_key = Some(key.into()))
    }

    /// Pauses the run before these nodes. This replaces the `interrupt_before` list that the graph was compiled with.
    pub fn with_interrupt_before(self, nodes: impl IntoIterator<Item: Into<NodeName>>) -> Self {
        self.edit(|settings| settings.local.interrupt_before = Some(nodes.into_iter().map(Into::into).collect()))
    }

    /// Pauses the run after these nodes. This replaces the `interrupt_after` list that the graph was compiled with.
    pub fn with_interrupt_after(self, nodes: impl IntoIterator<Item: Into<NodeName>>) -> Self {
        self.edit(|settings| settings.local.interrupt_after = Some(nodes.into_iter().map(Into::into).collect()))
    }

    /// Stops the run with [`Error::Deadline`](crate::Error::Deadline) if it takes longer than `deadline`.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        self.edit(|settings| settings.local.deadline = Some(deadline))
    }

    /// Stops the run with [`Error::Cancelled`](crate::Error::Cancelled) when the token is cancelled.
    pub fn with_cancellation(self, token: CancellationToken) -> Self {
        self.edit(|settings| settings.local.cancellation = Some(token))
    }

    /// Pauses the run at its next checkpoint after `token` is cancelled, and marks its thread as abandoned, so that
    /// another process can [recover](crate::Graph::recover) it. A run without a checkpointer ignores the token.
    pub fn with_drain(self, token: CancellationToken) -> Self {
        self.edit(|settings| settings.drain = Some(token))
    }

    /// Sets whether spans may include the content of messages, tool arguments and tool results.
    pub fn with_trace_content(self, allowed: bool) -> Self {
        self.edit(|settings| settings.trace_content = Some(allowed))
    }

    /// Returns the `configurable` value for `key`, deserialized as a `T`.
    ///
    /// # Errors
    ///
    /// Returns an error if `key` is missing, or if its value cannot be deserialized as a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T, ConfigError> {
        self.lookup(key)?.ok_or_else(|| ConfigError::MissingKey {
            key: key.to_owned(),
            nearest: find_closest(key, self.configurable().keys().map(String::as_str)).map(str::to_owned),
        })
    }

    /// Returns the `configurable` value for `key`, or `default` if the key is missing or its value is null.
    ///
    /// # Errors
    ///
    /// Returns an error if the value cannot be deserialized as a `T`.
    pub fn get_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T, ConfigError> {
        match self.configurable().get(key) {
            Some(Value::Null) => Ok(default),
            _ => Ok(self.lookup(key)?.unwrap_or(default)),
        }
    }

    /// Deserializes the `configurable` value for `key`. The thread id can be read under the key `thread_id`.
    fn lookup<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        let deserialize =
            |value: &Value| json::deserialize_configurable(value).map_err(|_| ConfigError::wrong_type::<T>(key, value));
        if key == "thread_id"
            && let Some(thread_id) = self.thread_id()
        {
            return deserialize(&Value::from(thread_id.as_str())).map(Some);
        }
        self.configurable().get(key).map(deserialize).transpose()
    }

    /// Returns all `configurable` values.
    pub fn configurable(&self) -> &JsonMap {
        &self.0.configurable
    }

    /// Returns the thread id.
    pub fn thread_id(&self) -> Option<&ThreadId> {
        self.0.thread_id.as_ref()
    }

    /// Returns the id of the checkpoint to read or to fork from.
    pub fn checkpoint_id(&self) -> Option<CheckpointId> {
        self.0.local.checkpoint_id
    }

    /// Returns the tags.
    pub fn tags(&self) -> &[String] {
        &self.0.tags
    }

    /// Returns the metadata. Inside a task, it also contains `langgraph_step` and `langgraph_node`.
    pub fn metadata(&self) -> &JsonMap {
        &self.0.metadata
    }

    /// Returns the maximum number of steps in the run.
    pub fn recursion_limit(&self) -> u32 {
        self.0.recursion_limit.unwrap_or(Self::DEFAULT_RECURSION_LIMIT)
    }

    /// Returns the run's name. Inside a run, it is always `Some`.
    pub fn run_name(&self) -> Option<&str> {
        self.0.run_name.as_deref()
    }

    /// Returns the run's id, which its subgraphs share. Inside a run, it is always `Some`.
    pub fn run_id(&self) -> Option<Uuid> {
        self.0.run_id
    }

    /// Returns the concurrency limit, if one is set.
    pub fn max_concurrency(&self) -> Option<usize> {
        self.0.max_concurrency
    }

    /// Returns `true` if spans may include the content of messages.
    pub fn trace_content(&self) -> bool {
        self.0.trace_content.unwrap_or(false)
    }

    pub(crate) fn callbacks(&self) -> &[Callback] {
        &self.0.callbacks
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0
    }

    pub(crate) fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.0)
    }

    /// Merges `overrides` into this config, as [`Settings::merge`] describes.
    pub(crate) fn merge(self, overrides: RunnableConfig) -> Self {
        // Most calls have an empty config on at least one side, and then need no allocation.
        if self.is_shared_empty() {
            return overrides;
        }
        if overrides.is_shared_empty() {
            return self;
        }
        self.edit(|settings| settings.merge(Arc::unwrap_or_clone(overrides.0)))
    }

    /// Returns `true` if this is an unmodified result of [`new`](Self::new).
    fn is_shared_empty(&self) -> bool {
        Arc::ptr_eq(&self.0, &EMPTY_SETTINGS)
    }

    /// Returns the validated thread id, for a call that uses a checkpointer.
    pub(crate) fn require_thread_id(&self) -> Result<&ThreadId, ConfigError> {
        if let Some(error) = &self.0.builder_error {
            return Err(error.clone());
        }
        match self.thread_id() {
            Some(id) if id.as_str().len() > ThreadId::MAX_LEN => Err(ConfigError::invalid(
                "thread_id",
                format_args!("the id is longer than {} bytes", ThreadId::MAX_LEN),
            )),
            Some(id) if !id.as_str().trim().is_empty() => Ok(id),
            _ => Err(ConfigError::ThreadIdRequired),
        }
    }

    fn edit(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(self.settings_mut());
        self
    }

    /// Serializes `value` and passes it to `edit`. The `with_*` methods cannot fail, so an error is deferred until the
    /// config is used.
    fn edit_with_json(
        self,
        key: String,
        value: impl Serialize,
        edit: impl FnOnce(&mut Settings, String, Value) -> Result<(), ConfigError>,
    ) -> Self {
        self.edit(|settings| {
            let value = value::to_json(&value).map_err(|error| ConfigError::invalid(&key, error));
            if let Err(error) = value.and_then(|value| edit(settings, key, value)) {
                settings.builder_error = Some(error);
            }
        })
    }
}

impl Default for RunnableConfig {
    fn default() -> Self {
        Self::new()
    }
}

/// Prints the keys of `configurable` but not its values, which may be secrets.
impl fmt::Debug for RunnableConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunnableConfig")
            .field("thread_id", &self.0.thread_id)
            .field("checkpoint_id", &self.0.local.checkpoint_id)
            .field("configurable", &self.configurable().keys())
            .field("tags", &self.0.tags)
            .field("metadata", &self.0.metadata)
            .field("recursion_limit", &self.0.recursion_limit)
            .field("run_name", &self.0.run_name)
            .field("run_id", &self.0.run_id)
            .field("max_concurrency", &self.0.max_concurrency)
            .finish_non_exhaustive()
    }
}
