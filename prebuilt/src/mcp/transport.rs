//! Opens an MCP session over standard input and output, or over streamable HTTP.

use std::{collections::HashMap, time::Duration};

use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};
use rmcp::{
    RoleClient, ServiceError,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        DynamicTransportError, IntoTransport, StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use superstep_model::http;

use super::{
    process::ProcessSpec,
    progress::{ProgressRouter, ProgressTransport},
};

pub(super) type Session = RunningService<RoleClient, ClientConfig>;

const SERVER_DISCONNECTED: &str = "the server disconnected";

/// The timeout for establishing one HTTP connection. `McpServer::connect_timeout` limits the entire handshake.
const HTTP_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How to reach a server. It does not implement `Debug`, because arguments, variables and URLs may contain secrets.
#[derive(Clone)]
pub(super) enum Transport {
    Stdio(ProcessSpec),
    Http(String),
}

impl Transport {
    /// Identifies the server in error messages, by the program path or the URL's origin.
    pub(super) fn format_label(&self) -> String {
        match self {
            Self::Stdio(process) => process.program.display().to_string(),
            Self::Http(url) => match parse_http_url(url) {
                Some(url) => url.origin().ascii_serialization(),
                None => "?".into(),
            },
        }
    }

    /// Starts the process or connects to the URL, and performs the handshake.
    pub(super) async fn open_session(
        &self,
        headers: &[(String, String)],
        router: ProgressRouter,
    ) -> Result<Session, String> {
        match self {
            Self::Stdio(_) if !headers.is_empty() => {
                Err("a stdio server takes no headers; pass an environment variable with `Command::env`".into())
            }
            Self::Stdio(process) => {
                let child = TokioChildProcess::new(process.build_command())
                    .map_err(|error| format!("cannot start the process: {error}"))?;
                perform_handshake(child, router)
                    .await
                    .map_err(|reason| format!("{reason}; check the server's standard error"))
            }
            Self::Http(url) => {
                let url = parse_http_url(url).ok_or("the URL is invalid or does not start with http:// or https://")?;
                let client = http::client(&url, HTTP_CONNECT_TIMEOUT).map_err(|error| error.to_string())?;
                let config =
                    StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(parse_headers(headers)?);
                perform_handshake(StreamableHttpClientTransport::with_client(client, config), router).await
            }
        }
    }
}

fn parse_http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn parse_headers(headers: &[(String, String)]) -> Result<HashMap<HeaderName, HeaderValue>, String> {
    let mut parsed_headers = HashMap::new();
    for (name, value) in headers {
        let (Ok(header_name), Ok(mut header_value)) = (name.parse(), HeaderValue::from_str(value.trim())) else {
            return Err(format!("the header `{name}` contains a character that HTTP does not allow"));
        };
        header_value.set_sensitive(true);
        parsed_headers.insert(header_name, header_value);
    }
    Ok(parsed_headers)
}

async fn perform_handshake<E, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    router: ProgressRouter,
) -> Result<Session, String>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let client_info = Implementation::new("superstep", env!("CARGO_PKG_VERSION"));
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let config = ClientConfig::new(ClientCapabilities::default(), client_info);
    let transport = ProgressTransport { inner: transport.into_transport(), router };
    let result = config.serve_with_lifecycle(transport, lifecycle).await;
    result.map_err(|error| format!("the handshake failed: {}", describe_handshake_error(&error)))
}

fn describe_handshake_error(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => describe_handshake_error(fallback),
        ClientInitializeError::TransportError { error, .. } => describe_transport_error(error),
        ClientInitializeError::ConnectionClosed(_) => SERVER_DISCONNECTED.into(),
        _ => error.to_string(),
    }
}

pub(super) fn describe_service_error(error: &ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => describe_transport_error(error),
        ServiceError::TransportClosed => SERVER_DISCONNECTED.into(),
        _ => error.to_string(),
    }
}

/// Returns the root cause of `error`, without rmcp's type names and without the URL, which may contain a key.
fn describe_transport_error(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => http::root_cause(error).to_string(),
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            "the server denied access; set its credentials with `bearer_token` or `header`".into()
        }
        _ => error.error.to_string(),
    }
}
