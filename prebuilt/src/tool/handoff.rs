//! The tool that transfers a conversation to another node of the parent graph.

use super::{
    definition::{NoArguments, Tool},
    name::sanitize_name,
    output::ToolOutput,
};

impl Tool {
    /// Creates a tool named `transfer_to_<node>` that [hands the conversation off](ToolOutput::handoff) to `node`,
    /// which is another node of the graph that contains the agent.
    ///
    /// ```
    /// use superstep_core::{START, StateGraph};
    /// use superstep_model::{ScriptedModel, ToolCall};
    /// use superstep_prebuilt::{AgentState, Tool, create_react_agent};
    ///
    /// let model = ScriptedModel::new([ToolCall::raw("transfer_to_billing", "")]);
    /// let triage = create_react_agent(model, [Tool::handoff("billing", "For invoices.")]).compile()?;
    /// let billing = create_react_agent(ScriptedModel::new(["It is paid."]), []).compile()?;
    /// let graph = StateGraph::<AgentState>::new()
    ///     .subgraph("triage", triage)
    ///     .subgraph("billing", billing)
    ///     .edge(START, "triage")
    ///     .compile()?;
    ///
    /// assert_eq!(graph.invoke_blocking("Is my invoice paid?", ())?.finished()?.turn.answer()?, "It is paid.");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn handoff(node: impl Into<String>, description: impl Into<String>) -> Self {
        let node = node.into();
        let tool_name = sanitize_name(&format!("transfer_to_{node}"));
        Self::new(tool_name, description, |NoArguments {}, _| async move {
            Ok(ToolOutput::new(format!("Handed to {node}.")).handoff(node))
        })
    }
}
