//! Deserializes a message from its own format, or from the formats of the OpenAI and LangChain libraries.
//!
//! All formats deserialize into one struct of optional fields in a single pass, so supporting the other formats does
//! not slow down loading a checkpoint.

mod block;
mod call;
mod count;
mod json;
mod media;
mod polymorphic;
mod usage;

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};
use smol_str::SmolStr;

pub(super) use self::block::IMPORTED_FORMAT;
use self::{
    block::{ContentOptions, ParsedContent, RawContent, UnknownBlocks, parse_reasoning},
    call::RawToolCall,
    json::remove_langchain_escapes,
    polymorphic::{Polymorphic, Unsupported},
    usage::RawUsage,
};
use super::{
    Block, Fields, FinishReason, LayoutEntry, Message, Origin, Reasoning, Role, ToolCall, Usage, generate_id,
    langchain::{CALL_SIGNATURES_KEY, import_provider_name},
};

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = match Polymorphic::<String, Vec<RawContent>, RawMessage>::deserialize(deserializer)? {
            Polymorphic::Map(raw) => raw,
            Polymorphic::Text(text) => return Ok(Self::user(text)),
            Polymorphic::List(pair) => match <[_; 2]>::try_from(pair) {
                Ok([Polymorphic::Text(role), content]) => {
                    RawMessage { role: Some(role.into()), content: Some(content), ..RawMessage::default() }
                }
                _ => return Err(D::Error::custom("a message in list form must be [role, content]")),
            },
            Polymorphic::Null => return Err(D::Error::custom("a message cannot be null")),
        };
        raw.into_message().map_err(D::Error::custom)
    }
}

/// The union of the fields of a message in all supported formats.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RawMessage {
    /// The message id. LangChain's `dumps` puts the path of the message's class here instead, as a list.
    #[serde(rename = "id")]
    id: Polymorphic<SmolStr, Vec<SmolStr>, Unsupported>,
    #[serde(rename = "role")]
    role: Option<SmolStr>,
    #[serde(rename = "content", deserialize_with = "deserialize_present")]
    content: Option<RawContent>,
    #[serde(rename = "name")]
    name: Option<SmolStr>,
    #[serde(rename = "reasoning")]
    reasoning: Polymorphic<String, Vec<Reasoning>, Unsupported>,
    #[serde(rename = "tool_calls")]
    tool_calls: Option<Vec<RawToolCall>>,
    #[serde(rename = "tool_call_id")]
    tool_call_id: Polymorphic<SmolStr, Unsupported, Unsupported>,
    #[serde(rename = "is_error")]
    is_error: Option<bool>,
    #[serde(rename = "artifact")]
    artifact: Option<Box<Value>>,
    #[serde(rename = "usage", alias = "usage_metadata")]
    usage: Option<RawUsage>,
    #[serde(rename = "finish_reason", alias = "stop_reason")]
    finish_reason: Option<FinishReason>,
    #[serde(rename = "metadata")]
    metadata: Option<Box<Map<String, Value>>>,
    #[serde(rename = "layout")]
    layout: Box<[LayoutEntry]>,
    #[serde(rename = "origin")]
    origin: Option<Box<Origin>>,

    // OpenAI and DeepSeek
    reasoning_content: Option<String>,
    refusal: Option<String>,
    function_call: Option<Box<RawToolCall>>,

    // LangChain
    r#type: Option<SmolStr>,
    #[serde(alias = "kwargs")]
    data: Option<Box<RawMessage>>,
    status: Option<SmolStr>,
    /// LangChain for JavaScript writes this instead of `content` for a message that was created from standard blocks.
    #[serde(alias = "contentBlocks")]
    content_blocks: Option<Vec<Value>>,
    invalid_tool_calls: Option<Vec<RawToolCall>>,
    additional_kwargs: Option<Box<AdditionalKwargs>>,
    response_metadata: Option<Box<ResponseMetadata>>,
}

/// Distinguishes `"content": null`, which is empty content, from a missing `content` key, which is probably a typo.
fn deserialize_present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<RawContent>, D::Error> {
    RawContent::deserialize(deserializer).map(Some)
}

