//! Runs seeded random operations, and compares each result with the reference [`Model`]. Backends that match the model
//! also match each other.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::embedders::HashEmbedder;
use super::helpers::is_conflict;
use super::model::{Address, Condition, Labels, Model};
use crate::{Cursor, Filter, Namespace, Page, StoreError, StoreHandle, Version};

const SEEDS: std::ops::Range<u64> = 0..4;
const STEP_COUNT: usize = 250;
const EMBEDDER: HashEmbedder = HashEmbedder::new("hash", 16);

const LABELS: [&str; 6] = ["a", "ab", "A", "a.b", "a\0", "é%"];
const KEYS: [&str; 6] = ["k", "k1", "K", "\u{1}", "{k}", "记"];
const FIELDS: [&str; 3] = ["x", "xx", "q\"'"];

/// Checks random puts, deletes, batches, preconditions, gets, filtered and paginated searches, and namespace listings
/// against a reference model.
pub async fn random_operations_agree_with_a_model(store: StoreHandle) {
    compare_with_model(store, SearchMode::PathOrder).await;
}

/// Like [`random_operations_agree_with_a_model`], with a query in every search. The hits, their scores and their order
/// must match the reference model.
pub async fn random_semantic_searches_agree_with_a_model(store: StoreHandle) {
    compare_with_model(store.with_index(EMBEDDER, ["text"]), SearchMode::Semantic).await;
}

#[derive(Clone, Copy, PartialEq)]
enum SearchMode {
    PathOrder,
    Semantic,
}

async fn compare_with_model(store: StoreHandle, mode: SearchMode) {
    for seed in SEEDS {
        let store = store.scoped(("seed", seed));
        let mut test =
            ModelTest { store, rng: Rng::with_seed(seed), model: Model::default(), versions: HashMap::new() };
        for step in 0..STEP_COUNT {
            let context = format!("seed {seed}, step {step}");
            match test.rng.u8(..40) {
                0 => test.check_delete_namespace(&context).await,
                1..14 => test.check_batch(&context).await,
                14..18 => test.check_get(&context).await,
                18..24 => test.check_listing(&context).await,
                _ => test.check_search(mode, &context).await,
            }
        }
    }
}

struct ModelTest {
    store: StoreHandle,
    rng: Rng,
    model: Model,
    /// For each address, the version that the last get returned, and whether the item has been written since then.
    versions: HashMap<Address, (Version, bool)>,
}

impl ModelTest {
    async fn check_batch(&mut self, context: &str) {
        let addresses =
            std::collections::BTreeSet::from_iter((0..self.rng.usize(1..6)).map(|_| self.generate_address()));
        let mut batch = self.store.batch();
        let mut changes = Vec::new();
        let mut expect_success = true;
        for address in addresses {
            let exists = self.model.items.contains_key(&address);
            // Make half of the writes to previously read items conditional on the version that was read.
            let observed = match self.versions.get(&address) {
                Some(observed) if self.rng.bool() => Some(*observed),
                _ => None,
            };
            expect_success &= observed.is_none_or(|(_, is_stale)| exists && !is_stale);
            let value = if self.rng.u8(..5) > 0 { Some(self.generate_document()) } else { None };
            let (labels, key) = &address;
            batch = match (&value, observed) {
                (Some(value), Some((version, _))) => batch.with(self.store.put(labels, key, value).if_version(version)),
                (Some(value), None) if self.rng.u8(..5) == 0 => {
                    expect_success &= !exists;
                    batch.with(self.store.put(labels, key, value).if_absent())
                }
                (Some(value), None) => batch.put(labels, key, value),
                (None, Some((version, _))) => batch.with(self.store.delete(labels, key).if_version(version)),
                (None, None) => batch.delete(labels, key),
            };
            changes.push((address, value));
        }

        let result = batch.await;
        if !expect_success {
            assert!(is_conflict(&result), "{context}: {result:?}");
            return;
        }
        assert!(result.is_ok(), "{context}: {result:?}");
        for (address, value) in changes {
            self.versions.entry(address.clone()).and_modify(|(_, is_stale)| *is_stale = true);
            match value {
                Some(value) => self.model.items.insert(address, value),
                None => self.model.items.remove(&address),
            };
        }
    }

    async fn check_delete_namespace(&mut self, context: &str) {
        let prefix = self.generate_labels(1..3);
        assert_eq!(
            self.store.delete_namespace(&prefix).await.unwrap(),
            self.model.delete_namespace(&prefix),
            "{context}"
        );
    }

    async fn check_get(&mut self, context: &str) {
        let addresses = Vec::from_iter((0..4).map(|_| self.generate_address()));
        let items = self.store.get_items::<Value>(addresses.clone()).await.unwrap();
        assert_eq!(items.len(), addresses.len(), "{context}");
        for (address, item) in addresses.into_iter().zip(items) {
            assert_eq!(item.as_ref().map(|item| &item.value), self.model.items.get(&address), "{context}");
            if let Some(item) = item {
                self.versions.insert(address, (item.version, false));
            }
        }
    }

    async fn check_listing(&mut self, context: &str) {
        let prefix = self.generate_labels(0..2);
        let suffix = self.generate_labels(0..2);
        let depth = self.choose([0, 1, 2, 3, usize::MAX]);
        let limit = self.rng.usize(1..8);
        let listing = self.store.namespaces().prefix(&prefix).suffix(&suffix).depth(depth).limit(limit);
        let actual = collect_pages(limit, |cursor| listing.clone().after(cursor)).await;
        let expected = self.model.namespaces(&prefix, &suffix, depth);
        assert_eq!(Vec::from_iter(actual.iter().map(collect_labels)), expected, "{context}: {listing:?}");
    }

