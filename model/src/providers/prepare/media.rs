//! Converts an attachment to a form that the model accepts, or to a text note.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use reqwest::Url;

use super::target::Target;
use crate::{Media, MediaSource, Part, Protocol, providers::provider::Provider};

const PDF: &str = "application/pdf";
/// The types that all protocols support. [`detect_media_type`] recognizes each of them.
const COMMON_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", PDF];
const GEMINI_IMAGE_TYPES: [&str; 4] = ["image/heic", "image/heif", "image/avif", "image/bmp"];

const MEBIBYTE: usize = 1 << 20;
const ANTHROPIC_MAX_IMAGE_BYTES: usize = 5 * MEBIBYTE;
const MAX_INLINE_BYTES: usize = 100 * MEBIBYTE;

pub(super) fn convert_media(media: &Media, target: &Target<'_>) -> Part {
    let converted = match &media.source {
        MediaSource::Base64(data) => convert_inline_data(media, data, target),
        MediaSource::Url(url) => convert_url(media, url, target),
    };
    converted.unwrap_or_else(|reason| create_omission_note(media, reason))
}

pub(super) fn create_omission_note(media: &Media, reason: &str) -> Part {
    tracing::warn!(media_type = media.media_type, reason, "an attachment was replaced with a text note");
    let location = match (&media.source, &media.name) {
        (MediaSource::Url(url), _) if url.starts_with("http") => format!(" at {url}"),
        (_, Some(name)) => format!(" named {name}"),
        _ => String::new(),
    };
    Part::Text(format!("[An attachment of type {}{location} was omitted: {reason}.]", media.media_type))
}

fn convert_inline_data(media: &Media, data: &str, target: &Target<'_>) -> Result<Part, &'static str> {
    let (bytes, source) = match STANDARD.decode(data) {
        Ok(bytes) => (bytes, media.source.clone()),
        Err(_) => {
            let bytes = decode_irregular_base64(data).ok_or("its data is not valid Base64")?;
            let source = MediaSource::Base64(STANDARD.encode(&bytes).into());
            (bytes, source)
        }
    };
    if bytes.is_empty() {
        return Err("it is empty");
    }
    let label = normalize_media_type(&media.media_type);
    let media_type = match detect_media_type(&bytes) {
        Some(detected) => detected,
        None if COMMON_TYPES.contains(&&*label) => return Err("its data does not match its type"),
        // Providers accept a text file as text, but reject it as binary data.
        None if let Some(text) = decode_text(&bytes, &label) => return Ok(Part::Text(text.to_owned())),
        None => &label,
    };
    let converted = Media { media_type: media_type.to_owned(), source, name: media.name.clone() };
    let is_anthropic_image = target.protocol == Protocol::AnthropicMessages && converted.is_image();
    if data.len() > if is_anthropic_image { ANTHROPIC_MAX_IMAGE_BYTES } else { MAX_INLINE_BYTES } {
        return Err("it is too large");
    }
    check_media_type(media_type, target)?;
    Ok(converted.into())
}

fn convert_url(media: &Media, address: &str, target: &Target<'_>) -> Result<Part, &'static str> {
    let url = Url::parse(address).map_err(|_| "its URL is invalid")?;
    let is_cloud_storage = url.scheme() == "gs" && target.protocol == Protocol::Gemini;
    let is_claude_on_cloud = target.protocol == Protocol::AnthropicMessages
        && matches!(target.provider, Provider::Bedrock | Provider::Vertex);
    if !matches!(url.scheme(), "http" | "https") && !is_cloud_storage || is_claude_on_cloud {
        return Err("the provider cannot download its URL");
    }
    let mut media_type = normalize_media_type(&media.media_type);
    // Gemini requires a specific type.
    if media_type == Media::ANY_IMAGE || media_type == "application/octet-stream" {
        let guess = mime_guess::from_path(url.path()).first_raw();
        let guess = if media.is_image() {
            guess.filter(|guess| guess.starts_with("image/")).or(Some("image/jpeg"))
        } else {
            guess
        };
        media_type = guess.map_or(media_type, str::to_owned);
    }
    check_media_type(&media_type, target)?;
    if target.protocol == Protocol::ChatCompletions
        && !media_type.starts_with("image/")
        && !media_type.starts_with("video/")
    {
        return Err("the provider accepts this type only as inline data");
    }
    Ok(Media { media_type, ..media.clone() }.into())
}

fn check_media_type(media_type: &str, target: &Target<'_>) -> Result<(), &'static str> {
    let capabilities = &target.capabilities;
    let is_gemini = target.protocol == Protocol::Gemini;
    let is_chat = target.protocol == Protocol::ChatCompletions;
    let is_accepted = match media_type.split_once('/').unwrap_or_default() {
        ("image", _) => {
            capabilities.accepts_images
                && (COMMON_TYPES.contains(&media_type) || is_gemini && GEMINI_IMAGE_TYPES.contains(&media_type))
        }
        ("audio", format) => {
            capabilities.accepts_audio_and_video && (is_gemini || is_chat && matches!(format, "wav" | "mpeg"))
        }
        ("video", _) => capabilities.accepts_audio_and_video && (is_gemini || is_chat),
        ("application", "pdf") => capabilities.accepts_documents,
        ("application", format) if format.starts_with("vnd.openxmlformats") => {
            capabilities.accepts_documents && target.protocol == Protocol::Responses
        }
        ("text", _) => is_gemini,
        _ => false,
    };
    if is_accepted { Ok(()) } else { Err("the model does not accept this type") }
}

/// Removes parameters such as `charset`, and replaces common misspellings.
fn normalize_media_type(label: &str) -> String {
    let essence = label.split(';').next().unwrap_or(label).trim().to_ascii_lowercase();
    match essence.as_str() {
        "image/jpg" => "image/jpeg".to_owned(),
        "audio/mp3" => "audio/mpeg".to_owned(),
        "audio/x-wav" | "audio/wave" => "audio/wav".to_owned(),
        _ => essence,
    }
}

fn detect_media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        [b'%', b'P', b'D', b'F', ..] => Some(PDF),
        _ => None,
    }
}

fn decode_text<'a>(bytes: &'a [u8], media_type: &str) -> Option<&'a str> {
    let is_recording = media_type.starts_with("audio/") || media_type.starts_with("video/");
    str::from_utf8(bytes).ok().filter(|text| !is_recording && !text.contains('\0'))
}

/// Decodes Base64 that has line breaks, no padding or the URL-safe alphabet.
fn decode_irregular_base64(data: &str) -> Option<Vec<u8>> {
    let data = data.replace(|character: char| character.is_whitespace() || character == '=', "");
    STANDARD_NO_PAD.decode(data.replace('-', "+").replace('_', "/")).ok()
}
