//! Values that a task overwrites while it runs, and reads back when it runs again.

use serde::{Serialize, de::DeserializeOwned};
use smol_str::{SmolStr, format_smolstr};
use superstep_checkpoint::value;

use super::task_context::TaskContext;
use crate::NodeError;

impl TaskContext {
    /// Returns `true` if the run saves its progress in a thread, so that the limits on stored values apply.
    pub fn has_checkpointer(&self) -> bool {
        self.run_scope().recorder.is_some()
    }

    /// Saves `value` under `name` in this context, replacing the previous value. The next commit includes it, and it
    /// lasts until the step ends.
    ///
    /// Unlike the result of a [durable task](Self::task), a saved value does not skip any work. Use it for a total that
    /// must include the failed and paused executions of a node.
    ///
    /// # Errors
    ///
    /// If `value` cannot be encoded, or the step has ended.
    pub fn save_value<T: Serialize + DeserializeOwned>(&self, name: &str, value: &T) -> Result<(), NodeError> {
        if self.can_replay() {
            self.store_record(self.format_value_key(name), value::encode(value)?)?;
        }
        Ok(())
    }

    /// Returns the value that this context [saved](Self::save_value) under `name`, in this execution or an earlier one.
    /// Without a checkpointer, values are retained only under a retry policy or a retry scope.
    ///
    /// # Errors
    ///
    /// If the value is not a `T`, or the step has ended.
    pub fn load_value<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, NodeError> {
        if !self.can_replay() {
            return Ok(None);
        }
        let stored = self.find_record(&self.format_value_key(name))?;
        Ok(stored.map(|bytes| value::decode(&bytes)).transpose()?)
    }

    /// The text of the key is part of the stored format. No other record of a task starts with `v`.
    fn format_value_key(&self, name: &str) -> SmolStr {
        format_smolstr!("v{}:{name}{}", name.len(), self.call_key())
    }
}

#[cfg(test)]
mod tests {
    use crate::Runtime;

    #[test]
    fn key_has_its_stored_text() {
        assert_eq!(Runtime::builder(()).build().format_value_key("usage"), "v5:usage");
    }
}
