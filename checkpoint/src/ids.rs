//! The ids of threads, claims, interrupts and checkpoints.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::SmolStr;
use uuid::Uuid;

/// The id of a thread. It can be any text, and is compared byte for byte.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ThreadId(SmolStr);

impl ThreadId {
    /// The maximum length of an id that a run accepts, in bytes. Databases limit the size of an indexed key.
    pub const MAX_LEN: usize = 1024;

    /// Returns the id as a string slice.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for ThreadId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for ThreadId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl From<&String> for ThreadId {
    fn from(id: &String) -> Self {
        Self(id.into())
    }
}

impl From<&ThreadId> for ThreadId {
    fn from(id: &ThreadId) -> Self {
        id.clone()
    }
}

impl From<Uuid> for ThreadId {
    fn from(id: Uuid) -> Self {
        id.to_string().into()
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

macro_rules! define_random_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub [u8; 16]);

        impl $name {
            /// Generates a new random id.
            pub fn random() -> Self {
                Self(Uuid::new_v4().into_bytes())
            }
        }
    };
}

define_random_id! {
    /// A random id that a thread gets when it is created. It distinguishes the thread from a deleted or expired one
    /// that had the same [`ThreadId`].
    Life
}

define_random_id! {
    /// The random id of one claim on a thread. It distinguishes the run that holds the claim from every other run.
    ClaimId
}

/// The id of an interrupt. It is the same in every process, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InterruptId(Uuid);

impl From<Uuid> for InterruptId {
    fn from(id: Uuid) -> Self {
        Self(id)
    }
}

impl FromStr for InterruptId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        text.parse().map(Self).map_err(|_| InvalidId { text: text.into(), kind: "an interrupt" })
    }
}

impl fmt::Display for InterruptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The id of a checkpoint within its thread. Later checkpoints have greater ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CheckpointId {
    /// The number of the record that contains the checkpoint, so that a lookup needs one backend read.
    pub(crate) record: u64,
    /// The checkpoint's sequence number among the checkpoints of its graph, starting at 1.
    pub(crate) number: u64,
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.number, self.record)
    }
}

impl FromStr for CheckpointId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        if let Some((number, record)) = text.split_once('-')
            && let Ok(number) = number.parse()
            && let Ok(record) = record.parse()
        {
            return Ok(Self { record, number });
        }
        Err(InvalidId { text: text.into(), kind: "a checkpoint" })
    }
}

impl Serialize for CheckpointId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            (self.record, self.number).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for CheckpointId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(|(record, number)| Self { record, number })
        }
    }
}

/// The error of parsing text that is not a valid [`CheckpointId`] or [`InterruptId`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{text}` is not {kind} id")]
pub struct InvalidId {
    text: String,
    kind: &'static str,
}
