//! Retry delays for transient failures.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::ModelError;

/// If the server requests a longer delay than this, the error is returned so that the caller can decide what to do.
const MAX_RETRY_DELAY: Duration = Duration::from_mins(1);

/// The remaining retries of one call, with exponential backoff.
pub(super) struct RetryBudget(ExponentialBackoff);

impl RetryBudget {
    pub(super) fn new(max_retries: usize) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .with_max_delay(Duration::from_secs(8))
            .with_max_times(max_retries)
            .with_jitter();
        Self(backoff.build())
    }

    /// Consumes one retry, and returns the delay before it. Returns `None` if `error` is not transient, no retries
    /// remain, or the delay exceeds [`MAX_RETRY_DELAY`].
    pub(super) fn next_delay(&mut self, error: &ModelError) -> Option<Duration> {
        if !error.is_transient() {
            return None;
        }
        let backoff = self.0.next()?;
        let delay = error.retry_after().unwrap_or(backoff);
        (delay <= MAX_RETRY_DELAY).then_some(delay)
    }
}
