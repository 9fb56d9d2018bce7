//! The semantic index: selects the text to embed for each item, and validates the embedder's vectors.

use std::fmt;
use std::sync::Arc;

use futures_util::future::try_join;
use serde_json::Value;

use crate::backend::{Change, Expect, Record, Scan, Store, VectorSpace, Write};
use crate::error::{BoxError, Result, StoreError};
use crate::filter::{KeyMatch, match_key};
use crate::namespace::next_path;
use crate::{Embedder, Filter, Namespace};

/// The maximum number of dimensions that pgvector can compare.
const MAX_DIMENSIONS: usize = 16_000;
/// The number of items that a rebuild passes to the embedder in one call.
const REBUILD_BATCH_SIZE: usize = 128;

type Vector = Arc<[f32]>;

/// An embedder, and the dotted paths of the fields that it embeds.
pub(crate) struct Index {
    embedder: Box<dyn Embedder>,
    fields: Vec<String>,
}

impl Index {
    pub(crate) fn new(embedder: impl Embedder, fields: Vec<String>) -> Self {
        // Paths descend into lists implicitly, so JSONPath's `$.` and `[*]` are accepted and ignored.
        let strip_jsonpath_syntax = |field: &String| field.strip_prefix("$.").unwrap_or(field).replace("[*]", "");
        Self { embedder: Box::new(embedder), fields: fields.iter().map(strip_jsonpath_syntax).collect() }
    }

    /// Sets the vector of each put in `writes` that has indexed text, with one call to the embedder.
    pub(crate) async fn embed_puts(&self, backend: &dyn Store, writes: &mut [Write]) -> Result<()> {
        let mut texts = Vec::new();
        let mut vector_slots = Vec::new();
        for write in writes {
            if let Change::Put { json, vector, .. } = &mut write.change
                && let Some(text) = self.extract_text(json)?
            {
                texts.push(text);
                vector_slots.push(vector);
            }
        }
        if texts.is_empty() {
            return Ok(());
        }
        // Read the vector space on every call, because another process may have switched models. The read runs
        // concurrently with the slower embedding call, so it adds no latency.
        let (vectors, stored) = try_join(self.embed(&texts), backend.vector_space()).await?;
        self.validate_vector_space(backend, stored, &vectors).await?;
        for (slot, vector) in vector_slots.into_iter().zip(vectors) {
            *slot = Some(vector);
        }
        Ok(())
    }

    /// Returns the normalized vector of `query`, after checking that it is in the store's vector space.
    pub(crate) async fn embed_query(&self, backend: &dyn Store, query: &str) -> Result<Vector> {
        let embed = async {
            self.embedder.embed_query(query).await.and_then(normalize).map_err(|source| self.embedding_error(source))
        };
        let (vector, stored) = try_join(embed, backend.vector_space()).await?;
        if let Some(stored) = stored {
            require_same_space(stored, self.get_vector_space(&vector))?;
        }
        Ok(vector)
    }

