//! The embedding model.

use serde_json::{Value, json};
use superstep_model::{EmbeddingModel, ModelError, ModelErrorKind};
use superstep_store::Embedder;

use super::mock::{MockResponse, MockServer};

fn build_response(indexed: &[(usize, f32)]) -> MockResponse {
    let data: Vec<Value> =
        indexed.iter().map(|(index, component)| json!({"index": index, "embedding": [component]})).collect();
    MockResponse::status(200, json!({"model": "m", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}))
}

fn create_embedder(server: &MockServer) -> EmbeddingModel {
    EmbeddingModel::named("m").base_url(&server.url)
}

#[tokio::test]
async fn vectors_are_in_input_order_across_batches_and_retries() {
    let rate_limited = MockResponse::status(429, "").header("retry-after", "0");
    let server =
        MockServer::start([build_response(&[(1, 2.0), (0, 1.0)]), rate_limited, build_response(&[(0, 3.0)])]).await;
    let texts = ["a", "b", "c"].map(String::from);

    assert_eq!(
        create_embedder(&server).batch_size(2).dimensions(1).embed(&texts).await.unwrap(),
        [[1.0], [2.0], [3.0]]
    );
    let request = server.last_request();
    assert_eq!(
        (&*request.uri, request.body),
        ("/v1/embeddings", json!({"model": "m", "input": ["c"], "dimensions": 1}))
    );
}

#[tokio::test]
async fn missing_vector_is_an_error() {
    let server = MockServer::start([build_response(&[(1, 2.0)])]).await;
    let error = create_embedder(&server).embed(&["a".into(), "b".into()]).await.unwrap_err();
    assert!(error.to_string().contains("one for each of 2 texts"), "{error}");
}

#[tokio::test]
async fn boxed_error_preserves_its_kind() {
    let server = MockServer::start([MockResponse::status(401, "")]).await;
    let error = create_embedder(&server).embed_query("a").await.unwrap_err();
    assert_eq!(error.downcast_ref::<ModelError>().unwrap().kind(), ModelErrorKind::Auth);
}

#[tokio::test]
async fn response_requires_only_vectors() {
    let minimal = MockResponse::status(200, json!({"data": [{"embedding": [1.0]}, {"index": 1, "embedding": [2.0]}]}));
    let server = MockServer::start([minimal]).await;
    assert_eq!(create_embedder(&server).api_key("k").embed(&["a".into(), "b".into()]).await.unwrap(), [[1.0], [2.0]]);
    assert_eq!(server.last_request().headers["authorization"], "Bearer k");
}

#[tokio::test]
async fn malformed_response_is_included_in_the_error() {
    let server = MockServer::start([MockResponse::status(200, "<html>Sign in</html>")]).await;
    let error = create_embedder(&server).embed_query("a").await.unwrap_err();
    assert!(error.to_string().contains("not a list of embeddings: <html>Sign in"), "{error}");
}

#[tokio::test]
async fn batches_stay_below_the_token_limit_of_a_request() {
    let texts = vec!["word ".repeat(6000); 64];
    let server = MockServer::start(vec![MockResponse::embeddings(); texts.len()]).await;
    let embedder = EmbeddingModel::named("openai:text-embedding-3-small").base_url(&server.url);
    assert_eq!(embedder.embed(&texts).await.unwrap().len(), texts.len());
}

#[tokio::test]
async fn error_names_the_index_of_an_invalid_text() {
    for invalid_text in [String::new(), "word ".repeat(20_000)] {
        let server = MockServer::start(vec![MockResponse::embeddings(); 8]).await;
        let mut texts = vec!["a".to_owned(); 8];
        texts[7] = invalid_text;
        let embedder = EmbeddingModel::named("openai:text-embedding-3-small").base_url(&server.url);

        let error = embedder.embed(&texts).await.unwrap_err().to_string();

        server.take_rejections();
        assert!(error.contains("index 7"), "{error}");
    }
}
