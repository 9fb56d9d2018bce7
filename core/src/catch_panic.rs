//! Converts panics in synchronous user code into errors.

use std::panic::{AssertUnwindSafe, catch_unwind};

use superstep_checkpoint::BoxError;

use crate::NodeError;

/// Calls `function`, and returns a [`Panicked`](crate::Panicked) error if it panics.
///
/// Reducers, routes and serde implementations are user code. Their panics must fail the run, not unwind into the
/// caller of the run.
#[inline]
pub(crate) fn catch_panic<T, E: Into<BoxError>>(function: impl FnOnce() -> Result<T, E>) -> Result<T, BoxError> {
    match catch_unwind(AssertUnwindSafe(function)) {
        Ok(result) => result.map_err(Into::into),
        Err(panic) => Err(NodeError::from_panic(panic).into_inner()),
    }
}
