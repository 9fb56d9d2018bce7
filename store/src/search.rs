//! Searches for items, in path order or by semantic similarity.

use std::marker::PhantomData;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::backend::{Probe, Record, Scan};
use crate::error::{Result, StoreError};
use crate::handle::build_renewal;
use crate::namespace::next_path;
use crate::page::{CursorKind, PageBudget};
use crate::{Cursor, Filter, Item, Namespace, Page, StoreHandle};

impl StoreHandle {
    /// Builds a search of the items in the namespace `prefix` and in its descendants.
    pub fn search(&self, prefix: impl Into<Namespace>) -> Search {
        Search::new(self, prefix.into())
    }
}

/// A search that executes when awaited, and returns a [`Page`] of [`Item`]s. Created by [`StoreHandle::search`].
///
/// Items are ordered by namespace, label by label, and then by key. Labels and keys are compared by their bytes. With a
/// [query](Self::query), items are ordered by descending score first.
///
/// ```
/// use superstep_store::{MemoryStore, StoreHandle};
///
/// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
/// let store = StoreHandle::new(MemoryStore::new());
/// store.batch().put(["n"], "a", 1).put(["n"], "b", 2).put(["n", "below"], "a", 3).await?;
///
/// let first = store.search(["n"]).of::<u32>().limit(2).await?;
/// assert_eq!([first[0].value, first[1].value], [1, 2]);
///
/// let second = store.search(["n"]).of::<u32>().limit(2).after(first.next).await?;
/// assert_eq!((second[0].value, second.next), (3, None));
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Awaiting a search returns [`StoreError::Invalid`] for an invalid filter, a limit of 0, a blank query or a cursor
/// from a different search. With a query, it can also return [`StoreError::NoSemanticSearch`],
/// [`StoreError::Embedding`] or [`StoreError::WrongModel`].
#[derive(Clone, Debug)]
#[must_use = "nothing is searched until this is awaited"]
pub struct Search<T = Value> {
    request: SearchRequest,
    value: PhantomData<fn() -> T>,
}

/// The parameters of a [`Search`] that do not depend on the value type, so that the search code is compiled once.
#[derive(Clone, Debug)]
struct SearchRequest {
    store: StoreHandle,
    prefix: Namespace,
    filter: Filter,
    query: Option<String>,
    limit: usize,
    after: Option<Cursor>,
}

/// A matching record whose value has not been deserialized yet.
struct SearchResult {
    path: String,
    record: Record,
    score: Option<f32>,
}

impl Search {
    pub(crate) fn new(store: &StoreHandle, prefix: Namespace) -> Self {
        let request =
            SearchRequest { store: store.clone(), prefix, filter: Filter::new(), query: None, limit: 10, after: None };
        Self { request, value: PhantomData }
    }
}

impl<T> Search<T> {
    /// Returns only the items that match `filter`, which is a [`Filter`] or its JSON form. If this is called several
    /// times, an item must match every filter.
    pub fn filter(mut self, filter: impl Into<Filter>) -> Self {
        self.request.filter = self.request.filter.and(filter);
        self
    }

    /// Ranks items by semantic similarity to `text`, and omits items that have no vector.
    ///
    /// The handle must have an [index](StoreHandle::with_index).
    pub fn query(mut self, text: impl Into<String>) -> Self {
        self.request.query = Some(text.into());
        self
    }

    /// Sets the maximum number of items on the page. The default is 10.
    pub fn limit(mut self, limit: usize) -> Self {
        self.request.limit = limit;
        self
    }

    /// Removes the limit, so that one page contains every matching item.
    pub fn all(self) -> Self {
        self.limit(usize::MAX)
    }

    /// Continues from `cursor`, the [`next`](Page::next) of the previous page. `None` starts at the first item.
    pub fn after(mut self, cursor: impl Into<Option<Cursor>>) -> Self {
        self.request.after = cursor.into();
        self
    }

