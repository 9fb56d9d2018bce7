//! The [`ChatModel`] trait, with its request and chunk types.

mod chunk;
mod meter;
mod model;
mod request;
mod run;
mod span;
mod writer;

pub use self::{
    chunk::{Delta, MessageChunk},
    meter::UsageMeter,
    model::ChatModel,
    request::{ChatRequest, ReasoningEffort, ResponseSchema, ToolChoice, ToolSpec},
    run::MessageEvent,
    writer::ChunkWriter,
};
