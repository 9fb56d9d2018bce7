//! Thread storage for Superstep.
//!
//! | To | Use |
//! |---|---|
//! | store threads in memory, for example in a test | [`MemoryCheckpointer`] |
//! | list, copy, prune, export or delete threads | [`Threads`] |
//! | encrypt threads | `Encrypted`, with the feature `encryption` |
//! | store threads in another database | [`Checkpointer`] and the module [`backend`] |

#![forbid(unsafe_code)]

pub mod backend;
#[cfg(feature = "encryption")]
mod encrypted;
mod error;
mod ids;
// The engine's interface to stored threads. Any release may change it.
#[doc(hidden)]
pub mod log;
mod memory;
#[cfg(feature = "suite")]
pub mod suite;
mod threads;
pub mod value;

pub use async_trait::async_trait;
pub use backend::{Checkpointer, ThreadStatus};
pub use bytes::Bytes;
#[cfg(feature = "encryption")]
pub use encrypted::Encrypted;
pub use error::{BoxError, CheckpointError};
pub use ids::{CheckpointId, InterruptId, InvalidId, ThreadId};
pub use log::FORMAT_VERSION;
pub use memory::MemoryCheckpointer;
pub use threads::{ThreadInfo, ThreadList, Threads};
