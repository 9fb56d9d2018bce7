//! Deserializes a tool call.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};

use super::{
    json::{remove_langchain_escapes, take_string},
    polymorphic::{Polymorphic, Unsupported},
};
use crate::ToolCall;

/// Tool call arguments: either unparsed text, or a JSON list or object.
type RawArguments = Polymorphic<String, Vec<Value>, Map<String, Value>>;

/// The union of the fields of a tool call in all supported formats.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RawToolCall {
    #[serde(rename = "id")]
    id: Polymorphic<String, Unsupported, Unsupported>,
    #[serde(rename = "name")]
    name: Option<String>,
    #[serde(rename = "arguments", alias = "args", alias = "input")]
    arguments: RawArguments,
    #[serde(rename = "signature")]
    signature: Option<String>,
    /// OpenAI nests `name` and `arguments` in this object.
    #[serde(alias = "custom")]
    function: Option<Box<RawToolCall>>,
    /// The call's id in OpenAI's Responses API, where `id` identifies the item.
    call_id: Option<String>,
    /// The object in which LangChain and Gemini's compatible endpoint nest the signature.
    #[serde(alias = "extra_content")]
    extras: Option<Box<Value>>,
}

impl RawToolCall {
    pub(super) fn into_tool_call(self) -> Result<ToolCall, String> {
        let (name, arguments) = match self.function {
            Some(function) => (function.name, function.arguments),
            None => (self.name, self.arguments),
        };
        let arguments = match arguments {
            Polymorphic::Null => String::new(),
            Polymorphic::Text(text) => text,
            Polymorphic::List(list) => Value::Array(list).to_string(),
            Polymorphic::Map(map) => Value::Object(map).to_string(),
        };
        let id = self.call_id.or(self.id.into_text());
        let call = ToolCall::from_parts(id, name.ok_or("a tool call needs a `name`")?, arguments);
        let nested_signature = || take_string(&mut *self.extras?, &["/signature", "/google/thought_signature"]);
        Ok(ToolCall { signature: self.signature.or_else(nested_signature), ..call })
    }

    /// Allows a missing name, which LangChain writes for a call that it could not parse.
    pub(super) fn with_default_name(mut self) -> Self {
        self.name.get_or_insert_default();
        self
    }

    pub(super) fn remove_langchain_escapes(&mut self) {
        if let Polymorphic::Map(arguments) = &mut self.arguments {
            let mut value = Value::Object(std::mem::take(arguments));
            remove_langchain_escapes(&mut value);
            self.arguments = Polymorphic::Text(value.to_string());
        }
    }

    /// Sets this call's signature from `signatures`, which maps tool call ids to signatures.
    pub(super) fn apply_signature(&mut self, signatures: &Map<String, Value>) {
        if let Polymorphic::Text(id) = &self.id
            && let Some(Value::String(signature)) = signatures.get(id)
        {
            self.signature = Some(signature.clone());
        }
    }
}

impl<'de> Deserialize<'de> for ToolCall {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        RawToolCall::deserialize(deserializer)?.into_tool_call().map_err(D::Error::custom)
    }
}
