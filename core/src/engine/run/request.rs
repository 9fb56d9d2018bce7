//! The kinds of call on a graph.

use superstep_checkpoint::{CheckpointId, value};
use uuid::Uuid;

use crate::{Error, NodeName, Result, Resume, State, Update};

/// What a call asks the engine to do. There is one variant for each method of [`Graph`](crate::Graph) that starts a run.
pub(crate) enum Request<S: State> {
    Invoke(S::Update),
    Resume(Resume),
    Proceed,
    Recover,
    Fork(CheckpointId),
    UpdateState { update: S::Update, as_node: Option<NodeName> },
}

impl<S: State> Request<S> {
    /// The name of the public method, for error messages.
    pub(super) fn method_name(&self) -> &'static str {
        match self {
            Self::Invoke(_) => "invoke",
            Self::Resume(_) => "resume",
            Self::Proceed => "proceed",
            Self::Recover => "recover",
            Self::Fork(_) => "fork",
            Self::UpdateState { .. } => "update_state",
        }
    }

    /// Returns the digest that distinguishes this request from others with the same idempotency key. `checkpoint_id`
    /// comes from the call's config. Threads store the digest, so its inputs are part of the stored format.
    pub(super) fn compute_digest(&self, checkpoint_id: Option<CheckpointId>) -> Result<Uuid> {
        let digest = match self {
            Self::Invoke(input) => value::fingerprint(&("invoke", checkpoint_id, input.fingerprint()?)),
            Self::Resume(resume) => {
                let mut answers: Vec<_> =
                    resume.answers.iter().map(|answer| (answer.interrupt_id, answer.fingerprint)).collect();
                answers.sort_unstable();
                value::fingerprint(&("resume", checkpoint_id, answers))
            }
            Self::Proceed => value::fingerprint(&("proceed", checkpoint_id)),
            Self::Recover => value::fingerprint(&("recover", checkpoint_id)),
            Self::Fork(fork_id) => value::fingerprint(&("fork", fork_id)),
            Self::UpdateState { update, as_node } => {
                value::fingerprint(&("update_state", checkpoint_id, update.fingerprint()?, as_node))
            }
        };
        digest.map_err(|error| Error::Input(error.into()))
    }
}
