//! Paginated listing of namespaces.

use futures_util::future::BoxFuture;

use crate::backend::next_namespace;
use crate::error::Result;
use crate::page::{CursorKind, PageBudget};
use crate::{Cursor, Namespace, Page, StoreHandle};

impl StoreHandle {
    /// Builds a listing of the namespaces that contain items.
    pub fn namespaces(&self) -> Namespaces {
        Namespaces::new(self)
    }
}

/// A listing that executes when awaited, and returns a sorted [`Page`] of namespaces. Created by
/// [`StoreHandle::namespaces`].
///
/// ```
/// use superstep_store::{MemoryStore, StoreHandle};
///
/// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
/// let store = StoreHandle::new(MemoryStore::new());
/// store.put(["users", "u1", "facts"], "k", 1).await?;
/// store.put(["users", "u1", "notes"], "k", 1).await?;
/// store.put(["users", "u2", "notes"], "k", 1).await?;
///
/// assert_eq!(store.namespaces().prefix(["users"]).depth(2).await?.items, [["users", "u1"], ["users", "u2"]]);
/// assert_eq!(store.namespaces().suffix(["facts"]).await?.items, [["users", "u1", "facts"]]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is listed until this is awaited"]
pub struct Namespaces {
    store: StoreHandle,
    prefix: Namespace,
    suffix: Namespace,
    depth: usize,
    limit: usize,
    after: Option<Cursor>,
}

impl Namespaces {
    pub(crate) fn new(store: &StoreHandle) -> Self {
        Self {
            store: store.clone(),
            prefix: Namespace::ROOT,
            suffix: Namespace::ROOT,
            depth: usize::MAX,
            limit: 100,
            after: None,
        }
    }

    /// Lists only the namespaces that start with the labels of `prefix`.
    pub fn prefix(self, prefix: impl Into<Namespace>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Lists only the namespaces that end with the labels of `suffix`.
    pub fn suffix(self, suffix: impl Into<Namespace>) -> Self {
        Self { suffix: suffix.into(), ..self }
    }

    /// Truncates each matching namespace to its first `depth` labels, and removes duplicates.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Sets the maximum number of namespaces on the page. The default is 100.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Removes the limit, so that one page contains every matching namespace.
    pub fn all(self) -> Self {
        self.limit(usize::MAX)
    }

    /// Continues from `cursor`, the [`next`](Page::next) of the previous page. `None` starts at the first namespace.
    pub fn after(self, cursor: impl Into<Option<Cursor>>) -> Self {
        Self { after: cursor.into(), ..self }
    }

    async fn execute(self) -> Result<Page<Namespace>> {
        let scope = self.store.scope();
        let mut budget = PageBudget::new(self.limit)?;
        let mut range = self.prefix.clone().with_prefix(scope).subtree_range()?;
        match self.after.as_ref().map(|cursor| cursor.decode(scope, &range)).transpose()? {
            Some((CursorKind::Namespace, start)) => range.start = start,
            Some(_) => return Err(Cursor::mismatch_error()),
            None => {}
        }

        // Each namespace is paired with the path at which a listing continues after it.
        let mut results: Vec<(Namespace, String)> = Vec::new();
        while results.len() < budget.target_count && range.start < range.end {
            let paths = self.store.backend().namespaces(&range, budget.fetch_size).await?;
            for path in &paths {
                if *path < range.start {
                    continue;
                }
                range.start = next_namespace(path);
                let (mut namespace, _) = Namespace::parse_path(path, scope)?;
                if namespace.ends_with(&self.suffix) {
                    namespace.truncate(self.depth);
                    if namespace.labels().count() == self.depth {
                        // Skip the descendants, which would all truncate to this same namespace.
                        range.start = namespace.clone().with_prefix(scope).subtree_range()?.end;
                    }
                    results.push((namespace, range.start.clone()));
                }
            }
            if paths.len() < budget.fetch_size {
                break;
            }
            // A larger fetch saves round trips when `suffix` rejects most namespaces. It is wasted when `depth` skips
            // them instead.
            if self.suffix != Namespace::ROOT {
                budget.grow_fetch_size();
            }
        }

        let next =
            budget.truncate_to_limit(&mut results).map(|(_, start)| Cursor::new(CursorKind::Namespace, start, scope));
        Ok(Page { items: results.into_iter().map(|(namespace, _)| namespace).collect(), next })
    }
}

impl IntoFuture for Namespaces {
    type Output = Result<Page<Namespace>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.execute())
    }
}
