//! Deserializes an image or a file from a content block.

use serde_json::Value;

use super::json::take_string;
use crate::Media;

/// The fields in which a format nests the description of the media.
const NESTING_FIELDS: [&str; 4] = ["source", "image_url", "file", "input_audio"];

const URL_POINTERS: [&str; 6] = ["/url", "/file_url", "/file_uri", "/fileUri", "/image_url", "/source"];

/// Returns `true` if `block` has neither data nor a URL, but refers to a provider's file storage or contains blocks.
pub(super) fn is_file_reference(block: &Value) -> bool {
    let source = find_nesting_field(block).map_or(block, |field| &block[field]);
    let has_data = ["url", "base64", "data", "file_data"].iter().any(|field| source[field].is_string());
    let has_id = source["file_id"].is_string() || source["fileId"].is_string() || source["source_type"] == "id";
    (has_id && !has_data) || source["type"] == "content"
}

fn find_nesting_field(block: &Value) -> Option<&'static str> {
    NESTING_FIELDS.into_iter().find(|field| block[field].is_object())
}

pub(super) fn parse_media(mut block: Value) -> Result<Media, String> {
    let default_type = match block["type"].as_str() {
        Some("image" | "image_url" | "input_image") => Media::ANY_IMAGE,
        Some("text-plain") => "text/plain",
        Some("document") => "application/pdf",
        _ => "application/octet-stream",
    };
    let outer_type = take_media_type(&mut block);
    let outer_name = take_string(&mut block, &["/filename", "/extras/filename", "/metadata/filename", "/title"]);
    let mut source = match find_nesting_field(&block) {
        Some(field) => block[field].take(),
        None => block,
    };
    let media_type = outer_type.or_else(|| take_media_type(&mut source)).unwrap_or_else(|| default_type.to_owned());
    let name = outer_name.or_else(|| take_string(&mut source, &["/filename"]));

    let is_plain_text = source["type"] == "text" || source["source_type"] == "text";
    let media = if is_plain_text && let Some(text) = take_string(&mut source, &["/data", "/text", "/url"]) {
        Media::bytes(media_type, text)
    } else if let Some(url) = take_string(&mut source, &URL_POINTERS) {
        Media::url(media_type, url)
    } else if let Some(data) = take_string(&mut source, &["/base64", "/data", "/file_data"]) {
        if data.starts_with("data:") { Media::url(media_type, data) } else { Media::base64(media_type, data) }
    } else {
        Media::bytes(media_type, parse_bytes(&source["data"]).ok_or("an image or file needs a URL or Base64 data")?)
    };
    Ok(Media { name, ..media })
}

fn take_media_type(block: &mut Value) -> Option<String> {
    take_string(block, &["/mime_type", "/media_type", "/mimeType"])
        .or_else(|| Some(format!("audio/{}", block["format"].as_str()?)))
}

/// Parses JavaScript's JSON for a `Buffer`, or for a `Uint8Array`, which is an object with a key for each index.
fn parse_bytes(data: &Value) -> Option<Vec<u8>> {
    let parse_byte = |value: &Value| u8::try_from(value.as_u64()?).ok();
    match data["data"].as_array() {
        Some(bytes) => bytes.iter().map(parse_byte).collect(),
        None => (0..data.as_object()?.len()).map(|index| parse_byte(&data[index.to_string()])).collect(),
    }
}
