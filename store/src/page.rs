//! Pagination: pages, cursors and fetch sizes.

use std::fmt;
use std::ops::{Deref, Range};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::Namespace;
use crate::error::{Result, StoreError};

/// One page of results, with a cursor to the next page. It dereferences to a slice of the results, and can be iterated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// The results, in order.
    #[serde(rename = "items")]
    pub items: Vec<T>,
    /// The cursor of the next page, or `None` if this is the last page.
    #[serde(rename = "next")]
    pub next: Option<Cursor>,
}

impl<T> Deref for Page<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Page<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Page<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

/// A position in an ordered list of results. It remains valid while items are added and removed.
///
/// A cursor is URL-safe text. It is safe to accept one from a client: a modified cursor cannot extend a search beyond
/// its namespace prefix or the handle's scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursor(String);

/// The kind of request that a cursor continues. Clients hold these serialized names, so they must not change.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum CursorKind {
    /// A search in path order.
    #[serde(rename = "Item")]
    Item,
    /// A semantic search. Contains the bits of the last hit's `f32` score.
    #[serde(rename = "Hit")]
    Hit(u32),
    /// A namespace listing.
    #[serde(rename = "Namespace")]
    Namespace,
}

impl Cursor {
    /// Encodes `kind` and `path`. The `scope` prefix is stripped, so that a cursor does not reveal the handle's scope.
    pub(crate) fn new(kind: CursorKind, path: &str, scope: &Namespace) -> Self {
        let path = path.strip_prefix(scope.as_prefix()).unwrap_or(path);
        Self(URL_SAFE_NO_PAD.encode(serde_json::json!([kind, path]).to_string()))
    }

    /// Returns the cursor's kind and full path. Rejects a malformed cursor, and one whose path is outside `range`.
    pub(crate) fn decode(&self, scope: &Namespace, range: &Range<String>) -> Result<(CursorKind, String)> {
        let json = URL_SAFE_NO_PAD.decode(&self.0).map_err(|_| Self::mismatch_error())?;
        let (kind, path): (CursorKind, String) = serde_json::from_slice(&json).map_err(|_| Self::mismatch_error())?;
        let path = [scope.as_prefix(), &path].concat();
        if range.contains(&path) && !path.contains('\0') { Ok((kind, path)) } else { Err(Self::mismatch_error()) }
    }

    pub(crate) fn mismatch_error() -> StoreError {
        StoreError::invalid("the cursor does not belong to this request; pass the `next` cursor of the previous page")
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl From<String> for Cursor {
    fn from(text: String) -> Self {
        Self(text)
    }
}

/// The number of results that a page needs, and the number of records to request from the backend in one call.
#[derive(Debug)]
pub(crate) struct PageBudget {
    /// The page limit plus one. The extra result shows whether there is a next page.
    pub(crate) target_count: usize,
    /// The limit of the next backend call. It grows while the calls yield too few matches.
    pub(crate) fetch_size: usize,
}

impl PageBudget {
    const MAX_FETCH_SIZE: usize = 4096;

    pub(crate) fn new(limit: usize) -> Result<Self> {
        if limit == 0 {
            return Err(StoreError::invalid("a limit of 0 is invalid; pass at least 1, or use `all()` for no limit"));
        }
        let target_count = limit.saturating_add(1);
        Ok(Self { target_count, fetch_size: target_count.min(Self::MAX_FETCH_SIZE) })
    }

    pub(crate) fn grow_fetch_size(&mut self) {
        self.fetch_size = (self.fetch_size * 8).min(Self::MAX_FETCH_SIZE);
    }

    /// Truncates `results` to the page limit. If there is a next page, returns the last result on this page.
    pub(crate) fn truncate_to_limit<'a, T>(&self, results: &'a mut Vec<T>) -> Option<&'a T> {
        if results.len() < self.target_count {
            return None;
        }
        results.truncate(self.target_count - 1);
        results.last()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn next_page_exists_only_if_results_exceed_the_limit() {
        let cases =
            [(2, 0, 0, None), (2, 2, 2, None), (2, 3, 2, Some(2)), (2, 9, 2, Some(2)), (usize::MAX, 3, 3, None)];
        for (limit, result_count, expected_length, expected_last) in cases {
            let mut results = Vec::from_iter(1..=result_count);
            let last = PageBudget::new(limit).unwrap().truncate_to_limit(&mut results).copied();
            assert_eq!(
                (results.len(), last),
                (expected_length, expected_last),
                "limit {limit}, {result_count} results"
            );
        }
    }
}
