//! The in-memory cache of a node's results.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::fast::RandomState;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{Command, NodeError, State, TaskContext, erased_value::ErasedValue};

const DEFAULT_CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// The lifetime, scope and capacity of a node's [cached results](crate::NodeOptions::cache).
///
/// The cache is in the memory of the process.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CachePolicy {
    ttl: Duration,
    across_threads: bool,
    capacity: NonZeroUsize,
}

impl CachePolicy {
    /// Creates a policy that caches each result for `ttl`, and retains the 1,024 most recently used results.
    ///
    /// A result is reused only on the thread that produced it. In a call without a thread id, it is reused only within
    /// the same run.
    pub fn new(ttl: Duration) -> Self {
        Self { ttl, across_threads: false, capacity: DEFAULT_CAPACITY }
    }

    /// Shares results between all threads.
    ///
    /// The cache key must then include everything that distinguishes one user's result from another's.
    pub fn across_threads(self) -> Self {
        Self { across_threads: true, ..self }
    }

    /// Sets the maximum number of results that the node's cache retains. A `capacity` of 0 is treated as 1.
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity: NonZeroUsize::new(capacity).unwrap_or(NonZeroUsize::MIN), ..self }
    }
}

/// Calls the user's key function, and serializes the key that it returns.
pub(crate) type CacheKeyFn<S> = Arc<dyn Fn(&S, TaskContext) -> Result<Vec<u8>, NodeError> + Send + Sync>;

/// The cached results of one node, shared by all runs of its graph.
pub(crate) struct ResultCache<S: State> {
    policy: CachePolicy,
    key_fn: CacheKeyFn<S>,
    /// Created unbounded and trimmed on insert, because a bounded `LruCache` allocates its full capacity up front.
    entries: Mutex<LruCache<CacheKey, CacheEntry<S>, RandomState>>,
}

/// Identifies a result within the cache of one node.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct CacheKey {
    /// The thread or run that may reuse the result, or `None` if all threads may.
    scope_id: Option<Uuid>,
    user_key: Vec<u8>,
    /// The encoded payload of the send, if the node is a worker.
    payload: Option<Bytes>,
}

struct CacheEntry<S: State> {
    inserted_at: Instant,
    command: Command<S>,
}

impl<S: State> ResultCache<S> {
    pub(crate) fn new(policy: CachePolicy, key_fn: CacheKeyFn<S>) -> Self {
        Self { policy, key_fn, entries: Mutex::new(LruCache::unbounded_with_hasher(RandomState::default())) }
    }

    /// Builds the cache key of a task. This runs user code, which may panic.
    ///
    /// `get_scope_id` identifies the task's thread or run. It is not called if results are shared across threads.
    pub(crate) fn build_key(
        &self,
        state: &S,
        payload: Option<&ErasedValue>,
        task: &TaskContext,
        get_scope_id: impl FnOnce() -> Option<Uuid>,
    ) -> Result<CacheKey, NodeError> {
        let scope_id = if self.policy.across_threads { None } else { get_scope_id() };
        let user_key = (self.key_fn)(state, task.clone())?;
        let payload = payload.map(ErasedValue::encode).transpose()?;
        Ok(CacheKey { scope_id, user_key, payload })
    }

    /// Returns the result cached under `key`, unless it has expired.
    pub(crate) fn get(&self, key: &CacheKey) -> Option<Command<S>> {
        let mut entries = self.entries.lock();
        let entry = entries.get(key)?;
        if entry.inserted_at.elapsed() >= self.policy.ttl {
            return None;
        }
        Some(entry.command.clone())
    }

    /// Caches a result, and evicts the least recently used one if the cache is over capacity.
    pub(crate) fn insert(&self, key: CacheKey, command: Command<S>) {
        let mut entries = self.entries.lock();
        entries.put(key, CacheEntry { inserted_at: Instant::now(), command });
        if entries.len() > self.policy.capacity.get() {
            entries.pop_lru();
        }
    }
}
