//! The internal error type, which the checkpointer and the store convert to their own.

use std::{io, sync::Arc};

use rusqlite::ErrorCode;
use superstep_checkpoint::CheckpointError;

/// Implements `Clone` because every write in a failed transaction receives the error.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Sqlite(Arc<rusqlite::Error>),
    #[error(transparent)]
    Io(Arc<io::Error>),
    #[error("the database's worker thread has stopped")]
    WorkerStopped,
    #[error(
        "the tables have schema version {stored_version}, and this release supports versions up to \
         {supported_version}; upgrade Superstep"
    )]
    NewerSchema { stored_version: u32, supported_version: u32 },
}

impl Error {
    /// Whether a retry may succeed.
    pub(crate) fn is_transient(&self) -> bool {
        let Self::Sqlite(error) = self else { return false };
        // An I/O error counts as transient because the commit may have reached the disk despite it. After a transient
        // error, the caller checks whether the commit was stored.
        matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed | ErrorCode::SystemIoFailure)
        )
    }

    /// `action` is the text after "could not" in the error message.
    pub(crate) fn into_checkpoint_error(self, action: String) -> CheckpointError {
        match self {
            Self::NewerSchema { stored_version, supported_version } => {
                CheckpointError::NewerFormat { found: stored_version, supported: supported_version }
            }
            error if error.is_transient() => CheckpointError::unavailable(action, error),
            error => CheckpointError::backend(action, error),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error.into())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error.into())
    }
}
