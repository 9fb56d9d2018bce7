//! The key-value records of a task. They are stored in the thread or, without a checkpointer, in a memo.

use bytes::Bytes;
use smol_str::{SmolStr, format_smolstr};
use superstep_checkpoint::value;
use uuid::Uuid;

use super::{call_failures::FailureRecord, task_context::TaskContext};
use crate::{Error, Result};

/// Precedes the call key in the key of a failure record. It is part of the stored format.
const FAILURE_PREFIX: char = 'f';

impl TaskContext {
    /// Returns `true` if the task can run again, so that its calls need records.
    pub(super) fn can_replay(&self) -> bool {
        self.run_scope().recorder.is_some() || self.find_result_memo().is_some()
    }

    /// Fails if the run has stopped or the step has ended. A blocking node can outlive both, and must not start a side
    /// effect whose result cannot be recorded.
    pub(super) fn find_record(&self, key: &str) -> Result<Option<Bytes>> {
        let scope = self.run_scope();
        if scope.stop_token.is_cancelled() {
            return Err(Error::Cancelled);
        }
        match &scope.recorder {
            Some(recorder) => recorder.find_result(self.position(), key),
            None => Ok(self.find_result_memo().and_then(|memo| memo.get(self.derive_id(key)))),
        }
    }

    pub(super) fn store_record(&self, key: SmolStr, record: Bytes) -> Result<()> {
        if let Some(recorder) = &self.run_scope().recorder {
            recorder.record_result(self.position(), key, record)?;
        } else if let Some(memo) = self.find_result_memo() {
            memo.insert(self.derive_id(&key), record);
        }
        Ok(())
    }

    pub(super) fn find_failure(&self, call_key: &str) -> Result<Option<FailureRecord>> {
        match self.find_record(&format_failure_key(call_key))? {
            Some(record) if !record.is_empty() => {
                value::decode(&record).map(Some).map_err(|error| self.describe_invalid_record(error))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn store_failure(&self, call_key: &str, record: &FailureRecord) -> Result<()> {
        let encoded = value::encode(record).map_err(|error| self.describe_invalid_record(error))?;
        self.store_record(format_failure_key(call_key), encoded)
    }

    /// Replaces a failure record with an empty one, so that the call runs again.
    pub(super) fn clear_failure(&self, call_key: &str) -> Result<()> {
        self.store_record(format_failure_key(call_key), Bytes::new())
    }

    fn describe_invalid_record(&self, error: value::ValueError) -> Error {
        Error::Node { path: self.path().clone(), node: self.0.node.clone(), step: self.step(), source: error.into() }
    }

    /// Derives an id that is unique to the call with `call_key` in this task, and equal in every replay.
    pub(crate) fn derive_id(&self, call_key: &str) -> Uuid {
        Uuid::new_v5(&self.task_id(), call_key.as_bytes())
    }
}

fn format_failure_key(call_key: &str) -> SmolStr {
    format_smolstr!("{FAILURE_PREFIX}{call_key}")
}
