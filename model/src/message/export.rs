//! Converts a message to the formats of LangChain and OpenAI.

use serde_json::{Map, Value, json};

use super::{
    Block, Media, MediaSource, Message, Part, Reasoning, Role, ToolCall, Usage,
    langchain::{CALL_SIGNATURES_KEY, export_provider_name},
    read::IMPORTED_FORMAT,
};

impl Message {
    /// Returns the message in the form that LangChain's `model_dump` writes and `convert_to_messages` reads, with
    /// LangChain's standard content blocks. Metadata becomes `additional_kwargs`.
    ///
    /// ```
    /// use superstep_model::Message;
    ///
    /// let exported = Message::tool_error("call_1", "No such city.").to_langchain();
    /// assert_eq!((exported["type"].as_str(), exported["status"].as_str()), (Some("tool"), Some("error")));
    /// ```
    pub fn to_langchain(&self) -> Value {
        let message_type = match self.role() {
            Role::User => "human",
            Role::Assistant => "ai",
            role => role.as_str(),
        };
        let mut exported = json!({
            "type": message_type,
            "id": self.id(),
            "name": self.name(),
            "content": export_langchain_content(self),
            "additional_kwargs": self.0.metadata.as_deref().cloned().unwrap_or_default(),
            "response_metadata": {},
        });
        if *self.role() == Role::Assistant {
            add_langchain_reply_fields(self, &mut exported);
        } else if *self.role() == Role::Tool {
            exported["tool_call_id"] = self.tool_call_id().unwrap_or_default().into();
            exported["status"] = if self.is_error() { "error" } else { "success" }.into();
            exported["artifact"] = json!(self.artifact());
        }
        exported
    }

    /// Returns the message in the form of OpenAI's Chat Completions API.
    ///
    /// That form has no id, reasoning, usage, error flag, artifact or metadata, so they are omitted. Media that it
    /// cannot represent, which includes all media outside a user message, is replaced by a text note.
    ///
    /// ```
    /// use serde_json::json;
    /// use superstep_model::Message;
    ///
    /// assert_eq!(Message::user("hi").to_openai(), json!({"role": "user", "content": "hi"}));
    /// ```
    pub fn to_openai(&self) -> Value {
        let mut exported = json!({"role": self.role().as_str(), "content": self.text()});
        if self.content().media().next().is_some() {
            let export_part = |part: &Part| match part {
                Part::Text(text) => build_text_block(text),
                Part::Media(media) => export_openai_media(media)
                    .filter(|_| *self.role() == Role::User)
                    .unwrap_or_else(|| build_text_block(&format!("[omitted: content of type {}]", media.media_type))),
            };
            exported["content"] = self.content().parts().iter().map(export_part).collect();
        }
        if *self.role() == Role::Tool {
            exported["tool_call_id"] = self.tool_call_id().unwrap_or_default().into();
        } else if let Some(name) = self.name() {
            exported["name"] = name.into();
        }
        if !self.tool_calls().is_empty() {
            let export_call = |call: &ToolCall| {
                let function = json!({"name": call.name, "arguments": call.arguments});
                json!({"id": call.id, "type": "function", "function": function})
            };
            exported["tool_calls"] = self.tool_calls().iter().map(export_call).collect();
        }
        exported
    }
}

