//! An empty test database on any backend, for the programs and tests that run graphs.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use redis::AsyncCommands;
use serde::{Deserialize, Serialize};
use superstep::{
    Graph, MemoryCheckpointer, State, StateGraph,
    checkpoint::Checkpointer,
    postgres::Postgres,
    redis::Redis,
    sqlite::Sqlite,
    store::{MemoryStore, StoreHandle},
};
use tempfile::TempDir;

use crate::servers::{self, ServerHandle, ServerProcess};

/// The kind of storage that a test uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// No checkpointer and no store.
    None,
    /// The in-memory checkpointer and store.
    Memory,
    /// A temporary SQLite file.
    Sqlite,
    /// The Postgres server at `POSTGRES_URL`, or a temporary server.
    Postgres,
    /// The Redis server at `REDIS_URL`, or a temporary server.
    Redis,
}

/// An isolated database. On a shared server, it is a schema or a key prefix with a random name.
#[derive(Debug)]
pub struct Database {
    location: Location,
    postgres: Option<ServerHandle<servers::Postgres>>,
    redis: Option<ServerHandle<servers::Redis>>,
    _directory: Option<TempDir>,
}

/// The address of a [`Database`]. Except for `Memory`, it can be serialized and passed to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the variants are those of `Backend`")]
pub enum Location {
    None,
    #[serde(skip)]
    Memory(MemoryCheckpointer, MemoryStore),
    Sqlite(PathBuf),
    Postgres {
        url: String,
        schema: String,
    },
    Redis {
        url: String,
        prefix: String,
    },
}

/// One process's open connections to a [`Database`].
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the variants are those of `Backend`")]
pub enum Connection {
    None,
    Memory(MemoryCheckpointer, MemoryStore),
    Sqlite(Sqlite),
    Postgres(Postgres),
    Redis(Redis),
}

impl Database {
    /// Creates an empty database, and starts a temporary server for it unless the environment names one.
    pub async fn create_empty(backend: Backend) -> Result<Self> {
        let mut database = Self { location: Location::None, postgres: None, redis: None, _directory: None };
        let name = format!("xtask_{:x}", fastrand::u64(..));
        database.location = match backend {
            Backend::None => Location::None,
            Backend::Memory => Location::Memory(MemoryCheckpointer::new(), MemoryStore::new()),
            Backend::Sqlite => Location::Sqlite(database._directory.insert(TempDir::new()?).path().join("threads.db")),
            Backend::Postgres => Location::Postgres {
                url: database.postgres.insert(servers::get_or_start_postgres()?).url.clone(),
                schema: name,
            },
            Backend::Redis => {
                Location::Redis { url: database.redis.insert(servers::get_or_start_redis()?).url.clone(), prefix: name }
            }
        };
        Ok(database)
    }

    /// The database's address.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Opens new connections to the database.
    pub async fn connect(&self) -> Result<Connection> {
        self.location.connect().await
    }

    /// The process of the temporary server, or `None` if the database has no server or is on an external one.
    pub fn server_process_mut(&mut self) -> Option<&mut ServerProcess> {
        if let Some(postgres) = &mut self.postgres {
            return Some(&mut postgres.local_server.as_mut()?.process);
        }
        Some(&mut self.redis.as_mut()?.local_server.as_mut()?.process)
    }

    /// Returns the size of the stored data in bytes, including indexes, or `None` if the backend is `None` or `Memory`.
    pub async fn measure_stored_bytes(&self) -> Result<Option<u64>> {
        Ok(Some(match &self.location {
            Location::None | Location::Memory(..) => return Ok(None),
            Location::Sqlite(path) => {
                let size_query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
                rusqlite::Connection::open(path)?.query_row(size_query, [], |row| row.get::<_, i64>(0))?.try_into()?
            }
            Location::Postgres { url, schema } => {
                let size_query = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::int8 FROM pg_stat_user_tables WHERE schemaname = $1";
                connect_postgres(url).await?.query_one(size_query, &[schema]).await?.get::<_, i64>(0).try_into()?
            }
            Location::Redis { url, prefix } => {
                let mut client = connect_redis(url).await?;
                let mut total_bytes = 0;
                for key in client.keys::<_, Vec<Vec<u8>>>(format!("{prefix}*")).await? {
                    total_bytes += redis::cmd("MEMORY")
                        .arg("USAGE")
                        .arg(key)
                        .arg("SAMPLES")
                        .arg(0)
                        .query_async::<u64>(&mut client)
                        .await?;
                }
                total_bytes
            }
        }))
    }

    /// Deletes the database's data, which would otherwise remain on an external server.
    pub async fn remove(self) -> Result<()> {
        match &self.location {
            Location::Postgres { url, schema } => {
                connect_postgres(url).await?.batch_execute(&format!("DROP SCHEMA IF EXISTS {schema} CASCADE")).await?;
            }
            Location::Redis { url, prefix } => {
                let mut client = connect_redis(url).await?;
                for keys in client.keys::<_, Vec<Vec<u8>>>(format!("{prefix}*")).await?.chunks(1000) {
                    client.del::<_, ()>(keys).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Location {
    /// Opens new connections to the database.
    pub async fn connect(&self) -> Result<Connection> {
        Ok(match self {
            Self::None => Connection::None,
            Self::Memory(checkpointer, store) => Connection::Memory(checkpointer.clone(), store.clone()),
            Self::Sqlite(path) => Connection::Sqlite(Sqlite::open(path).await?),
            Self::Postgres { url, schema } => {
                Connection::Postgres(Postgres::builder().schema(schema).connect(url).await?)
            }
            Self::Redis { url, prefix } => Connection::Redis(Redis::builder().prefix(prefix).connect(url).await?),
        })
    }
}

impl Connection {
    /// Returns a new checkpointer handle, or `None` if the backend is `None`.
    pub async fn checkpointer(&self) -> Result<Option<Arc<dyn Checkpointer>>> {
        Ok(Some(match self {
            Self::None => return Ok(None),
            Self::Memory(checkpointer, _) => Arc::new(checkpointer.clone()),
            Self::Sqlite(sqlite) => Arc::new(sqlite.checkpointer().await?),
            Self::Postgres(postgres) => Arc::new(postgres.checkpointer().await?),
            Self::Redis(redis) => Arc::new(redis.checkpointer().await?),
        }))
    }

    /// Returns a new store handle, or `None` if the backend is `None`.
    pub async fn store(&self) -> Result<Option<StoreHandle>> {
        Ok(Some(match self {
            Self::None => return Ok(None),
            Self::Memory(_, store) => store.clone().into(),
            Self::Sqlite(sqlite) => sqlite.store().await?.into(),
            Self::Postgres(postgres) => postgres.store().await?.into(),
            Self::Redis(redis) => redis.store().await?.into(),
        }))
    }

    /// Compiles `graph` with a new checkpointer handle, so that it starts with an empty cache and sees only stored
    /// data.
    pub async fn compile<S: State>(&self, graph: StateGraph<S>) -> Result<Graph<S>> {
        Ok(match self.checkpointer().await? {
            Some(checkpointer) => graph.checkpointer(checkpointer).compile()?,
            None => graph.compile()?,
        })
    }
}

/// Connects to Postgres with the driver alone, bypassing Superstep.
pub async fn connect_postgres(url: &str) -> Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Connects to Redis with the driver alone, bypassing Superstep. Commands have no response timeout.
pub async fn connect_redis(url: &str) -> Result<redis::aio::MultiplexedConnection> {
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    Ok(redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?)
}