    /// Recomputes the vectors of all items in `scope`, and returns the number of items that have one.
    pub(crate) async fn rebuild(&self, backend: &dyn Store, scope: &Namespace) -> Result<usize> {
        let mut scan = Scan { range: scope.subtree_range()?, filter: Filter::new(), limit: REBUILD_BATCH_SIZE };
        if *scope == Namespace::ROOT {
            // Embed a sample text to detect a model change. If the embedder fails, no vectors have been dropped.
            match self.embed_query(backend, "dimensions").await {
                Err(StoreError::WrongModel { .. }) => backend.drop_vectors().await?,
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        let mut embedded_count = 0;
        loop {
            let records = backend.scan(&scan).await?;
            let Some((last_path, _)) = records.last() else { return Ok(embedded_count) };
            scan.range.start = next_path(last_path);
            let to_put = |(path, record): (String, Record)| {
                let change = Change::Put { json: record.json, version: record.version, ttl: None, vector: None };
                Write { path, expect: Expect::Any, change }
            };
            let mut writes: Vec<Write> = records.into_iter().map(to_put).collect();
            self.embed_puts(backend, &mut writes).await?;
            for write in &mut writes {
                if let Change::Put { version, vector, .. } = &mut write.change {
                    embedded_count += usize::from(vector.is_some());
                    write.change = Change::Embed(*version, vector.take());
                }
            }
            backend.write(&writes).await?;
        }
    }

    /// Returns the text of the indexed fields in `json`, or `None` if they contain no text.
    fn extract_text(&self, json: &str) -> Result<Option<String>> {
        if self.fields.is_empty() {
            return Err(StoreError::invalid(
                "the index has no fields; pass field paths to `with_index`, or \"$\" for the entire value",
            ));
        }
        let value: Value = serde_json::from_str(json).map_err(StoreError::damaged)?;
        let mut lines = Vec::new();
        for field in &self.fields {
            let path = if field == "$" { None } else { Some(field.as_str()) };
            collect_lines(&value, path, &mut lines);
        }
        if lines.is_empty() { Ok(None) } else { Ok(Some(lines.join("\n"))) }
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vector>> {
        let vectors = self.embedder.embed(texts).await.map_err(|source| self.embedding_error(source))?;
        if vectors.len() != texts.len() {
            return Err(self.embedding_error(format!("expected {} vectors, got {}", texts.len(), vectors.len()).into()));
        }
        vectors.into_iter().map(|vector| normalize(vector).map_err(|source| self.embedding_error(source))).collect()
    }

    /// Checks that all `vectors` are in the `stored` vector space. If the store has no vector space, initializes it
    /// from `vectors`.
    async fn validate_vector_space(
        &self,
        backend: &dyn Store,
        stored: Option<VectorSpace>,
        vectors: &[Vector],
    ) -> Result<()> {
        let Some(first) = vectors.first() else { return Ok(()) };
        if let Some(mismatched) = vectors.iter().find(|vector| vector.len() != first.len()) {
            return Err(self.embedding_error(
                format!("got vectors of both {} and {} dimensions", first.len(), mismatched.len()).into(),
            ));
        }
        let actual = self.get_vector_space(first);
        match stored {
            Some(stored) => require_same_space(stored, actual),
            None => require_same_space(backend.init_vector_space(&actual).await?, actual),
        }
    }

    fn get_vector_space(&self, vector: &[f32]) -> VectorSpace {
        VectorSpace { model: self.embedder.model().to_owned(), dimensions: vector.len() }
    }

    fn embedding_error(&self, source: BoxError) -> StoreError {
        StoreError::Embedding { model: self.embedder.model().to_owned(), source }
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Index").field("model", &self.embedder.model()).field("fields", &self.fields).finish()
    }
}

fn require_same_space(stored: VectorSpace, actual: VectorSpace) -> Result<()> {
    if stored == actual { Ok(()) } else { Err(StoreError::WrongModel { stored, given: actual }) }
}

/// Appends a line to `lines` for each string, number and boolean at `path` in `value`. A `path` of `None` selects all
/// of `value`.
fn collect_lines(value: &Value, path: Option<&str>, lines: &mut Vec<String>) {
    match value {
        Value::Array(elements) => {
            for element in elements {
                collect_lines(element, path, lines);
            }
        }
        Value::Object(object) => {
            let mut entries = Vec::from_iter(object);
            entries.sort_unstable_by_key(|(key, _)| *key);
            for (key, member) in entries {
                match path.map(|path| match_key(path, key)) {
                    Some(KeyMatch::Exact) => collect_lines(member, None, lines),
                    Some(KeyMatch::Prefix(rest)) => collect_lines(member, Some(rest), lines),
                    Some(KeyMatch::Mismatch) => {}
                    None => {
                        let first_line_index = lines.len();
                        collect_lines(member, None, lines);
                        // Inside a selected object, keys are part of the content: "allergy: nuts" must not be embedded
                        // like "favourite: nuts".
                        if let Some(line) = lines.get_mut(first_line_index) {
                            line.insert_str(0, &format!("{key}: "));
                        }
                    }
                }
            }
        }
        Value::String(text) if path.is_none() && !text.trim().is_empty() => lines.push(text.clone()),
        Value::Number(_) | Value::Bool(_) if path.is_none() => lines.push(value.to_string()),
        _ => {}
    }
}

/// Scales `vector` to unit length, so that cosine similarity reduces to a dot product.
fn normalize(vector: Vec<f32>) -> std::result::Result<Vector, BoxError> {
    if !(1..=MAX_DIMENSIONS).contains(&vector.len()) {
        return Err(format!("got a vector of {} dimensions, expected 1 to {MAX_DIMENSIONS}", vector.len()).into());
    }
    let norm = vector.iter().map(|&component| f64::from(component).powi(2)).sum::<f64>().sqrt();
    if !norm.is_normal() {
        return Err("got a vector that is all zeros or has a non-finite component".into());
    }
    Ok(vector.iter().map(|&component| (f64::from(component) / norm) as f32).collect())
}
