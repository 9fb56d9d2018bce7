//! Sends an authenticated request, and reads its response with an idle timeout.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use tokio::time::timeout;

use super::{
    codecs::{EncodedRequest, serialize_body},
    credential::CredentialRequest,
    endpoint::ResolvedEndpoint,
    errors::{ErrorContext, classify_server_error, classify_transport_error, idle_timeout_error},
    provider::Provider,
};
use crate::{ModelError, ModelErrorKind, Protocol, http};

const BETA_HEADER: &str = "anthropic-beta";
/// The rest of a longer error body is not read.
const MAX_ERROR_BODY_BYTES: usize = 64 * 1024;

pub(super) type ByteStream = BoxStream<'static, Result<Bytes, ModelError>>;

/// A response with a successful status.
pub(super) struct Response {
    pub(super) content_type: String,
    pub(super) body: ByteStream,
    pub(super) error_context: ErrorContext,
}

pub(super) async fn send_request(
    endpoint: &ResolvedEndpoint<'_>,
    protocol: Protocol,
    request: &EncodedRequest,
) -> Result<Response, ModelError> {
    let config = endpoint.config;
    let url = endpoint.join_path(&request.path);
    let body = serialize_body(&request.body).map_err(ModelError::other)?;
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    for (name, value) in &request.headers {
        set_header(&mut headers, name, value)?;
    }
    let mut secret_headers =
        Vec::from_iter(endpoint.key.as_deref().map(|key| create_key_header(key, endpoint.provider, protocol)));
    secret_headers.extend(config.headers.iter().cloned());
    if let Some(credential) = &config.credential {
        let request = CredentialRequest { url: url.as_str(), body: &body, region: endpoint.region.as_deref() };
        let created = timeout(config.idle_timeout, credential.create_headers(&request)).await;
        let created = created
            .map_err(|_| ModelError::new(ModelErrorKind::Timeout, "the credential took longer than `idle_timeout`"))?;
        secret_headers.extend(created.map_err(|error| {
            ModelError::new(ModelErrorKind::Auth, format!("the credential failed: {error}")).with_source(error)
        })?);
    }
    for (name, value) in &secret_headers {
        set_header(&mut headers, name, value)?;
    }
    secret_headers.retain(|(name, _)| !name.eq_ignore_ascii_case(BETA_HEADER));
    let error_context = ErrorContext::new(&url, endpoint.key.as_deref(), &secret_headers);

    let client = http::client(&url, config.connect_timeout).map_err(ModelError::other)?;
    let sent = timeout(config.idle_timeout, client.post(url).headers(headers).body(body).send()).await;
    let response =
        sent.map_err(|_| idle_timeout_error())?.map_err(|error| classify_transport_error(error, &error_context))?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut body = read_body(response, config.idle_timeout, error_context.clone());
    if !status.is_success() {
        // The status identifies the error even if the body is incomplete.
        let mut text = Vec::new();
        while text.len() < MAX_ERROR_BODY_BYTES
            && let Some(Ok(bytes)) = body.next().await
        {
            text.extend(bytes);
        }
        return Err(classify_server_error(
            Some(status.as_u16()),
            &headers,
            &String::from_utf8_lossy(&text),
            &error_context,
        ));
    }
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
    Ok(Response { content_type, body, error_context })
}

pub(super) async fn read_to_string(body: ByteStream) -> Result<String, ModelError> {
    let chunks: Vec<Bytes> = body.try_collect().await?;
    Ok(String::from_utf8_lossy(&chunks.concat()).into_owned())
}

fn read_body(response: reqwest::Response, idle_timeout: Duration, context: ErrorContext) -> ByteStream {
    let chunks = stream::try_unfold((response, context), move |(mut response, context)| async move {
        let chunk = timeout(idle_timeout, response.chunk()).await.map_err(|_| idle_timeout_error())?;
        let chunk = chunk.map_err(|error| classify_transport_error(error, &context))?;
        Ok(chunk.map(|chunk| (chunk, (response, context))))
    });
    chunks.boxed()
}

fn create_key_header(key: &str, provider: Provider, protocol: Protocol) -> (String, String) {
    let name = match (provider, protocol) {
        (_, Protocol::AnthropicMessages) if !matches!(provider, Provider::Bedrock | Provider::Vertex) => "x-api-key",
        (Provider::Azure, _) => "api-key",
        (Provider::Vertex, _) | (_, Protocol::Gemini) => "x-goog-api-key",
        _ => return ("authorization".to_owned(), format!("Bearer {key}")),
    };
    (name.to_owned(), key.to_owned())
}

/// Replaces the header `name`. Anthropic's betas are a list, so they are appended instead.
fn set_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), ModelError> {
    let value = match headers.get(name).and_then(|existing| existing.to_str().ok()) {
        Some(existing) if name.eq_ignore_ascii_case(BETA_HEADER) => format!("{existing},{value}"),
        _ => value.to_owned(),
    };
    let (Ok(parsed_name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
        return Err(ModelError::invalid_request(format!("the header `{name}` has an invalid name or value")));
    };
    value.set_sensitive(true);
    headers.insert(parsed_name, value);
    Ok(())
}
