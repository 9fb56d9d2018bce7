//! Puts, deletes, batches and read-modify-write updates.

use std::slice;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::{Change, Expect, Record, Write};
use crate::error::{Result, StoreError};
use crate::item::decode_value;
use crate::{Namespace, StoreHandle, Ttl, Version, json, read_back};

impl StoreHandle {
    /// Builds a put that stores `value` under `namespace` and `key`, replacing any existing value. Awaiting it returns
    /// the item's new [`Version`].
    pub fn put(&self, namespace: impl Into<Namespace>, key: impl AsRef<str>, value: impl Serialize) -> Put {
        Put::new(self, self.build_path(namespace, key), &value)
    }

    /// Builds a delete that removes the item under `namespace` and `key`, if it exists.
    pub fn delete(&self, namespace: impl Into<Namespace>, key: impl AsRef<str>) -> Delete {
        Delete::new(self, self.build_path(namespace, key))
    }

    /// Creates an empty batch, whose puts and deletes are applied atomically in one round trip.
    pub fn batch(&self) -> Batch {
        Batch::new(self)
    }

    /// Atomically replaces a value with the result of `change`, and returns the new value as it is read back.
    /// `change` receives the current value, or `None` if the item is absent.
    ///
    /// If another writer modifies the item between the read and the write, `change` is called again with the newer
    /// value, so no concurrent update is lost. The item keeps its TTL, which restarts.
    ///
    /// ```
    /// # use superstep_store::{MemoryStore, StoreHandle};
    /// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
    /// # let store = StoreHandle::new(MemoryStore::new());
    /// let visit = || store.update(["users", "u1"], "visits", |visits| visits.unwrap_or(0) + 1);
    /// visit().await?;
    /// assert_eq!(visit().await?, 2);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::WrongType`] if the current value cannot be deserialized as `T` or has a field that `T`
    /// would erase, [`StoreError::Invalid`] if the new value cannot be deserialized again, or any error of a [`Put`]
    /// other than a conflict. The item is then unchanged.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        namespace: impl Into<Namespace>,
        key: impl AsRef<str>,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T> {
        let path = self.build_path(namespace, key)?;
        let mut lock_guard = None;
        loop {
            let record = self.backend().read(slice::from_ref(&path)).await?.pop().flatten();
            let value = change(record.as_ref().map(|record| self.decode_for_update(&path, record)).transpose()?);
            let json = json::encode(&value).map_err(|reason| build_put_error(self, &path, &reason))?;
            let value = read_back::decode(&json).map_err(|reason| build_put_error(self, &path, &reason))?;
            let put = Put::from_json(self, Ok((path.clone(), json)));
            let put = match record {
                Some(record) => put.if_version(record.version).with_optional_ttl(record.ttl),
                None => put.if_absent(),
            };
            match put.await {
                Ok(_) => return Ok(value),
                // The first attempt takes no lock, because most updates are uncontended.
                Err(StoreError::Conflict { .. }) if lock_guard.is_none() => {
                    lock_guard = Some(self.update_lock(&path).lock().await);
                }
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Decodes the value that an update replaces, and fails if writing it again would erase a field.
    fn decode_for_update<T: Serialize + DeserializeOwned>(&self, path: &str, record: &Record) -> Result<T> {
        let value = decode_value(path, record, self.scope())?;
        if let Err(source) = read_back::check_unknown_fields(&record.json, &value) {
            let (namespace, key) = Namespace::parse_path(path, self.scope())?;
            return Err(StoreError::WrongType { namespace, key, expected: std::any::type_name::<T>(), source });
        }
        Ok(value)
    }
}

fn build_put_error(store: &StoreHandle, path: &str, reason: &serde_json::Error) -> StoreError {
    match Namespace::parse_path(path, store.scope()) {
        Ok((namespace, key)) => {
            StoreError::invalid(format!("the value for `{key}` in {namespace} cannot be stored: {reason}"))
        }
        Err(error) => error,
    }
}

/// A put that executes when awaited. Created by [`StoreHandle::put`].
///
/// ```
/// use superstep_store::{MemoryStore, StoreError, StoreHandle};
///
/// # #[tokio::main] async fn main() -> Result<(), StoreError> {
/// let store = StoreHandle::new(MemoryStore::new());
/// let first = store.put(["docs"], "plan", "draft").if_absent().await?;
/// store.put(["docs"], "plan", "final").if_version(first).await?;
///
/// let stale_put = store.put(["docs"], "plan", "stale").if_version(first).await;
/// assert!(matches!(stale_put, Err(StoreError::Conflict { .. })));
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Awaiting a put returns [`StoreError::Invalid`] if the value cannot be stored exactly as JSON, and
/// [`StoreError::Conflict`] if its precondition is not met. On a handle with an index, it can also return
/// [`StoreError::Embedding`] or [`StoreError::WrongModel`].
#[derive(Debug)]
#[must_use = "nothing is stored until this is awaited"]
pub struct Put {
    store: StoreHandle,
    version: Version,
    write: Result<Write>,
}

impl Put {
    pub(crate) fn new(store: &StoreHandle, path: Result<String>, value: &impl Serialize) -> Self {
        let path_and_json = path.and_then(|path| match json::encode(value) {
            Ok(json) => Ok((path, json)),
            Err(reason) => Err(build_put_error(store, &path, &reason)),
        });
        Self::from_json(store, path_and_json)
    }

    fn from_json(store: &StoreHandle, path_and_json: Result<(String, String)>) -> Self {
        let version = Version::generate();
        let write = path_and_json.map(|(path, json)| {
            let change = Change::Put { json: json.into(), version, ttl: store.default_ttl(), vector: None };
            Write { path, expect: Expect::Any, change }
        });
        Self { store: store.clone(), version, write }
    }

    /// Sets the item's TTL: a `Duration` for a fixed TTL, or a [`Ttl::sliding`] that every read restarts.
    pub fn ttl(self, ttl: impl Into<Ttl>) -> Self {
        self.with_optional_ttl(Some(ttl.into()))
    }

    /// Stores the item without a TTL, even if the handle has a [default TTL](StoreHandle::with_ttl).
    pub fn no_ttl(self) -> Self {
        self.with_optional_ttl(None)
    }

    /// Makes the write fail with [`StoreError::Conflict`] unless the item exists and has `version`.
    pub fn if_version(self, version: Version) -> Self {
        Self { write: with_precondition(self.write, Expect::Version(version)), ..self }
    }

    /// Makes the write fail with [`StoreError::Conflict`] if the item exists.
    pub fn if_absent(self) -> Self {
        Self { write: with_precondition(self.write, Expect::Absent), ..self }
    }

    pub(crate) fn with_optional_ttl(mut self, new_ttl: Option<Ttl>) -> Self {
        if let Ok(Write { change: Change::Put { ttl, .. }, .. }) = &mut self.write {
            *ttl = new_ttl;
        }
        self
    }
}

impl IntoFuture for Put {
    type Output = Result<Version>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.store.commit(&mut [self.write?]).await.map(|()| self.version) })
    }
}

