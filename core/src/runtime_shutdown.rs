//! Detects that the Tokio runtime is shutting down, which drops or fails a run through no fault of the run.

use std::future::pending;

use tokio::runtime::Handle;

/// Whether the current Tokio runtime has started to shut down. This spawns a task, so call it only on error paths.
///
/// Tokio has no method for this. A runtime that is shutting down cancels a new task before `spawn` returns, and that is
/// the only way in which a task that never completes can be finished.
pub(crate) fn is_runtime_shutting_down() -> bool {
    let Ok(runtime) = Handle::try_current() else { return false };
    let probe = runtime.spawn(pending::<()>());
    let is_finished = probe.is_finished();
    probe.abort();
    is_finished
}
