//! In-memory values that a task shares with everything that runs inside it.

use std::{any::Any, iter, sync::Arc};

use super::task_context::TaskContext;

impl TaskContext {
    /// Attaches `value` to this context, for the code that runs in it, in its durable tasks, and in the graphs that it
    /// calls. A library uses this for a policy or a counter that must also apply to nested runs.
    ///
    /// The value is not stored, so attach it each time that the node runs. It must not contain this context, because
    /// that would be a reference cycle.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use superstep_core::Runtime;
    /// struct Quota(u32);
    ///
    /// let rt = Runtime::builder(()).build();
    /// rt.attach(Arc::new(Quota(3)));
    /// assert_eq!(rt.find_attachments::<Quota>().map(|(_, quota)| quota.0).min(), Some(3));
    /// ```
    pub fn attach<T: Any + Send + Sync>(&self, value: Arc<T>) {
        self.lazy_data().attachments.lock().push(value);
    }

    /// Returns the latest `T` that was [attached](Self::attach) to this context and to each context that encloses it,
    /// innermost first. Each value is paired with the context that it is attached to.
    pub fn find_attachments<T: Any + Send + Sync>(&self) -> impl Iterator<Item = (TaskContext, Arc<T>)> + use<T> {
        iter::successors(Some(self.clone()), Self::find_enclosing_context)
            .filter_map(|context| context.find_own_attachment().map(|value| (context, value)))
    }

    /// Converts this context to the form in which the scope of a run that it calls refers to it.
    pub(crate) fn into_run_caller(self) -> Arc<dyn Any + Send + Sync> {
        self.0
    }

    /// Returns the context that called this durable task or, for a task's own context, this run.
    fn find_enclosing_context(&self) -> Option<Self> {
        match self.parent_link() {
            Some(link) => Some(link.context.clone()),
            None => self.run_scope().caller.clone()?.downcast().ok().map(Self),
        }
    }

    fn find_own_attachment<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        let attachments = self.0.lazy.get()?.attachments.lock();
        attachments.iter().rfind(|value| value.is::<T>())?.clone().downcast().ok()
    }
}
