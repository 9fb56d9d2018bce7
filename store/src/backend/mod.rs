//! The interface that a storage backend implements. Applications use [`StoreHandle`](crate::StoreHandle) instead.
//!
//! A backend is an ordered map from *paths* to [`Record`]s. A path encodes an item's namespace and key as a string of
//! at most 2,048 bytes that contains no NUL. Paths are ordered by their bytes.
//!
//! Timestamps are microseconds since the Unix epoch, read from the backend's own clock. A record whose `expires_at` is
//! at or before the current time is *expired*, and every method except [`Store::sweep`] treats it as absent.
//!
//! Types that a backend must handle in full, such as [`Write`] and [`Change`], are deliberately exhaustive: adding a
//! field or variant has to break a backend's build instead of being ignored.

mod ranking;
mod types;

use std::fmt;
use std::ops::Range;

use async_trait::async_trait;

pub use self::ranking::{Ranking, vector_bytes};
pub use self::types::{Change, Expect, Hit, Outcome, Probe, Record, Scan, VectorSpace, Write};
use crate::StoreError;
pub use crate::namespace::{all_paths, next_namespace};

/// A database that stores items. The [module documentation](self) defines paths, timestamps and expiry.
///
/// # Errors
///
/// Every method returns [`StoreError::Unavailable`] if the database cannot be reached, and [`StoreError::Backend`] if
/// it rejects the call or contains damaged data.
#[async_trait]
pub trait Store: fmt::Debug + Send + Sync + 'static {
    /// Returns the record at each of `paths`, in the same order, with `None` for an absent record.
    async fn read(&self, paths: &[String]) -> Result<Vec<Option<Record>>, StoreError>;

    /// Applies `writes` atomically: all of them, or none if any [`Write::expect`] is not met.
    ///
    /// `writes` is sorted by path, and no path occurs twice.
    async fn write(&self, writes: &[Write]) -> Result<Outcome, StoreError>;

    /// Returns the first `scan.limit` records that `scan` selects, with their paths, in path order. Returns fewer only
    /// if no more records match.
    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Record)>, StoreError>;

    /// Like [`scan`](Self::scan), but considers only records that have a vector, and orders them by descending dot
    /// product with `probe.vector`, then by path.
    ///
    /// A backend whose database cannot rank vectors can use [`Ranking`].
    async fn nearest(&self, scan: &Scan, probe: &Probe) -> Result<Vec<Hit>, StoreError>;

    /// Returns one path from each of the first `limit` namespaces in `range`, in path order. Use [`next_namespace`] to
    /// skip the remaining paths of a namespace.
    async fn namespaces(&self, range: &Range<String>, limit: usize) -> Result<Vec<String>, StoreError>;

    /// Removes every record in `range`, and returns the number of removed records that had not expired.
    async fn clear(&self, range: &Range<String>) -> Result<usize, StoreError>;

    /// Removes up to `limit` expired records, and returns the number removed.
    async fn sweep(&self, limit: usize) -> Result<usize, StoreError>;

    /// Returns the vector space of the stored vectors, or `None` if it has not been initialized.
    async fn vector_space(&self) -> Result<Option<VectorSpace>, StoreError>;

    /// Stores `space` unless a vector space is already set, and returns the stored vector space.
    async fn init_vector_space(&self, space: &VectorSpace) -> Result<VectorSpace, StoreError>;

    /// Removes every stored vector, and resets the vector space to `None`.
    async fn drop_vectors(&self) -> Result<(), StoreError>;
}

/// Returns the local system time in microseconds since the Unix epoch, for a backend that has no server clock.
pub fn now() -> i64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    i64::try_from(elapsed.as_micros()).unwrap_or(i64::MAX)
}
