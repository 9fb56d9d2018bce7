//! A common interface to a single server and to a cluster.

use std::{collections::BTreeMap, time::Duration};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, FromRedisValue, InfoDict, RedisResult,
    ScriptInvocation, TlsCertificates, aio::MultiplexedConnection, cluster::ClusterClient,
    cluster_async::ClusterConnection,
};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Opens connections to a single server or to a cluster.
pub(crate) enum Connector {
    Single(Box<Client>),
    Cluster(Box<ClusterClient>),
}

/// A multiplexed connection. Concurrent calls are pipelined, so they share a round trip and a disk sync.
#[derive(Clone)]
pub(crate) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// Each primary's reply to `INFO`, by address.
pub(crate) type InfoByAddress = BTreeMap<String, InfoDict>;

impl Connector {
    /// Determines whether `seed_node` is part of a cluster, and reads the `INFO` of every primary.
    pub(crate) async fn discover_topology(
        seed_node: ConnectionInfo,
        certificates: Option<TlsCertificates>,
        timeout: Duration,
    ) -> RedisResult<(Self, InfoByAddress)> {
        let seed_connector = Self::Single(match certificates.clone() {
            Some(certificates) => Client::build_with_tls(seed_node.clone(), certificates)?.into(),
            None => Client::open(seed_node.clone())?.into(),
        });
        let seed_info: InfoDict = seed_connector.open_connection().await?.read_info().await?;
        if seed_info.get("cluster_enabled") != Some(true) {
            return Ok((seed_connector, [(seed_node.addr().to_string(), seed_info)].into()));
        }

        let cluster_connector = Self::for_cluster(vec![seed_node.clone()], certificates.clone(), timeout)?;
        let primaries: InfoByAddress = cluster_connector.open_connection().await?.read_info().await?;
        // With every primary as a seed, a later connection succeeds even if the node in the URL is down.
        let mut seed_nodes: Vec<_> =
            primaries.keys().filter_map(|address| replace_address(&seed_node, address)).collect();
        seed_nodes.push(seed_node);
        Ok((Self::for_cluster(seed_nodes, certificates, timeout)?, primaries))
    }

    fn for_cluster(
        seed_nodes: Vec<ConnectionInfo>,
        certificates: Option<TlsCertificates>,
        timeout: Duration,
    ) -> RedisResult<Self> {
        let mut builder =
            ClusterClient::builder(seed_nodes).connection_timeout(CONNECT_TIMEOUT).response_timeout(timeout);
        if let Some(certificates) = certificates {
            builder = builder.certs(certificates);
        }
        Ok(Self::Cluster(builder.build()?.into()))
    }

    pub(crate) async fn open_connection(&self) -> RedisResult<Connection> {
        match self {
            Self::Single(client) => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(CONNECT_TIMEOUT))
                    .set_response_timeout(None)
                    .set_pipeline_buffer_size(1024);
                client.get_multiplexed_async_connection_with_config(&config).await.map(Connection::Single)
            }
            Self::Cluster(client) => client.get_async_connection().await.map(Connection::Cluster),
        }
    }
}

/// Returns the settings of `node` with the host and port of `address`, or `None` if either is not a TCP address.
fn replace_address(node: &ConnectionInfo, address: &str) -> Option<ConnectionInfo> {
    let (new_host, new_port) = address.rsplit_once(':')?;
    let mut node_address = node.addr().clone();
    let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) = &mut node_address else {
        return None;
    };
    *host = new_host.to_owned();
    *port = new_port.parse().ok()?;
    Some(node.clone().set_addr(node_address))
}

impl Connection {
    /// Runs `script`, and loads it first if it is not in the server's script cache.
    pub(crate) async fn invoke_script<T: FromRedisValue>(self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        match self {
            Self::Single(mut connection) => script.invoke_async(&mut connection).await,
            Self::Cluster(mut connection) => script.invoke_async(&mut connection).await,
        }
    }

    async fn read_info<T: FromRedisValue>(self) -> RedisResult<T> {
        match self {
            Self::Single(mut connection) => redis::cmd("INFO").query_async(&mut connection).await,
            Self::Cluster(mut connection) => redis::cmd("INFO").query_async(&mut connection).await,
        }
    }
}
