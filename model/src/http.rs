//! A process-wide cache of HTTP clients, shared by all models and MCP connections.

use std::{collections::VecDeque, error::Error, io, iter::successors, net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{Client, StatusCode, Url, redirect};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::{Handle, Id};

type BoxError = Box<dyn Error + Send + Sync>;

const MAX_CACHED_CLIENTS: usize = 64;
const MAX_REDIRECTS: usize = 3;

/// The settings that must be equal for two callers to share a client.
#[derive(Clone, Copy, PartialEq)]
struct ClientKey {
    /// A pooled connection is driven by the Tokio runtime that opened it. A request from another runtime would hang
    /// while that runtime is idle.
    runtime: Id,
    connect_timeout: Duration,
    is_https: bool,
    is_loopback: bool,
}

/// Returns a cached or new client for `url`. The client follows only same-origin redirects.
///
/// # Errors
///
/// Fails outside a Tokio runtime, or if TLS cannot be configured.
pub fn client(url: &Url, connect_timeout: Duration) -> Result<Client, BoxError> {
    static CLIENTS: Mutex<VecDeque<(ClientKey, Client)>> = Mutex::new(VecDeque::new());

    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let key = ClientKey {
        runtime: Handle::try_current()?.id(),
        connect_timeout,
        is_https: url.scheme() == "https",
        is_loopback: host == "localhost"
            || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified()),
    };
    let mut clients = CLIENTS.lock();
    if let Some((_, client)) = clients.iter().find(|(cached_key, _)| *cached_key == key) {
        return Ok(client.clone());
    }
    let client = build_client(key)?;
    clients.truncate(MAX_CACHED_CLIENTS - 1);
    clients.push_front((key, client.clone()));
    Ok(client)
}

/// Returns the last error in the source chain of `error`. The outer errors of the HTTP stack do not describe the actual
/// failure.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    // `io::Error::source` skips the wrapped error, so use `get_ref` for that type.
    let get_source = |&error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    successors(Some(error), get_source).last().unwrap_or(error)
}

fn build_client(key: ClientKey) -> Result<Client, BoxError> {
    // If two crypto providers are compiled in, rustls selects neither unless the application installs a default.
    #[allow(deprecated, reason = "ring builds far faster than aws-lc, which an application can still install")]
    let crypto = CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring::default_provider()));
    let tls = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    // Load root certificates only for HTTPS, so that plain HTTP works on a machine that has none.
    let tls =
        if key.is_https { tls.with_platform_verifier()? } else { tls.with_root_certificates(RootCertStore::empty()) };
    let mut tls = tls.with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .connect_timeout(key.connect_timeout)
        .redirect(redirect::Policy::custom(follow_same_origin));
    let builder = if key.is_loopback { builder.no_proxy() } else { builder };
    Ok(builder.build()?)
}

/// Follows same-origin 307 and 308 redirects, because many servers redirect `/mcp` to `/mcp/`. A cross-origin redirect
/// would send headers such as `x-api-key` to a host that the user did not configure.
fn follow_same_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let preserves_body = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let is_same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if preserves_body && is_same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
