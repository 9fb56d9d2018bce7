//! PgBouncer, in transaction pooling mode.

use std::env;

use anyhow::Result;
use rustix::process::Signal;

use super::{
    PASSWORD,
    directory::ServerDirectory,
    locate::locate_pgbouncer,
    port::find_free_port,
    postgres::{self, Postgres},
    process::ServerProcess,
};

/// A connection pooler that resets the session after every transaction, so that code that relies on session state
/// always fails.
#[derive(Debug)]
pub struct PgBouncer {
    /// The pooler's process.
    pub process: ServerProcess,
    port: u16,
}

impl PgBouncer {
    /// Starts a pooler that forwards to `server`.
    pub fn start(server: &Postgres) -> Result<Self> {
        let (program, library_directories) = locate_pgbouncer()?;
        let directory = ServerDirectory::new()?;
        let port = find_free_port()?;
        directory.write_file("users", &format!("\"postgres\" \"{PASSWORD}\"\n"))?;
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n\
             server_reset_query = DISCARD ALL\nserver_reset_query_always = 1\n",
            server.port
        );
        let mut command = directory.create_command(program);
        command.arg(directory.write_file("pgbouncer.ini", &settings)?);
        command.env("LD_LIBRARY_PATH", env::join_paths(library_directories)?);
        Ok(Self { process: ServerProcess::start(directory, command, "process up", Signal::KILL)?, port })
    }

    /// The connection URL, which logs in as the superuser.
    pub fn url(&self) -> String {
        postgres::format_url(self.port)
    }
}
