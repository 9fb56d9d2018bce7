//! Fixtures and assertions that the tests share.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use superstep_core::{Error, Outcome, Resume, State};
use superstep_model::{Message, Messages, Role, ScriptedModel, ToolCall, ToolChoice, ToolSpec};
use superstep_prebuilt::{Tool, Turn, agent_state, tool};

/// An ordered list of events. Clones share the list.
#[derive(Clone, Default)]
pub(crate) struct EventLog(Arc<Mutex<Vec<String>>>);

impl EventLog {
    /// Appends `event`, and returns the new number of events.
    pub(crate) fn record_event(&self, event: impl ToString) -> usize {
        let mut events = self.0.lock();
        events.push(event.to_string());
        events.len()
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    /// Creates a tool that accepts any arguments, and records each call in this log.
    pub(crate) fn create_tool(&self, name: &'static str) -> Tool {
        let log = self.clone();
        let body = move |arguments, _| async move {
            log.record_event(format!("{name} {arguments}"));
            Ok(format!("{name} done"))
        };
        Tool::dynamic(ToolSpec::new(name, "A tool.", json!({"type": "object"})), body).unwrap()
    }
}

/// An agent state with a user-defined field.
#[derive(State, Clone, Debug, Default)]
pub(crate) struct ShopState {
    #[reduce(by_id)]
    pub(crate) messages: Messages,
    pub(crate) turn: Turn,
    #[reduce(append)]
    pub(crate) cart: Vec<String>,
}
agent_state!(ShopState);

/// A run context that holds a user id.
pub(crate) struct User(pub(crate) &'static str);

/// Adds two numbers.
#[tool]
pub(crate) async fn add(a: i32, b: i32) -> i64 {
    i64::from(a) + i64::from(b)
}

/// Creates a call of `tool_name` with no arguments.
pub(crate) fn create_call(tool_name: &str) -> ToolCall {
    ToolCall::new(tool_name, json!({}))
}

/// Creates a call of `add`. `a` can be any JSON value, so that a test can make the call invalid.
pub(crate) fn create_add_call(a: impl Into<Value>, b: i32) -> ToolCall {
    ToolCall::new("add", json!({"a": a.into(), "b": b}))
}

/// Creates a model that calls `add` in every reply, unless the request forbids tool calls.
pub(crate) fn create_looping_model() -> ScriptedModel {
    ScriptedModel::from_fn(|request| match request.tool_choice {
        ToolChoice::None => Message::assistant("So far, 3."),
        _ => create_add_call(1, 2).into(),
    })
}

/// Returns the texts of the tool results in `messages`, and asserts that each call is followed by its own result.
#[track_caller]
pub(crate) fn extract_results(messages: &Messages) -> Vec<&str> {
    let mut remaining_messages = messages.iter();
    let mut texts = Vec::new();
    while let Some(message) = remaining_messages.next() {
        assert_ne!(*message.role(), Role::Tool, "a result has no call: {messages:#?}");
        for call in message.tool_calls() {
            match remaining_messages.next() {
                Some(result) if result.tool_call_id() == Some(&call.id) => texts.push(result.text()),
                _ => panic!("call `{}` has no result: {messages:#?}", call.id),
            }
        }
    }
    texts
}

/// Formats each message as `role: text`.
pub(crate) fn format_messages(messages: &Messages) -> Vec<String> {
    messages.iter().map(ToString::to_string).collect()
}

/// Returns a `Resume` that answers the only interrupt of `outcome` with `answer`.
#[track_caller]
pub(crate) fn answer_interrupt<S>(outcome: &Outcome<S>, answer: impl serde::Serialize) -> Resume {
    let [interrupt] = outcome.interrupts() else { panic!("expected one interrupt: {:?}", outcome.interrupts()) };
    Resume::answer(interrupt.id, answer)
}

/// Returns the `E` in the source chain of `error`, and panics if there is none.
#[track_caller]
pub(crate) fn find_cause<E: std::error::Error + 'static>(error: &Error) -> &E {
    error.find().unwrap_or_else(|| panic!("no `{}` in {error:?}", std::any::type_name::<E>()))
}
