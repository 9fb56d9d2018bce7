//! Adapts the tools and the response schema to the model, and reverses that in its reply.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    identifier::{MAX_NAME_BYTES, make_unique, sanitize_identifier},
    target::Target,
};
use crate::{
    ChatRequest, ModelError, Protocol, ResponseSchema, SchemaSupport, ToolCall, ToolChoice, ToolSpec,
    providers::schema::{
        StrictConverter, WRAPPER_PROPERTY, convert_for_gemini, is_plain_object, merge_root_variants, normalize,
        unwrap_value, wrap_root,
    },
};

const OUTPUT_TOOL_NAME: &str = "final_answer";
const OUTPUT_TOOL_DESCRIPTION: &str =
    "Gives your final answer. Call it once, on its own, when you have all that you need.";

/// The tools and the output format of a request.
pub(in crate::providers) struct Toolset {
    pub(in crate::providers) tools: Vec<WireTool>,
    pub(in crate::providers) choice: ToolChoice,
    pub(in crate::providers) output_format: Option<OutputFormat>,
    /// Whether the response schema was wrapped in an object.
    pub(in crate::providers) is_output_wrapped: bool,
}

/// A tool as it is sent to the provider.
pub(in crate::providers) struct WireTool {
    pub(in crate::providers) name: String,
    pub(in crate::providers) description: String,
    pub(in crate::providers) parameters: Value,
    pub(in crate::providers) is_strict: bool,
    pub(in crate::providers) original_name: String,
    /// Whether the original parameters were wrapped in an object.
    pub(in crate::providers) is_wrapped: bool,
}

pub(in crate::providers) enum OutputFormat {
    Native {
        name: String,
        schema: Value,
        is_strict: bool,
    },
    JsonMode(Value),
    /// The output is the arguments of the tool with this name.
    Tool(String),
}

impl Toolset {
    pub(super) fn new(request: &ChatRequest, target: &Target<'_>) -> Result<Self, ModelError> {
        let mut toolset =
            Self { tools: Vec::new(), choice: ToolChoice::Auto, output_format: None, is_output_wrapped: false };
        let mut used_names = HashSet::new();
        if let Some(tool) = request.tools.iter().find(|tool| !used_names.insert(tool.name.clone())) {
            return Err(ModelError::invalid_request(format!("`tools` contains two tools named `{}`", tool.name)));
        }
        let mut strict_converter = StrictConverter::new(target.protocol);
        // The response schema comes first, because the limits on strict schemas apply to the whole request.
        let output_tool = request.response_schema.as_deref().and_then(|schema| {
            toolset.set_output_format(schema, request, target, &mut strict_converter, &mut used_names)
        });
        for spec in request.tools.iter() {
            let mut tool = convert_tool(spec, target, &mut used_names);
            if target.uses_strict_tools
                && target.protocol != Protocol::Gemini
                && matches!(target.capabilities.response_schema, SchemaSupport::Native)
                && let Some(parameters) = strict_converter.convert(&tool.parameters)
            {
                tool = WireTool { parameters, is_strict: true, ..tool };
            }
            toolset.tools.push(tool);
        }
        toolset.choice = toolset.convert_choice(&request.tool_choice)?;
        if let Some(tool) = output_tool {
            toolset.add_output_tool(tool);
        }
        Ok(toolset)
    }

    /// Selects the output format. Returns the tool to add, if the format needs one.
    fn set_output_format(
        &mut self,
        response_schema: &ResponseSchema,
        request: &ChatRequest,
        target: &Target<'_>,
        strict_converter: &mut StrictConverter,
        used_names: &mut HashSet<String>,
    ) -> Option<WireTool> {
        let is_native = match target.capabilities.response_schema {
            SchemaSupport::Native => true,
            SchemaSupport::NativeWithoutTools => request.tools.is_empty(),
            SchemaSupport::JsonMode | SchemaSupport::Tool => false,
        };
        let name = sanitize_identifier(&response_schema.name);
        let mut schema = normalize(&response_schema.schema);
        if is_native && target.protocol == Protocol::Gemini {
            self.output_format =
                Some(OutputFormat::Native { name, schema: convert_for_gemini(schema), is_strict: false });
            return None;
        }
        self.is_output_wrapped = !is_plain_object(&schema);
        if self.is_output_wrapped {
            schema = wrap_root(schema);
        }
        if is_native && let Some(schema) = strict_converter.convert(&schema) {
            self.output_format = Some(OutputFormat::Native { name, schema, is_strict: true });
        } else if is_native && target.protocol.is_openai() {
            add_missing_properties(&mut schema);
            self.output_format = Some(OutputFormat::Native { name, schema, is_strict: false });
        } else if target.capabilities.response_schema == SchemaSupport::JsonMode {
            self.output_format = Some(OutputFormat::JsonMode(schema));
        } else {
            let name = make_unique(OUTPUT_TOOL_NAME, MAX_NAME_BYTES, used_names);
            return Some(convert_tool(&ToolSpec::new(name, OUTPUT_TOOL_DESCRIPTION, schema), target, used_names));
        }
        None
    }

