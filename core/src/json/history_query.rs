//! The filters of a history request.

use serde::Deserialize;

use crate::{CheckpointId, CheckpointSource, JsonMap};

/// The filters of a [`History`](crate::History), in a form that can be deserialized from a request. The default value
/// selects all checkpoints.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HistoryQuery {
    /// Selects only checkpoints older than this one.
    pub before: Option<CheckpointId>,
    /// The maximum number of checkpoints.
    pub limit: Option<usize>,
    /// Selects only checkpoints with this source.
    pub source: Option<CheckpointSource>,
    /// Selects only checkpoints of runs whose metadata contains these entries.
    pub metadata: JsonMap,
}