#[derive(Default, Deserialize)]
struct AdditionalKwargs {
    reasoning_content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<RawToolCall>>,
    function_call: Option<Box<RawToolCall>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct ResponseMetadata {
    finish_reason: Option<FinishReason>,
    stop_reason: Option<FinishReason>,
    #[serde(rename = "finishReason")]
    gemini_finish_reason: Option<FinishReason>,
    model_provider: Option<String>,
    model_name: Option<String>,
    model: Option<String>,
}

impl ResponseMetadata {
    fn get_model_name(&self) -> &str {
        self.model_name.as_deref().or(self.model.as_deref()).unwrap_or_default()
    }

    fn build_origin(&self) -> Option<Box<Origin>> {
        Some(Box::new(Origin::new(import_provider_name(self.model_provider.as_ref()?), self.get_model_name())))
    }

    fn is_from_gemini(&self) -> bool {
        let is_google = self.model_provider.as_ref().is_some_and(|provider| provider.starts_with("google"));
        let model = self.get_model_name();
        model.contains("gemini") || (is_google && !model.contains("claude"))
    }
}

impl RawMessage {
    fn into_message(mut self) -> Result<Message, String> {
        if let Some(mut inner) = self.data.take() {
            let class = match self.id {
                Polymorphic::List(mut path) => path.pop(),
                _ => self.r#type,
            };
            inner.r#type = inner.r#type.or(class);
            if let Some(artifact) = &mut inner.artifact {
                remove_langchain_escapes(artifact);
            }
            inner.tool_calls.iter_mut().flatten().for_each(RawToolCall::remove_langchain_escapes);
            return inner.into_message();
        }
        if let Some(kwargs) = self.additional_kwargs.take() {
            self.merge_additional_kwargs(*kwargs);
        }

        let role_name = self.role.as_ref().or(self.r#type.as_ref()).ok_or("a message needs a `role` (or a `type`)")?;
        let role = Role::from(role_name.as_str());
        role.validate()?;

        let tool_call_id = match (self.tool_call_id.into_text(), &self.name) {
            (None, Some(tool_name)) if role_name.to_ascii_lowercase().starts_with("function") => {
                Some(derive_function_call_id(tool_name).into())
            }
            (id, _) => id,
        };

        let has_error_status = match &self.status {
            Some(status) if role == Role::Tool => parse_error_status(status)?,
            _ => false,
        };

        let response_metadata = self.response_metadata.as_deref();
        let unknown_blocks = match role {
            Role::Assistant => UnknownBlocks::Keep,
            // Only a message with a `role` is likely to be written by hand. LangChain accepts any object as a block.
            Role::User | Role::System if self.role.is_some() => UnknownBlocks::Reject,
            _ => UnknownBlocks::ConvertToText,
        };
        let is_from_gemini = response_metadata.is_some_and(ResponseMetadata::is_from_gemini);
        let raw_content = self.content.or(self.content_blocks.map(Polymorphic::List));
        let has_content = raw_content.is_some();
        let mut parsed =
            ParsedContent::parse(raw_content.unwrap_or_default(), ContentOptions { unknown_blocks, is_from_gemini })?;

        let invalid_calls = self.invalid_tool_calls.into_iter().flatten().map(RawToolCall::with_default_name);
        let raw_calls = self.tool_calls.into_iter().flatten().chain(invalid_calls);
        let mut tool_calls = raw_calls.map(RawToolCall::into_tool_call).collect::<Result<Vec<_>, _>>()?;
        if tool_calls.is_empty()
            && let Some(call) = self.function_call
        {
            let call = call.into_tool_call()?;
            tool_calls.push(ToolCall { id: derive_function_call_id(&call.name), ..call });
        }

        let mut reasoning = match self.reasoning {
            Polymorphic::List(blocks) => blocks,
            Polymorphic::Text(text) if !text.is_empty() => vec![Reasoning::new(text)],
            _ => Vec::new(),
        };
        if let Some(text) = self.reasoning_content
            && !text.is_empty()
        {
            parsed.blocks.retain(|block| !matches!(block, Block::Reasoning(duplicate) if duplicate.text == text));
            reasoning.retain(|duplicate| duplicate.text != text);
            reasoning.push(Reasoning::new(text).with_format(Reasoning::REASONING_CONTENT, None));
        }

        let origin = self.origin.or_else(|| response_metadata?.build_origin());
        let mut finish_reason = self.finish_reason.or_else(|| {
            let metadata = self.response_metadata?;
            metadata.finish_reason.or(metadata.stop_reason).or(metadata.gemini_finish_reason)
        });
        if let Some(refusal) = self.refusal
            && !refusal.is_empty()
            && parsed.content.is_empty()
            && parsed.blocks.is_empty()
        {
            parsed.content = refusal.into();
            finish_reason = Some(FinishReason::Refusal);
        } else if !has_content && tool_calls.is_empty() {
            return Err(format!("this {role} message has no `content`"));
        }

        let mut fields = Fields {
            id: self.id.into_text().filter(|id| !id.is_empty()).unwrap_or_else(generate_id),
            role,
            content: parsed.content,
            name: self.name,
            reasoning,
            tool_calls,
            tool_call_id,
            is_error: self.is_error.unwrap_or(has_error_status),
            artifact: self.artifact,
            usage: self.usage.map(Usage::from),
            finish_reason,
            metadata: self.metadata.filter(|metadata| !metadata.is_empty()),
            layout: self.layout,
            origin,
        };
        if !parsed.blocks.is_empty() {
            let blocks = merge_blocks(parsed.blocks, &fields.reasoning, &fields.tool_calls);
            fields.set_blocks(blocks);
        }
        Ok(Message(Arc::new(fields)))
    }

    /// Merges LangChain's `additional_kwargs`, which contains the provider fields that LangChain does not model.
    /// Unrecognized keys become metadata.
    fn merge_additional_kwargs(&mut self, mut kwargs: AdditionalKwargs) {
        self.reasoning_content = self.reasoning_content.take().or(kwargs.reasoning_content);
        self.refusal = self.refusal.take().or(kwargs.refusal);
        self.function_call = self.function_call.take().or(kwargs.function_call);
        if [&self.tool_calls, &self.invalid_tool_calls].into_iter().flatten().all(Vec::is_empty) {
            self.tool_calls = kwargs.tool_calls;
        }
        if let Some(Value::Object(signatures)) = kwargs.rest.remove(CALL_SIGNATURES_KEY) {
            for call in self.tool_calls.iter_mut().chain(&mut self.invalid_tool_calls).flatten() {
                call.apply_signature(&signatures);
            }
        }
        if kwargs.rest.get("reasoning").is_some_and(|item| item["type"] == "reasoning")
            && let Some(item) = kwargs.rest.remove("reasoning")
        {
            self.reasoning = Polymorphic::List(vec![parse_reasoning(item, ContentOptions::default())]);
        }
        self.metadata.get_or_insert_default().extend(kwargs.rest);
    }
}

/// Combines the `content_blocks` of a message with the `reasoning` and `calls` in its other fields.
///
/// LangChain writes each call both as a block and in `tool_calls`. The block determines the position, but its arguments
/// may be incomplete after streaming, or outdated after an edit.
fn merge_blocks(content_blocks: Vec<Block>, reasoning: &[Reasoning], calls: &[ToolCall]) -> Vec<Block> {
    let mut blocks: Vec<_> = reasoning.iter().cloned().map(Block::Reasoning).collect();
    let mut remaining_calls = calls.to_vec();
    for block in content_blocks {
        match block {
            Block::ToolCall(duplicate) if !calls.is_empty() => {
                if let Some(index) = remaining_calls.iter().position(|call| call.id == duplicate.id) {
                    let mut call = remaining_calls.remove(index);
                    call.signature = call.signature.or(duplicate.signature);
                    blocks.push(Block::ToolCall(call));
                }
            }
            block => blocks.push(block),
        }
    }
    blocks.extend(remaining_calls.into_iter().map(Block::ToolCall));
    blocks
}

/// Returns `true` if the `status` of a tool message reports a failure.
fn parse_error_status(status: &str) -> Result<bool, String> {
    match status.trim().to_ascii_lowercase().as_str() {
        "success" | "ok" | "completed" => Ok(false),
        "error" | "failed" => Ok(true),
        _ => Err(format!("unknown tool result status `{status}`; use success or error")),
    }
}

/// Derives an id from the function `name`. OpenAI's legacy function calls have no id, and are matched to their results
/// by name.
fn derive_function_call_id(name: &str) -> String {
    format!("call_{name}")
}
