//! The retry policy of a node.

use std::{fmt, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::{ConfigError, Error, NodeError, Panicked};

/// A policy that retries failed attempts with exponential backoff.
///
/// By default, the first delay is 500 milliseconds, and each delay is twice the previous one, up to one minute. Jitter
/// then increases each delay by a random amount of up to 100%.
///
/// By default, every error is retried except those that a retry cannot fix: panics, and errors in the graph or the
/// config.
#[derive(Clone)]
#[must_use]
pub struct RetryPolicy {
    max_attempts: u32,
    first_delay: Duration,
    max_delay: Duration,
    factor: f32,
    jitter: bool,
    should_retry: Arc<dyn Fn(&NodeError) -> bool + Send + Sync>,
}

impl RetryPolicy {
    /// Creates a policy that makes at most `max_attempts` attempts, including the first.
    pub fn new(max_attempts: u32) -> Self {
        Self {
            max_attempts,
            first_delay: Duration::from_millis(500),
            max_delay: Duration::from_mins(1),
            factor: 2.0,
            jitter: true,
            should_retry: Arc::new(is_retryable),
        }
    }

    /// Sets the delay before the second attempt.
    pub fn first_delay(self, first_delay: Duration) -> Self {
        Self { first_delay, ..self }
    }

    /// Sets the maximum delay, before jitter is added.
    pub fn max_delay(self, max_delay: Duration) -> Self {
        Self { max_delay, ..self }
    }

    /// Sets the ratio of each delay to the previous one. A `factor` below 1 is treated as 1.
    pub fn factor(self, factor: f32) -> Self {
        Self { factor: factor.max(1.0), ..self }
    }

    /// Sets whether each delay is increased by a random amount, which prevents many runs from retrying at the same
    /// time.
    pub fn jitter(self, jitter: bool) -> Self {
        Self { jitter, ..self }
    }

    /// Retries only the errors for which `predicate` returns `true`.
    pub fn when(self, predicate: impl Fn(&NodeError) -> bool + Send + Sync + 'static) -> Self {
        Self { should_retry: Arc::new(predicate), ..self }
    }

    /// Returns `true` if the policy retries `error`.
    pub fn retries(&self, error: &NodeError) -> bool {
        (self.should_retry)(error)
    }

    /// Returns the delay before each attempt after the first.
    pub fn delays(&self) -> impl Iterator<Item = Duration> + Send + use<> {
        let mut backoff = ExponentialBuilder::new()
            .with_min_delay(self.first_delay.min(self.max_delay))
            .with_max_delay(self.max_delay)
            .with_factor(self.factor)
            .with_max_times(self.max_attempts.saturating_sub(1) as usize);
        if self.jitter {
            backoff = backoff.with_jitter();
        }
        backoff.build()
    }
}

/// The default retry predicate.
fn is_retryable(error: &NodeError) -> bool {
    if error.find::<Panicked>().is_some() || error.find::<ConfigError>().is_some() {
        return false;
    }
    // An `Error` comes from a subgraph or from the runtime, and only some of its variants are transient.
    matches!(error.find::<Error>(), None | Some(Error::Node { .. } | Error::Deadline(_) | Error::Checkpoint(_)))
}

/// The default policy makes three attempts.
impl Default for RetryPolicy {
    fn default() -> Self {
        Self::new(3)
    }
}

impl fmt::Debug for RetryPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryPolicy")
            .field("attempts", &self.max_attempts)
            .field("first_delay", &self.first_delay)
            .finish_non_exhaustive()
    }
}
