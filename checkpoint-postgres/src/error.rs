//! The internal error type, which the checkpointer and the store convert to their own.

use std::{error::Error as _, io, sync::Arc, time::Duration};

use deadpool_postgres::PoolError;
use superstep_checkpoint::CheckpointError;
use tokio_postgres::error::SqlState;

/// Implements `Clone` because every write in a failed statement receives the error.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Displays the driver error's source, because its own message is only a category, such as "db error".
    #[error("{}", .0.source().map_or_else(|| .0.to_string(), ToString::to_string))]
    Postgres(#[source] Arc<tokio_postgres::Error>),
    #[error(transparent)]
    Pool(Arc<PoolError>),
    #[error("no response within {0:?}")]
    TimedOut(Duration),
    #[error("the Tokio runtime that was sending the statement shut down")]
    RuntimeShutDown,
    #[error("{0}")]
    Invalid(String),
    #[error(
        "the tables have schema version {stored_version}, and this release supports versions up to \
         {supported_version}; upgrade Superstep"
    )]
    NewerSchema { stored_version: u32, supported_version: u32 },
}

impl Error {
    /// Whether a retry may succeed.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Postgres(error) => is_transient_driver_error(error),
            Self::Pool(error) => matches!(**error, PoolError::Timeout(_)),
            Self::TimedOut(_) | Self::RuntimeShutDown => true,
            Self::Invalid(_) | Self::NewerSchema { .. } => false,
        }
    }

    /// Whether the statement certainly changed nothing, and would fail in the same way if it were retried.
    pub(crate) fn is_rejection(&self) -> bool {
        matches!(self, Self::Invalid(_)) || (self.sql_state().is_some() && !self.is_transient())
    }

    /// The SQLSTATE code, if the error came from the server.
    pub(crate) fn sql_state(&self) -> Option<&SqlState> {
        if let Self::Postgres(error) = self { error.code() } else { None }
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

    pub(crate) fn into_settings_error(self) -> CheckpointError {
        CheckpointError::backend("use the Postgres settings", self)
    }
}

fn is_transient_driver_error(error: &tokio_postgres::Error) -> bool {
    if let Some(sql_state) = error.code() {
        return is_transient_sql_state(sql_state);
    }
    match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
        // The TLS layer reports a rejected certificate as `InvalidData`.
        Some(io_error) => io_error.kind() != io::ErrorKind::InvalidData,
        None => error.is_closed(),
    }
}

fn is_transient_sql_state(sql_state: &SqlState) -> bool {
    // Class 08 is a connection failure, 40 a deadlock or serialization failure, and 57 includes shutdown and startup.
    let is_transient_class = matches!(sql_state.code().get(..2), Some("08" | "40" | "57"));
    // After a failover, an open connection may lead to a server that has become read-only.
    let transient_states =
        [SqlState::TOO_MANY_CONNECTIONS, SqlState::LOCK_NOT_AVAILABLE, SqlState::READ_ONLY_SQL_TRANSACTION];
    is_transient_class || transient_states.contains(sql_state)
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error.into())
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            error => Self::Pool(error.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sql_states_are_classified() {
        for (sql_state, is_transient) in [
            (SqlState::CONNECTION_FAILURE, true),
            (SqlState::T_R_DEADLOCK_DETECTED, true),
            (SqlState::ADMIN_SHUTDOWN, true),
            (SqlState::TOO_MANY_CONNECTIONS, true),
            (SqlState::READ_ONLY_SQL_TRANSACTION, true),
            (SqlState::DISK_FULL, false),
            (SqlState::CHECK_VIOLATION, false),
            (SqlState::INVALID_PASSWORD, false),
        ] {
            assert_eq!(is_transient_sql_state(&sql_state), is_transient, "{sql_state:?}");
        }
    }
}
