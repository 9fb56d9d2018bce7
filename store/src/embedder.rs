//! The interface of an embedding model.

use std::sync::Arc;

use async_trait::async_trait;

use crate::BoxError;

/// Converts texts to vectors, such that semantically similar texts have a high cosine similarity.
///
/// ```
/// use superstep_store::{BoxError, Embedder, async_trait};
///
/// /// Distinguishes texts about pizza from all other texts.
/// struct Topics;
///
/// #[async_trait]
/// impl Embedder for Topics {
///     fn model(&self) -> &str {
///         "topics"
///     }
///
///     async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
///         let embed = |text: &String| if text.contains("pizza") { vec![1.0, 0.0] } else { vec![0.0, 1.0] };
///         Ok(texts.iter().map(embed).collect())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// assert_eq!(Topics.embed_query("pizza?").await?, [1.0, 0.0]);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Embedder: Send + Sync + 'static {
    /// Returns the model's name. The store records it, and rejects vectors from any other model.
    fn model(&self) -> &str;

    /// Returns one vector for each of `texts`, in the same order. The vectors need not be normalized.
    ///
    /// # Errors
    ///
    /// The store reports any error as [`StoreError::Embedding`](crate::StoreError::Embedding).
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError>;

    /// Returns the vector for the search text `query`. Override this for a model that embeds queries and documents
    /// differently.
    ///
    /// # Errors
    ///
    /// The default implementation fails if [`embed`](Self::embed) fails or does not return exactly one vector.
    async fn embed_query(&self, query: &str) -> Result<Vec<f32>, BoxError> {
        let vectors = self.embed(&[query.to_owned()]).await?;
        let [vector] = <[_; 1]>::try_from(vectors)
            .map_err(|vectors| format!("expected 1 vector for the query, got {}", vectors.len()))?;
        Ok(vector)
    }
}

#[async_trait]
impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn model(&self) -> &str {
        (**self).model()
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        (**self).embed(texts).await
    }

    async fn embed_query(&self, query: &str) -> Result<Vec<f32>, BoxError> {
        (**self).embed_query(query).await
    }
}
