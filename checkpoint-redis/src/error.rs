//! The internal error type, which the checkpointer and the store convert to their own.

use std::time::Duration;

use redis::{ErrorKind, RedisError};
use superstep_checkpoint::CheckpointError;

/// `READONLY` is included because, after a failover, an open connection may lead to a server that has become a replica.
const TRANSIENT_ERROR_CODES: [&str; 9] =
    ["LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "MOVED", "ASK", "READONLY", "NOSCRIPT"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Redis(#[from] RedisError),
    #[error("no response within {0:?}")]
    TimedOut(Duration),
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// Whether a retry may succeed.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Redis(error) => {
                // The driver reports a rejected certificate as an I/O error, which only its message distinguishes.
                let is_disconnected = error.is_io_error() && !error.to_string().contains("invalid peer certificate");
                is_disconnected
                    || error.kind() == ErrorKind::ClusterConnectionNotFound
                    || error.code().is_some_and(|code| TRANSIENT_ERROR_CODES.contains(&code))
            }
            Self::TimedOut(_) => true,
            Self::Invalid(_) => false,
        }
    }

    /// Returns the rest of a script's error reply, if the reply's first word is `code`.
    pub(crate) fn get_reply_detail(&self, code: &str) -> Option<&str> {
        match self {
            Self::Redis(error) if error.code() == Some(code) => error.detail(),
            _ => None,
        }
    }

    /// `action` is the text after "could not" in the error message.
    pub(crate) fn into_checkpoint_error(self, action: String) -> CheckpointError {
        if self.is_transient() {
            CheckpointError::unavailable(action, self)
        } else {
            CheckpointError::backend(action, self)
        }
    }
}
