//! An LRU cache of threads, so that a run does not have to reload what the previous run in this process wrote.

use lru::LruCache;
use parking_lot::Mutex;

use super::loaded_thread::LoadedThread;
use crate::ids::ThreadId;

/// The maximum total weight, in encoded bytes. The decoded states take about the same amount of memory in addition.
const MAX_TOTAL_WEIGHT: usize = 64 << 20;

/// The minimum weight of a thread, which bounds the number of small threads in the cache.
const MIN_WEIGHT: usize = 16 << 10;

/// A cached thread may be stale, so the caller must check it against the stored log.
pub(super) struct ThreadCache(Mutex<CacheEntries>);

struct CacheEntries {
    threads: LruCache<ThreadId, CacheEntry, foldhash::fast::RandomState>,
    total_weight: usize,
}

struct CacheEntry {
    loaded: Box<LoadedThread>,
    weight: usize,
}

impl ThreadCache {
    pub(super) fn new() -> Self {
        Self(Mutex::new(CacheEntries { threads: LruCache::unbounded_with_hasher(Default::default()), total_weight: 0 }))
    }

    /// Removes and returns `thread`. The caller is then the only owner of the state, and can update it without a copy.
    pub(super) fn take(&self, thread: &ThreadId) -> Option<LoadedThread> {
        let mut entries = self.0.lock();
        let entry = entries.threads.pop(thread)?;
        entries.total_weight -= entry.weight;
        Some(*entry.loaded)
    }

    pub(super) fn get(&self, thread: &ThreadId) -> Option<LoadedThread> {
        self.0.lock().threads.get(thread).map(|entry| LoadedThread::clone(&entry.loaded))
    }

    pub(super) fn insert(&self, thread: ThreadId, loaded: LoadedThread) {
        let weight = loaded.state.estimate_size().max(MIN_WEIGHT);
        // Declared before the lock guard, so that the evicted states are freed after the lock is released.
        let mut evicted = Vec::new();
        let mut entries = self.0.lock();
        entries.total_weight += weight;
        if let Some(replaced) = entries.threads.put(thread, CacheEntry { loaded: Box::new(loaded), weight }) {
            entries.total_weight -= replaced.weight;
            evicted.push(replaced);
        }
        // The newest thread is retained at any size, because a large thread benefits the most from caching.
        while entries.total_weight > MAX_TOTAL_WEIGHT
            && entries.threads.len() > 1
            && let Some((_, oldest)) = entries.threads.pop_lru()
        {
            entries.total_weight -= oldest.weight;
            evicted.push(oldest);
        }
    }
}
