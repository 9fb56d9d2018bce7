//! The Redis backend, on real servers.

#[cfg(feature = "checkpointer")]
mod checkpointer;
#[cfg(feature = "checkpointer")]
mod connection;
#[cfg(feature = "store")]
mod store;
