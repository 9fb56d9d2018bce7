//! Applies a node's retry, timeout, cache and error handler policies to one task.

use std::sync::Arc;

use futures_util::FutureExt;
use superstep_checkpoint::BoxError;
use uuid::Uuid;

use super::attempt::{Attempt, AttemptResult};
use crate::{
    Command, Error, NodeError, NodeName, Observation, State, StreamMode, TaskContext, TimedOut,
    catch_panic::catch_panic,
    compiled::{NodeBody, NodeFuture, ResultCache},
    context::{ContextCache, ResultMemo, RunScope, TaskParams},
    erased_value::ErasedValue,
    recorder::Recorder,
    runtime_shutdown::is_runtime_shutting_down,
    stream::{RawEvent, RawTaskEvent},
    task_position::TaskPosition,
};

/// A node, and the inputs of one of its tasks.
pub(super) struct NodeCall<'a, S: State> {
    pub(super) name: &'a NodeName,
    pub(super) body: &'a NodeBody<S>,
    pub(super) scope: &'a Arc<RunScope>,
    pub(super) state: &'a Arc<S>,
    pub(super) payload: Option<&'a ErasedValue>,
    pub(super) position: TaskPosition,
}

impl<S: State> NodeCall<'_, S> {
    /// Returns the context for attempt number `attempt`.
    #[inline]
    pub(super) fn create_context(&self, contexts: &mut ContextCache, attempt: u32) -> TaskContext {
        let Self { scope, name, position, state, .. } = *self;
        contexts.create_context(TaskParams { scope, node: name, position, attempt, state: Some(state) })
    }

    /// Calls the node function, without any policy.
    #[inline]
    pub(super) fn start_node(&self, context: TaskContext) -> NodeFuture<S> {
        match &self.body.run {
            Some(run) => run(self.state, self.payload, context),
            None => std::future::ready(Ok(Command::new())).boxed(),
        }
    }

    /// Runs attempts until one does not fail or the retry policy gives up, and then the error handler if necessary.
    ///
    /// Returns the last result, and the number of attempts.
    pub(super) async fn run_with_policies(
        &self,
        contexts: &mut ContextCache,
        observation: &mut Observation,
    ) -> (AttemptResult<S>, u32) {
        let (scope, policies) = (self.scope, &self.body.policies);
        let needs_memo = policies.retry.is_some() && scope.recorder.is_none() && scope.result_memo.is_none();
        let result_memo = needs_memo.then(ResultMemo::default);
        // A task with recorded progress may have received an answer, which must not reach another task through the cache.
        let has_progress = || scope.recorder.as_ref().is_some_and(|recorder| recorder.has_progress(self.position));
        let cache = match &policies.cache {
            Some(cache) if !has_progress() => Some(cache),
            _ => None,
        };
        let mut retry_delays = None;
        let mut attempt = 1;
        loop {
            let context = self.create_context(contexts, attempt);
            if let Some(memo) = &result_memo {
                context.set_result_memo(memo);
            }
            if scope.sinks.is_subscribed(StreamMode::Tasks) {
                Box::pin(scope.sinks.send(RawEvent::Task(context.origin(), RawTaskEvent::Started))).await;
            }
            let result = match cache {
                Some(cache) => Box::pin(self.run_with_cache(contexts, &context, cache)).await,
                None => self.run_with_timeout(contexts, &context).await,
            };
            // If the run is stopping, the node is not at fault. If a commit has failed, nothing more can be recorded.
            let error = match result {
                AttemptResult::Failed(error) if !self.is_run_aborted() => error,
                result => return (result, attempt),
            };

            let mut delay = None;
            if let Some(retry) = &policies.retry
                && catch_panic(|| Ok::<_, BoxError>(retry.retries(&error))).unwrap_or(false)
            {
                delay = retry_delays.get_or_insert_with(|| Box::new(retry.delays())).next();
            }
            let Some(delay) = delay else { return (self.handle_error(contexts, &context, error).await, attempt) };
            context.clear_failures_for_retry(&error);
            // The failed attempt may have dropped a task that was saving its result, which the next attempt will use.
            if let Some(recorder) = &scope.recorder
                && let Err(error) = Box::pin(recorder.save()).await
            {
                return (AttemptResult::Failed(Error::from(error).into()), attempt);
            }
            observation.retry(&error);
            tracing::debug!(attempt, ?delay, "retrying");
            attempt += 1;
            observation.set_attempt(attempt);
            Box::pin(tokio::time::sleep(delay)).await;
        }
    }

    fn is_run_aborted(&self) -> bool {
        self.scope.stop_token.is_cancelled()
            || self.scope.recorder.as_ref().is_some_and(Recorder::has_failed)
            || is_runtime_shutting_down()
    }

    async fn handle_error(
        &self,
        contexts: &mut ContextCache,
        context: &TaskContext,
        error: NodeError,
    ) -> AttemptResult<S> {
        match &self.body.policies.error_handler {
            Some(handler) => Attempt::last(contexts, || handler(error, self.state.clone(), context.clone())).await,
            None => AttemptResult::Failed(context.finish_with_error(error)),
        }
    }

    async fn run_with_timeout(&self, contexts: &mut ContextCache, context: &TaskContext) -> AttemptResult<S> {
        let start = || {
            let future = self.start_node(context.clone());
            let Some(timeout) = self.body.policies.timeout else { return future };
            tokio::time::timeout(timeout, future)
                .map(move |result| result.unwrap_or(Err(TimedOut(timeout).into())))
                .boxed()
        };
        Attempt::new(contexts, start).await
    }

    async fn run_with_cache(
        &self,
        contexts: &mut ContextCache,
        context: &TaskContext,
        cache: &ResultCache<S>,
    ) -> AttemptResult<S> {
        let build_key = || cache.build_key(self.state, self.payload, context, || get_cache_scope_id(self.scope));
        let key = match context.sync_scope(|| catch_panic(|| build_key().map_err(NodeError::into_inner))) {
            Ok(key) => key,
            Err(error) => return AttemptResult::Failed(format!("could not compute the cache key: {error}").into()),
        };
        if let Some(command) = cache.get(&key) {
            return AttemptResult::Completed(command);
        }
        let result = self.run_with_timeout(contexts, context).await;
        if let AttemptResult::Completed(command) = &result {
            cache.insert(key, command.clone());
        }
        result
    }
}

/// Returns the id under which a run caches results: that of its thread, or its own if it has no thread id.
fn get_cache_scope_id(scope: &RunScope) -> Option<Uuid> {
    // The life id is preferred, so that a thread which is deleted and created again starts with an empty cache.
    if let Some(recorder) = &scope.recorder {
        return Some(recorder.life_id());
    }
    match scope.config.thread_id() {
        Some(thread) => Some(Uuid::new_v5(&Uuid::nil(), thread.as_str().as_bytes())),
        None => scope.config.run_id(),
    }
}
