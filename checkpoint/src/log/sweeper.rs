//! Deletes expired threads as a side effect of runs, so that applications do not have to schedule a sweep.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::backend::Checkpointer;

const MIN_SWEEP_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Sweeper {
    last_sweep_time: Mutex<Option<Instant>>,
}

impl Sweeper {
    /// Spawns a sweep, unless one started within [`MIN_SWEEP_INTERVAL`] before `now`.
    pub(super) fn sweep_if_due(&self, backend: &Arc<dyn Checkpointer>, now: Instant) {
        let mut last_sweep_time = self.last_sweep_time.lock();
        if last_sweep_time.is_some_and(|time| now.duration_since(time) < MIN_SWEEP_INTERVAL) {
            return;
        }
        *last_sweep_time = Some(now);
        let backend = backend.clone();
        // This uses the caller's runtime. On the background runtime, a long sweep could occupy the connection that
        // renews claims.
        tokio::spawn(async move {
            if let Err(error) = backend.sweep().await {
                tracing::warn!(%error, "could not delete expired threads");
            }
        });
    }
}
