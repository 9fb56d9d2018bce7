//! Reading a thread without running it.

mod history;
mod snapshot;
mod snapshot_reader;

use std::sync::Arc;

pub use history::History;
pub use snapshot::{RunInfo, StateSnapshot, TaskSnapshot};
use superstep_checkpoint::{
    ThreadId,
    log::{CachedState, InputCheckpoint, Journal},
};

use crate::{
    Error, Graph, Result, RunnableConfig, State,
    stored_state::{decode_state, take_latest_state},
};

impl<S: State, C, I, O> Graph<S, C, I, O> {
    /// Returns a snapshot of the thread at its latest checkpoint, or at the
    /// [checkpoint that `config` names](RunnableConfig::with_checkpoint_id). Returns `None` if the thread does not exist.
    ///
    /// It does not wait for a run that holds the thread.
    ///
    /// # Errors
    ///
    /// If the thread cannot be read, cannot be decoded as an `S`, or does not have that checkpoint.
    pub async fn get_state(&self, config: impl Into<RunnableConfig>) -> Result<Option<StateSnapshot<S>>> {
        let config = self.bound.clone().merge(config.into());
        let (journal, thread) = self.locate_thread("get_state", &config)?;
        let mut loaded = journal.load_thread(&thread).await?;
        let Some(latest_id) = loaded.state.root.checkpoint.as_ref().map(|checkpoint| checkpoint.id) else {
            return Ok(None);
        };
        if let Some(checkpoint) = config.checkpoint_id().filter(|&id| id != latest_id) {
            let thread_state = journal.load_state_at(&thread, checkpoint, InputCheckpoint::Include).await?;
            let thread_state =
                thread_state.ok_or_else(|| Error::UnknownCheckpoint { thread: thread.clone(), checkpoint })?;
            let state = decode_state(&thread, &thread_state.root.values)?;
            return StateSnapshot::from_thread(&thread, thread_state, &state, None);
        }
        let state: Arc<S> = take_latest_state(&thread, &mut loaded)?;
        let snapshot = StateSnapshot::from_thread(&thread, loaded.state.clone(), &state, loaded.status);
        loaded.cached_state = Some(CachedState { state, unapplied_changes: Vec::new() });
        journal.cache_thread(&thread, loaded);
        snapshot
    }

    /// Returns the checkpoints of all branches of the thread, newest first. If `config` names a checkpoint, the history
    /// starts there.
    pub fn get_state_history(&self, config: impl Into<RunnableConfig>) -> History<S> {
        let config = self.bound.clone().merge(config.into());
        History::new(self.locate_thread("get_state_history", &config), config.checkpoint_id())
    }

    fn locate_thread(&self, method: &'static str, config: &RunnableConfig) -> Result<(Arc<Journal>, ThreadId)> {
        let journal = self.compiled.journal.clone().ok_or(Error::NoCheckpointer(method))?;
        Ok((journal, config.require_thread_id()?.clone()))
    }
}