fn build_text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn export_openai_media(media: &Media) -> Option<Value> {
    let media_type = &media.media_type;
    let data = match &media.source {
        MediaSource::Url(url) => {
            return media.is_image().then(|| json!({"type": "image_url", "image_url": {"url": url}}));
        }
        MediaSource::Base64(data) => data,
    };
    let data_url = format!("data:{media_type};base64,{data}");
    Some(match media_type.as_str() {
        _ if media.is_image() => json!({"type": "image_url", "image_url": {"url": data_url}}),
        "audio/wav" => json!({"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}),
        "audio/mp3" | "audio/mpeg" => json!({"type": "input_audio", "input_audio": {"data": data, "format": "mp3"}}),
        _ => {
            let name = media.name.as_deref().unwrap_or("file");
            json!({"type": "file", "file": {"filename": name, "file_data": data_url}})
        }
    })
}

fn export_langchain_content(message: &Message) -> Value {
    let content = message.content();
    let has_only_parts = message.0.layout.is_empty() && message.reasoning().iter().all(is_reasoning_content);
    if !has_only_parts {
        let blocks = message.blocks().into_iter().filter_map(export_langchain_block);
        return blocks.chain(content.media().map(export_langchain_media)).collect();
    }
    if content.media().next().is_none() {
        return content.text().into();
    }
    let export_part = |part: &Part| match part {
        Part::Text(text) => build_text_block(text),
        Part::Media(media) => export_langchain_media(media),
    };
    content.parts().iter().map(export_part).collect()
}

/// LangChain keeps this kind of reasoning in `additional_kwargs`, not in a content block.
fn is_reasoning_content(reasoning: &Reasoning) -> bool {
    reasoning.format.as_deref() == Some(Reasoning::REASONING_CONTENT)
}

fn export_langchain_block(block: Block) -> Option<Value> {
    Some(match block {
        Block::Text { text, phase: None } => build_text_block(&text),
        Block::Text { text, phase } => json!({"type": "text", "text": text, "extras": {"phase": phase}}),
        Block::ToolCall(call) => export_langchain_call(&call),
        Block::Opaque { format, data } if format == IMPORTED_FORMAT => data,
        Block::Opaque { data, .. } => json!({"type": "non_standard", "value": data}),
        Block::Reasoning(Reasoning { text, format, signature, id }) => match format.as_deref() {
            Some(Reasoning::REASONING_CONTENT) => return None,
            Some(Reasoning::REDACTED_THINKING) => {
                json!({"type": "non_standard", "value": {"type": "redacted_thinking", "data": signature}})
            }
            Some(Reasoning::ENCRYPTED_CONTENT) => {
                json!({"type": "reasoning", "reasoning": text, "id": id, "extras": {"encrypted_content": signature}})
            }
            Some(Reasoning::THINKING | Reasoning::THOUGHT_SIGNATURE) if signature.is_some() => {
                json!({"type": "reasoning", "reasoning": text, "extras": {"signature": signature}})
            }
            _ => json!({"type": "reasoning", "reasoning": text}),
        },
    })
}

fn export_langchain_media(media: &Media) -> Value {
    let category = media.media_type.split('/').next().filter(|name| matches!(*name, "image" | "audio" | "video"));
    let mut block = json!({"type": category.unwrap_or("file")});
    match &media.source {
        MediaSource::Url(url) => block["url"] = json!(url),
        MediaSource::Base64(data) => block["base64"] = json!(data),
    }
    if media.media_type != Media::ANY_IMAGE {
        block["mime_type"] = media.media_type.as_str().into();
    }
    if let Some(name) = &media.name {
        block["extras"] = json!({"filename": name});
    }
    block
}

/// LangChain requires the arguments of a valid call to be an object.
fn export_langchain_call(call: &ToolCall) -> Value {
    match call.parse::<Map<String, Value>>() {
        Ok(arguments) => json!({"type": "tool_call", "id": call.id, "name": call.name, "args": arguments}),
        Err(error) => json!({
            "type": "invalid_tool_call", "id": call.id, "name": call.name, "args": call.arguments,
            "error": error.to_string(),
        }),
    }
}

fn add_langchain_reply_fields(reply: &Message, exported: &mut Value) {
    let (valid_calls, invalid_calls): (Vec<_>, Vec<_>) =
        reply.tool_calls().iter().map(export_langchain_call).partition(|call| call["type"] == "tool_call");
    exported["tool_calls"] = valid_calls.into();
    exported["invalid_tool_calls"] = invalid_calls.into();
    exported["usage_metadata"] = reply.usage().map(export_langchain_usage).into();

    let signatures: Map<_, _> =
        reply.tool_calls().iter().filter_map(|call| Some((call.id.clone(), call.signature.clone()?.into()))).collect();
    if !signatures.is_empty() {
        exported["additional_kwargs"][CALL_SIGNATURES_KEY] = signatures.into();
    }
    let reasoning_blocks = reply.reasoning().iter().filter(|reasoning| is_reasoning_content(reasoning));
    let reasoning_content: String = reasoning_blocks.map(|reasoning| reasoning.text.as_str()).collect();
    if !reasoning_content.is_empty() {
        exported["additional_kwargs"]["reasoning_content"] = reasoning_content.into();
    }

    // Without this version, LangChain would interpret the blocks in the provider's own format.
    if exported["content"].is_array() {
        exported["response_metadata"]["output_version"] = "v1".into();
    }
    if let Some(reason) = reply.finish_reason() {
        exported["response_metadata"]["finish_reason"] = reason.as_str().into();
    }
    if let Some(origin) = reply.origin() {
        exported["response_metadata"]["model_provider"] = export_provider_name(&origin.provider).into();
        exported["response_metadata"]["model_name"] = origin.model.as_str().into();
    }
}

fn export_langchain_usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens(),
        "input_token_details": {"cache_read": usage.cached_tokens, "cache_creation": usage.cache_write_tokens},
        "output_token_details": {"reasoning": usage.reasoning_tokens},
    })
}
