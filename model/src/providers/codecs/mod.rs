//! Encodes requests and decodes response events, for each protocol. No codec performs I/O.

mod anthropic;
mod body;
mod chat_completions;
mod gemini;
mod json;
mod responses;

use serde_json::Value;

pub(super) use self::body::{EncodedRequest, apply_merge_patch, serialize_body};
use super::{
    prepare::{PreparedRequest, Target},
    reply::Reply,
};
use crate::Protocol;

pub(super) fn encode_request(request: &PreparedRequest, target: &Target<'_>) -> EncodedRequest {
    match target.protocol {
        Protocol::Responses => responses::encode_request(request, target),
        Protocol::ChatCompletions => chat_completions::encode_request(request, target),
        Protocol::AnthropicMessages => anthropic::encode_request(request, target),
        Protocol::Gemini => gemini::encode_request(request, target),
    }
}

/// Applies the events of one response to a [`Reply`]. It ignores unknown events, and fields of an unexpected type.
pub(super) enum Decoder {
    Responses(responses::Decoder),
    ChatCompletions(chat_completions::Decoder),
    Anthropic(anthropic::Decoder),
    Gemini,
}

impl Decoder {
    pub(super) fn new(target: &Target<'_>) -> Self {
        match target.protocol {
            Protocol::Responses => Self::Responses(responses::Decoder::default()),
            Protocol::ChatCompletions => Self::ChatCompletions(chat_completions::Decoder::new(&target.capabilities)),
            Protocol::AnthropicMessages => Self::Anthropic(anthropic::Decoder::default()),
            Protocol::Gemini => Self::Gemini,
        }
    }

    pub(super) fn decode_event(&mut self, event: &Value, reply: &mut Reply) {
        match self {
            Self::Responses(decoder) => decoder.decode_event(event, reply),
            Self::ChatCompletions(decoder) => decoder.decode_event(event, reply),
            Self::Anthropic(decoder) => decoder.decode_event(event, reply),
            Self::Gemini => gemini::decode_event(event, reply),
        }
    }

    /// Completes `reply` after the last event.
    pub(super) fn finish(self, reply: &mut Reply) {
        match self {
            Self::ChatCompletions(decoder) => decoder.finish(reply),
            Self::Anthropic(decoder) => decoder.finish(reply),
            Self::Responses(_) | Self::Gemini => {}
        }
    }
}
