//! Serializes a graph's output without the transient fields of its state.

use std::{any::Any, fmt};

use serde::{Serialize, Serializer, ser::Error as _};
use serde_json::Value;

use super::{FieldError, State};

/// Selects how the output in an outcome or event is serialized.
///
/// The output type may be the state type, whose own `Serialize` implementation would include transient fields. Such an
/// output is serialized with [`State::to_json`] instead.
#[derive(Clone, Copy)]
pub(crate) struct OutputSerializer {
    /// Returns `None` if the output's own `Serialize` implementation is correct for it.
    state_to_json: fn(&dyn Any) -> Option<Result<Value, FieldError>>,
}

impl OutputSerializer {
    pub(crate) fn for_state<S: State>() -> Self {
        let state_to_json = |output: &dyn Any| {
            if S::TRANSIENT.is_empty() {
                return None;
            }
            output.downcast_ref().map(S::to_json)
        };
        Self { state_to_json }
    }

    /// Returns a value that serializes as `output` does, but omits transient fields.
    pub(crate) fn wrap<O: Serialize + 'static>(self, output: &O) -> impl Serialize {
        SerializableOutput { output_serializer: self, output }
    }
}

struct SerializableOutput<'a, O> {
    output_serializer: OutputSerializer,
    output: &'a O,
}

impl<O: Serialize + 'static> Serialize for SerializableOutput<'_, O> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        match (self.output_serializer.state_to_json)(self.output) {
            Some(json) => json.map_err(Z::Error::custom)?.serialize(serializer),
            None => self.output.serialize(serializer),
        }
    }
}

impl fmt::Debug for OutputSerializer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}
