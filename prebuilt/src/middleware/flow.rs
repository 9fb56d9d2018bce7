//! The return value of the hooks that receive the state.

use std::fmt;

use superstep_core::{State, Update};

use crate::{state::AgentState, turn::StopReason};

/// The result of a hook: state updates, and optionally a jump to the model, the tools or the end of the turn.
///
/// A jump skips the same hook of the remaining middleware. If a jump bypasses the open tool calls of the latest reply,
/// each of them gets an error result which states that the call did not run.
///
/// ```
/// use superstep_core::State;
/// use superstep_model::ScriptedModel;
/// use superstep_prebuilt::{AgentState, Flow, create_react_agent};
///
/// let agent = create_react_agent(ScriptedModel::new(["Well, on the whole, yes.", "Yes."]), [])
///     .after_model(|state, _| async move {
///         let is_too_long = state.messages.last().is_some_and(|reply| reply.text().len() > 10);
///         let feedback = AgentState::update().messages([("user", "Shorter, please.")]);
///         Ok(if is_too_long { Flow::to_model().update(feedback) } else { Flow::next() })
///     })
///     .compile()?;
///
/// assert_eq!(agent.invoke_blocking("Is it?", ())?.finished()?.turn.answer()?, "Yes.");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a flow does nothing until a hook returns it"]
pub struct Flow<S: State = AgentState> {
    pub(crate) updates: Vec<S::Update>,
    pub(crate) jump: Option<Jump>,
}

/// Where the agent continues after the current step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Jump {
    Model,
    Tools,
    End(StopReason),
}

impl<S: State> Flow<S> {
    /// Continues with the next hook, without a jump.
    pub fn next() -> Self {
        Self { updates: Vec::new(), jump: None }
    }

    /// Jumps to the model, which is called in a new step.
    pub fn to_model() -> Self {
        Self { jump: Some(Jump::Model), ..Self::next() }
    }

    /// Jumps to the tools, which run the open calls of the latest reply. An update in this flow can add that reply.
    pub fn to_tools() -> Self {
        Self { jump: Some(Jump::Tools), ..Self::next() }
    }

    /// Ends the turn. `reason` is a [`StopReason`], or a string that becomes [`StopReason::Stopped`].
    ///
    /// With [`StopReason::Answered`], the turn's last assistant message is the answer.
    pub fn stop(reason: impl Into<StopReason>) -> Self {
        Self { jump: Some(Jump::End(reason.into())), ..Self::next() }
    }

    /// Adds a state update. Updates are applied in the order in which they were added.
    pub fn update(mut self, update: S::Update) -> Self {
        self.updates.push(update);
        self
    }
}

impl<S: State> fmt::Debug for Flow<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").field("updates", &self.updates).field("jump", &self.jump).finish()
    }
}

/// A type that a hook closure can return in `Ok`: `()`, a state update, or a [`Flow`].
#[diagnostic::on_unimplemented(
    message = "a hook of an agent over `{S}` cannot return `{Self}`",
    note = "return `Ok(())`, `Ok({S}::update().some_field(value))` or `Ok(Flow::stop(…))`"
)]
pub trait IntoFlow<S: State, Kind = ()> {
    /// Converts the value into a [`Flow`].
    fn into_flow(self) -> Flow<S>;
}

impl<S: State> IntoFlow<S> for Flow<S> {
    fn into_flow(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<S: State> IntoFlow<S> for () {
    fn into_flow(self) -> Flow<S> {
        Flow::next()
    }
}

#[diagnostic::do_not_recommend]
impl<U: Update> IntoFlow<U::State, AsUpdate> for U {
    fn into_flow(self) -> Flow<U::State> {
        Flow::next().update(self)
    }
}

/// The `Kind` marker of the blanket implementation for updates.
///
/// Without it, that implementation would overlap with the one for `()`, because the compiler must allow for `()`
/// implementing `Update` in the future.
#[derive(Debug)]
pub enum AsUpdate {}