    async fn check_search(&mut self, mode: SearchMode, context: &str) {
        let prefix = self.generate_labels(0..2);
        let limit = self.rng.usize(1..12);
        let conditions = Vec::from_iter((0..self.rng.usize(..3)).map(|_| self.generate_condition()));
        let mut search = self.store.search(&prefix).limit(limit);
        for (keys, operator, operand) in &conditions {
            let comparison = json!({*operator: operand});
            let filter = if self.rng.bool() {
                json!({keys.join("."): comparison})
            } else {
                keys.iter().rfold(comparison, |inner, key| json!({*key: inner}))
            };
            search = search.filter(Filter::from(filter));
        }

        let matches = self.model.search(&prefix, &conditions).into_iter();
        let mut expected = Vec::from_iter(matches.map(|(address, value)| (address, value, None)));
        if mode == SearchMode::Semantic {
            let query = self.generate_text();
            expected.retain_mut(|(_, value, score)| {
                *score = value["text"].as_str().map(|text| compute_similarity(text, &query));
                score.is_some()
            });
            expected.sort_by(|left, right| right.2.partial_cmp(&left.2).unwrap());
            search = search.query(query);
        }

        let actual = collect_pages(limit, |cursor| search.clone().after(cursor)).await.into_iter();
        let actual =
            Vec::from_iter(actual.map(|item| ((collect_labels(&item.namespace), item.key), item.value, item.score)));
        assert_eq!(actual, expected, "{context}: {search:?}");
    }

    fn choose<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn generate_labels(&mut self, count: std::ops::Range<usize>) -> Labels {
        (0..self.rng.usize(count)).map(|_| self.choose(LABELS).to_owned()).collect()
    }

    /// Returns an existing address one time in three, and a random address otherwise.
    fn generate_address(&mut self) -> Address {
        if let Some(existing) = self.rng.choice(self.model.items.keys())
            && self.rng.u8(..3) == 0
        {
            return existing.clone();
        }
        (self.generate_labels(0..4), self.choose(KEYS).to_owned())
    }

    fn generate_text(&mut self) -> String {
        format!("text {}", self.rng.u8(..30))
    }

    fn generate_document(&mut self) -> Value {
        let mut document = self.generate_object(2);
        if self.rng.u8(..8) > 0 {
            document["text"] = self.generate_text().into();
        }
        document
    }

    fn generate_object(&mut self, depth: u8) -> Value {
        (0..self.rng.usize(..5)).map(|_| (self.choose(FIELDS), self.generate_value(depth))).collect()
    }

    fn generate_value(&mut self, depth: u8) -> Value {
        match self.rng.u8(..8) {
            0 | 1 if depth > 0 => self.generate_object(depth - 1),
            2 if depth > 0 => (0..self.rng.usize(..4)).map(|_| self.generate_value(0)).collect(),
            3 => self.choose([json!(null), json!(true), json!(false)]),
            _ => self.generate_comparable(),
        }
    }

    /// Returns a string or a number: the types that the ordering operators accept.
    fn generate_comparable(&mut self) -> Value {
        const MAX_EXACT_FLOAT: u64 = 1 << 53;
        match self.rng.u8(..4) {
            0 => self.choose(["", "1", "a", "B", "a\0\"", "é"]).into(),
            1 => self.choose([
                json!(MAX_EXACT_FLOAT),
                json!(MAX_EXACT_FLOAT + 1),
                json!(MAX_EXACT_FLOAT as f64),
                json!(u64::MAX),
                json!(i64::MIN),
            ]),
            _ => self.choose([json!(0), json!(-0.0), json!(1), json!(1.0), json!(1.25), json!(9), json!(10)]),
        }
    }

    fn generate_condition(&mut self) -> Condition {
        let keys = (0..self.choose([1, 1, 1, 2])).map(|_| self.choose(FIELDS)).collect();
        let operator = self.choose(["$eq", "$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$contains"]);
        let operand = match operator {
            "$eq" | "$ne" => self.generate_value(1),
            "$in" => (0..self.rng.usize(..6)).map(|_| self.generate_value(1)).collect(),
            _ => self.generate_comparable(),
        };
        (keys, operator, operand)
    }
}

/// Fetches every page by following the cursors. Asserts that only the last page has fewer than `limit` results, and
/// that only the first page can be empty.
async fn collect_pages<T, F>(limit: usize, fetch: impl Fn(Option<Cursor>) -> F) -> Vec<T>
where
    F: IntoFuture<Output = Result<Page<T>, StoreError>>,
{
    let mut results = Vec::new();
    let mut cursor = None;
    loop {
        let Page { items, next } = fetch(cursor).await.unwrap();
        let min_length = if next.is_some() { limit } else { usize::from(!results.is_empty()) };
        assert!((min_length..=limit).contains(&items.len()), "page has {} results, limit is {limit}", items.len());
        results.extend(items);
        cursor = next;
        if cursor.is_none() {
            return results;
        }
    }
}

fn collect_labels(namespace: &Namespace) -> Labels {
    namespace.labels().map(String::from).collect()
}

fn compute_similarity(left: &str, right: &str) -> f32 {
    let left = EMBEDDER.compute_vector(left);
    let right = EMBEDDER.compute_vector(right);
    left.iter().zip(&right).map(|(left, right)| left * right).sum::<f32>() / left.len() as f32
}
