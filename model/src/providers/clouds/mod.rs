//! The parts of Azure OpenAI, Bedrock and Vertex that need the clouds' own crates.

#[cfg(feature = "azure")]
pub(super) mod azure;
#[cfg(feature = "bedrock")]
pub(super) mod bedrock;
#[cfg(feature = "bedrock")]
pub(super) mod event_stream;
#[cfg(feature = "vertex")]
pub(super) mod vertex;
