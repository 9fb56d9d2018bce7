//! [`StoreHandle`]: its configuration, reads, maintenance operations and the shared commit path.
//!
//! The `write`, `search` and `listing` modules add the methods that return their request builders.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::fast::FixedState;
use futures_util::lock::Mutex;
use serde::de::DeserializeOwned;

use crate::backend::{Change, Expect, Outcome, Record, Store, Write};
use crate::error::{Result, StoreError};
use crate::index::Index;
use crate::item::decode_value;
use crate::{Embedder, Item, Namespace, Ttl};

/// The number of puts with a TTL between automatic sweeps. The write that reaches this count first removes up to twice
/// as many expired items as there were such puts.
const SWEEP_INTERVAL: usize = 256;

/// A handle to long-term memory: typed values stored under a namespace and a key, and shared by all threads.
///
/// A handle wraps any [`Store`] backend, and is cheap to clone.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use superstep_store::{MemoryStore, StoreHandle};
///
/// #[derive(Serialize, Deserialize, Debug, PartialEq)]
/// struct Preference {
///     likes: String,
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
/// let store = StoreHandle::new(MemoryStore::new());
/// let pizza = Preference { likes: "pizza".into() };
/// store.put(["users", "u1"], "food", &pizza).await?;
///
/// assert_eq!(store.get::<Preference>(["users", "u1"], "food").await?, Some(pizza));
/// assert_eq!(store.search(["users", "u1"]).await?[0].key, "food");
/// assert!(store.search(["users", "u2"]).await?.is_empty());
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Every operation returns [`StoreError::Invalid`] for an invalid namespace or key, and [`StoreError::Unavailable`] or
/// [`StoreError::Backend`] if the backend fails.
///
/// # Cancel safety
///
/// If the future of a put, delete, update or batch is dropped, the operation is applied either completely or not at
/// all. `delete_namespace`, `sweep` and `reindex` may be left partially complete, and can safely be called again.
#[derive(Clone)]
pub struct StoreHandle(Arc<HandleConfig>);

#[derive(Clone)]
struct HandleConfig {
    backend: Arc<dyn Store>,
    scope: Namespace,
    index: Option<Arc<Index>>,
    ttl: Option<Ttl>,
    shared: Arc<SharedState>,
}

/// State shared by all handles derived from one [`StoreHandle::new`] call.
struct SharedState {
    /// The number of puts with a TTL since the last automatic sweep.
    ttl_put_count: AtomicUsize,
    /// Locks, selected by path hash, that serialize updates after their first conflict. Without them, n concurrent
    /// updates of one item would need O(n²) attempts.
    update_locks: [Mutex<()>; 32],
}

impl SharedState {
    /// Counts the puts with a TTL in `writes`. If a sweep is due, resets the count and returns the sweep's limit.
    fn schedule_sweep(&self, writes: &[Write]) -> Option<usize> {
        let added_count =
            writes.iter().filter(|write| matches!(write.change, Change::Put { ttl: Some(_), .. })).count();
        if added_count == 0 {
            return None;
        }
        let previous_count = self.ttl_put_count.fetch_add(added_count, Ordering::Relaxed);
        if previous_count + added_count < SWEEP_INTERVAL {
            return None;
        }
        Some(2 * self.ttl_put_count.swap(0, Ordering::Relaxed).max(1))
    }
}

impl Default for SharedState {
    fn default() -> Self {
        // Start at the threshold so that the first put with a TTL sweeps. Otherwise a short-lived process never would.
        Self { ttl_put_count: SWEEP_INTERVAL.into(), update_locks: Default::default() }
    }
}

impl fmt::Debug for StoreHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let HandleConfig { backend, scope, index, ttl, .. } = &*self.0;
        let mut fields = formatter.debug_struct("StoreHandle");
        fields.field("backend", backend).field("scope", scope).field("index", index).field("ttl", ttl).finish()
    }
}

impl<T: Store> From<T> for StoreHandle {
    fn from(backend: T) -> Self {
        Self::new(backend)
    }
}

impl From<Arc<dyn Store>> for StoreHandle {
    fn from(backend: Arc<dyn Store>) -> Self {
        Self(Arc::new(HandleConfig { backend, scope: Namespace::ROOT, index: None, ttl: None, shared: Arc::default() }))
    }
}

impl From<&StoreHandle> for StoreHandle {
    fn from(store: &StoreHandle) -> Self {
        store.clone()
    }
}

impl StoreHandle {
    /// Creates an unscoped handle to `backend`, with no index and no default TTL.
    pub fn new(backend: impl Store) -> Self {
        Self::from(Arc::new(backend) as Arc<dyn Store>)
    }

