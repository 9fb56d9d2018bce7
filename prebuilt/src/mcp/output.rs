//! Converts the result of an MCP tool call into a `ToolOutput`.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Map, Value, json};
use superstep_model::{Media, Part};

use crate::tool::ToolOutput;

/// The media types that providers generally accept.
///
/// A file of any other type in the conversation would fail every later model call on the thread.
const SUPPORTED_MEDIA_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];

/// Converts `result`. Structured content and unsupported blocks go to the output's artifact.
pub(super) fn convert_result(result: CallToolResult) -> ToolOutput {
    let mut parts = Vec::new();
    let mut unsupported_blocks = Vec::new();
    for block in &result.content {
        match convert_block(block) {
            Ok(part) => append_part(&mut parts, part),
            Err(media_type) => {
                append_part(&mut parts, format!("[left out: content of type {media_type}]").into());
                unsupported_blocks.push(json!(block));
            }
        }
    }

    let mut artifact = Map::new();
    if let Some(structured_content) = result.structured_content {
        // The protocol recommends that servers repeat structured content as text, and the model needs only one copy.
        let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
        if !has_text {
            append_part(&mut parts, structured_content.to_string().into());
        }
        artifact.insert("structured_content".into(), structured_content);
    }
    if !unsupported_blocks.is_empty() {
        artifact.insert("content".into(), unsupported_blocks.into());
    }

    let output = if result.is_error == Some(true) { ToolOutput::error(parts) } else { ToolOutput::new(parts) };
    if artifact.is_empty() { output } else { output.with_artifact(Value::Object(artifact)) }
}

/// Converts `block` into a message part. If providers do not support the block, the error is its media type.
fn convert_block(block: &ContentBlock) -> Result<Part, &str> {
    let (media_type, base64_data) = match block {
        ContentBlock::Text(text) => return Ok(text.text.as_str().into()),
        ContentBlock::ResourceLink(link) => return Ok(format!("[{}]({})", link.name, link.uri).into()),
        ContentBlock::Image(image) => (image.mime_type.as_str(), &image.data),
        ContentBlock::Audio(audio) => (audio.mime_type.as_str(), &audio.data),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => return Ok(text.as_str().into()),
            ResourceContents::BlobResourceContents { mime_type: Some(mime_type), blob, .. } => {
                (mime_type.as_str(), blob)
            }
            _ => return Err("unknown"),
        },
        _ => return Err("unknown"),
    };
    if !SUPPORTED_MEDIA_TYPES.contains(&media_type) {
        return Err(media_type);
    }
    Ok(Media::base64(media_type, base64_data.as_str()).into())
}

/// Appends `part`, joining consecutive text parts with a newline.
///
/// Each block is a separate item, such as a table row, but a message concatenates its text parts without a separator.
fn append_part(parts: &mut Vec<Part>, part: Part) {
    if let Some(Part::Text(previous_text)) = parts.last_mut()
        && let Part::Text(text) = &part
    {
        previous_text.push('\n');
        previous_text.push_str(text);
    } else {
        parts.push(part);
    }
}
