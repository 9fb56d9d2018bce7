//! The in-memory backend.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Bound, Range};
use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::Version;
use crate::backend::{
    Change, Expect, Hit, Outcome, Probe, Ranking, Record, Scan, Store, VectorSpace, Write, next_namespace, now,
};
use crate::error::Result;

/// A backend that holds its items in process memory, so they are lost when the process exits. Clones share the same
/// items.
///
/// ```
/// use superstep_store::{MemoryStore, StoreHandle};
///
/// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
/// let store = StoreHandle::new(MemoryStore::new());
/// store.put(["counters"], "visits", &1).await?;
/// assert_eq!(store.get(["counters"], "visits").await?, Some(1));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<RwLock<Table>>);

impl MemoryStore {
    /// Creates an empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Table {
    /// A hash map, so that a get takes constant time regardless of the number of items.
    entries: HashMap<Arc<str>, Entry>,
    /// The keys of `entries` in sorted order, for range scans.
    paths: BTreeSet<Arc<str>>,
    /// The expiry time and path of each record that has a TTL, sorted by time for `sweep`.
    expiries: BTreeSet<(i64, String)>,
    space: Option<VectorSpace>,
}

struct Entry {
    record: Record,
    vector: Option<Arc<[f32]>>,
}

impl Table {
    /// Returns the record at `path`, unless it has expired.
    fn get(&self, path: &str) -> Option<&Record> {
        let record = &self.entries.get(path)?.record;
        // Most records have no TTL. Skip the clock for them, because reading it costs as much as the lookup.
        if record.expires_at.is_none() || record.is_live(now()) { Some(record) } else { None }
    }

    /// Returns the entry at `path` if its record has `version` and has not expired at `now`.
    fn get_version_mut(&mut self, path: &str, version: Version, now: i64) -> Option<&mut Entry> {
        self.entries.get_mut(path).filter(|entry| entry.record.version == version && entry.record.is_live(now))
    }

