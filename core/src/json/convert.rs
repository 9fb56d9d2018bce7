//! Converts typed inputs and outputs from and to JSON.

use std::{any::Any, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use superstep_checkpoint::BoxError;

use super::schemas::iter_properties;
use crate::{
    Error, Outcome, Result, State,
    state::limit_json_depth,
    suggest::{find_closest, format_suggestion},
};

/// Deserializes a graph's input, and rejects unknown top-level keys.
///
/// Serde ignores unknown keys by default, so the field of a misspelled key would silently get its default value.
pub(super) fn parse_input<I: DeserializeOwned + JsonSchema>(input: Value) -> Result<I, BoxError> {
    let input = limit_json_depth(input)?;
    let mut first_unknown_key = None;
    let mut record_ignored_path = |path: serde_ignored::Path<'_>| {
        if let serde_ignored::Path::Map { parent: serde_ignored::Path::Root, key } = path {
            first_unknown_key.get_or_insert(key);
        }
    };
    let result = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(input, &mut record_ignored_path));
    let Some(key) = first_unknown_key else { return Ok(result?) };
    let schema = schemars::schema_for!(I);
    let closest_key = find_closest(&key, iter_properties(schema.as_value()).map(|(name, _)| name.as_str()));
    Err(format!("field `{key}`: the input has no such field{}", format_suggestion(closest_key)).into())
}

pub(super) fn outcome_to_json<S: State, O: Serialize + 'static>(outcome: Outcome<O>) -> Result<Outcome<Value>> {
    let state = match &outcome {
        Outcome::Finished(finished) => output_to_json::<S, O>(&finished.state)?,
        Outcome::Paused(paused) => output_to_json::<S, O>(&paused.state)?,
    };
    Ok(outcome.map(|_| Arc::new(state)))
}

/// Serializes a graph's output. If the output is the state, its transient fields are omitted, which the state's own
/// `Serialize` implementation would not do.
pub(super) fn output_to_json<S: State, O: Serialize + 'static>(output: &O) -> Result<Value> {
    match (output as &dyn Any).downcast_ref::<S>() {
        Some(state) => state.to_json().map_err(wrap_serialization_error),
        None => to_json(output),
    }
}

/// Builds the `done` event, which is the last event of a run.
pub(super) fn build_done_event(outcome: Outcome<Value>) -> Result<Value> {
    let mut event = to_json(outcome)?;
    event["type"] = "done".into();
    Ok(event)
}

pub(super) fn to_json(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(wrap_serialization_error)
}

fn wrap_serialization_error(error: impl fmt::Display) -> Error {
    Error::Misuse(format!("the graph produced a value that cannot be serialized as JSON: {error}"))
}
