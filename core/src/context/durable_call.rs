//! Records and replays the errors and cancellations of durable tasks, retry attempts and subgraph calls.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    call_failures::{Failure, FailureRecord, FailureResolution, RecordStatus},
    task_context::{ParentLink, TaskContext},
};
use crate::{Error, Interrupted, NodeError, RecordedError, Result, node_error::ErrorTracker};

/// The time that a replayed cancellation stays pending, in addition to the time that its caller originally waited.
const CANCELLATION_GRACE: Duration = Duration::from_secs(5);

/// One call, from its creation until it ends. Dropping it before it ends counts as a cancellation.
pub(crate) struct DurableCall {
    link: ParentLink,
    /// The number of the attempt in a retry scope, and 1 otherwise.
    attempt: u32,
    /// `None` after the call has ended, and in a task that cannot be replayed.
    created_at: Option<Instant>,
}

impl DurableCall {
    pub(crate) fn new(link: ParentLink) -> Self {
        Self::for_attempt(link, 1)
    }

    pub(super) fn for_attempt(link: ParentLink, attempt: u32) -> Self {
        let created_at = link.context.can_replay().then(Instant::now);
        Self { link, attempt, created_at }
    }

    pub(crate) fn link(&self) -> &ParentLink {
        &self.link
    }

    /// Prepares a durable task or a retry attempt to run. If an earlier execution continued after this call failed, it
    /// replays that failure.
    pub(super) async fn start(&mut self) -> Result<(), NodeError> {
        let Some((error, record)) = self.prepare_start().await.inspect_err(|_| self.end())? else {
            return Ok(());
        };
        let mut error = NodeError::from(error);
        self.end_with_replay(record, Some(error.attach_tracker()));
        Err(error)
    }

    /// Like [`start`](Self::start), for a subgraph call.
    pub(crate) async fn start_subgraph(&mut self) -> Result<()> {
        let Some((error, record)) = self.prepare_start().await.inspect_err(|_| self.end())? else {
            return Ok(());
        };
        self.end_with_replay(record, None);
        Err(Error::Recorded(error))
    }

    /// Records the failures that precede this call, and then replays its own: returns its recorded error, or sleeps if it
    /// was cancelled.
    async fn prepare_start(&mut self) -> Result<Option<(RecordedError, FailureRecord)>> {
        if self.created_at.is_none() {
            return Ok(None);
        }
        let ParentLink { context, call_key, .. } = &self.link;
        // The failure of the previous attempt is superseded by the result of this one.
        context.lazy_data().calls.lock().failures.remove_failure(call_key);
        // The records are saved first, so that no crash can separate this call's side effect from them. A call that has a
        // result has no side effect, and must return at once, so that a `select!` chooses it again.
        if self.link.record_preceding_failures()?
            && context.find_record(call_key)?.is_none()
            && let Some(recorder) = &context.run_scope().recorder
        {
            recorder.save().await?;
        }

        let Some(record) = context.find_failure(call_key)? else { return Ok(None) };
        match &record.failure {
            Failure::Error { messages, attempt_count } if self.attempt <= *attempt_count => {
                return Ok(Some((RecordedError::from_messages(messages), record)));
            }
            Failure::Error { .. } => {}
            // The caller normally drops the call again while it waits. If the caller waits longer than it did before,
            // it had dropped the call only because another branch paused or failed, so the call runs.
            Failure::Cancelled { elapsed_ms } => {
                let delay = Duration::from_millis(*elapsed_ms).saturating_add(CANCELLATION_GRACE);
                let created_at = self.created_at.take();
                self.track_failure(record.failure, RecordStatus::Replayed { successor: record.successor }, None);
                Box::pin(tokio::time::sleep(delay)).await;
                self.created_at = created_at;
                context.lazy_data().calls.lock().failures.remove_failure(call_key);
            }
        }
        context.clear_failure(call_key)?;
        Ok(None)
    }

    /// Ends a call that returned a result or paused.
    pub(crate) fn end(&mut self) {
        self.created_at = None;
    }

    /// Ends a durable task or a retry attempt that returned `error`.
    pub(super) fn fail(&mut self, mut error: NodeError) -> NodeError {
        // A pause is not a failure. It arrives as an error if the call's own context did not receive the signal, which
        // happens when the call uses the runtime of its caller inside `tokio::spawn`.
        let is_pause = error.find::<Interrupted>().is_some() || matches!(error.find(), Some(Error::Paused { .. }));
        if is_pause && self.link.context.is_paused() {
            self.end();
        } else if self.created_at.is_some() {
            let messages = RecordedError::collect_messages(error.as_error());
            self.end_with_error(messages, Some(error.attach_tracker()));
        }
        error
    }

    /// Ends a subgraph call that returned `error`.
    pub(crate) fn fail_subgraph(&mut self, error: &Error) {
        if self.created_at.is_some() {
            self.end_with_error(RecordedError::collect_messages(error), None);
        }
    }

