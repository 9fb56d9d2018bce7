//! The output of a tool call.

use std::{
    any::{Any, type_name},
    sync::Arc,
};

use serde_json::Value;
use superstep_core::{Command, State, Update};
use superstep_model::{Content, Part, Usage};

use crate::error::Fatal;

/// The output of a tool call: content for the model, and optionally an artifact, token usage, state updates and
/// routing.
///
/// A tool that produces only text or JSON can return that value directly; see
/// [`IntoToolOutput`](crate::IntoToolOutput).
///
/// ```
/// use serde_json::json;
/// use superstep_model::{Media, Part};
/// use superstep_prebuilt::ToolOutput;
///
/// let chart = Media::bytes("image/png", b"\x89PNG");
/// let output = ToolOutput::new([Part::from("Sales by month"), chart.into()]).with_artifact(json!({"rows": 12}));
///
/// assert_eq!(output.text(), "Sales by month");
/// assert_eq!(output.artifact(), Some(&json!({"rows": 12})));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ToolOutput {
    pub(super) content: Content,
    pub(super) is_error: bool,
    pub(super) artifact: Option<Value>,
    pub(super) usage: Option<Usage>,
    pub(super) ends_turn: bool,
    pub(super) handoff_target: Option<String>,
    pub(super) commands: Vec<ErasedCommand>,
}

/// A `Command<S>` with `S` erased, because a tool is not generic over the state of the agent that calls it.
#[derive(Clone, Debug)]
pub(super) struct ErasedCommand {
    command: Arc<dyn Any + Send + Sync>,
    state_type_name: &'static str,
}

impl ToolOutput {
    /// Creates an output that sends `content` (text, images or files) to the model.
    pub fn new(content: impl Into<Content>) -> Self {
        Self { content: content.into(), ..Self::default() }
    }

    /// Creates an output that reports a failure to the model. Unlike an `Err`, it is never retried.
    pub fn error(content: impl Into<Content>) -> Self {
        Self { is_error: true, ..Self::new(content) }
    }

    /// Replaces the content that is sent to the model.
    pub fn with_content(self, content: impl Into<Content>) -> Self {
        Self { content: content.into(), ..self }
    }

    /// Attaches a value for the application. It is stored on the call's result message and is never sent to a model.
    pub fn with_artifact(self, artifact: impl Into<Value>) -> Self {
        Self { artifact: Some(artifact.into()), ..self }
    }

    /// Reports the total number of tokens that the call used.
    ///
    /// The tool's calls of a [`ChatModel`](superstep_model::ChatModel) or an agent are counted without this method, and
    /// are not counted twice with it. Only the excess of `usage` over those calls is added to the turn's usage.
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Adds a state update. The updates of parallel calls are applied in the order of the calls in the reply.
    pub fn update<U: Update>(self, update: U) -> Self {
        self.command(Command::<U::State>::new().update(update))
    }

    /// Adds a command, which the tool node merges into the command that it returns.
    pub fn command<S: State>(mut self, command: Command<S>) -> Self {
        self.commands.push(ErasedCommand { command: Arc::new(command), state_type_name: type_name::<S>() });
        self
    }

    /// Ends the turn with this output as the answer, after the other calls of the same reply have finished.
    pub fn end_turn(self) -> Self {
        Self { ends_turn: true, ..self }
    }

    /// Ends the agent's run and continues at `node` of the parent graph.
    ///
    /// If several calls of one reply request a handoff, only the first takes effect.
    pub fn handoff(self, node: impl Into<String>) -> Self {
        Self { handoff_target: Some(node.into()), ..self }
    }

    /// Returns the text of the content.
    pub fn text(&self) -> &str {
        self.content.text()
    }

    /// Returns the content that is sent to the model, including images and files.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Returns whether the output reports a failure.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// Returns the [artifact](Self::with_artifact).
    pub fn artifact(&self) -> Option<&Value> {
        self.artifact.as_ref()
    }

    /// Merges the output's updates and commands into one command.
    ///
    /// # Errors
    ///
    /// Returns an error if an update or command is for a state type other than `S`.
    pub fn to_command<S: State>(&self) -> Result<Command<S>, Fatal> {
        let mut merged_command = Command::new();
        for ErasedCommand { command, state_type_name } in &self.commands {
            let Some(command) = command.downcast_ref::<Command<S>>() else {
                return Err(Fatal::new(format!(
                    "the tool's output updates the state type `{state_type_name}`, but the graph's state type is `{}`",
                    type_name::<S>()
                )));
            };
            merged_command = merged_command.and(command.clone());
        }
        Ok(merged_command)
    }

    /// Inserts `prefix` as a text part before the content.
    pub(crate) fn with_text_prefix(self, prefix: String) -> Self {
        let mut parts = vec![Part::Text(prefix)];
        parts.extend(self.content.parts().into_owned());
        self.with_content(parts)
    }
}
