//! The embedding model for OpenAI's `/embeddings` API.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use superstep_store::{BoxError, Embedder};
use tracing::Instrument;

use super::{
    codecs::EncodedRequest,
    endpoint::{EndpointConfig, ResolvedEndpoint},
    provider::Provider,
    retry::RetryBudget,
    settings::impl_endpoint_settings,
    transport::{read_to_string, send_request},
};
use crate::{ModelError, ModelErrorKind, Protocol};

const DEFAULT_BATCH_SIZE: NonZeroUsize = NonZeroUsize::new(64).unwrap();
/// OpenAI accepts 300,000 tokens in one request, and a token is at least one byte.
const MAX_BATCH_BYTES: usize = 300_000;

/// An [`Embedder`] for OpenAI, Azure OpenAI, Ollama or any server that implements OpenAI's `/embeddings` API. Its errors can be
/// downcast to [`ModelError`].
///
/// ```
/// use superstep_model::EmbeddingModel;
/// use superstep_store::Embedder;
///
/// let embedder = EmbeddingModel::named("openai:text-embedding-3-small").dimensions(256);
/// assert_eq!(embedder.model(), "text-embedding-3-small");
/// ```
#[derive(Clone, Debug)]
pub struct EmbeddingModel {
    config: EndpointConfig,
    dimensions: Option<usize>,
    batch_size: NonZeroUsize,
}

impl EmbeddingModel {
    /// Selects a model by `name`, such as `openai:text-embedding-3-small` or `ollama:nomic-embed-text`. The provider
    /// prefix is optional if [`base_url`](Self::base_url) is set.
    pub fn named(name: impl AsRef<str>) -> Self {
        Self { config: EndpointConfig::named(name.as_ref()), dimensions: None, batch_size: DEFAULT_BATCH_SIZE }
    }

    /// Requests vectors with `dimensions` components. The model must support shortened embeddings.
    #[must_use]
    pub fn dimensions(self, dimensions: usize) -> Self {
        Self { dimensions: Some(dimensions), ..self }
    }

    /// Sets the maximum number of texts in one request. The default is 64, and 0 is treated as 1. A request
    /// also contains at most 300,000 bytes of text.
    #[must_use]
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: NonZeroUsize::new(batch_size).unwrap_or(NonZeroUsize::MIN), ..self }
    }

    impl_endpoint_settings!();

    async fn embed_in_batches(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        let endpoint = self.config.resolve()?;
        if !matches!(endpoint.provider, Provider::OpenAi | Provider::Azure | Provider::Ollama) {
            return Err(ModelError::invalid_request(
                "embeddings require OpenAI's API; use the prefix `openai:`, `azure:` or `ollama:`",
            ));
        }
        let mut vectors = Vec::with_capacity(texts.len());
        while vectors.len() < texts.len() {
            let batch = take_batch(&texts[vectors.len()..], self.batch_size.get());
            match self.embed_batch(&endpoint, batch).await {
                Ok(batch_vectors) => vectors.extend(batch_vectors),
                Err(error) => return Err(self.locate_error(&endpoint, batch, vectors.len(), error).await),
            }
        }
        Ok(vectors)
    }

    async fn embed_batch(
        &self,
        endpoint: &ResolvedEndpoint<'_>,
        batch: &[String],
    ) -> Result<Vec<Vec<f32>>, ModelError> {
        let mut retry_budget = RetryBudget::new(self.config.max_retries);
        loop {
            match self.request_embeddings(endpoint, batch).await {
                Err(error) if let Some(delay) = retry_budget.next_delay(&error) => tokio::time::sleep(delay).await,
                result => return result,
            }
        }
    }

    /// Adds the index of the text that caused `error`, if one text did. `batch` starts at `start_index`.
    ///
    /// Providers do not report the index, and only they can count tokens. The longest text is the likeliest to exceed
    /// the limit, so it is sent alone to confirm that.
    async fn locate_error(
        &self,
        endpoint: &ResolvedEndpoint<'_>,
        batch: &[String],
        start_index: usize,
        error: ModelError,
    ) -> ModelError {
        let is_too_long = |error: &ModelError| {
            error.kind() == ModelErrorKind::ContextOverflow
                || error.kind() == ModelErrorKind::InvalidRequest && error.message().contains("token")
        };
        let indexes = 0..batch.len();
        let empty_index = indexes.clone().find(|index| batch[*index].is_empty());
        let (index, problem) = match (empty_index, indexes.max_by_key(|index| batch[*index].len())) {
            (_, Some(index)) if is_too_long(&error) => {
                let is_confirmed = batch.len() == 1
                    || self
                        .request_embeddings(endpoint, &batch[index..=index])
                        .await
                        .is_err_and(|error| is_too_long(&error));
                if !is_confirmed {
                    return error;
                }
                (index, "too long")
            }
            (Some(index), _) if error.kind() == ModelErrorKind::InvalidRequest => (index, "empty"),
            _ => return error,
        };
        error.with_context(&format!("the text at index {} is {problem}", start_index + index))
    }

    /// Sends one request for `texts`.
    async fn request_embeddings(
        &self,
        endpoint: &ResolvedEndpoint<'_>,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>, ModelError> {
        let mut body = json!({"model": endpoint.model, "input": texts});
        if let Some(dimensions) = self.dimensions {
            body["dimensions"] = dimensions.into();
        }
        let request = EncodedRequest { path: "embeddings".to_owned(), headers: Vec::new(), body };
        let response = send_request(endpoint, Protocol::ChatCompletions, &request).await?;
        let body = read_to_string(response.body).await?;

        let invalid_response = |message| ModelError::new(ModelErrorKind::Other, message);
        let EmbeddingResponse { mut data } = serde_json::from_str(&body).map_err(|_| {
            invalid_response(format!(
                "the response is not a list of embeddings: {}",
                response.error_context.sanitize(&body)
            ))
        })?;
        data.sort_by_key(|item| item.index);
        if !data.iter().enumerate().map(|(position, item)| item.index.unwrap_or(position)).eq(0..texts.len()) {
            return Err(invalid_response(format!(
                "the server returned {} vectors, expected exactly one for each of {} texts",
                data.len(),
                texts.len()
            )));
        }
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }
}

#[async_trait]
impl Embedder for EmbeddingModel {
    fn model(&self) -> &str {
        &self.config.model
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        let span = tracing::info_span!(
            "embeddings",
            otel.name = format_args!("embeddings {}", self.model()),
            otel.kind = "client",
            gen_ai.operation.name = "embeddings",
            gen_ai.provider.name = self.config.provider_name(),
            gen_ai.request.model = self.model(),
        );
        Ok(self.embed_in_batches(texts).instrument(span).await.map_err(|error| error.with_model_name(self.model()))?)
    }
}

/// Returns the longest prefix of `texts` that fits in one request, which is at least one text.
fn take_batch(texts: &[String], max_count: usize) -> &[String] {
    let mut byte_count = 0;
    let fitting = texts.iter().take(max_count).take_while(|text| {
        byte_count += text.len();
        byte_count <= MAX_BATCH_BYTES
    });
    &texts[..fitting.count().max(1)]
}

#[derive(Deserialize)]
struct EmbeddingResponse {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    /// The position of the corresponding input. Some servers omit it when it is 0, and some always omit it.
    index: Option<usize>,
    embedding: Vec<f32>,
}
