//! Decodes the stored fields of a graph into the user's state type.

use std::sync::Arc;

use superstep_checkpoint::{
    BoxError, ThreadId,
    log::{CachedState, LoadedThread, StoredValues},
};

use crate::{Error, Result, State, catch_panic::catch_panic};

/// Decodes `values` as an `S`.
pub(crate) fn decode_state<S: State>(thread: &ThreadId, values: &StoredValues) -> Result<Arc<S>> {
    let state =
        catch_panic(|| S::load(&values.document, values.state_version)).map_err(to_stored_state_error(thread))?;
    Ok(Arc::new(state))
}

/// Returns the state at the thread's latest checkpoint. It reuses the cached state if possible, and otherwise decodes.
///
/// The cached state is moved out of `loaded`, so that the caller can update it without a copy.
pub(crate) fn take_latest_state<S: State>(thread: &ThreadId, loaded: &mut LoadedThread) -> Result<Arc<S>> {
    let root = &loaded.state.root;
    if root.checkpoint.is_none() {
        return Ok(Arc::default());
    }
    if let Some(cached) = loaded.cached_state.take()
        && let Some(state) = refresh_cached_state(cached, &root.values)
    {
        return Ok(state);
    }
    decode_state(thread, &root.values)
}

/// Applies the changes that other processes made after the state was cached. Returns `None` if they do not apply.
fn refresh_cached_state<S: State>(cached: CachedState, latest_values: &StoredValues) -> Option<Arc<S>> {
    let CachedState { state, unapplied_changes } = cached;
    let mut state = state.downcast::<S>().ok()?;
    if !S::TRANSIENT.is_empty() {
        Arc::make_mut(&mut state).reset_transient();
    }
    if unapplied_changes.is_empty() {
        return Some(state);
    }
    if !has_same_schema::<S>(latest_values) {
        return None;
    }
    let unique_state = Arc::make_mut(&mut state);
    let replay_changes = || Ok::<_, BoxError>(unapplied_changes.iter().all(|changes| unique_state.replay(changes)));
    let is_replayed = catch_panic(replay_changes).unwrap_or(false);
    is_replayed.then_some(state)
}

/// Returns `true` if `values` has the fields and the version of `S`, so that changes to one apply to the other.
pub(crate) fn has_same_schema<S: State>(values: &StoredValues) -> bool {
    S::matches(&values.document, values.state_version)
}

/// Returns a function that wraps an encoding or decoding error in [`Error::StoredState`].
pub(crate) fn to_stored_state_error(thread: &ThreadId) -> impl Fn(BoxError) -> Error {
    |source| Error::StoredState { thread: thread.clone(), source }
}
