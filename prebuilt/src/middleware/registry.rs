//! The tools of one agent or tool node, indexed by name.

use std::{collections::BTreeMap, sync::Arc};

use superstep_model::ToolSpec;

use crate::{
    error::InvalidCall,
    tool::{MAX_NAME_LENGTH, Tool, is_valid_name},
};

pub(crate) struct ToolRegistry {
    tools_by_name: BTreeMap<String, Tool>,
    /// The specs in the order in which the tools were added.
    specs: Arc<[ToolSpec]>,
}

impl ToolRegistry {
    /// Indexes `tools` for a graph with the context type `C`, and appends a message to `setup_errors` for each invalid
    /// name, invalid schema, mismatched context type and duplicate name.
    pub(super) fn new<C: 'static>(tools: Vec<Tool>, setup_errors: &mut Vec<String>) -> Self {
        let specs = tools.iter().map(|tool| tool.spec().clone()).collect();
        let mut tools_by_name = BTreeMap::new();
        for tool in tools {
            if !is_valid_name(tool.name()) {
                setup_errors.push(format!(
                    "the tool name {:?} must be 1 to {MAX_NAME_LENGTH} ASCII letters, digits, `_` or `-`",
                    tool.name()
                ));
            }
            setup_errors.extend(tool.find_schema_error());
            setup_errors.extend(tool.find_context_error::<C>());
            if let Some(duplicate) = tools_by_name.insert(tool.name().to_owned(), tool) {
                setup_errors.push(format!("two tools are named `{}`; rename one with `.named(…)`", duplicate.name()));
            }
        }
        Self { tools_by_name, specs }
    }

    pub(super) fn get_tool(&self, name: &str) -> Result<&Tool, InvalidCall> {
        match self.tools_by_name.get(name) {
            Some(tool) => Ok(tool),
            None => Err(InvalidCall::for_unknown_tool(name, self.tools_by_name.keys().map(String::as_str))),
        }
    }

    pub(crate) fn specs(&self) -> &Arc<[ToolSpec]> {
        &self.specs
    }
}