    fn end_with_replay(&mut self, record: FailureRecord, tracker: Option<ErrorTracker>) {
        self.end();
        self.track_failure(record.failure, RecordStatus::Replayed { successor: record.successor }, tracker);
    }

    fn end_with_error(&mut self, messages: Vec<String>, tracker: Option<ErrorTracker>) {
        self.end();
        let failure = Failure::Error { messages, attempt_count: self.attempt };
        self.track_failure(failure, RecordStatus::Unrecorded, tracker);
    }

    fn track_failure(&self, failure: Failure, status: RecordStatus, tracker: Option<ErrorTracker>) {
        let ParentLink { context, call_number, .. } = &self.link;
        context.lazy_data().calls.lock().failures.add_failure(*call_number, failure, status, tracker);
    }
}

impl Drop for DurableCall {
    fn drop(&mut self) {
        let Some(created_at) = self.created_at else { return };
        let context = &self.link.context;
        let is_paused = context.lazy_data().signals.lock().pause.is_some();
        let is_unwinding = is_paused || context.lazy_data().calls.lock().failures.has_unhandled_error();
        // A timeout around the call may have started at any time in the run, and a replay can reach the call sooner. If
        // the drop is probably part of a pause or an error, the replay will need the call, and so waits less.
        let elapsed = if is_unwinding { created_at.elapsed() * 2 } else { context.run_scope().start_time.elapsed() };
        let elapsed_ms = u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX);
        self.track_failure(Failure::Cancelled { elapsed_ms }, RecordStatus::Unrecorded, None);
    }
}

impl ParentLink {
    /// Records the failures that the code continued after to make this call. Returns `true` if there were any.
    pub(super) fn record_preceding_failures(&self) -> Result<bool> {
        let records = self.context.lazy_data().calls.lock().failures.start_call(self.call_number);
        for (call_key, record) in &records {
            self.context.store_failure(call_key, record)?;
        }
        Ok(!records.is_empty())
    }

    /// Records in memory that this call, and thus each call that contains it, has done something that must not be undone.
    pub(crate) fn mark_effect(&self) {
        for link in std::iter::successors(Some(self), |link| link.context.parent_link()) {
            link.context.lazy_data().calls.lock().failures.mark_effect(link.call_number);
        }
    }
}

impl TaskContext {
    /// Makes every failed or dropped durable call of the caller run again at the next retry or `proceed`, provided that the
    /// caller then returns an error.
    ///
    /// A failure that the code continued after is otherwise replayed. Call this before you fail a batch whose errors you
    /// have collected, and whose failed calls have had no fallback.
    ///
    /// ```
    /// # use superstep_core::{NodeError, Runtime};
    /// # async fn send_email(_address: &str) -> Result<(), NodeError> { Ok(()) }
    /// async fn notify_all(addresses: &[&str], rt: &Runtime) -> Result<(), NodeError> {
    ///     let mut failure_count = 0;
    ///     for address in addresses {
    ///         failure_count += u32::from(rt.task_with_key("email", address, send_email(address)).await.is_err());
    ///     }
    ///     if failure_count > 0 {
    ///         rt.retry_failed_tasks();
    ///         return Err(format!("{failure_count} emails failed").into());
    ///     }
    ///     Ok(())
    /// }
    /// # superstep_core::block_on(notify_all(&["a@example.com"], &Runtime::builder(()).build())).unwrap();
    /// ```
    pub fn retry_failed_tasks(&self) {
        self.find_innermost().lazy_data().calls.lock().failures.retry_all();
    }

    /// Clears the failure records of the calls that must run again, after the code of this context returned `error`.
    pub(crate) fn clear_failures_for_retry(&self, error: &NodeError) {
        self.resolve_failures(error);
    }

    fn resolve_failures(&self, error: &NodeError) -> FailureResolution {
        let error_text = RecordedError::collect_messages(error.as_error()).join(": ");
        let resolution = self.lazy_data().calls.lock().failures.resolve(&error_text);
        if let FailureResolution::Clear(call_keys) = &resolution {
            for call_key in call_keys {
                // This fails only if nothing more can be recorded, which fails the run with its own error.
                let _ = self.clear_failure(call_key);
            }
        }
        resolution
    }

    /// Like [`clear_failures_for_retry`](Self::clear_failures_for_retry), and returns the error to report.
    pub(crate) fn finish_with_error(&self, error: NodeError) -> NodeError {
        if self.resolve_failures(&error) != FailureResolution::Diverged {
            return error;
        }
        Error::Misuse(format!(
            "an earlier execution handled the error \"{error}\" and continued, but the replay did not; a replayed error is a \
             `RecordedError` that has only the original's messages, so handle it like the original, or return expected \
             failures inside the task's `Ok` value"
        ))
        .into()
    }

    /// Moves the unrecorded failures of this retry attempt, which succeeded, to the context that created its `scope`.
    pub(super) fn pass_failures_to(&self, scope: &ParentLink) {
        let failures = self.lazy_data().calls.lock().failures.take_unrecorded();
        scope.context.lazy_data().calls.lock().failures.adopt_failures(scope.call_number, failures);
    }
}