    /// Returns a handle with semantic search: its puts embed `fields` with `embedder`, and its searches accept a
    /// [query](crate::Search::query).
    ///
    /// Each item gets one vector, computed from the combined text of all `fields`. A field is a dotted path that also
    /// descends into every element of a list (`"sections.title"`). The field `"$"` selects the entire value. An item
    /// that has none of the fields is stored without a vector.
    #[must_use]
    pub fn with_index(&self, embedder: impl Embedder, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        let index = Index::new(embedder, fields.into_iter().map(Into::into).collect());
        Self(Arc::new(HandleConfig { index: Some(Arc::new(index)), ..(*self.0).clone() }))
    }

    /// Returns a handle whose puts use `ttl` by default. [`Put::ttl`](crate::Put::ttl) overrides it.
    #[must_use]
    pub fn with_ttl(&self, ttl: impl Into<Ttl>) -> Self {
        Self(Arc::new(HandleConfig { ttl: Some(ttl.into()), ..(*self.0).clone() }))
    }

    /// Returns a handle whose root namespace is `prefix`. It can neither read nor write outside `prefix`.
    ///
    /// ```
    /// # use superstep_store::{MemoryStore, StoreHandle};
    /// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
    /// let store = StoreHandle::new(MemoryStore::new());
    /// store.scoped(["tenants", "acme"]).put(["notes"], "plan", "launch").await?;
    ///
    /// assert_eq!(store.namespaces().await?[0], ["tenants", "acme", "notes"]);
    /// assert!(store.scoped(["tenants", "globex"]).namespaces().await?.is_empty());
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn scoped(&self, prefix: impl Into<Namespace>) -> Self {
        Self(Arc::new(HandleConfig { scope: prefix.into().with_prefix(self.scope()), ..(*self.0).clone() }))
    }

