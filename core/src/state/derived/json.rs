//! Converts states to JSON, and updates to and from JSON.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::accessor::find_stored_field;
use crate::state::{FieldError, State, Update, limit_json_depth};
use crate::suggest::{find_closest, format_suggestion};

pub fn serialize_update<U: Update, S: Serializer>(update: &U, serializer: S) -> Result<S::Ok, S::Error> {
    update.to_json().map_err(ser::Error::custom)?.serialize(serializer)
}

pub fn deserialize_update<'de, U: Update, D: Deserializer<'de>>(deserializer: D) -> Result<U, D::Error> {
    U::from_json(Value::deserialize(deserializer)?).map_err(de::Error::custom)
}

pub(crate) fn state_to_json<S: State>(state: &S) -> Result<Value, FieldError> {
    let mut object = Map::new();
    for accessor in S::STORED {
        let name = accessor.field().json_name;
        let json = accessor.value_to_json(state).map_err(|error| FieldError::new(name, error))?;
        object.insert(name.into(), json);
    }
    Ok(Value::Object(object))
}

pub(crate) fn update_to_json<S: State>(update: &S::Update) -> Result<Value, FieldError> {
    let mut object = Map::new();
    for accessor in S::STORED {
        let name = accessor.field().json_name;
        if let Some(json) = accessor.write_to_json(update).map_err(|error| FieldError::new(name, error))? {
            object.insert(name.into(), json);
        }
    }
    Ok(Value::Object(object))
}

pub(crate) fn update_from_json<S: State>(json: Value) -> Result<S::Update, FieldError> {
    let Value::Object(object) = limit_json_depth(json).map_err(FieldError::without_field)? else {
        return Err(FieldError::without_field("an update must be a JSON object, with a key for each field to write"));
    };
    let mut update = S::update();
    for (key, json) in object {
        let accessor = find_stored_field::<S>(&key).ok_or_else(|| build_unknown_key_error::<S>(&key))?;
        let already_written = update.written().iter().any(|index| S::FIELDS[index].has_name(&key));
        accessor.write_from_json(&mut update, json).map_err(|error| FieldError::new(&key, error))?;
        if already_written {
            let reason = "the update sets this field twice, under two of its names";
            return Err(FieldError::new(accessor.field().json_name, reason));
        }
    }
    Ok(update)
}

fn build_unknown_key_error<S: State>(key: &str) -> FieldError {
    if S::FIELDS.iter().any(|field| field.has_name(key)) {
        return FieldError::new(key, "a transient field cannot be written from JSON");
    }
    let closest_name = find_closest(key, S::STORED.iter().map(|accessor| accessor.field().json_name));
    FieldError::new(key, format!("the state has no such field{}", format_suggestion(closest_name)))
}
