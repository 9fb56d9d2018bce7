//! The error type of store operations.

use crate::Namespace;
use crate::backend::VectorSpace;

/// An error from a database driver or an embedding service. It is boxed so that its type is not part of this API.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// The error returned by store operations.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A namespace, key, value, filter or cursor is invalid. Nothing was written.
    #[error("{0}")]
    Invalid(String),

    /// The precondition of a conditional write was not met. Nothing was written.
    #[error("item `{key}` in {namespace} does not meet the write's precondition; read the item again and retry")]
    #[non_exhaustive]
    Conflict {
        /// The item's namespace.
        namespace: Namespace,
        /// The item's key.
        key: String,
    },

    /// An item's value cannot be deserialized as the requested type.
    #[error("item `{key}` in {namespace} is not a `{expected}`: {source}")]
    #[non_exhaustive]
    WrongType {
        /// The item's namespace.
        namespace: Namespace,
        /// The item's key.
        key: String,
        /// The name of the requested type.
        expected: &'static str,
        /// The deserialization error.
        source: serde_json::Error,
    },

    /// The embedder failed, or did not return exactly one valid vector for each text. Nothing was written.
    #[error("embedding with `{model}` failed: {source}")]
    #[non_exhaustive]
    Embedding {
        /// The name of the embedding model.
        model: String,
        /// The underlying error.
        source: BoxError,
    },

    /// The stored vectors differ from the embedder's in model or in dimensions. Nothing was written.
    #[error(
        "the store is indexed with {stored}, but the embedder is {given}; \
         use the stored model, or call `reindex` to switch models"
    )]
    #[non_exhaustive]
    WrongModel {
        /// The vector space of the stored vectors.
        stored: VectorSpace,
        /// The vector space of the vectors that the embedder returned.
        given: VectorSpace,
    },

    /// Semantic search is not configured: the handle has no index, or the database lacks a required extension.
    #[error("semantic search is not available: {0}")]
    NoSemanticSearch(String),

    /// The database could not be reached. A write may or may not have been applied. A retry may succeed.
    #[error("the store is unavailable: {0}")]
    Unavailable(#[source] BoxError),

    /// The database rejected the call, or contains damaged data.
    #[error("the store failed: {0}")]
    Backend(#[source] BoxError),
}

impl StoreError {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    /// Creates the [`Backend`](Self::Backend) error with which a backend reports stored data that it cannot decode.
    /// `description` identifies the data and the defect.
    pub fn damaged(description: impl std::fmt::Display) -> Self {
        Self::Backend(format!("stored data is damaged: {description}").into())
    }
}
