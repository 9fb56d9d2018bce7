//! Deterministic embedders for tests.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{BoxError, Embedder, async_trait};

/// An [`Embedder`] for tests that derives each vector from a hash of the text. Equal texts get equal vectors, and
/// different texts get unrelated vectors.
///
/// Every component is 1 or -1. With 16, 64 or 256 dimensions, every score is therefore exact regardless of the order in
/// which a backend sums the products.
#[derive(Clone, Copy, Debug)]
pub struct HashEmbedder {
    model: &'static str,
    dimensions: usize,
}

impl HashEmbedder {
    /// Creates an embedder that reports the name `model` and returns vectors with `dimensions` components. The name is
    /// part of the hash, so different names produce different vectors.
    pub const fn new(model: &'static str, dimensions: usize) -> Self {
        Self { model, dimensions }
    }

    pub(super) fn compute_vector(&self, text: &str) -> Vec<f32> {
        let mut hasher = DefaultHasher::new();
        (self.model, text).hash(&mut hasher);
        let mut rng = fastrand::Rng::with_seed(hasher.finish());
        (0..self.dimensions).map(|_| if rng.bool() { 1.0 } else { -1.0 }).collect()
    }
}

#[async_trait]
impl Embedder for HashEmbedder {
    fn model(&self) -> &str {
        self.model
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        Ok(texts.iter().map(|text| self.compute_vector(text)).collect())
    }
}

/// Parses each text as a JSON array of numbers and returns it as the vector. Fails on any other text.
pub(super) struct JsonVectorEmbedder;

#[async_trait]
impl Embedder for JsonVectorEmbedder {
    fn model(&self) -> &str {
        "literal"
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        texts.iter().map(|text| Ok(serde_json::from_str(text)?)).collect()
    }
}
