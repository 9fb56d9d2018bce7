//! Wraps an agent as a tool of another agent.

use schemars::JsonSchema;
use serde::Deserialize;
use superstep_core::RunnableConfig;
use superstep_model::Message;

use super::{builder::DEFAULT_AGENT_NAME, graph::Agent};
use crate::{
    state::HasTurn,
    tool::{Tool, ToolOutput, ToolRuntime},
    turn::Turn,
};

// The doc comments of this type are part of the schema that is sent to the model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentToolArguments {
    /// What to do, with all that is needed to do it. The agent does not see this conversation.
    task: String,
}

impl Tool {
    /// Creates a tool that passes a task to `agent` in a separate conversation, and returns the agent's answer.
    ///
    /// The agent runs as a subgraph. It inherits the context, the config and the store, its tokens are streamed, and
    /// its interrupts pause the calling run. The caller's [`Approval`](crate::middleware::Approval) rules apply to its
    /// tools. Its usage is added to the calling turn's, even if it fails. If its turn stops early, the calling model
    /// receives an error result with the stop reason and the partial answer.
    ///
    /// If the agent has no [name](crate::AgentBuilder::name), its stream events and traces have `name` as their run name.
    ///
    /// ```
    /// use serde_json::json;
    /// use superstep_model::{ScriptedModel, ToolCall};
    /// use superstep_prebuilt::{Tool, create_react_agent};
    ///
    /// let poet = create_react_agent(ScriptedModel::new(["Roses are red."]), []).compile()?;
    /// let model = ScriptedModel::new([ToolCall::new("poet", json!({"task": "A line on roses"}))]).then("Done.");
    /// let editor = create_react_agent(model, [Tool::from_agent("poet", "Writes verse.", poet)]).compile()?;
    ///
    /// assert_eq!(editor.invoke_blocking("A poem, please", ())?.finished()?.messages[2].text(), "Roses are red.");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_agent<S: HasTurn, C: 'static>(
        name: impl Into<String>,
        description: impl Into<String>,
        agent: Agent<S, C>,
    ) -> Self {
        let name = name.into();
        let mut config = RunnableConfig::new();
        if agent.name() == DEFAULT_AGENT_NAME {
            config = config.with_run_name(name.as_str());
        }
        Self::with_context(name, description, |AgentToolArguments { task }, _: ToolRuntime<C>| async move {
            let input = S::edit_messages(vec![Message::user(task).into()]);
            let state = agent.invoke(input, config.with_inherited_context()).await?.finished()?;
            Ok(convert_turn_to_output(state.turn()))
        })
    }
}

fn convert_turn_to_output(turn: &Turn) -> ToolOutput {
    let text = match &turn.output {
        Some(structured_output) => structured_output.to_string(),
        None => turn.text.clone(),
    };
    let output = match turn.answer() {
        Ok(_) => ToolOutput::new(text),
        Err(error) => ToolOutput::error(format!("Error: {error}. What it had so far: {text}")),
    };
    output.with_usage(turn.usage)
}
