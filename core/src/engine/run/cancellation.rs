//! Stops a run when its token is cancelled or its deadline passes.

use std::{future::pending, time::Duration};

use tokio_util::sync::CancellationToken;

use crate::{Error, Result};

/// Awaits `run`, unless `token` is cancelled or `deadline` elapses first. In those cases `run` is dropped, which cancels
/// its tasks.
pub(super) async fn run_until_stopped<T>(
    run: impl Future<Output = Result<T>>,
    token: Option<&CancellationToken>,
    deadline: Option<Duration>,
) -> Result<T> {
    let wait_for_cancellation = async {
        match token {
            Some(token) => token.cancelled().await,
            None => pending().await,
        }
    };
    let wait_for_deadline = async {
        let Some(deadline) = deadline else { return pending().await };
        // Boxed, so that a run without a deadline does not carry the timer in its future.
        Box::pin(tokio::time::sleep(deadline)).await;
        Error::Deadline(deadline)
    };
    tokio::select! {
        biased;
        () = wait_for_cancellation => Err(Error::Cancelled),
        error = wait_for_deadline => Err(error),
        result = run => result,
    }
}
