//! How state is stored: values that round-trip exactly, the [`Changes`] that a step makes to them, and the
//! [`Document`] that results from applying those changes.

mod changes;
mod codec;
mod document;
mod error;
mod fingerprint;
mod limits;
mod list;

pub use changes::{Change, Changes, WriteKind};
pub use codec::{decode, decode_complete, encode, round_trip, scan::is_blank, to_json};
pub use document::Document;
pub use error::ValueError;
pub use fingerprint::{Volatile, fingerprint};
pub use limits::{MAX_DEPTH, MAX_VALUE_BYTES};
pub use list::{List, ListIter};
