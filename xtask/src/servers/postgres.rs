//! Postgres, with the pgvector extension available.

use anyhow::Result;
use rustix::process::Signal;

use super::{
    PASSWORD, directory::ServerDirectory, locate::locate_postgres, port::find_free_port, process::ServerProcess,
};
use crate::command::run_quietly;

/// A Postgres server with the default durability settings.
#[derive(Debug)]
pub struct Postgres {
    /// The server's process.
    pub process: ServerProcess,
    /// The server's port on 127.0.0.1.
    pub port: u16,
}

impl Postgres {
    /// Starts a server with an empty database on a free port.
    pub fn start() -> Result<Self> {
        Self::start_on_port(find_free_port()?)
    }

    /// Starts a server with an empty database on `port`.
    pub fn start_on_port(port: u16) -> Result<Self> {
        Self::start_in_directory(ServerDirectory::new()?, port, &[])
    }

    /// Starts a server that accepts both TLS and unencrypted connections.
    #[cfg(feature = "tls")]
    pub fn start_tls(certificates: &super::Certificates) -> Result<Self> {
        let directory = ServerDirectory::new()?;
        certificates.write_server_files(&directory)?;
        let settings = ["--ssl=on", "--ssl_cert_file=../server.crt", "--ssl_key_file=../server.key"];
        Self::start_in_directory(directory, find_free_port()?, &settings)
    }

    fn start_in_directory(directory: ServerDirectory, port: u16, settings: &[&str]) -> Result<Self> {
        let bin_directory = locate_postgres()?;
        directory.write_file("password", PASSWORD)?;
        let mut initdb = directory.create_command(bin_directory.join("initdb"));
        initdb.args(["--username=postgres", "--auth=scram-sha-256", "--pwfile=password"]);
        initdb.args(["--encoding=UTF8", "--no-locale", "--no-sync", "data"]);
        run_quietly(&mut initdb)?;

        let mut command = directory.create_command(bin_directory.join("postgres"));
        // An empty `-k` disables the Unix socket, and `-N` is the connection limit.
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-N", "300", "-p", &port.to_string()]).args(settings);
        let process = ServerProcess::start(directory, command, "ready to accept connections", Signal::QUIT)?;
        Ok(Self { process, port })
    }

    /// The connection URL, which logs in as the superuser.
    pub fn url(&self) -> String {
        format_url(self.port)
    }
}

pub(super) fn format_url(port: u16) -> String {
    format!("postgres://postgres:{PASSWORD}@127.0.0.1:{port}/postgres")
}
