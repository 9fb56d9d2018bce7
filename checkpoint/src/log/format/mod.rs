//! Every type that a record stores, and the fold of entries into a [`ThreadState`].
//!
//! Struct fields are stored by position, and enum variants by the name in their `#[serde(rename)]` attribute. Rust
//! names may change freely. Any other change to these types needs a new [`FORMAT_VERSION`], and the tests in `golden`
//! fail on it.
//!
//! A format adds a field at the end of its struct, with `#[serde(default)]`: the shorter array of an earlier format then
//! decodes with that default. Never use `skip_serializing_if`, which would shift the positions of the later fields.

mod checkpoint;
mod entry;
mod fold;
#[cfg(test)]
mod golden;
mod graph_state;
mod limits;
mod record;
mod run;
mod task;
#[cfg(test)]
pub(super) mod test_entries;
mod thread_state;

pub use checkpoint::{ChangeBase, Checkpoint, CheckpointSource, JoinProgress, PlannedTask};
pub use entry::Entry;
pub use graph_state::{GraphState, OpenInterrupt, StoredValues, TaskProgress};
pub(super) use limits::MAX_COUNT;
pub use record::{FORMAT_VERSION, decode_metadata};
pub(super) use record::{RecordBuilder, decode_entries};
pub use run::{RunRecord, RunStart};
pub use task::{PathSegment, StoredInterrupt, SupersededPayload, TaskAddress};
pub use thread_state::{ForkBase, IdempotentCall, SubgraphMemory, ThreadState};
