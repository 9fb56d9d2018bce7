//! The checks that a request must pass before it changes a stored thread.

use superstep_checkpoint::{ThreadId, log::ThreadState};
use uuid::Uuid;

use super::{request::Request, start_plan::StartPoint};
use crate::{Error, Result, State, compiled::Topology};

/// Fails if the thread has seen the idempotency key with the digest `key` on a request other than `request_digest`.
pub(super) fn check_key_reuse(thread: &ThreadId, latest: &ThreadState, key: Uuid, request_digest: Uuid) -> Result<()> {
    match latest.find_idempotent_call(key).and_then(|call| call.request_digest) {
        Some(first_digest) if first_digest != request_digest => Err(Error::KeyReused { thread: thread.clone() }),
        _ => Ok(()),
    }
}

/// Fails if `request` would run, change or discard work that belongs to another graph than `topology`.
///
/// `latest` is the thread's latest state, and `start_state` is its state at `start_point`.
pub(super) fn check_ownership<S: State>(
    thread: &ThreadId,
    topology: &Topology,
    request: &Request<S>,
    start_point: StartPoint,
    latest: &ThreadState,
    start_state: &ThreadState,
) -> Result<()> {
    let require_owner = |thread_state: &ThreadState| match &thread_state.run.owner {
        Some(owner) if !topology.has_name_or_alias(owner) => {
            Err(Error::OtherGraph { thread: thread.clone(), owner: owner.clone(), graph: topology.name.clone() })
        }
        _ => Ok(()),
    };
    if let StartPoint::Duplicate | StartPoint::SupersededDuplicate(_) = start_point {
        // A repeated state update changes nothing. Any other duplicate returns or continues the work of the first call.
        return if matches!(request, Request::UpdateState { .. }) { Ok(()) } else { require_owner(start_state) };
    }
    if !latest.root.is_finished() {
        require_owner(latest)?;
    }
    // New input does not use the tasks of an earlier checkpoint, and discarding them loses nothing.
    if !start_state.root.is_finished() && !matches!(request, Request::Invoke(_)) {
        require_owner(start_state)?;
    }
    Ok(())
}
