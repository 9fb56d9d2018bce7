//! Reduces tool results to a size that a checkpoint can store.
//!
//! A result that cannot be stored would fail its step after the tool has run, and each `proceed` would run it again.

use std::mem;

use serde_json::Value;
use superstep_checkpoint::value::{MAX_DEPTH, MAX_VALUE_BYTES};
use superstep_core::{Command, State};
use superstep_model::{Message, Part};

use super::call_result::ToolCallResult;
use crate::{
    stored_names::ENDS_TURN_KEY,
    truncate::{measure_content, truncate_message},
};

/// The maximum size of one result, and of the results of one reply together. The rest of the limit on a stored value is
/// for the other writes of the step.
pub(crate) const MAX_RESULT_BYTES: usize = MAX_VALUE_BYTES - (1 << 20);

/// The size to which oversized content is truncated. A model could not read much more of it.
const TRUNCATED_CONTENT_BYTES: usize = 64 << 10;

/// The records that contain an artifact add their own levels of nesting.
const MAX_ARTIFACT_DEPTH: usize = MAX_DEPTH - 8;

impl<S: State> ToolCallResult<S> {
    /// Removes the largest parts of the result until it fits in `max_bytes`, and informs the model of each removal.
    pub(crate) fn limit_size(&mut self, max_bytes: usize) {
        loop {
            let [content_bytes, artifact_bytes, command_bytes] = self.measure_parts();
            if content_bytes.saturating_add(artifact_bytes).saturating_add(command_bytes) <= max_bytes {
                return;
            }
            tracing::warn!(tool = self.message.name(), "a tool's output is too large to store, and is truncated");
            if content_bytes >= artifact_bytes.max(command_bytes) {
                self.message = truncate_message(self.message.clone(), TRUNCATED_CONTENT_BYTES.min(max_bytes / 4));
                // With a very small `max_bytes`, the notices alone exceed it.
                if self.measure_parts()[0] >= content_bytes {
                    return;
                }
            } else if artifact_bytes >= command_bytes {
                let message = self.message.clone().with_artifact(Value::Null);
                self.message = append_notice(message, "The call's artifact could not be stored, and was discarded.");
            } else {
                let reason = mem::take(&mut self.command).encode().err().map(|error| error.to_string());
                let reason = reason.as_deref().unwrap_or("they are too large");
                let notice = format!("The call ran, but its state updates could not be stored: {reason}.");
                self.message = append_notice(self.message.clone(), &notice);
            }
        }
    }

    /// Returns upper bounds for the stored sizes of the content, the artifact and the command. The size of a part that
    /// cannot be stored is `usize::MAX`.
    fn measure_parts(&self) -> [usize; 3] {
        let mut content_bytes = measure_content(self.message.content());
        let has_targets = self.command.targets().next().is_some() || self.command.leaves_graph();
        if has_targets || self.handoff_target.is_some() || self.message.metadata(ENDS_TURN_KEY).is_some() {
            // The text of a result that ends the turn is stored a second time, as the turn's answer.
            content_bytes += self.message.text().len();
        }
        let artifact_bytes = self.message.artifact().map_or(0, |artifact| measure_json(artifact, MAX_ARTIFACT_DEPTH));
        let has_command = has_targets || !self.command.updates().is_empty();
        [content_bytes, artifact_bytes, if has_command { measure_command(&self.command) } else { 0 }]
    }

    fn measure_size(&self) -> usize {
        self.measure_parts().into_iter().fold(0, usize::saturating_add)
    }
}

/// Reduces the largest of `results`, until all of them fit in the one value that stores the writes of their step.
pub(crate) fn limit_batch_size<S: State>(results: &mut [ToolCallResult<S>]) {
    let mut results_by_size: Vec<_> = results.iter_mut().map(|result| (result.measure_size(), result)).collect();
    results_by_size.sort_by_key(|(size, _)| *size);
    let mut remaining_bytes = MAX_RESULT_BYTES;
    let mut remaining_count = results_by_size.len();
    for (mut size, result) in results_by_size {
        let max_bytes = remaining_bytes / remaining_count;
        if size > max_bytes {
            result.limit_size(max_bytes);
            size = result.measure_size();
        }
        remaining_bytes = remaining_bytes.saturating_sub(size);
        remaining_count -= 1;
    }
}

fn measure_command<S: State>(command: &Command<S>) -> usize {
    command.encode().map_or(usize::MAX, |bytes| bytes.len())
}

/// Returns an upper bound for the stored size of `value`, or `usize::MAX` if it has more than `max_depth` levels.
fn measure_json(value: &Value, max_depth: usize) -> usize {
    /// The size of the largest number, which is also more than any length prefix.
    const MAX_HEADER_BYTES: usize = 9;

    let content_bytes = match value {
        Value::Array(_) | Value::Object(_) if max_depth == 0 => usize::MAX,
        Value::Array(items) => {
            items.iter().map(|item| measure_json(item, max_depth - 1)).fold(0, usize::saturating_add)
        }
        Value::Object(entries) => entries
            .iter()
            .map(|(key, item)| measure_json(item, max_depth - 1).saturating_add(MAX_HEADER_BYTES + key.len()))
            .fold(0, usize::saturating_add),
        Value::String(text) => text.len(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    content_bytes.saturating_add(MAX_HEADER_BYTES)
}

fn append_notice(message: Message, notice: &str) -> Message {
    let mut parts = message.content().parts().into_owned();
    parts.push(Part::Text(format!("\n[{notice}]")));
    message.with_content(parts)
}

#[cfg(test)]
mod tests {
    use superstep_model::ToolCall;

    use super::*;
    use crate::{AgentState, ToolOutput};

    #[test]
    fn batch_limit_reduces_only_results_that_do_not_fit_together() {
        let create_result = |byte_count: usize| {
            let output = ToolOutput::new("x".repeat(byte_count));
            ToolCallResult::<AgentState>::from_output(output, &ToolCall::raw("export", "")).unwrap()
        };
        for (sizes, expected_is_whole) in [([40 << 20, 9], [true, true]), ([40 << 20, 30 << 20], [false, true])] {
            let mut results = sizes.map(create_result);
            limit_batch_size(&mut results);
            assert_eq!([0, 1].map(|index| results[index].message.text().len() == sizes[index]), expected_is_whole);
        }
    }
}
