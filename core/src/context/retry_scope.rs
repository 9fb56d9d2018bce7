//! Retrying part of a task without repeating the durable tasks in that part.

use serde::Serialize;
use uuid::Uuid;

use super::{
    call_identity::fingerprint_key,
    call_key::CallKind,
    durable_call::DurableCall,
    result_memo::ResultMemo,
    task_context::{ParentLink, TaskContext},
};
use crate::{Error, Interrupted, NodeError};

/// A part of a task that can be attempted several times. [`TaskContext::retry_scope`] creates it.
#[derive(Debug)]
pub struct RetryScope {
    /// The error message, if the scope could not be registered.
    link: Result<ParentLink, String>,
    attempt_count: u32,
    /// Shares results between the attempts, if the run has no checkpointer and no enclosing memo.
    result_memo: Option<ResultMemo>,
}

impl TaskContext {
    /// Creates a scope for work that you retry in your own loop.
    ///
    /// A plain loop cannot call the same [durable task](Self::task) twice. In a scope, each attempt is replayed like a retried node: it receives the results and answers
    /// of the earlier attempts, its subgraphs continue where they stopped, and its idempotency keys are the same. Like a
    /// durable task, a scope is identified by its `name`.
    ///
    /// ```
    /// # use superstep_core::{NodeError, Runtime};
    /// # async fn charge() -> Result<u32, NodeError> { Ok(7) }
    /// # async fn ship(_receipt: u32) -> Result<(), NodeError> { Ok(()) }
    /// async fn checkout(rt: Runtime) -> Result<(), NodeError> {
    ///     let process_order = || async { ship(rt.task("charge", charge()).await?).await };
    ///     let mut scope = rt.retry_scope("order");
    ///     match scope.attempt(process_order()).await {
    ///         // The second attempt calls `ship` again, but not `charge`.
    ///         Err(_) if !rt.is_paused() => scope.attempt(process_order()).await,
    ///         result => result,
    ///     }
    /// }
    /// # superstep_core::block_on(checkout(Runtime::builder(()).build())).unwrap();
    /// ```
    pub fn retry_scope(&self, name: &str) -> RetryScope {
        self.create_retry_scope(name, Ok(None))
    }

    /// Like [`retry_scope`](Self::retry_scope), for a scope that is identified by `name` and `key` together.
    pub fn retry_scope_with_key(&self, name: &str, key: impl Serialize) -> RetryScope {
        self.create_retry_scope(name, fingerprint_key(name, &key).map(Some))
    }

    fn create_retry_scope(&self, name: &str, key_fingerprint: Result<Option<Uuid>, NodeError>) -> RetryScope {
        let context = self.find_innermost();
        let result_memo = if context.can_replay() { None } else { Some(ResultMemo::default()) };
        let link = key_fingerprint
            .and_then(|fingerprint| context.register_named_call(CallKind::RetryScope, name, fingerprint));
        RetryScope { link: link.map_err(|error| error.to_string()), attempt_count: 0, result_memo }
    }
}

impl RetryScope {
    /// Runs `future` as the next attempt. The result of the attempt itself is not recorded.
    ///
    /// # Errors
    ///
    /// The error of `future`, or [`Interrupted`] if the attempt paused. [`Error::Misuse`] if this execution had already
    /// created a scope with the same name and key.
    pub async fn attempt<T>(&mut self, future: impl Future<Output = Result<T, NodeError>>) -> Result<T, NodeError> {
        let link = self.link.as_ref().map_err(|message| Error::Misuse(message.clone()))?;
        self.attempt_count += 1;
        let mut call = DurableCall::for_attempt(link.clone(), self.attempt_count);
        call.start().await?;
        // The failed attempt may have dropped a task that was saving its result, which this attempt will use.
        if self.attempt_count > 1
            && let Some(recorder) = &link.context.run_scope().recorder
        {
            recorder.save().await.map_err(Error::from)?;
        }
        let context = link.create_child_context();
        if let Some(memo) = &self.result_memo {
            context.set_result_memo(memo);
        }
        // A subgraph that the attempt calls from `tokio::spawn` is counted in the context of the runtime that it captured.
        let count_detached = |ancestor: &TaskContext| ancestor.lazy_data().calls.lock().detached_subgraphs.len();
        let detached_counts: Vec<usize> = link.context.ancestors().map(count_detached).collect();
        let result = context.scope(future).await;
        if result.is_err() {
            for (ancestor, detached_count) in link.context.ancestors().zip(detached_counts) {
                ancestor.lazy_data().calls.lock().rewind_detached_subgraphs(detached_count);
            }
        }
        let Ok(exports) = context.take_signals() else {
            call.end();
            return Err(Interrupted.into());
        };
        let value = result.map_err(|error| call.fail(context.finish_with_error(error)))?;
        call.end();
        context.pass_failures_to(link);
        link.forward_exports(exports);
        Ok(value)
    }
}
