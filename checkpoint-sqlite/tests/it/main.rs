//! The SQLite backend, on real files.

#[cfg(feature = "checkpointer")]
mod checkpointer;
#[cfg(all(feature = "checkpointer", feature = "store"))]
mod erasure;
#[cfg(feature = "store")]
mod store;