    fn paths_in_range<'a>(&'a self, start: &str, end: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.paths.range::<str, _>((Bound::Included(start.min(end)), Bound::Excluded(end))).map(|path| &**path)
    }

    fn live_entries<'a>(&'a self, start: &str, end: &str) -> impl Iterator<Item = (&'a str, &'a Entry)> + use<'a> {
        let now = now();
        let entries = self.paths_in_range(start, end).filter_map(|path| Some((path, self.entries.get(path)?)));
        entries.filter(move |(_, entry)| entry.record.is_live(now))
    }

    fn apply(&mut self, Write { path, change, .. }: &Write, now: i64) {
        match change {
            Change::Put { json, version, ttl, vector } => {
                let record = Record {
                    json: json.clone(),
                    version: *version,
                    created_at: now,
                    updated_at: now,
                    expires_at: ttl.map(|ttl| now + ttl.micros()),
                    ttl: *ttl,
                };
                self.put(path, Entry { record, vector: vector.clone() }, now);
            }
            Change::Delete => {
                self.remove(path);
            }
            Change::Renew(version) => {
                if let Some(Entry { record, .. }) = self.get_version_mut(path, *version, now) {
                    let new_expiry = record.ttl.map(|ttl| now + ttl.micros());
                    let old_expiry = std::mem::replace(&mut record.expires_at, new_expiry);
                    self.update_expiry_index(path, old_expiry, new_expiry);
                }
            }
            Change::Embed(version, vector) => {
                if let Some(entry) = self.get_version_mut(path, *version, now) {
                    entry.vector.clone_from(vector);
                }
            }
        }
    }

    /// Inserts or replaces the entry at `path`. Replacing a record that has not expired preserves its `created_at`.
    fn put(&mut self, path: &str, mut entry: Entry, now: i64) {
        let new_expiry = entry.record.expires_at;
        let old_expiry = match self.entries.get_mut(path) {
            Some(existing) => {
                if existing.record.is_live(now) {
                    entry.record.created_at = existing.record.created_at;
                }
                std::mem::replace(existing, entry).record.expires_at
            }
            None => {
                let path = Arc::<str>::from(path);
                self.paths.insert(path.clone());
                self.entries.insert(path, entry);
                None
            }
        };
        self.update_expiry_index(path, old_expiry, new_expiry);
    }

    fn remove(&mut self, path: &str) -> Option<Record> {
        let record = self.entries.remove(path)?.record;
        self.paths.remove(path);
        self.update_expiry_index(path, record.expires_at, None);
        Some(record)
    }

    fn update_expiry_index(&mut self, path: &str, old_expiry: Option<i64>, new_expiry: Option<i64>) {
        if let Some(expiry) = old_expiry {
            self.expiries.remove(&(expiry, path.to_owned()));
        }
        if let Some(expiry) = new_expiry {
            self.expiries.insert((expiry, path.to_owned()));
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn read(&self, paths: &[String]) -> Result<Vec<Option<Record>>> {
        let table = self.0.read();
        Ok(paths.iter().map(|path| table.get(path).cloned()).collect())
    }

    async fn write(&self, writes: &[Write]) -> Result<Outcome> {
        let mut table = self.0.write();
        let violates_precondition = |Write { path, expect, .. }: &Write| {
            *expect != Expect::Any && !expect.is_met_by(table.get(path).map(|record| record.version))
        };
        if let Some(index) = writes.iter().position(violates_precondition) {
            return Ok(Outcome::Conflict(index));
        }
        let now = now();
        for write in writes {
            table.apply(write, now);
        }
        Ok(Outcome::Applied)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Record)>> {
        let table = self.0.read();
        let mut records = Vec::new();
        for (path, Entry { record, .. }) in table.live_entries(&scan.range.start, &scan.range.end) {
            if records.len() == scan.limit {
                break;
            }
            if scan.filter.matches(&record.json)? {
                records.push((path.to_owned(), record.clone()));
            }
        }
        Ok(records)
    }

    async fn nearest(&self, scan: &Scan, probe: &Probe) -> Result<Vec<Hit>> {
        let table = self.0.read();
        let mut ranking = Ranking::new(probe, scan.limit);
        for (path, Entry { record, vector }) in table.live_entries(&scan.range.start, &scan.range.end) {
            let Some(vector) = vector else { continue };
            let score = probe.score(vector)?;
            if ranking.wants(score, path) && scan.filter.matches(&record.json)? {
                ranking.add(Hit { score, path: path.to_owned(), record: record.clone() });
            }
        }
        Ok(ranking.finish())
    }

    async fn namespaces(&self, range: &Range<String>, limit: usize) -> Result<Vec<String>> {
        let table = self.0.read();
        let first_path_from =
            |start: &str| table.live_entries(start, &range.end).next().map(|(path, _)| path.to_owned());
        Ok(std::iter::successors(first_path_from(&range.start), |path| first_path_from(&next_namespace(path)))
            .take(limit)
            .collect())
    }

    async fn clear(&self, range: &Range<String>) -> Result<usize> {
        let mut table = self.0.write();
        let now = now();
        let paths: Vec<String> = table.paths_in_range(&range.start, &range.end).map(String::from).collect();
        Ok(paths.iter().filter_map(|path| table.remove(path)).filter(|record| record.is_live(now)).count())
    }

    async fn sweep(&self, limit: usize) -> Result<usize> {
        let mut table = self.0.write();
        let now = now();
        let expired = table.expiries.iter().take_while(|(expiry, _)| *expiry <= now).take(limit);
        let paths: Vec<String> = expired.map(|(_, path)| path.clone()).collect();
        Ok(paths.iter().filter_map(|path| table.remove(path)).count())
    }

    async fn vector_space(&self) -> Result<Option<VectorSpace>> {
        Ok(self.0.read().space.clone())
    }

    async fn init_vector_space(&self, space: &VectorSpace) -> Result<VectorSpace> {
        Ok(self.0.write().space.get_or_insert_with(|| space.clone()).clone())
    }

    async fn drop_vectors(&self) -> Result<()> {
        let mut table = self.0.write();
        for entry in table.entries.values_mut() {
            entry.vector = None;
        }
        table.space = None;
        Ok(())
    }
}