/// A delete that executes when awaited. Created by [`StoreHandle::delete`].
#[derive(Debug)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct Delete {
    store: StoreHandle,
    write: Result<Write>,
}

impl Delete {
    pub(crate) fn new(store: &StoreHandle, path: Result<String>) -> Self {
        Self {
            store: store.clone(),
            write: path.map(|path| Write { path, expect: Expect::Any, change: Change::Delete }),
        }
    }

    /// Makes the write fail with [`StoreError::Conflict`] unless the item exists and has `version`.
    pub fn if_version(self, version: Version) -> Self {
        Self { write: with_precondition(self.write, Expect::Version(version)), ..self }
    }
}

impl IntoFuture for Delete {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.store.commit(&mut [self.write?]).await })
    }
}

fn with_precondition(write: Result<Write>, expect: Expect) -> Result<Write> {
    write.map(|write| Write { expect, ..write })
}

/// Puts and deletes that are applied atomically, in one round trip, when awaited. Created by [`StoreHandle::batch`].
///
/// Preconditions are checked against the state of the store before the batch. If two writes target the same item, the
/// later one takes effect, and the preconditions of both apply.
///
/// ```
/// use superstep_store::{MemoryStore, StoreHandle};
///
/// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
/// let store = StoreHandle::new(MemoryStore::new());
/// let draft = store.put(["drafts"], "plan", "text").await?;
///
/// store.batch().with(store.delete(["drafts"], "plan").if_version(draft)).put(["published"], "plan", "text").await?;
/// assert_eq!(store.namespaces().await?.items, [["published"]]);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "nothing is written until this is awaited"]
pub struct Batch {
    store: StoreHandle,
    writes: Vec<Result<Write>>,
}

