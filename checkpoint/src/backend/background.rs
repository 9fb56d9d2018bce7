//! A Tokio runtime that user code cannot block.

use std::{future::pending, io, sync::LazyLock, thread};

use tokio::runtime::{Builder, Handle};

use crate::error::CheckpointError;

/// Returns the runtime that renews claims and completes the commits of dropped runs.
///
/// The runtime has one OS thread, starts on first use, and runs until the process exits. A backend should open the
/// connection that [`Checkpointer::renew`](super::Checkpointer::renew) uses on this runtime, so that a node that blocks
/// its own runtime does not cause the run to lose its claim.
///
/// # Errors
///
/// [`CheckpointError::Backend`] if the runtime or its OS thread could not be created.
pub fn background() -> Result<&'static Handle, CheckpointError> {
    static HANDLE: LazyLock<io::Result<Handle>> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        thread::Builder::new().name("superstep-claims".into()).spawn(move || runtime.block_on(pending::<()>()))?;
        Ok(handle)
    });
    HANDLE.as_ref().map_err(|error| CheckpointError::backend("start the thread that renews claims", error))
}