    fn add_output_tool(&mut self, tool: WireTool) {
        self.choice = match self.choice {
            ToolChoice::Auto if !self.tools.is_empty() => ToolChoice::Required,
            ToolChoice::Auto | ToolChoice::None => ToolChoice::Tool(tool.name.clone()),
            // The caller requires a call of one of its own tools, so the reply will not be the final answer.
            ToolChoice::Required | ToolChoice::Tool(_) => return,
        };
        self.output_format = Some(OutputFormat::Tool(tool.name.clone()));
        self.tools.push(tool);
    }

    fn convert_choice(&self, choice: &ToolChoice) -> Result<ToolChoice, ModelError> {
        match choice {
            // Providers reject `tool_choice` in a request without tools.
            ToolChoice::None if self.tools.is_empty() => Ok(ToolChoice::Auto),
            ToolChoice::Required if self.tools.is_empty() => {
                Err(ModelError::invalid_request("`tool_choice` is `Required`, but `tools` is empty"))
            }
            ToolChoice::Tool(name) => match self.tools.iter().find(|tool| tool.original_name == *name) {
                Some(tool) => Ok(ToolChoice::Tool(tool.name.clone())),
                None => {
                    Err(ModelError::invalid_request(format!("`tool_choice` names `{name}`, which is not in `tools`")))
                }
            },
            other => Ok(other.clone()),
        }
    }

    pub(in crate::providers) fn find_tool(&self, wire_name: &str) -> Option<&WireTool> {
        self.tools.iter().find(|tool| tool.name == wire_name)
    }

    /// Gives a stored `call` the name and the arguments that the provider knows.
    pub(super) fn encode_call(&self, call: &mut ToolCall) {
        let Some(tool) = self.tools.iter().find(|tool| tool.original_name == call.name) else {
            call.name = sanitize_identifier(&call.name);
            return;
        };
        call.name.clone_from(&tool.name);
        if tool.is_wrapped
            && let Ok(value) = call.parse::<Value>()
        {
            call.arguments = json!({WRAPPER_PROPERTY: value}).to_string();
        }
    }

    /// Reverses [`encode_call`](Self::encode_call) for a `call` in a reply.
    pub(in crate::providers) fn decode_call(&self, call: &mut ToolCall) {
        let Some(tool) = self.find_tool(&call.name) else { return };
        call.name.clone_from(&tool.original_name);
        if tool.is_wrapped
            && let Some(arguments) = unwrap_value(&call.arguments)
        {
            call.arguments = arguments;
        }
    }
}

/// Converts `spec` to a tool that is not strict. `used_names` must contain the original names of all tools.
fn convert_tool(spec: &ToolSpec, target: &Target<'_>, used_names: &mut HashSet<String>) -> WireTool {
    let mut name = sanitize_identifier(&spec.name);
    if target.protocol == Protocol::Gemini && name.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
        name.insert(0, '_');
    }
    if name != spec.name {
        name = make_unique(&name, MAX_NAME_BYTES, used_names);
    }
    let schema = normalize(&spec.parameters);
    let merged = merge_root_variants(&schema);
    let is_wrapped = merged.is_none();
    let mut parameters = merged.unwrap_or_else(|| wrap_root(schema));
    match target.protocol {
        Protocol::Gemini => parameters = convert_for_gemini(parameters),
        Protocol::Responses | Protocol::ChatCompletions => add_missing_properties(&mut parameters),
        Protocol::AnthropicMessages => {}
    }
    WireTool {
        name,
        description: spec.description.clone(),
        parameters,
        is_strict: false,
        original_name: spec.name.clone(),
        is_wrapped,
    }
}

/// OpenAI rejects a root object without `properties`.
fn add_missing_properties(root: &mut Value) {
    if root.get("properties").is_none() {
        root["properties"] = json!({});
    }
}
