//! The database handle that a checkpointer and a store share.

use std::{fmt, sync::Arc, time::Duration};

use deadpool_postgres::{Manager, Object, Pool};
use futures_util::future::join3;
use superstep_checkpoint::backend::PerRuntime;
use tokio_postgres::{
    Client, Config, Row,
    error::SqlState,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{error::Error, schema::Schema};

/// Connections to Postgres, from which a checkpointer and a store are created.
///
/// Clones share the connections. A broken connection is replaced on the next call.
///
/// ```no_run
/// use superstep_checkpoint_postgres::Postgres;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let postgres = Postgres::connect("postgres://app@localhost/app?sslmode=verify-full").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Postgres(Arc<Shared>);

struct Shared {
    pool_source: PoolSource,
    schema: Schema,
    server_label: String,
    timeout: Duration,
}

pub(crate) enum PoolSource {
    /// One pool for each Tokio runtime, because a connection stalls while the runtime that opened it is blocked.
    PerRuntime { config: Box<Config>, tls: MakeRustlsConnect, max_connections: usize, pools: PerRuntime<Pool> },
    /// The application's own pool.
    Provided(Pool),
}

/// Statement parameters with their types. Without the types, the driver would need an extra round trip and a named
/// prepared statement to ask the server for them.
pub(crate) type Params<'a> = [(&'a (dyn ToSql + Sync), Type)];

impl Postgres {
    pub(crate) fn new(pool_source: PoolSource, schema: Schema, server_label: String, timeout: Duration) -> Self {
        Self(Arc::new(Shared { pool_source, schema, server_label, timeout }))
    }

    /// Names the server in error messages, for example "Postgres at db:5432".
    pub(crate) fn server_label(&self) -> &str {
        &self.0.server_label
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.0.schema
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// Runs one statement as its own transaction, in one round trip. `{schema}` in `sql` is replaced with the schema.
    pub(crate) async fn query_rows(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>, Error> {
        self.query_with_timeout(self.timeout(), sql, params).await
    }

    pub(crate) async fn query_with_timeout(
        &self,
        timeout: Duration,
        sql: &str,
        params: &Params<'_>,
    ) -> Result<Vec<Row>, Error> {
        let sql = self.schema().substitute_name(sql);
        self.with_client(timeout, async |client| execute_statement(client, &sql, params).await).await
    }

    /// Runs `operation` on a pooled connection. `timeout` includes the wait for that connection.
    pub(crate) async fn with_client<T>(
        &self,
        timeout: Duration,
        operation: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let mut pooled_client = None;
        let result = run_with_timeout(timeout, async {
            let client = pooled_client.insert(self.get_pool().get().await?);
            Ok(operation(client).await?)
        })
        .await;
        // After a transient error the connection may be broken, so it is closed instead of returned to the pool.
        if result.as_ref().is_err_and(Error::is_transient)
            && let Some(client) = pooled_client
        {
            drop(Object::take(client));
        }
        result
    }

    /// Returns the pool for the current runtime, and creates it on first use.
    pub(crate) fn get_pool(&self) -> Pool {
        match &self.0.pool_source {
            PoolSource::Provided(pool) => pool.clone(),
            PoolSource::PerRuntime { config, tls, max_connections, pools } => Pool::clone(&pools.get(|| {
                let builder =
                    Pool::builder(Manager::new(Config::clone(config), tls.clone())).max_size(*max_connections);
                builder.build().expect("only a pool with timeouts can fail to build")
            })),
        }
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres")
            .field("server", &self.server_label())
            .field("schema", &self.schema().as_str())
            .finish()
    }
}

/// Runs one statement, whatever the server's default isolation level.
///
/// The statements of this crate rely on `READ COMMITTED`, under which a statement waits for a concurrent write to the
/// same row and then continues. A stricter default level fails the statement instead, so it is then retried in an
/// explicit `READ COMMITTED` transaction.
pub(crate) async fn execute_statement(
    client: &Client,
    sql: &str,
    params: &Params<'_>,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    match client.query_typed(sql, params).await {
        Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
            let begin = client.batch_execute("BEGIN ISOLATION LEVEL READ COMMITTED");
            // The three are pipelined, so that dropping this future cannot leave the transaction open.
            let transaction = join3(begin, client.query_typed(sql, params), client.batch_execute("COMMIT"));
            let (begin_result, query_result, commit_result) = Box::pin(transaction).await;
            begin_result?;
            let rows = query_result?;
            commit_result?;
            Ok(rows)
        }
        result => result,
    }
}

pub(crate) async fn run_with_timeout<T>(
    timeout: Duration,
    future: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(timeout, future).await.unwrap_or(Err(Error::TimedOut(timeout)))
}
