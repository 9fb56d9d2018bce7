//! Gemini's `streamGenerateContent` API.

mod decode;
mod encode;

pub(super) use self::{decode::decode_event, encode::encode_request};
