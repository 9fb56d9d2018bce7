//! Redis checkpointer and store for Superstep.
//!
//! It requires Redis 7 or later, or Valkey, as a single server or a cluster. It requires no Redis modules.

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "checkpointer"), allow(dead_code))]

mod builder;
#[cfg(feature = "checkpointer")]
mod checkpointer;
mod connection;
mod database;
mod error;
#[cfg(feature = "store")]
mod store;

pub use builder::RedisBuilder;
#[cfg(feature = "checkpointer")]
pub use checkpointer::RedisCheckpointer;
pub use database::Redis;
#[cfg(feature = "store")]
pub use store::RedisStore;
