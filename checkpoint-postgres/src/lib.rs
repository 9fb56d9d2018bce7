//! Postgres checkpointer and store for Superstep.
//!
//! Any number of processes can share the database, directly or through PgBouncer in transaction mode.

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "checkpointer"), allow(dead_code))]

mod builder;
#[cfg(feature = "checkpointer")]
mod checkpointer;
mod connection_string;
mod database;
mod error;
mod migrate;
mod schema;
#[cfg(feature = "store")]
mod store;
mod tls;
mod write_queue;

pub use builder::PostgresBuilder;
#[cfg(feature = "checkpointer")]
pub use checkpointer::PostgresCheckpointer;
pub use database::Postgres;
/// The connection pool crate, in the version that [`Postgres::from_pool`] accepts.
pub use deadpool_postgres;
#[cfg(feature = "store")]
pub use store::PostgresStore;
