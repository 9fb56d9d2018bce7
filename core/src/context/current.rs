//! Access to the running task from code that has no [`Runtime`](crate::Runtime) argument.

use std::{
    cell::RefCell,
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use superstep_store::StoreHandle;

use super::task_context::TaskContext;
use crate::{Error, Result, RunnableConfig};

thread_local! {
    static CURRENT_TASK: RefCell<Option<TaskContext>> = const { RefCell::new(None) };
}

impl TaskContext {
    /// Runs `future` with this as the current task, which [`get_context`] and the other free functions return.
    pub fn scope<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        ScopedFuture { context: Some(self.clone()), future }
    }

    /// Calls `function` with this as the current task.
    pub(crate) fn sync_scope<R>(&self, function: impl FnOnce() -> R) -> R {
        lend_as_current_task(&mut Some(self.clone()), function)
    }
}

/// Calls `function` with `context` as the current task, and then moves the context back, also after a panic.
///
/// `tokio::task_local!` would need its own clone of the context for each task and each route. Lending is measurably faster
/// in a loop of short steps.
#[inline]
pub(super) fn lend_as_current_task<R>(context: &mut Option<TaskContext>, function: impl FnOnce() -> R) -> R {
    struct RestoreGuard<'a>(&'a mut Option<TaskContext>);

    impl Drop for RestoreGuard<'_> {
        #[inline]
        fn drop(&mut self) {
            swap_current_task(self.0);
        }
    }

    swap_current_task(context);
    let _guard = RestoreGuard(context);
    function()
}

#[inline]
fn swap_current_task(context: &mut Option<TaskContext>) {
    // This fails only while the OS thread exits. The code then runs without a current task.
    let _ = CURRENT_TASK.try_with(|current| mem::swap(&mut *current.borrow_mut(), context));
}

pin_project_lite::pin_project! {
    /// Polls `future` with `context` as the current task.
    struct ScopedFuture<F> {
        context: Option<TaskContext>,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for ScopedFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        lend_as_current_task(this.context, || this.future.poll(cx))
    }
}

pub(super) fn find_current_task() -> Option<TaskContext> {
    CURRENT_TASK.try_with(|current| current.borrow().clone()).ok().flatten()
}

/// Returns the current task, or an error that names the public function `function_name`.
pub(super) fn require_current_task(function_name: &'static str) -> Result<TaskContext> {
    find_current_task().ok_or(Error::OutsideRun(function_name))
}

/// Returns the task that the caller runs in. It works at any call depth below a node, a route or a tool.
///
/// # Errors
///
/// [`Error::OutsideRun`] if the caller is not in a run.
pub fn get_context() -> Result<TaskContext> {
    require_current_task("get_context")
}

/// Returns the config of the run that the caller is in.
///
/// # Errors
///
/// [`Error::OutsideRun`] if the caller is not in a run.
pub fn get_config() -> Result<RunnableConfig> {
    Ok(require_current_task("get_config")?.config().clone())
}

/// Returns the store of the run that the caller is in.
///
/// # Errors
///
/// [`Error::OutsideRun`] if the caller is not in a run, and [`Error::NoStore`] if the run has no store.
pub fn get_store() -> Result<StoreHandle> {
    require_current_task("get_store")?.store().cloned()
}
