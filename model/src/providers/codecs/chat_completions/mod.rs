//! OpenAI's Chat Completions API, and the servers that implement it.

mod calls;
mod decode;
mod encode;

pub(super) use self::{decode::Decoder, encode::encode_request};
