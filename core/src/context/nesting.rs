//! The tree of task contexts inside one task.
//!
//! The task's own context is the root. Each durable task, and each attempt in a retry scope, runs in a child context,
//! which numbers its own calls and collects its own signals: its pause and its exports.

use std::{
    iter,
    sync::{Arc, OnceLock},
};

use smol_str::SmolStr;

use super::{
    current::find_current_task,
    result_memo::ResultMemo,
    signals::Pause,
    supersession::link_superseded,
    task_context::{LazyData, ParentLink, TaskContext, TaskData},
};
use crate::command::Export;

impl TaskContext {
    /// Returns `true` if this task, or the durable task that the caller is in, has paused.
    ///
    /// Code that converts errors into values, such as a tool runner, must check this first and propagate the error.
    pub fn is_paused(&self) -> bool {
        self.find_innermost().lazy_data().signals.lock().pause.is_some()
    }

    /// Returns the context of the durable task that the caller runs in, or else `self`.
    ///
    /// The future of a durable task captures the `Runtime` of the code around it, so `self` is often an ancestor of the
    /// context that a call belongs to.
    pub(crate) fn find_innermost(&self) -> Self {
        match find_current_task() {
            Some(current) if current.ancestors().any(|ancestor| Arc::ptr_eq(&ancestor.0, &self.0)) => current,
            _ => self.clone(),
        }
    }

    /// The key of the durable task or retry scope that this context belongs to. Empty for the task's own context.
    pub(super) fn call_key(&self) -> &str {
        self.parent_link().map_or("", |link| &link.call_key)
    }

    /// Returns the child index of each enclosing durable task, outermost first, then this context's `child_count`.
    ///
    /// These lists sort in call order, whatever the order in which the durable tasks finish.
    pub(super) fn get_call_order(&self) -> Vec<u32> {
        let links = self.ancestors().filter_map(TaskContext::parent_link);
        let mut call_order: Vec<u32> = links.map(|link| link.child_index).collect();
        call_order.reverse();
        call_order.push(self.lazy_data().calls.lock().child_count);
        call_order
    }

    /// Returns the keys of the open interrupts that were raised in this context or in its descendants.
    pub(super) fn collect_open_interrupt_keys(&self) -> Vec<SmolStr> {
        let signals = self.root().lazy_data().signals.lock();
        let keys = signals.pause.iter().flat_map(|pause| &pause.interrupts).map(|raised| &raised.call_key);
        keys.filter(|key| key.starts_with(self.call_key())).cloned().collect()
    }

    /// Marks this context and its ancestors as paused. The details of `pause` go to the task's own context.
    pub(crate) fn signal_pause(&self, pause: Pause) {
        let mut context = self;
        while let Some(link) = context.parent_link() {
            context.lazy_data().signals.lock().pause = Some(Pause::new(pause.reason));
            context = &link.context;
        }
        context.lazy_data().signals.lock().add_pause(pause);
    }

    /// Removes and returns the context's pause if it has one, and otherwise its exports.
    pub(crate) fn take_signals(&self) -> Result<Vec<Export>, Box<Pause>> {
        let Some(lazy) = self.0.lazy.get() else { return Ok(Vec::new()) };
        let mut signals = lazy.signals.lock();
        let mut result = signals.take();
        if let Err(pause) = &mut result
            && !pause.interrupts.is_empty()
            && let Some(recorder) = &self.run_scope().recorder
        {
            // This fails only if the step has ended. The pause is then not recorded either.
            let _ = recorder.read_task(self.position(), |task| {
                link_superseded(&mut pause.interrupts, &signals.reached_interrupts, task);
                Some(())
            });
        }
        result
    }

    /// Returns the memo that stores results for this context when the run has no checkpointer.
    pub(crate) fn find_result_memo(&self) -> Option<&ResultMemo> {
        let closest = self.ancestors().find_map(|context| context.lazy_data().result_memo.get());
        closest.or(self.run_scope().result_memo.as_ref())
    }

    pub(crate) fn set_result_memo(&self, memo: &ResultMemo) {
        self.lazy_data().result_memo.get_or_init(|| memo.clone());
    }

    /// The task's own context.
    pub(super) fn root(&self) -> &Self {
        self.ancestors().last().unwrap_or(self)
    }

    pub(super) fn parent_link(&self) -> Option<&ParentLink> {
        self.0.lazy.get()?.parent.as_ref()
    }

    /// This context, its parent, and so on up to the task's own context.
    pub(super) fn ancestors(&self) -> impl Iterator<Item = &TaskContext> {
        iter::successors(Some(self), |context| Some(&context.parent_link()?.context))
    }
}

impl ParentLink {
    /// Creates the context in which the durable task, or one attempt of the retry scope, runs.
    pub(super) fn create_child_context(&self) -> TaskContext {
        let parent = &*self.context.0;
        TaskContext(Arc::new(TaskData {
            scope: parent.scope.clone(),
            node: parent.node.clone(),
            position: parent.position,
            attempt: parent.attempt,
            state: parent.state.clone(),
            lazy: OnceLock::from(Box::new(LazyData::with_parent(self.clone()))),
        }))
    }

    /// Passes the writes that this call exports to the task's graph on to the calling context.
    pub(crate) fn forward_exports(&self, exports: Vec<Export>) {
        if !exports.is_empty() {
            self.context.lazy_data().signals.lock().exports.push((self.sort_key.clone(), exports));
        }
    }
}
