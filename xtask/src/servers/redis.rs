//! Redis, Valkey and Redis Cluster.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use super::{
    PASSWORD,
    directory::ServerDirectory,
    locate::locate_redis,
    port::find_free_port,
    process::{ServerProcess, wait_until},
};

/// A Redis server that syncs its append-only file before every reply.
#[derive(Debug)]
pub struct Redis {
    /// The server's process.
    pub process: ServerProcess,
    port: u16,
    tls_port: Option<u16>,
}

impl Redis {
    /// Starts an empty server.
    pub fn start() -> Result<Self> {
        Self::start_with_settings("")
    }

    /// Starts an empty server, with `settings` appended to its configuration file.
    pub fn start_with_settings(settings: &str) -> Result<Self> {
        Self::start_in_directory(ServerDirectory::new()?, "redis-server", settings)
    }

    /// Starts an empty Valkey server.
    pub fn start_valkey() -> Result<Self> {
        Self::start_in_directory(ServerDirectory::new()?, "valkey-server", "")
    }

    /// Starts an empty server that accepts TLS connections. Its URL has the scheme `rediss://`.
    #[cfg(feature = "tls")]
    pub fn start_tls(certificates: &super::Certificates) -> Result<Self> {
        let directory = ServerDirectory::new()?;
        let port = find_free_port()?;
        certificates.write_server_files(&directory)?;
        let settings =
            format!("tls-port {port}\ntls-cert-file server.crt\ntls-key-file server.key\ntls-auth-clients no");
        Ok(Self { tls_port: Some(port), ..Self::start_in_directory(directory, "redis-server", &settings)? })
    }

    fn start_in_directory(directory: ServerDirectory, program: &str, settings: &str) -> Result<Self> {
        let mut command = directory.create_command(locate_redis(program)?);
        let port = find_free_port()?;
        let durability = "appendonly yes\nappendfsync always\nsave \"\"";
        let settings = format!("bind 127.0.0.1\nport {port}\nrequirepass {PASSWORD}\n{durability}\n{settings}\n");
        command.arg(directory.write_file("redis.conf", &settings)?);
        let process = ServerProcess::start(directory, command, "ready to accept connections", Signal::KILL)?;
        Ok(Self { process, port, tls_port: None })
    }

    /// The connection URL, including the password.
    pub fn url(&self) -> String {
        match self.tls_port {
            Some(port) => format!("rediss://:{PASSWORD}@localhost:{port}"),
            None => format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port),
        }
    }

    /// Sends one inline command, such as `DBSIZE`, and returns the raw RESP reply, such as `:0`.
    ///
    /// # Errors
    ///
    /// Fails if the server is unreachable or replies with an error.
    pub fn run_command(&self, command: &str) -> Result<String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        stream.write_all(format!("AUTH {PASSWORD}\r\n{command}\r\nQUIT\r\n").as_bytes())?;
        let mut replies = String::new();
        stream.read_to_string(&mut replies)?;
        let reply = replies.strip_prefix("+OK\r\n").and_then(|rest| rest.strip_suffix("\r\n+OK\r\n"));
        ensure!(reply.is_some_and(|reply| !reply.starts_with('-')), "`{command}` failed: {replies}");
        Ok(reply.unwrap_or_default().to_owned())
    }
}

/// A Redis Cluster of three primaries.
#[derive(Debug)]
pub struct RedisCluster {
    /// The primaries, in the order of their slot ranges.
    pub nodes: Vec<Redis>,
}

impl RedisCluster {
    /// Starts an empty cluster, and waits until every node serves its slots.
    pub fn start() -> Result<Self> {
        let mut nodes = Vec::<Redis>::new();
        for slot_range in ["0 5460", "5461 10922", "10923 16383"] {
            let bus_port = find_free_port()?;
            let node = Redis::start_with_settings(&format!("cluster-enabled yes\ncluster-port {bus_port}"))?;
            node.run_command(&format!("CLUSTER ADDSLOTSRANGE {slot_range}"))?;
            node.run_command(&format!("CLUSTER SET-CONFIG-EPOCH {}", nodes.len() + 1))?;
            for earlier_node in &nodes {
                earlier_node.run_command(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", node.port))?;
            }
            nodes.push(node);
        }
        for node in &nodes {
            wait_until("the cluster to form", || Ok(node.run_command("CLUSTER INFO")?.contains("cluster_state:ok")))?;
        }
        Ok(Self { nodes })
    }

    /// The connection URL of the first node.
    pub fn url(&self) -> String {
        self.nodes[0].url()
    }
}
