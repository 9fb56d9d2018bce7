//! SQLite checkpointer and store for Superstep.
//!
//! Any number of processes on one host can share the database file, which may also contain your own tables.

#![forbid(unsafe_code)]
#![cfg_attr(not(any(feature = "checkpointer", feature = "store")), allow(dead_code))]

#[cfg(feature = "checkpointer")]
mod checkpointer;
mod connection;
mod database;
mod erasure;
mod error;
mod migrate;
#[cfg(feature = "store")]
mod store;
mod thread_pool;
mod workers;

#[cfg(feature = "checkpointer")]
pub use checkpointer::SqliteCheckpointer;
pub use database::Sqlite;
#[cfg(feature = "store")]
pub use store::SqliteStore;
