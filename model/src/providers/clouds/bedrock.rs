//! AWS credentials.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use superstep_store::BoxError;
use tokio::sync::Mutex;

use crate::{Credential, CredentialRequest};

/// Credentials are replaced when they expire within this time.
const REFRESH_MARGIN: Duration = Duration::from_mins(5);
/// Credentials without an expiry are reloaded after this time, because their source may have been rotated.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(20);

/// Signs requests to Bedrock with AWS Signature Version 4. Clones share the cached credentials.
#[derive(Clone)]
pub struct AwsCredential {
    provider: Arc<dyn ProvideCredentials>,
    /// The latest credentials, and their expiry.
    cache: Arc<Mutex<Option<(Credentials, SystemTime)>>>,
}

impl AwsCredential {
    /// Gets credentials from `provider`, such as the `credentials_provider()` of a configuration from `aws-config`.
    pub fn new(provider: impl ProvideCredentials + 'static) -> Self {
        Self { provider: Arc::new(provider), cache: Arc::default() }
    }

    async fn load_credentials(&self) -> Result<Credentials, BoxError> {
        let mut cache = self.cache.lock().await;
        let now = SystemTime::now();
        if let Some((credentials, expiry)) = &*cache
            && *expiry > now + REFRESH_MARGIN
        {
            return Ok(credentials.clone());
        }
        let credentials = self.provider.provide_credentials().await?;
        *cache = Some((credentials.clone(), credentials.expiry().unwrap_or(now + DEFAULT_LIFETIME)));
        Ok(credentials)
    }
}

#[async_trait]
impl Credential for AwsCredential {
    async fn create_headers(&self, request: &CredentialRequest<'_>) -> Result<Vec<(String, String)>, BoxError> {
        let identity = self.load_credentials().await?.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(request.region.ok_or("`AwsCredential` requires a model with the prefix `bedrock:`")?)
            .name("bedrock")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let signable =
            SignableRequest::new("POST", request.url, std::iter::empty(), SignableBody::Bytes(request.body))?;
        let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
        Ok(instructions.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

impl fmt::Debug for AwsCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwsCredential").finish_non_exhaustive()
    }
}
