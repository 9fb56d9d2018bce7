//! An in-process FIFO lock for each thread, so that runs on the same thread start in order and do not have to poll.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ids::ThreadId;

/// The locks of the threads that a run holds or waits for.
#[derive(Clone, Default)]
pub(super) struct ThreadLocks(Arc<Mutex<HashMap<ThreadId, ThreadLock>>>);

struct ThreadLock {
    semaphore: Arc<Semaphore>,
    /// The number of runs that hold or wait for the lock. The lock is removed from the map at zero.
    guard_count: usize,
}

/// Releases a thread's lock when dropped.
pub(super) struct ThreadLockGuard {
    locks: ThreadLocks,
    thread: ThreadId,
    /// `None` while the run is waiting.
    permit: Option<OwnedSemaphorePermit>,
}

impl ThreadLocks {
    /// Waits until every earlier run has released `thread`. Returns `None` if that takes longer than `timeout`.
    pub(super) async fn acquire(&self, thread: &ThreadId, timeout: Duration) -> Option<ThreadLockGuard> {
        let semaphore = {
            let mut locks = self.0.lock();
            let lock = locks
                .entry(thread.clone())
                .or_insert_with(|| ThreadLock { semaphore: Arc::new(Semaphore::new(1)), guard_count: 0 });
            lock.guard_count += 1;
            lock.semaphore.clone()
        };
        // The guard exists during the wait, so that a timeout or a cancellation also decrements `guard_count`.
        let mut guard = ThreadLockGuard { locks: self.clone(), thread: thread.clone(), permit: None };
        let permit = match semaphore.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => Box::pin(tokio::time::timeout(timeout, semaphore.acquire_owned())).await.ok()?.ok()?,
        };
        guard.permit = Some(permit);
        Some(guard)
    }
}

impl Drop for ThreadLockGuard {
    fn drop(&mut self) {
        let mut locks = self.locks.0.lock();
        if let Some(lock) = locks.get_mut(&self.thread) {
            lock.guard_count -= 1;
            if lock.guard_count == 0 {
                locks.remove(&self.thread);
            }
        }
    }
}
