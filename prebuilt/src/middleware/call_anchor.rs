//! Gives the calls inside a middleware chain keys that do not depend on the middleware.
//!
//! Each model step and each tool call has one anchor. The call of the model or the tool is identified directly under it,
//! by its request and a counter among equal requests. A hook that passes its request on adds nothing to any key.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use superstep_core::{NodeError, TaskContext, get_context};
use uuid::Uuid;

use crate::stored_names::{HOOKS_PREFIX, format_request_name};

/// The context under which one pass through a middleware chain identifies its calls.
pub(super) struct CallAnchor {
    pub(super) context: TaskContext,
    /// The calls that have reached the model or the tool.
    pub(super) calls: CallCounter,
}

impl CallAnchor {
    /// Creates an anchor for the caller's context.
    pub(super) fn from_current_context() -> Result<Arc<Self>, NodeError> {
        Ok(Arc::new(Self { context: get_context()?, calls: CallCounter::default() }))
    }

    /// Runs the remainder of the chain for one call of `next.run`, which `counter` counts. `request_id` is nil if the
    /// hook passes on the request that it received.
    ///
    /// The inner hooks of a changed or repeated request get their own context, so that they can use the same task names
    /// for each request.
    pub(super) async fn run_inner_hooks<T>(
        &self,
        counter: &CallCounter,
        request_id: Uuid,
        inner_hooks: BoxFuture<'_, Result<T, NodeError>>,
    ) -> Result<T, NodeError> {
        let attempt = counter.start_attempt(request_id);
        let context = get_context().unwrap_or_else(|_| self.context.clone());
        let value = if !request_id.is_nil() || attempt.call_number > 1 {
            let name = format_request_name(HOOKS_PREFIX, request_id, attempt.call_number);
            context.anchor_call(&name).enter(inner_hooks).await?
        } else if attempt.attempt_number > 1 {
            context.reenter_call().enter(inner_hooks).await?
        } else {
            inner_hooks.await?
        };
        attempt.finish_call();
        Ok(value)
    }
}

/// Numbers the calls that have equal requests. A call that fails keeps its number for the next equal request, which is
/// therefore a retry and not a new call.
#[derive(Default)]
pub(super) struct CallCounter(Mutex<Vec<CountedCall>>);

struct CountedCall {
    request_id: Uuid,
    call_number: u32,
    attempt_count: u32,
    /// Whether the call is running or has succeeded.
    is_reserved: bool,
}

/// A running attempt of a call. Dropping it counts as a failure.
pub(super) struct CallAttempt<'a> {
    /// `None` after the call has succeeded.
    counter: Option<&'a CallCounter>,
    index: usize,
    /// The number of the call among those with an equal request, from 1.
    pub(super) call_number: u32,
    pub(super) attempt_number: u32,
}

impl CallCounter {
    pub(super) fn start_attempt(&self, request_id: Uuid) -> CallAttempt<'_> {
        let mut calls = self.0.lock();
        let failed_index = calls.iter().position(|call| call.request_id == request_id && !call.is_reserved);
        let index = failed_index.unwrap_or(calls.len());
        if failed_index.is_none() {
            let last_number =
                calls.iter().rfind(|call| call.request_id == request_id).map_or(0, |call| call.call_number);
            calls.push(CountedCall { request_id, call_number: last_number + 1, attempt_count: 0, is_reserved: false });
        }
        let call = &mut calls[index];
        call.is_reserved = true;
        call.attempt_count += 1;
        CallAttempt { counter: Some(self), index, call_number: call.call_number, attempt_number: call.attempt_count }
    }
}

impl CallAttempt<'_> {
    pub(super) fn finish_call(mut self) {
        self.counter = None;
    }
}

impl Drop for CallAttempt<'_> {
    fn drop(&mut self) {
        if let Some(counter) = self.counter {
            counter.0.lock()[self.index].is_reserved = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_running_or_finished_call_advances_the_number_of_its_request() {
        let counter = CallCounter::default();
        let start_attempt = |request_id| counter.start_attempt(Uuid::from_u128(request_id));
        let get_numbers = |attempt: &CallAttempt<'_>| (attempt.call_number, attempt.attempt_number);

        assert_eq!(get_numbers(&start_attempt(1)), (1, 1));
        let retry = start_attempt(1);
        assert_eq!(get_numbers(&retry), (1, 2));
        assert_eq!(get_numbers(&start_attempt(1)), (2, 1));
        retry.finish_call();
        assert_eq!(get_numbers(&start_attempt(1)), (2, 2));
        assert_eq!(get_numbers(&start_attempt(2)), (1, 1));
    }
}
