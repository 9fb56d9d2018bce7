//! Chat and embedding models that call providers over HTTP.
//!
//! A chat request passes through `prepare`, which makes it valid for the model, and `codecs`, which encodes it. `call`
//! sends it, and `output` converts the decoded reply back to the caller's terms.

mod call;
mod capabilities;
mod clouds;
mod codecs;
mod credential;
mod embedder;
mod endpoint;
mod errors;
mod events;
mod model;
mod output;
mod prepare;
mod protocol;
mod provider;
mod reply;
mod retry;
mod schema;
mod settings;
mod transport;

#[cfg(feature = "azure")]
pub use self::clouds::azure::AzureCredential;
#[cfg(feature = "bedrock")]
pub use self::clouds::bedrock::AwsCredential;
#[cfg(feature = "vertex")]
pub use self::clouds::vertex::GoogleCredential;
pub use self::{
    capabilities::{
        Capabilities, ChatCompletionsSupport, Price, PriceList, ReasoningLevel, SamplingSupport, SchemaSupport,
    },
    credential::{Credential, CredentialRequest},
    embedder::EmbeddingModel,
    model::Model,
    protocol::Protocol,
};
