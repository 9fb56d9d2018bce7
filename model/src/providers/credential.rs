//! Authentication that changes from request to request.

use std::{error::Error, sync::Arc};

use async_trait::async_trait;

/// A source of authentication headers, such as a token that expires or a request signature.
///
/// ```
/// use std::error::Error;
/// use superstep_model::{Credential, CredentialRequest, Model, async_trait};
///
/// struct TokenFile;
///
/// #[async_trait]
/// impl Credential for TokenFile {
///     async fn create_headers(
///         &self,
///         _: &CredentialRequest<'_>,
///     ) -> Result<Vec<(String, String)>, Box<dyn Error + Send + Sync>> {
///         let token = std::fs::read_to_string("/run/secrets/token")?;
///         Ok(vec![("authorization".to_owned(), format!("Bearer {}", token.trim()))])
///     }
/// }
///
/// let model = Model::named("openai:gpt-6-luna").credential(TokenFile).checked()?;
/// # Ok::<(), superstep_model::ModelError>(())
/// ```
#[async_trait]
pub trait Credential: Send + Sync {
    /// Returns the name and value of each header to add to `request`. It is called before every attempt, so an
    /// implementation should cache its tokens.
    ///
    /// # Errors
    ///
    /// An error fails the call with [`Auth`](crate::ModelErrorKind::Auth).
    async fn create_headers(
        &self,
        request: &CredentialRequest<'_>,
    ) -> Result<Vec<(String, String)>, Box<dyn Error + Send + Sync>>;
}

#[async_trait]
impl<C: Credential + ?Sized> Credential for Arc<C> {
    async fn create_headers(
        &self,
        request: &CredentialRequest<'_>,
    ) -> Result<Vec<(String, String)>, Box<dyn Error + Send + Sync>> {
        (**self).create_headers(request).await
    }
}

/// The `POST` request that a [`Credential`] authenticates.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CredentialRequest<'a> {
    /// The complete URL.
    pub url: &'a str,
    /// The JSON body.
    pub body: &'a [u8],
    /// The cloud region, on Bedrock and Vertex.
    pub region: Option<&'a str>,
}
