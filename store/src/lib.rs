//! Long-term memory for Superstep: data that outlives a thread, such as preferences, facts and documents.
//!
//! A [`StoreHandle`] stores typed values under a [`Namespace`] and a key, and searches them by namespace prefix, by
//! [`Filter`] or by semantic similarity. It behaves identically on every backend: the [`MemoryStore`] in this crate, or
//! any other implementation of [`Store`].
//!
//! ```
//! use serde_json::json;
//! use superstep_store::{Filter, MemoryStore, StoreHandle};
//!
//! # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
//! let store = StoreHandle::new(MemoryStore::new());
//! store.put(["users", "u1"], "food", json!({"text": "loves pizza", "confidence": 0.9})).await?;
//! store.put(["users", "u1"], "city", json!({"text": "may live in Oslo", "confidence": 0.4})).await?;
//!
//! let confident = store.search(["users", "u1"]).filter(Filter::new().gt("confidence", 0.5)).await?;
//! assert_eq!(confident.len(), 1);
//! assert_eq!(confident[0].value["text"], "loves pizza");
//! # Ok(()) }
//! ```

#![forbid(unsafe_code)]

pub mod backend;
mod embedder;
mod error;
mod filter;
#[cfg(test)]
mod golden;
mod handle;
mod index;
mod item;
mod json;
mod listing;
mod memory;
mod namespace;
mod page;
mod read_back;
mod search;
#[cfg(feature = "suite")]
pub mod suite;
mod ttl;
mod version;
mod write;

pub use async_trait::async_trait;

pub use crate::backend::Store;
pub use crate::embedder::Embedder;
pub use crate::error::{BoxError, StoreError};
pub use crate::filter::Filter;
pub use crate::handle::StoreHandle;
pub use crate::item::Item;
pub use crate::listing::Namespaces;
pub use crate::memory::MemoryStore;
pub use crate::namespace::Namespace;
pub use crate::page::{Cursor, Page};
pub use crate::search::Search;
pub use crate::ttl::Ttl;
pub use crate::version::Version;
pub use crate::write::{Batch, Delete, Put};
