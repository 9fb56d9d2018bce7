//! The Postgres backend, on real servers.

#[cfg(feature = "checkpointer")]
mod checkpointer;
#[cfg(feature = "checkpointer")]
mod connection;
#[cfg(feature = "store")]
mod store;
#[cfg(any(feature = "checkpointer", feature = "store"))]
mod support;
