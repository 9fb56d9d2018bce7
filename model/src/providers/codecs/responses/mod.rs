//! OpenAI's Responses API.

mod decode;
mod encode;

pub(super) use self::{decode::Decoder, encode::encode_request};
