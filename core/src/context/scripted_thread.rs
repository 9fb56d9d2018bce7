//! The substitute for a stored thread in a runtime that a unit test builds.

use std::{any::Any, collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use crate::State;

/// The answers and the previous state that were set on a [`RuntimeBuilder`](crate::RuntimeBuilder).
#[derive(Default)]
pub(crate) struct ScriptedThread {
    answers: Mutex<VecDeque<Value>>,
    previous_state: Option<Arc<dyn Any + Send + Sync>>,
}

impl ScriptedThread {
    pub(super) fn push_answer(&mut self, answer: Value) {
        self.answers.get_mut().push_back(answer);
    }

    pub(super) fn pop_answer(&self) -> Option<Value> {
        self.answers.lock().pop_front()
    }

    pub(super) fn set_previous_state(&mut self, state: impl State) {
        self.previous_state = Some(Arc::new(state));
    }

    pub(super) fn get_previous_state<S: State>(&self) -> Option<Arc<S>> {
        self.previous_state.clone()?.downcast().ok()
    }
}