    /// Deserializes the values as `U`. A value of another type fails the search with [`StoreError::WrongType`].
    pub fn of<U: DeserializeOwned>(self) -> Search<U> {
        Search { request: self.request, value: PhantomData }
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for Search<T> {
    type Output = Result<Page<Item<T>>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let store = self.request.store.clone();
            let Page { items, next } = self.request.execute().await?;
            let decode = |SearchResult { path, record, score }| {
                // Floating-point rounding can put the dot product of two unit vectors slightly outside -1 to 1.
                let score = score.map(|score: f32| score.clamp(-1.0, 1.0));
                Ok(Item { score, ..Item::decode(&path, &record, store.scope())? })
            };
            Ok(Page { items: items.into_iter().map(decode).collect::<Result<_>>()?, next })
        })
    }
}

impl SearchRequest {
    async fn execute(self) -> Result<Page<SearchResult>> {
        let Self { store, prefix, filter, query, limit, after } = self;
        filter.validate()?;
        let mut budget = PageBudget::new(limit)?;
        let mut scan =
            Scan { range: prefix.with_prefix(store.scope()).subtree_range()?, filter, limit: budget.fetch_size };
        let after = after.map(|cursor| cursor.decode(store.scope(), &scan.range)).transpose()?;

        let mut items = match (query, after) {
            (None, None) => search_in_path_order(&store, scan, &mut budget).await?,
            (None, Some((CursorKind::Item, path))) => {
                scan.range.start = next_path(&path);
                search_in_path_order(&store, scan, &mut budget).await?
            }
            (Some(query), None) => search_semantic(&store, scan, &budget, &query, None).await?,
            (Some(query), Some((CursorKind::Hit(score), path))) => {
                search_semantic(&store, scan, &budget, &query, Some((f32::from_bits(score), path))).await?
            }
            _ => return Err(Cursor::mismatch_error()),
        };

        let next = budget.truncate_to_limit(&mut items).map(|last| {
            let kind = last.score.map_or(CursorKind::Item, |score| CursorKind::Hit(score.to_bits()));
            Cursor::new(kind, &last.path, store.scope())
        });
        store.apply_renewals(items.iter().filter_map(|item| build_renewal(&item.path, &item.record)).collect()).await?;
        Ok(Page { items, next })
    }
}

/// Scans in path order until `budget.target_count` records match the filter or the range is exhausted.
async fn search_in_path_order(
    store: &StoreHandle,
    mut scan: Scan,
    budget: &mut PageBudget,
) -> Result<Vec<SearchResult>> {
    let mut results = Vec::new();
    loop {
        let records = store.backend().scan(&scan).await?;
        let next_start = match records.last() {
            Some((path, _)) if records.len() >= scan.limit => Some(next_path(path)),
            _ => None,
        };
        for (path, record) in records {
            if scan.filter.matches(&record.json)? {
                results.push(SearchResult { path, record, score: None });
                if results.len() == budget.target_count {
                    return Ok(results);
                }
            }
        }
        let Some(next_start) = next_start else { return Ok(results) };
        budget.grow_fetch_size();
        scan.range.start = next_start;
        scan.limit = budget.fetch_size;
    }
}

/// Requests increasingly many nearest neighbours of `query` until `budget.target_count` of them match the filter or the
/// backend has no more. `after` is the score and path of the previous page's last hit.
async fn search_semantic(
    store: &StoreHandle,
    mut scan: Scan,
    budget: &PageBudget,
    query: &str,
    after: Option<(f32, String)>,
) -> Result<Vec<SearchResult>> {
    const MAX_LIMIT: usize = i32::MAX as usize;
    let index = store.require_index()?;
    if query.trim().is_empty() {
        return Err(StoreError::invalid("`query` is blank; omit it to list items in path order"));
    }
    let probe = Probe { vector: index.embed_query(store.backend(), query).await?, after };
    scan.limit = budget.target_count.min(MAX_LIMIT);
    // Each attempt discards the previous results, because an approximate search with a larger limit may find better
    // hits that the smaller one missed.
    loop {
        let hits = store.backend().nearest(&scan, &probe).await?;
        let is_exhausted = hits.len() < scan.limit || scan.limit == MAX_LIMIT;
        let mut results = Vec::new();
        for hit in hits {
            if results.len() < budget.target_count && scan.filter.matches(&hit.record.json)? {
                results.push(SearchResult { path: hit.path, record: hit.record, score: Some(hit.score) });
            }
        }
        if is_exhausted || results.len() == budget.target_count {
            return Ok(results);
        }
        scan.limit = scan.limit.saturating_mul(8).min(MAX_LIMIT);
    }
}
