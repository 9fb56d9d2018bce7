//! Connection options, and the constructors of [`Redis`].

use std::{fs, path::PathBuf, time::Duration};

use redis::{ConnectionAddr, ConnectionInfo, InfoDict, IntoConnectionInfo, TlsCertificates};
use superstep_checkpoint::CheckpointError;

use crate::{
    connection::{CONNECT_TIMEOUT, Connector},
    database::{Redis, run_with_timeout},
    error::Error,
};

impl Redis {
    /// Connects with the default options. See [`RedisBuilder::connect`].
    ///
    /// # Errors
    ///
    /// If `url` is invalid, or the server is unreachable, rejects the connection, or can lose data.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, CheckpointError> {
        Self::builder().connect(url).await
    }

    /// Returns a builder with the default options.
    pub fn builder() -> RedisBuilder {
        RedisBuilder::default()
    }
}

/// The connection options of a [`Redis`].
///
/// ```no_run
/// use superstep_checkpoint_redis::Redis;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let redis = Redis::builder().prefix("tenant-a").connect("redis://localhost").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RedisBuilder {
    prefix: String,
    timeout: Duration,
    root_certificate: Option<PathBuf>,
    accepts_volatile_storage: bool,
}

impl Default for RedisBuilder {
    fn default() -> Self {
        Self {
            prefix: "superstep".into(),
            timeout: Duration::from_secs(15),
            root_certificate: None,
            accepts_volatile_storage: false,
        }
    }
}

impl RedisBuilder {
    /// Sets the prefix of every key, which is followed by a colon and must not contain braces. The default is
    /// `superstep`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets how long a call waits for a connection and the server's response, together. The default is 15 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets a PEM file of the certificate authorities to trust for a `rediss://` URL, instead of the system's.
    pub fn root_certificate(self, path: impl Into<PathBuf>) -> Self {
        Self { root_certificate: Some(path.into()), ..self }
    }

    /// Accepts a server that can lose data: one without an append-only file, or one that evicts keys at `maxmemory`.
    pub fn accept_volatile_storage(self) -> Self {
        Self { accepts_volatile_storage: true, ..self }
    }

    /// Connects to the server at `url`. If that server is a cluster node, connects to the entire cluster.
    ///
    /// # Errors
    ///
    /// - [`CheckpointError::Unavailable`] if the server does not respond within five seconds.
    /// - [`CheckpointError::Backend`] if a setting, the password or the server's certificate is invalid, or if the
    ///   server can lose data and [`accept_volatile_storage`](Self::accept_volatile_storage) is not set.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Redis, CheckpointError> {
        let (seed_node, certificates) = self
            .parse_settings(url.as_ref())
            .map_err(|error| CheckpointError::backend("use the Redis settings", error))?;
        let server_label = format!("Redis at {}", seed_node.addr());
        let discovery = async {
            let (connector, primaries) = Connector::discover_topology(seed_node, certificates, self.timeout).await?;
            if !self.accepts_volatile_storage {
                for (address, info) in &primaries {
                    check_durability(address, info)?;
                }
            }
            Ok(connector)
        };
        match run_with_timeout(CONNECT_TIMEOUT.min(self.timeout), discovery).await {
            Ok(connector) => Ok(Redis::new(connector, self.prefix, server_label, self.timeout)),
            Err(error) => Err(error.into_checkpoint_error(format!("connect to {server_label}"))),
        }
    }

    fn parse_settings(&self, url: &str) -> Result<(ConnectionInfo, Option<TlsCertificates>), String> {
        if self.prefix.contains(['{', '}']) {
            return Err(format!(
                "the prefix {:?} contains a brace, which Redis Cluster would treat as a hash tag",
                self.prefix
            ));
        }
        // The URL may contain a password, so the message quotes neither the URL nor the parser's error.
        let message = "expected a URL such as redis://user:password@host:6379/0, with the password percent-encoded";
        let seed_node = url.trim().into_connection_info().map_err(|_| message)?;
        if matches!(seed_node.addr(), ConnectionAddr::TcpTls { .. }) {
            install_crypto_provider();
        }
        let Some(path) = &self.root_certificate else { return Ok((seed_node, None)) };
        let pem = fs::read(path)
            .map_err(|error| format!("cannot read the root certificate `{}`: {error}", path.display()))?;
        Ok((seed_node, Some(TlsCertificates { client_tls: None, root_cert: Some(pem) })))
    }
}

/// Checks that the server at `address` persists writes and never evicts keys.
///
/// It reads the reply to `INFO`, because hosted services disable `CONFIG`.
fn check_durability(address: &str, info: &InfoDict) -> Result<(), Error> {
    let mut missing_settings = Vec::new();
    if info.get::<String>("aof_enabled").as_deref() != Some("1") {
        missing_settings.push("`appendonly yes`");
    }
    if info.get::<String>("maxmemory_policy").as_deref() != Some("noeviction") {
        missing_settings.push("`maxmemory-policy noeviction`");
    }
    if missing_settings.is_empty() {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the server at {address} can lose data; set {} on it, or connect with \
         `Redis::builder().accept_volatile_storage()`",
        missing_settings.join(" and ")
    )))
}

/// Installs `ring` as the process's default provider, unless one is installed already.
///
/// The driver uses the default provider, and panics if the build contains two providers and neither is installed.
#[allow(deprecated, reason = "ring has no post-quantum key exchange; an application can install a provider that does")]
fn install_crypto_provider() {
    _ = rustls::crypto::ring::default_provider().install_default();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durability_error_names_missing_settings() {
        for (info, expected) in [
            ("aof_enabled:0\nmaxmemory_policy:noeviction", "set `appendonly yes` on it"),
            ("aof_enabled:1\nmaxmemory_policy:allkeys-lru", "set `maxmemory-policy noeviction` on it"),
            ("", "set `appendonly yes` and `maxmemory-policy noeviction` on it"),
        ] {
            let error = check_durability("cache:6379", &InfoDict::new(info)).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
        check_durability("cache:6379", &InfoDict::new("aof_enabled:1\nmaxmemory_policy:noeviction")).unwrap();
    }
}