    /// Returns the value stored under `namespace` and `key`, or `None` if there is no such item.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::WrongType`] if the value cannot be deserialized as `T`. Every value can be read as a
    /// `serde_json::Value`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        namespace: impl Into<Namespace>,
        key: impl AsRef<str>,
    ) -> Result<Option<T>> {
        let paths = [self.build_path(namespace, key)?];
        let record = self.read_and_renew(&paths).await?.pop().flatten();
        record.map(|record| decode_value(&paths[0], &record, self.scope())).transpose()
    }

    /// Like [`get`](Self::get), but also returns the item's version and timestamps.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::WrongType`] if the value cannot be deserialized as `T`.
    pub async fn get_item<T: DeserializeOwned>(
        &self,
        namespace: impl Into<Namespace>,
        key: impl AsRef<str>,
    ) -> Result<Option<Item<T>>> {
        Ok(self.get_items([(namespace, key)]).await?.pop().flatten())
    }

    /// Reads the items at the `(namespace, key)` pairs in `addresses`, in one round trip and from one consistent view
    /// of the store. The results are in the order of `addresses`.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::WrongType`] if any value cannot be deserialized as `T`.
    pub async fn get_items<T: DeserializeOwned>(
        &self,
        addresses: impl IntoIterator<Item = (impl Into<Namespace>, impl AsRef<str>)>,
    ) -> Result<Vec<Option<Item<T>>>> {
        let paths = addresses
            .into_iter()
            .map(|(namespace, key)| self.build_path(namespace, key))
            .collect::<Result<Vec<_>>>()?;
        let records = self.read_and_renew(&paths).await?;
        let decode = |(path, record): (&String, Option<Record>)| {
            record.map(|record| Item::decode(path, &record, self.scope())).transpose()
        };
        paths.iter().zip(records).map(decode).collect()
    }

    /// Removes every item in `namespace` and in its descendants, and returns the number removed.
    ///
    /// An item that is put concurrently may not be removed.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::Invalid`] if `namespace` is the root of an unscoped handle, because that would delete the
    /// entire store. The root of a scoped handle can be deleted.
    pub async fn delete_namespace(&self, namespace: impl Into<Namespace>) -> Result<usize> {
        let namespace = namespace.into().with_prefix(self.scope());
        if namespace == Namespace::ROOT {
            return Err(StoreError::invalid(
                "deleting the root namespace would delete the entire store; pass a namespace with at least one label",
            ));
        }
        self.backend().clear(&namespace.subtree_range()?).await
    }

    /// Removes all expired items from the backend to reclaim their storage, and returns the number removed.
    ///
    /// Calling this is optional: reads never return expired items, and puts with a TTL periodically remove some.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::Invalid`] on a scoped handle, because the count would reveal items outside the scope.
    pub async fn sweep(&self) -> Result<usize> {
        const BATCH_SIZE: usize = 1000;
        if *self.scope() != Namespace::ROOT {
            return Err(StoreError::invalid("`sweep` applies to the entire store; call it on an unscoped handle"));
        }
        let mut total_count = 0;
        loop {
            let removed_count = self.backend().sweep(BATCH_SIZE).await?;
            total_count += removed_count;
            if removed_count < BATCH_SIZE {
                return Ok(total_count);
            }
        }
    }

    /// Recomputes the vector of every item in this handle's scope, and returns the number of items that have one.
    ///
    /// Call this after adding an index to existing items, or after changing the index's fields or model. Changing the
    /// model first drops all vectors, so semantic searches miss items until the call returns. Values, versions and
    /// timestamps are not modified. After a failure, call it again.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::NoSemanticSearch`] if the handle has no index, [`StoreError::Embedding`] if the embedder
    /// fails, and [`StoreError::WrongModel`] if a scoped handle would have to change the model.
    pub async fn reindex(&self) -> Result<usize> {
        self.require_index()?.rebuild(self.backend(), self.scope()).await
    }

    pub(crate) fn backend(&self) -> &dyn Store {
        &*self.0.backend
    }

    pub(crate) fn scope(&self) -> &Namespace {
        &self.0.scope
    }

    pub(crate) fn default_ttl(&self) -> Option<Ttl> {
        self.0.ttl
    }

    pub(crate) fn require_index(&self) -> Result<&Index> {
        self.0.index.as_deref().ok_or_else(|| {
            StoreError::NoSemanticSearch("the store handle has no embedder; configure one with `with_index`".into())
        })
    }

    /// Returns the lock that serializes conflicting updates of the item at `path`.
    pub(crate) fn update_lock(&self, path: &str) -> &Mutex<()> {
        let locks = &self.0.shared.update_locks;
        &locks[FixedState::default().hash_one(path) as usize % locks.len()]
    }

    /// Returns `true` if this handle can commit a write built by `other` with the same effect: both use the same
    /// backend and index, and the scope of `other` is inside this handle's scope.
    pub(crate) fn can_commit_for(&self, other: &Self) -> bool {
        let index_pointer = |store: &Self| store.0.index.as_ref().map(Arc::as_ptr);
        Arc::ptr_eq(&self.0.backend, &other.0.backend)
            && index_pointer(self) == index_pointer(other)
            && other.scope().starts_with(self.scope())
    }

    /// Returns the backend path of the item under `namespace` and `key` in this handle's scope.
    pub(crate) fn build_path(&self, namespace: impl Into<Namespace>, key: impl AsRef<str>) -> Result<String> {
        namespace.into().with_prefix(self.scope()).into_path(key.as_ref())
    }

    /// Embeds the puts among `writes`, and applies all writes atomically. `writes` must be sorted by path, with no
    /// duplicate paths.
    pub(crate) async fn commit(&self, writes: &mut [Write]) -> Result<()> {
        if let Some(index) = &self.0.index {
            // Boxed so that the embedding future does not enlarge the future of every put.
            Box::pin(index.embed_puts(self.backend(), writes)).await?;
        }
        if let Some(limit) = self.0.shared.schedule_sweep(writes) {
            // Sweep first, so that a failed sweep cannot return an error for a write that was applied.
            self.backend().sweep(limit).await?;
        }
        match self.backend().write(writes).await? {
            Outcome::Applied => Ok(()),
            Outcome::Conflict(index) => {
                let path = writes.get(index).map_or("", |write| &write.path);
                let (namespace, key) = Namespace::parse_path(path, self.scope())?;
                Err(StoreError::Conflict { namespace, key })
            }
        }
    }

    /// Restarts the sliding TTLs of records that were just read. `renewals` come from [`build_renewal`].
    pub(crate) async fn apply_renewals(&self, mut renewals: Vec<Write>) -> Result<()> {
        if !renewals.is_empty() {
            renewals.sort_unstable_by(|left, right| left.path.cmp(&right.path));
            renewals.dedup_by(|left, right| left.path == right.path);
            self.backend().write(&renewals).await?;
        }
        Ok(())
    }

    async fn read_and_renew(&self, paths: &[String]) -> Result<Vec<Option<Record>>> {
        let records = self.backend().read(paths).await?;
        let renewals =
            paths.iter().zip(&records).filter_map(|(path, record)| build_renewal(path, record.as_ref()?)).collect();
        self.apply_renewals(renewals).await?;
        Ok(records)
    }
}

/// Returns the write that restarts the TTL of `record`, or `None` if the record has no sliding TTL.
pub(crate) fn build_renewal(path: &str, record: &Record) -> Option<Write> {
    if !record.ttl?.is_sliding() {
        return None;
    }
    Some(Write { path: path.to_owned(), expect: Expect::Any, change: Change::Renew(record.version) })
}
