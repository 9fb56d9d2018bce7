//! The modes that select which events a stream yields.

use std::ops::BitOr;

use serde::{Deserialize, Serialize};

/// A category of [`Event`](crate::Event) to stream. Pass one mode, an array of modes, or several combined with `|`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StreamMode {
    /// The complete state after each step.
    Values,
    /// The updates that each task returned.
    Updates,
    /// The chunks of model replies, as they arrive.
    Messages,
    /// The values that nodes write to their [`StreamWriter`](crate::StreamWriter).
    Custom,
    /// The start and the end of each task.
    Tasks,
    /// Each checkpoint, after it is saved.
    Checkpoints,
}

/// A set of [`StreamMode`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamModes(u8);

impl StreamModes {
    /// The set of all modes.
    pub const ALL: Self = Self(u8::MAX);

    /// Returns `true` if the set contains `mode`.
    #[inline]
    pub fn contains(self, mode: StreamMode) -> bool {
        self.0 & Self::from(mode).0 != 0
    }
}

impl From<StreamMode> for StreamModes {
    #[inline]
    fn from(mode: StreamMode) -> Self {
        Self(1 << mode as u8)
    }
}

impl<const N: usize> From<[StreamMode; N]> for StreamModes {
    fn from(modes: [StreamMode; N]) -> Self {
        modes.into_iter().collect()
    }
}

impl FromIterator<StreamMode> for StreamModes {
    fn from_iter<I: IntoIterator<Item = StreamMode>>(modes: I) -> Self {
        modes.into_iter().fold(Self::default(), BitOr::bitor)
    }
}

impl<M: Into<StreamModes>> BitOr<M> for StreamModes {
    type Output = Self;

    fn bitor(self, other: M) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<M: Into<StreamModes>> BitOr<M> for StreamMode {
    type Output = StreamModes;

    fn bitor(self, other: M) -> StreamModes {
        StreamModes::from(self) | other
    }
}
