//! Temporary servers on free loopback ports. Dropping a server stops it and removes its data.
//!
//! The server programs are taken from the system if they are installed, and are otherwise installed into a cache
//! directory on first use.

mod clock;
mod directory;
mod install;
mod locate;
mod model_server;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod python;
mod redis;
#[cfg(feature = "tls")]
mod tls;

use std::env;

use anyhow::Result;
pub use clock::shift_clock;
pub use model_server::ModelServer;
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use process::ServerProcess;
pub use python::install_python_environment;
pub use redis::{Redis, RedisCluster};
#[cfg(feature = "tls")]
pub use tls::Certificates;

/// The password of every server that this module starts.
pub const PASSWORD: &str = "throw-away-password";

/// Either an external server that an environment variable names, or a temporary server that this handle owns.
#[derive(Debug)]
pub struct ServerHandle<S> {
    /// The connection URL.
    pub url: String,
    /// The temporary server, or `None` for an external one.
    pub local_server: Option<S>,
}

/// Returns the server at `POSTGRES_URL`, or starts a temporary one if that variable is unset or empty.
pub fn get_or_start_postgres() -> Result<ServerHandle<Postgres>> {
    get_or_start_server("POSTGRES_URL", Postgres::start, Postgres::url)
}

/// Returns the server at `REDIS_URL`, or starts a temporary one if that variable is unset or empty.
pub fn get_or_start_redis() -> Result<ServerHandle<Redis>> {
    get_or_start_server("REDIS_URL", Redis::start, Redis::url)
}

fn get_or_start_server<S>(
    url_variable: &str,
    start_server: fn() -> Result<S>,
    get_url: fn(&S) -> String,
) -> Result<ServerHandle<S>> {
    if let Ok(url) = env::var(url_variable)
        && !url.is_empty()
    {
        return Ok(ServerHandle { url, local_server: None });
    }
    let server = start_server()?;
    Ok(ServerHandle { url: get_url(&server), local_server: Some(server) })
}