impl Batch {
    pub(crate) fn new(store: &StoreHandle) -> Self {
        Self { store: store.clone(), writes: Vec::new() }
    }

    /// Adds an unconditional put, as built by [`StoreHandle::put`].
    pub fn put(self, namespace: impl Into<Namespace>, key: impl AsRef<str>, value: impl Serialize) -> Self {
        let put = self.store.put(namespace, key, value);
        self.with(put)
    }

    /// Adds an unconditional delete, as built by [`StoreHandle::delete`].
    pub fn delete(self, namespace: impl Into<Namespace>, key: impl AsRef<str>) -> Self {
        let delete = self.store.delete(namespace, key);
        self.with(delete)
    }

    /// Adds a [`Put`] or a [`Delete`], including its precondition and TTL, or all writes of another batch.
    ///
    /// `writes` must come from this batch's handle, or from a handle derived from it with
    /// [`scoped`](StoreHandle::scoped) or [`with_ttl`](StoreHandle::with_ttl). Otherwise the batch fails with
    /// [`StoreError::Invalid`].
    pub fn with(mut self, writes: impl Into<Batch>) -> Self {
        let other = writes.into();
        if self.store.can_commit_for(&other.store) {
            self.writes.extend(other.writes);
        } else {
            let message = "a write in the batch is for another store or index, or outside the batch's scope";
            self.writes.push(Err(StoreError::invalid(message)));
        }
        self
    }

    /// Adds each of `writes`, as [`with`](Self::with) does.
    pub fn with_all(self, writes: impl IntoIterator<Item: Into<Batch>>) -> Self {
        writes.into_iter().fold(self, Self::with)
    }

    async fn commit(self) -> Result<()> {
        let writes = self.writes.into_iter().collect::<Result<Vec<_>>>()?;
        let mut writes = merge_writes(writes, self.store.scope())?;
        if writes.is_empty() {
            return Ok(());
        }
        self.store.commit(&mut writes).await
    }
}

impl From<Put> for Batch {
    fn from(put: Put) -> Self {
        Self { store: put.store, writes: vec![put.write] }
    }
}

impl From<Delete> for Batch {
    fn from(delete: Delete) -> Self {
        Self { store: delete.store, writes: vec![delete.write] }
    }
}

impl IntoFuture for Batch {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.commit())
    }
}

/// Sorts `writes` by path, and keeps only the last write to each path. That write inherits the precondition of the
/// writes that it replaces.
fn merge_writes(mut writes: Vec<Write>, scope: &Namespace) -> Result<Vec<Write>> {
    // All writers use the same order, so that a database that locks rows cannot deadlock.
    writes.sort_by(|left, right| left.path.cmp(&right.path));
    let mut merged: Vec<Write> = Vec::with_capacity(writes.len());
    for mut write in writes {
        if let Some(earlier) = merged.pop_if(|earlier| earlier.path == write.path) {
            if write.expect == Expect::Any {
                write.expect = earlier.expect;
            } else if earlier.expect != Expect::Any && earlier.expect != write.expect {
                let (namespace, key) = Namespace::parse_path(&write.path, scope)?;
                return Err(StoreError::invalid(format!(
                    "the batch has two conditions on `{key}` in {namespace} that contradict each other"
                )));
            }
        }
        merged.push(write);
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_write_keeps_the_stricter_precondition() {
        let version = Expect::Version(Version::from_bits(1));
        let cases = [
            (Expect::Any, Expect::Any, Some(Expect::Any)),
            (Expect::Absent, Expect::Any, Some(Expect::Absent)),
            (Expect::Any, version, Some(version)),
            (version, version, Some(version)),
            (version, Expect::Absent, None),
            (version, Expect::Version(Version::from_bits(2)), None),
        ];
        for (earlier, later, expected) in cases {
            let writes = [earlier, later].map(|expect| Write { path: "\x01k".into(), expect, change: Change::Delete });
            let merged = merge_writes(writes.into(), &Namespace::ROOT).ok();
            let preconditions = merged.map(|writes| Vec::from_iter(writes.iter().map(|write| write.expect)));
            assert_eq!(preconditions, expected.map(|expect| vec![expect]), "{earlier:?}, then {later:?}");
        }
    }
}
