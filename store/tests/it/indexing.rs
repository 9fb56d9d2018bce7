//! Text extraction for embedding, and validation of the embedder's output.

use std::assert_matches;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use superstep_store::{BoxError, Embedder, StoreError, async_trait};

use crate::create_store;

/// Records the texts of each call, and always returns the same vectors.
struct RecordingEmbedder {
    calls: Mutex<Vec<Vec<String>>>,
    vectors: Vec<Vec<f32>>,
}

fn create_embedder(vectors: &[[f32; 2]]) -> Arc<RecordingEmbedder> {
    Arc::new(RecordingEmbedder { calls: Mutex::default(), vectors: vectors.iter().map(Vec::from).collect() })
}

#[async_trait]
impl Embedder for RecordingEmbedder {
    fn model(&self) -> &str {
        "recorder"
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, BoxError> {
        self.calls.lock().push(texts.to_vec());
        Ok(self.vectors.clone())
    }
}

async fn collect_embedded_texts(fields: &[&str], value: &Value) -> Vec<String> {
    let embedder = create_embedder(&[[1.0, 0.0]]);
    create_store().with_index(embedder.clone(), fields.iter().copied()).put(["n"], "k", value).await.unwrap();
    embedder.calls.lock().concat()
}

#[tokio::test]
async fn only_indexed_fields_are_embedded() {
    let value = json!({"title": "T", "parts": [{"text": "one"}, {"text": "two", "n": 2}], "blank": " ", "no": null});
    assert_eq!(collect_embedded_texts(&["title"], &value).await, ["T"]);
    assert_eq!(collect_embedded_texts(&["parts.text", "title"], &value).await, ["one\ntwo\nT"]);
    assert_eq!(collect_embedded_texts(&["$.parts[*].text"], &value).await, ["one\ntwo"]);
    assert_eq!(collect_embedded_texts(&["$"], &value).await, ["parts: text: one\nn: 2\ntext: two\ntitle: T"]);
    assert_eq!(collect_embedded_texts(&["$"], &json!("bare")).await, ["bare"]);
    assert!(collect_embedded_texts(&["blank", "no", "missing", "title.deeper"], &value).await.is_empty());
}

#[tokio::test]
async fn batch_calls_the_embedder_once() {
    let embedder = create_embedder(&[[1.0, 0.0], [0.0, 1.0]]);
    let store = create_store().with_index(embedder.clone(), ["$"]);
    store.batch().put(["n"], "a", "one").delete(["n"], "b").put(["n"], "c", "two").await.unwrap();
    assert_eq!(*embedder.calls.lock(), [["one", "two"]]);
}

#[tokio::test]
async fn invalid_vectors_fail_puts_and_queries() {
    for vectors in [&[][..], &[[1.0, 0.0]; 2], &[[f32::NAN, 1.0]], &[[f32::INFINITY, 1.0]]] {
        let store = create_store().with_index(create_embedder(vectors), ["$"]);
        assert_matches!(store.put(["n"], "k", "text").await, Err(StoreError::Embedding { .. }));
        assert_matches!(store.search(["n"]).query("text").await, Err(StoreError::Embedding { .. }));
        assert!(store.search(["n"]).await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn query_requires_an_index_and_text() {
    let error = create_store().search(["n"]).query("text").await.unwrap_err();
    assert_matches!(&error, StoreError::NoSemanticSearch(hint) if hint.contains("with_index"), "{error}");

    let indexed = create_store().with_index(create_embedder(&[[1.0, 0.0]]), ["$"]);
    assert_matches!(indexed.search(["n"]).query(" ").await, Err(StoreError::Invalid(_)));
    let without_fields = create_store().with_index(create_embedder(&[[1.0, 0.0]]), [""; 0]);
    assert_matches!(without_fields.put(["n"], "k", "text").await, Err(StoreError::Invalid(_)));
}
