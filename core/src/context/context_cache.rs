//! Creates task contexts, and reuses one allocation for consecutive tasks.

use std::{
    any::Any,
    ptr,
    sync::{Arc, OnceLock},
};

use super::{
    current::lend_as_current_task,
    run_scope::RunScope,
    task_context::{TaskContext, TaskData},
};
use crate::{NodeName, State, task_position::TaskPosition};

/// The context of the task that ran last, for the next task of the same run to reuse.
#[derive(Default)]
pub(crate) struct ContextCache(Option<TaskContext>);

/// The fields of a new context.
pub(crate) struct TaskParams<'a, S> {
    pub(crate) scope: &'a Arc<RunScope>,
    pub(crate) node: &'a NodeName,
    pub(crate) position: TaskPosition,
    pub(crate) attempt: u32,
    /// `None` for a route.
    pub(crate) state: Option<&'a Arc<S>>,
}

impl ContextCache {
    /// Returns a new context with these `params`. All calls on one cache must pass the same `params.scope`.
    ///
    /// If nothing else refers to the previous context, it is overwritten in place. That saves an allocation for each
    /// task, and the parallel tasks of a step do not contend for the reference counts of the scope and the state.
    #[inline(always)]
    pub(crate) fn create_context<S: State>(&mut self, params: TaskParams<'_, S>) -> TaskContext {
        let TaskParams { scope, node, position, attempt, state } = params;
        let erase_state = || state.map(|state| Arc::clone(state) as Arc<dyn Any + Send + Sync>);
        if let Some(context) = &mut self.0
            && let Some(data) = Arc::get_mut(&mut context.0)
        {
            data.node.clone_from(node);
            data.position = position;
            data.attempt = attempt;
            if data.lazy.get().is_some() {
                data.lazy.take();
            }
            let has_same_state = match (&data.state, state) {
                (Some(cached), Some(state)) => ptr::addr_eq(Arc::as_ptr(cached), Arc::as_ptr(state)),
                _ => false,
            };
            if !has_same_state {
                data.state = erase_state();
            }
            return context.clone();
        }
        let (scope, node) = (scope.clone(), node.clone());
        let data = TaskData { scope, node, position, attempt, state: erase_state(), lazy: OnceLock::new() };
        self.0.insert(TaskContext(Arc::new(data))).clone()
    }

    /// Like [`create_context`](Self::create_context), for a route. If the route's task was the last to run and did not use
    /// its context, that context is already the right one.
    #[inline]
    pub(crate) fn create_route_context<S: State>(
        &mut self,
        scope: &Arc<RunScope>,
        node: &NodeName,
        position: TaskPosition,
    ) -> TaskContext {
        let is_unused = |data: &TaskData| data.attempt == 1 && data.state.is_none() && data.lazy.get().is_none();
        match &self.0 {
            Some(context) if context.0.position == position && is_unused(&context.0) => context.clone(),
            _ => self.create_context(TaskParams::<S> { scope, node, position, attempt: 1, state: None }),
        }
    }

    /// Calls `function` with the most recently created context as the current task.
    #[inline]
    pub(crate) fn enter<R>(&mut self, function: impl FnOnce() -> R) -> R {
        lend_as_current_task(&mut self.0, function)
    }

    /// Returns the most recently created context, unless it certainly has no signals and has made no durable call.
    #[inline]
    pub(crate) fn find_used_context(&self) -> Option<&TaskContext> {
        self.0.as_ref().filter(|context| context.0.lazy.get().is_some())
    }

    /// Drops the cached context's reference to the state, so that the state can be updated without a copy.
    #[inline]
    pub(crate) fn release_state(&mut self) {
        match self.0.as_mut().and_then(|context| Arc::get_mut(&mut context.0)) {
            Some(data) => data.state = None,
            None => self.0 = None,
        }
    }
}
