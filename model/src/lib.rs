//! Messages, chat models and providers for Superstep.
//!
//! ```
//! use superstep_core::State;
//! use superstep_model::{ChatModel, MessagesState, ScriptedModel};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut chat = MessagesState::default();
//! chat.apply(MessagesState::update().messages([("user", "hi")]), None)?;
//!
//! let reply = ScriptedModel::new(["Hello!"]).invoke(&chat.messages).await?;
//! assert_eq!(reply.text(), "Hello!");
//! # Ok(()) }
//! ```
//!
//! The `providers` feature adds `Model` and `EmbeddingModel`, which call model providers over HTTP. The features
//! `azure`, `bedrock` and `vertex` add the credentials of those clouds.

#![forbid(unsafe_code)]

mod chat;
mod error;
#[cfg(feature = "http")]
#[doc(hidden)]
pub mod http;
mod message;
#[cfg(feature = "providers")]
mod providers;
mod scripted;
mod state;

pub use async_trait::async_trait;

#[cfg(feature = "bedrock")]
pub use self::providers::AwsCredential;
#[cfg(feature = "azure")]
pub use self::providers::AzureCredential;
#[cfg(feature = "vertex")]
pub use self::providers::GoogleCredential;
#[cfg(feature = "providers")]
pub use self::providers::{
    Capabilities, ChatCompletionsSupport, Credential, CredentialRequest, EmbeddingModel, Model, Price, PriceList,
    Protocol, ReasoningLevel, SamplingSupport, SchemaSupport,
};
pub use self::{
    chat::{
        ChatModel, ChatRequest, ChunkWriter, Delta, MessageChunk, MessageEvent, ReasoningEffort, ResponseSchema,
        ToolChoice, ToolSpec, UsageMeter,
    },
    error::{ModelError, ModelErrorKind},
    message::{
        Block, Content, Cost, FinishReason, Media, MediaSource, Message, Origin, Part, Reasoning, Role, ToolCall,
        Usage, UsageByModel, import_messages,
    },
    scripted::{ScriptedModel, ScriptedReply},
    state::{Messages, MessagesState, MessagesStateUpdate},
};
