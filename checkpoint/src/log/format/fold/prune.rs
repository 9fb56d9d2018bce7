//! Folds the start of a log so that no data of the pruned checkpoints remains.

use std::collections::BTreeSet;

use crate::{
    error::CheckpointError,
    ids::ThreadId,
    log::format::{
        checkpoint::{ChangeBase, CheckpointSource},
        entry::Entry,
        thread_state::{PreviousResult, ThreadState},
    },
    value::Changes,
};

impl ThreadState {
    /// Applies an `entry` that is being pruned.
    ///
    /// The result of the last finished run is retained for the next run to read. A state update may have been made to
    /// remove data, so the fields that it wrote are replaced in that result too.
    pub(in crate::log) fn apply_pruned(&mut self, thread: &ThreadId, entry: Entry) -> Result<(), CheckpointError> {
        let is_update = entry.as_root_checkpoint().is_some_and(|it| it.source == CheckpointSource::Update);
        let update_changes = match &entry {
            Entry::Checkpoint { changes, .. } if is_update => Some(changes.clone()),
            _ => None,
        };
        let previous_document = is_update.then(|| self.root.values.document.clone());
        self.apply(thread, entry)?;
        let (Some(changes), Some(previous_document)) = (update_changes, previous_document) else { return Ok(()) };
        let PreviousResult::Earlier(result) = &mut self.previous_result else { return Ok(()) };
        let values = &self.root.values;
        if result.state_version != values.state_version {
            return Ok(());
        }
        let fields: BTreeSet<_> = Changes::read(&changes).flatten().map(|(field, _)| field).collect();
        for field in fields {
            // The first checkpoint after a change of the state type sets every field, also the unchanged ones.
            if previous_document.encoded(field) != values.document.encoded(field) {
                result.document.copy_field(&values.document, field);
            }
        }
        Ok(())
    }

    /// Applies `entry`, the oldest root checkpoint that is retained, and removes its changes.
    ///
    /// Afterwards, applying `entry` to this state gives the state at that checkpoint. The state before the checkpoint
    /// must not be stored, because it contains the values that the checkpoint replaced.
    pub(in crate::log) fn absorb_checkpoint(
        &mut self,
        thread: &ThreadId,
        entry: &mut Entry,
    ) -> Result<(), CheckpointError> {
        // If `entry` is an update that ends an unfinished run, the result is still that of an earlier run.
        let was_finished = self.root.is_finished();
        self.apply_pruned(thread, entry.clone())?;
        if was_finished && self.root.is_finished() && matches!(self.previous_result, PreviousResult::Earlier(_)) {
            self.previous_result = PreviousResult::Current;
        }
        if let Some(checkpoint) = &mut self.root.checkpoint {
            // `entry` has the same tasks, whose payloads may be large.
            checkpoint.next_tasks.clear();
        }
        if let Entry::Checkpoint { base, changes, exports, .. } = entry {
            *base = ChangeBase::LastCheckpoint;
            changes.clear();
            exports.clear();
        }
        Ok(())
    }
}
