//! Classifies errors by how the caller can respond to them.

use superstep_checkpoint::CheckpointError;

use crate::{ConfigError, Error, ResumeError};

/// The category of an [`Error`], for choosing a response status. Each variant documents the usual HTTP status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input, config or answer was rejected, or the graph does not support the call: 400.
    Invalid,
    /// The thread, checkpoint or interrupt does not exist: 404.
    NotFound,
    /// Another run has claimed the thread. Retry later: 409.
    Busy,
    /// The interrupt already has an answer, so a client that is retrying can stop: 409.
    AlreadyAnswered,
    /// The thread is not in the state that the call requires, for example `resume` without an open interrupt: 409.
    OutOfTurn,
    /// The run was cancelled or exceeded its deadline: 504.
    Stopped,
    /// The database is unreachable. Retry later: 503.
    Unavailable,
    /// A node failed, or the graph or its stored data is invalid. Log the message, and do not send it to clients: 500.
    Internal,
}

impl Error {
    /// Returns the category of the error. The failure of a node is always [`Internal`](ErrorKind::Internal).
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Config(ConfigError::MissingContext(_)) => ErrorKind::Internal,
            Self::Config(_) | Self::Input(_) | Self::KeyReused { .. } | Self::NoCheckpointer(_) => ErrorKind::Invalid,
            Self::UnknownCheckpoint { .. } => ErrorKind::NotFound,
            Self::Paused { .. } | Self::Unfinished { .. } | Self::OtherGraph { .. } => ErrorKind::OutOfTurn,
            Self::Cancelled | Self::Deadline(_) => ErrorKind::Stopped,
            Self::Resume(error) => match error {
                ResumeError::AlreadyAnswered(_) => ErrorKind::AlreadyAnswered,
                ResumeError::UnknownInterrupt(_) => ErrorKind::NotFound,
                ResumeError::NothingAsked(_) | ResumeError::QuestionsOpen(_) => ErrorKind::OutOfTurn,
                _ => ErrorKind::Invalid,
            },
            Self::Checkpoint(error) => match error {
                CheckpointError::NotFound { .. } => ErrorKind::NotFound,
                CheckpointError::AlreadyExists { .. } => ErrorKind::OutOfTurn,
                CheckpointError::Unavailable { .. } => ErrorKind::Unavailable,
                CheckpointError::Busy { .. } | CheckpointError::Conflict { .. } | CheckpointError::ClaimLost { .. } => {
                    ErrorKind::Busy
                }
                _ => ErrorKind::Internal,
            },
            _ => ErrorKind::Internal,
        }
    }
}
