//! Connection options, and the constructors of [`Postgres`].

use std::time::Duration;

use deadpool_postgres::Pool;
use superstep_checkpoint::{CheckpointError, backend::PerRuntime};

use crate::{
    connection_string::{format_addresses, parse_connection_string},
    database::{PoolSource, Postgres},
    error::Error,
    schema::Schema,
};

/// The timeout for each host, unless the connection string sets `connect_timeout`.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

impl Postgres {
    /// Connects with the default options. See [`PostgresBuilder::connect`].
    ///
    /// # Errors
    ///
    /// If `url` is invalid, or the server is unreachable or rejects the connection.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, CheckpointError> {
        Self::builder().connect(url).await
    }

    /// Uses your own pool with the default options. See [`PostgresBuilder::with_pool`].
    ///
    /// # Errors
    ///
    /// If `pool` cannot reach the server.
    pub async fn from_pool(pool: Pool) -> Result<Self, CheckpointError> {
        Self::builder().with_pool(pool).await
    }

    /// Returns a builder with the default options.
    pub fn builder() -> PostgresBuilder {
        PostgresBuilder::default()
    }
}

/// The connection options of a [`Postgres`].
///
/// ```no_run
/// use superstep_checkpoint_postgres::Postgres;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let postgres = Postgres::builder().schema("tenant-a").connect("postgres://app@localhost/app").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PostgresBuilder {
    schema: String,
    max_connections: usize,
    timeout: Duration,
}

impl Default for PostgresBuilder {
    fn default() -> Self {
        Self { schema: "superstep".into(), max_connections: 8, timeout: Duration::from_secs(15) }
    }
}

impl PostgresBuilder {
    /// Sets the schema that contains the tables, which is created if it does not exist. The default is `superstep`.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// Sets the size of the connection pool, of which each Tokio runtime has its own. The default is 8.
    ///
    /// A checkpointer opens one additional connection to renew claims.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// Sets how long a call waits for a connection and the server's response, together. The default is 15 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Connects to the server at `url`, which is a `postgres://` URL or libpq's `key=value` pairs.
    ///
    /// # Errors
    ///
    /// - [`CheckpointError::Unavailable`] if no host responds in time. Each host gets five seconds, or the
    ///   `connect_timeout` in `url`.
    /// - [`CheckpointError::Backend`] if a setting, the password or the server's certificate is invalid.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Postgres, CheckpointError> {
        let (mut config, tls_settings) = parse_connection_string(url.as_ref()).map_err(Error::into_settings_error)?;
        let tls = tls_settings.build_connector(&mut config).map_err(Error::into_settings_error)?;
        let max_connections = self.max_connections;
        if max_connections == 0 {
            return Err(Error::Invalid("`max_connections` must be at least 1".into()).into_settings_error());
        }
        let host_timeout = config.get_connect_timeout().copied().unwrap_or(DEFAULT_CONNECT_TIMEOUT).min(self.timeout);
        config.connect_timeout(host_timeout);
        let connect_timeout = host_timeout.saturating_mul(config.get_hosts().len().max(1) as u32);
        let server_label = format!("Postgres at {}", format_addresses(&config));
        let pool_source =
            PoolSource::PerRuntime { config: config.into(), tls, max_connections, pools: PerRuntime::default() };
        self.open_database(pool_source, server_label, connect_timeout).await
    }

    /// Uses your own pool. A checkpointer opens one additional connection with the pool's settings to renew claims.
    ///
    /// # Errors
    ///
    /// If `pool` cannot reach the server.
    pub async fn with_pool(self, pool: Pool) -> Result<Postgres, CheckpointError> {
        self.open_database(PoolSource::Provided(pool), "Postgres".into(), self.timeout).await
    }

    /// Creates the handle, and checks with an empty query that the server responds within `connect_timeout`.
    async fn open_database(
        &self,
        pool_source: PoolSource,
        server_label: String,
        connect_timeout: Duration,
    ) -> Result<Postgres, CheckpointError> {
        let schema = Schema::new(&self.schema).map_err(Error::into_settings_error)?;
        let postgres = Postgres::new(pool_source, schema, server_label, self.timeout);
        match postgres.with_client(connect_timeout, async |client| client.batch_execute("SELECT").await).await {
            Ok(()) => Ok(postgres),
            Err(error) => Err(error.into_checkpoint_error(format!("connect to {}", postgres.server_label()))),
        }
    }
}
