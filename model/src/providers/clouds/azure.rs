//! Microsoft Entra ID credentials.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core::{
    credentials::{AccessToken, TokenCredential},
    time::{Duration, OffsetDateTime},
};
use superstep_store::BoxError;
use tokio::sync::Mutex;

use crate::{Credential, CredentialRequest};

const SCOPE: &str = "https://cognitiveservices.azure.com/.default";
/// A token is replaced when it expires within this time.
const REFRESH_MARGIN: Duration = Duration::minutes(5);

/// Authenticates to Azure OpenAI with a credential from the `azure_identity` crate. Clones share the cached token.
#[derive(Clone, Debug)]
pub struct AzureCredential {
    source: Arc<dyn TokenCredential>,
    cached_token: Arc<Mutex<Option<AccessToken>>>,
}

impl AzureCredential {
    /// Gets tokens from `source`, such as a `ManagedIdentityCredential`.
    pub fn new(source: Arc<dyn TokenCredential>) -> Self {
        Self { source, cached_token: Arc::default() }
    }
}

#[async_trait]
impl Credential for AzureCredential {
    async fn create_headers(&self, _: &CredentialRequest<'_>) -> Result<Vec<(String, String)>, BoxError> {
        let mut cached_token = self.cached_token.lock().await;
        let token = match &*cached_token {
            Some(token) if token.expires_on > OffsetDateTime::now_utc() + REFRESH_MARGIN => token,
            _ => cached_token.insert(self.source.get_token(&[SCOPE], None).await?),
        };
        Ok(vec![("authorization".to_owned(), format!("Bearer {}", token.token.secret()))])
    }
}
