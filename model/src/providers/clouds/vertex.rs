//! Google Cloud credentials.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use gcp_auth::TokenProvider;
use superstep_store::BoxError;

use crate::{Credential, CredentialRequest};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// Authenticates to Vertex with a token provider from the `gcp_auth` crate, which caches its tokens.
#[derive(Clone)]
pub struct GoogleCredential(Arc<dyn TokenProvider>);

impl GoogleCredential {
    /// Gets tokens from `provider`, such as the result of `gcp_auth::provider()`.
    pub fn new(provider: Arc<dyn TokenProvider>) -> Self {
        Self(provider)
    }
}

#[async_trait]
impl Credential for GoogleCredential {
    async fn create_headers(&self, _: &CredentialRequest<'_>) -> Result<Vec<(String, String)>, BoxError> {
        let token = self.0.token(&[SCOPE]).await?;
        Ok(vec![("authorization".to_owned(), format!("Bearer {}", token.as_str()))])
    }
}

impl fmt::Debug for GoogleCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GoogleCredential").finish_non_exhaustive()
    }
}
