//! The database handle that a checkpointer and a store share.

use std::{fmt, sync::Arc, time::Duration};

use redis::{FromRedisValue, ScriptInvocation};
use superstep_checkpoint::backend::PerRuntime;
use tokio::sync::OnceCell;

use crate::{
    connection::{Connection, Connector},
    error::Error,
};

/// Connections to Redis, Valkey or a cluster of either, from which a checkpointer and a store are created.
///
/// Clones share the connections. A broken connection is replaced on the next call.
///
/// ```no_run
/// use superstep_checkpoint_redis::Redis;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let redis = Redis::connect("redis://localhost").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Redis(Arc<Shared>);

struct Shared {
    connector: Connector,
    connections: PerRuntime<OnceCell<Connection>>,
    prefix: String,
    server_label: String,
    timeout: Duration,
}

impl Redis {
    pub(crate) fn new(connector: Connector, prefix: String, server_label: String, timeout: Duration) -> Self {
        Self(Arc::new(Shared { connector, connections: PerRuntime::default(), prefix, server_label, timeout }))
    }

    /// The key prefix. It contains no braces, so the first `{tag}` after it determines a key's cluster slot.
    pub(crate) fn prefix(&self) -> &str {
        &self.0.prefix
    }

    /// Names the server in error messages, for example "Redis at cache:6379".
    pub(crate) fn server_label(&self) -> &str {
        &self.0.server_label
    }

    /// How long the driver may transparently resend a call. It is `None` for a single server, where it never does.
    #[cfg(feature = "store")]
    pub(crate) fn resend_window(&self) -> Option<Duration> {
        matches!(self.0.connector, Connector::Cluster(_)).then_some(self.0.timeout)
    }

    /// Runs a script whose keys are all in one slot. On a cluster, the driver may resend it after losing a connection.
    pub(crate) async fn invoke_script<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, Error> {
        let Shared { connector, connections, timeout, .. } = &*self.0;
        let connection = connections.get(OnceCell::new);
        let call = async {
            // The future that connects is large and rarely needed. Boxing it keeps every call's future small.
            let connection = connection.get_or_try_init(|| Box::pin(connector.open_connection())).await?;
            Ok(connection.clone().invoke_script(script).await?)
        };
        let result = run_with_timeout(*timeout, call).await;
        // A cluster connection reconnects to each node by itself, so only a single server's is replaced.
        if matches!(connector, Connector::Single(_)) && result.as_ref().is_err_and(Error::is_transient) {
            connections.discard(&connection);
        }
        result
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("server", &self.server_label()).field("prefix", &self.prefix()).finish()
    }
}

pub(crate) async fn run_with_timeout<T>(
    timeout: Duration,
    future: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::time::timeout(timeout, future).await.unwrap_or(Err(Error::TimedOut(timeout)))
}
