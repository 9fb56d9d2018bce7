//! The parameter and return types of the [`Store`](super::Store) trait.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Filter, Ttl, Version};

/// The stored form of an item.
#[derive(Clone, Debug)]
pub struct Record {
    /// The value as JSON text. A backend must return it byte for byte.
    pub json: Arc<str>,
    /// The version assigned by the last put.
    pub version: Version,
    /// The time of the put that created the record.
    pub created_at: i64,
    /// The time of the last put.
    pub updated_at: i64,
    /// The time of the last put or renewal, plus `ttl`. `None` if the record never expires.
    pub expires_at: Option<i64>,
    /// The TTL assigned by the last put.
    pub ttl: Option<Ttl>,
}

impl Record {
    /// Returns `true` if the record has not expired at the timestamp `now`.
    pub fn is_live(&self, now: i64) -> bool {
        self.expires_at.is_none_or(|expiry| expiry > now)
    }
}

/// A change to the record at one path, with its precondition.
#[derive(Clone, Debug)]
pub struct Write {
    /// The path of the record to change.
    pub path: String,
    /// The precondition on the current record. It is [`Expect::Any`] for every change other than a put or a delete.
    pub expect: Expect,
    /// The change to apply.
    pub change: Change,
}

/// The precondition that a [`Write`] places on the current record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// No precondition.
    Any,
    /// The record must be absent.
    Absent,
    /// The record must exist and have this version.
    Version(Version),
}

impl Expect {
    /// Returns `true` if the precondition holds. `current` is the record's version, or `None` if the record is absent.
    pub fn is_met_by(self, current: Option<Version>) -> bool {
        match self {
            Self::Any => true,
            Self::Absent => current.is_none(),
            Self::Version(version) => current == Some(version),
        }
    }
}

/// The operation that a [`Write`] performs.
#[derive(Clone, Debug)]
pub enum Change {
    /// Creates the record, or replaces the record and its vector. Only `created_at` is preserved.
    Put {
        /// The new value.
        json: Arc<str>,
        /// The new version.
        version: Version,
        /// The new TTL, counted from the time of this write.
        ttl: Option<Ttl>,
        /// The new vector, normalized to unit length.
        vector: Option<Arc<[f32]>>,
    },
    /// Removes the record if it exists.
    Delete,
    /// Restarts the record's TTL if the record exists and has this version. Otherwise does nothing.
    Renew(Version),
    /// Replaces the record's vector if the record exists and has this version. Otherwise does nothing.
    Embed(Version, Option<Arc<[f32]>>),
}

/// The result of [`Store::write`](super::Store::write).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every write was applied.
    Applied,
    /// No write was applied. Contains the index of the first write whose precondition was not met.
    Conflict(usize),
}

/// The records that a search selects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// The range of paths to scan. `range.start` is never greater than `range.end`.
    pub range: Range<String>,
    /// The search's filter. As an optimization, a backend may omit records that fail [`Filter::matches`], or the
    /// cheaper substring test of [`Filter::fragments`]. Doing so is optional: the handle filters the returned records
    /// itself, and requests more if too few match.
    pub filter: Filter,
    /// The maximum number of records to return, from 1 to `i32::MAX`.
    pub limit: usize,
}

/// The query vector and pagination position of a semantic search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The query vector, normalized to unit length.
    pub vector: Arc<[f32]>,
    /// The score and path of the last hit on the previous page. Only hits that rank after it are returned.
    pub after: Option<(f32, String)>,
}

/// A record returned by [`Store::nearest`](super::Store::nearest).
#[derive(Clone, Debug)]
pub struct Hit {
    /// The dot product of the record's vector and the query vector.
    pub score: f32,
    /// The record's path.
    pub path: String,
    /// The record.
    pub record: Record,
}

/// The embedding model and dimension count of a set of vectors. Only vectors in the same space can be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VectorSpace {
    /// The name returned by [`Embedder::model`](crate::Embedder::model).
    pub model: String,
    /// The number of components of each vector.
    pub dimensions: usize,
}

impl fmt::Display for VectorSpace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` ({} dimensions)", self.model, self.dimensions)
    }
}
