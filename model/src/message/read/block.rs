//! Deserializes message content. Some formats also put reasoning and tool calls in the list of content blocks.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};

use super::{
    call::RawToolCall,
    json::take_string,
    media::{is_file_reference, parse_media},
    polymorphic::Polymorphic,
};
use crate::{Block, Content, Media, Part, Reasoning};

/// The [`Block::Opaque`] format of an unrecognized block in a saved message. No provider receives such a block.
pub(in crate::message) const IMPORTED_FORMAT: &str = "imported";

/// The types of user content that OpenAI, Anthropic or LangChain define, and that a [`Part`] cannot represent.
const PROVIDER_SPECIFIC_TYPES: [&str; 4] = ["non_standard", "search_result", "container_upload", "tool_reference"];

/// A string, a single block, or a list of strings and blocks.
pub(super) type RawContent = Polymorphic<String, Vec<Value>, Map<String, Value>>;

/// What to do with a block of an unrecognized type.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum UnknownBlocks {
    /// Fail, because the type is probably a typo.
    #[default]
    Reject,
    /// Pass the block's JSON to the model as text.
    ConvertToText,
    /// Store the block as [`Block::Opaque`].
    Keep,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ContentOptions {
    pub(super) unknown_blocks: UnknownBlocks,
    /// LangChain uses the same field for Gemini's and Anthropic's signatures.
    pub(super) is_from_gemini: bool,
}

#[derive(Default)]
pub(super) struct ParsedContent {
    pub(super) content: Content,
    /// All blocks except media, in order. Empty if `content` represents everything.
    pub(super) blocks: Vec<Block>,
}

/// One element of a content list.
enum Element {
    Block(Block),
    Media(Media),
}

impl ParsedContent {
    pub(super) fn parse(raw: RawContent, options: ContentOptions) -> Result<Self, String> {
        let values = match raw {
            Polymorphic::Null => return Ok(Self::default()),
            Polymorphic::Text(text) => return Ok(Self { content: text.into(), ..Self::default() }),
            Polymorphic::List(values) => values,
            Polymorphic::Map(block) => vec![block.into()],
        };
        let mut elements = Vec::with_capacity(values.len());
        for value in values {
            parse_element(value, options, &mut elements)?;
        }

        let is_part =
            |element: &Element| matches!(element, Element::Media(_) | Element::Block(Block::Text { phase: None, .. }));
        let has_only_parts = elements.iter().all(is_part);
        let mut parts = Vec::new();
        let mut blocks = Vec::new();
        for element in elements {
            match element {
                Element::Media(media) => parts.push(Part::Media(media)),
                Element::Block(Block::Text { text, .. }) if has_only_parts => parts.push(Part::Text(text)),
                Element::Block(block) => blocks.push(block),
            }
        }
        Ok(Self { content: parts.into(), blocks })
    }
}

/// Appends the elements that `value` represents to `elements`.
fn parse_element(mut value: Value, options: ContentOptions, elements: &mut Vec<Element>) -> Result<(), String> {
    let convert_to_text = |value: &Value| Block::text(value.to_string());
    let has_text = value["text"].is_string();
    let block = match value["type"].as_str().unwrap_or(if has_text { "text" } else { "" }) {
        _ if value.is_null() => return Ok(()),
        _ if let Some(text) = value.as_str() => Block::text(text),
        "text" | "input_text" | "output_text" | "refusal" => {
            let text = take_string(&mut value, &["/text", "/refusal"]).ok_or("a text part needs `text`")?;
            if options.is_from_gemini
                && let Some(signature) = take_string(&mut value, &["/extras/signature", "/thoughtSignature"])
            {
                let reasoning = Reasoning::default().with_format(Reasoning::THOUGHT_SIGNATURE, Some(signature));
                elements.push(Element::Block(Block::Reasoning(reasoning)));
            }
            Block::Text { text, phase: take_string(&mut value, &["/phase", "/extras/phase"]) }
        }
        "text-plain" if has_text => Block::text(take_string(&mut value, &["/text"]).unwrap_or_default()),
        "image" | "image_url" | "input_image" | "file" | "input_file" | "document" | "audio" | "input_audio"
        | "video" | "media" | "text-plain" => {
            if !is_file_reference(&value) {
                elements.push(Element::Media(parse_media(value)?));
                return Ok(());
            }
            convert_to_text(&value)
        }
        "thinking" | "reasoning" | "reasoning_content" => Block::Reasoning(parse_reasoning(value, options)),
        "redacted_thinking" => {
            let data = take_string(&mut value, &["/data"]);
            Block::Reasoning(Reasoning::default().with_format(Reasoning::REDACTED_THINKING, data))
        }
        "non_standard" if value["value"]["type"] == "redacted_thinking" => {
            return parse_element(value["value"].take(), options, elements);
        }
        "tool_use" | "tool_call" | "invalid_tool_call" | "function_call" => {
            Block::ToolCall(RawToolCall::deserialize(value).map_err(|error| error.to_string())?.into_tool_call()?)
        }
        // LangChain repeats these calls, complete, in `tool_calls`.
        "tool_call_chunk" | "input_json_delta" | "functionCall" => return Ok(()),
        "tool_result" => {
            return Err("a `tool_result` part must be a separate message; read the list with `import_messages`".into());
        }
        // Bedrock's cache marker is not content.
        "" if value.get("cachePoint").is_some() => return Ok(()),
        _ if options.unknown_blocks == UnknownBlocks::Keep => {
            Block::Opaque { format: IMPORTED_FORMAT.to_owned(), data: value }
        }
        name if options.unknown_blocks == UnknownBlocks::ConvertToText || PROVIDER_SPECIFIC_TYPES.contains(&name) => {
            convert_to_text(&value)
        }
        "" => return Err("a content part needs `text`, or a `type` other than text".into()),
        other => return Err(format!("unknown content part type `{other}`; use text, image or file")),
    };
    elements.push(Element::Block(block));
    Ok(())
}

pub(super) fn parse_reasoning(mut value: Value, options: ContentOptions) -> Reasoning {
    let text = take_string(&mut value, &["/thinking", "/reasoning", "/text", "/reasoning_content/text"]);
    let items = ["summary", "content"].into_iter().filter_map(|field| value[field].as_array()).flatten();
    let paragraphs: Vec<_> =
        text.as_deref().into_iter().chain(items.filter_map(|item| item["text"].as_str())).collect();
    let reasoning = Reasoning::new(paragraphs.join("\n\n"));

    if let Some(encrypted) = take_string(&mut value, &["/encrypted_content", "/extras/encrypted_content"]) {
        let id = take_string(&mut value, &["/id"]);
        return Reasoning { id, ..reasoning.with_format(Reasoning::ENCRYPTED_CONTENT, Some(encrypted)) };
    }
    match take_string(&mut value, &["/signature", "/extras/signature", "/reasoning_content/signature"]) {
        Some(signature) if options.is_from_gemini => {
            reasoning.with_format(Reasoning::THOUGHT_SIGNATURE, Some(signature))
        }
        Some(signature) => reasoning.with_format(Reasoning::THINKING, Some(signature)),
        None => reasoning,
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = RawContent::deserialize(deserializer)?;
        let parsed = ParsedContent::parse(raw, ContentOptions::default()).map_err(D::Error::custom)?;
        if parsed.blocks.is_empty() {
            Ok(parsed.content)
        } else {
            Err(D::Error::custom("the content contains reasoning or tool calls; deserialize it as part of a message"))
        }
    }
}
