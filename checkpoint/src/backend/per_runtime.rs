//! Stores one connection or pool for each Tokio runtime.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::RwLock;
use tokio::{
    runtime::{Handle, Id},
    sync::oneshot,
};

/// Holds one value for each Tokio runtime that requests one, and drops it when that runtime shuts down.
///
/// A socket makes progress only while the runtime that opened it is running. A backend that stores its connections here
/// can be called from any runtime, including [`background`](super::background()), without sending the call to another
/// OS thread.
///
/// ```
/// use superstep_checkpoint::backend::PerRuntime;
/// use tokio::runtime::Runtime;
///
/// let values = PerRuntime::default();
/// let (a, b) = (Runtime::new()?, Runtime::new()?);
/// assert_eq!(a.block_on(async { *values.get(|| 1) }), 1);
/// assert_eq!(a.block_on(async { *values.get(|| 2) }), 1);
/// assert_eq!(b.block_on(async { *values.get(|| 3) }), 3);
/// # std::io::Result::Ok(())
/// ```
pub struct PerRuntime<T>(Arc<Slots<T>>);

type Slots<T> = RwLock<HashMap<Id, Slot<T>>>;

struct Slot<T> {
    value: Arc<T>,
    /// Dropping this sender ends the task that owns the slot's [`ShutdownGuard`].
    _removal_sender: oneshot::Sender<()>,
}

impl<T: Send + Sync + 'static> PerRuntime<T> {
    /// Returns the current runtime's value. If it has none, this calls `create` and stores the result.
    ///
    /// # Panics
    ///
    /// If called outside a Tokio runtime.
    pub fn get(&self, create: impl FnOnce() -> T) -> Arc<T> {
        let runtime = Handle::current();
        if let Some(slot) = self.0.read().get(&runtime.id()) {
            return slot.value.clone();
        }
        let (removal_sender, removal_receiver) = oneshot::channel();
        let slot = Slot { value: Arc::new(create()), _removal_sender: removal_sender };
        let value = self.0.write().entry(runtime.id()).or_insert(slot).value.clone();
        let guard = ShutdownGuard { slots: Arc::downgrade(&self.0), runtime_id: runtime.id() };
        runtime.spawn(async move {
            _ = removal_receiver.await;
            // The slot was removed, or was never inserted. The runtime may have another slot, which must stay.
            guard.disarm();
        });
        value
    }

    /// Removes `value` if it is still stored, so that the next [`get`](Self::get) on its runtime creates a new one.
    pub fn discard(&self, value: &Arc<T>) {
        self.0.write().retain(|_, slot| !Arc::ptr_eq(&slot.value, value));
    }
}

impl<T> Default for PerRuntime<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> fmt::Debug for PerRuntime<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerRuntime").field("runtimes", &self.0.read().len()).finish()
    }
}

/// Removes a runtime's value when dropped. A task owns the guard, and a runtime drops its tasks when it shuts down.
struct ShutdownGuard<T> {
    slots: Weak<Slots<T>>,
    runtime_id: Id,
}

impl<T> ShutdownGuard<T> {
    fn disarm(mut self) {
        self.slots = Weak::new();
    }
}

impl<T> Drop for ShutdownGuard<T> {
    fn drop(&mut self) {
        if let Some(slots) = self.slots.upgrade() {
            // The binding delays the drop of the value until the lock has been released.
            let _slot = slots.write().remove(&self.runtime_id);
        }
    }
}
