//! Edits to a list whose items have ids.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// The id that represents [`Edit::Clear`] in the JSON form of a removal.
const REMOVE_ALL_ID: &str = "__remove_all__";

/// One write to a `#[reduce(by_id)]` field. The field's setter also accepts a plain item, which it treats as a `Put`.
///
/// In JSON, a `Put` is the item itself, and a `Remove` is `{"remove": id}` or LangChain's `{"type": "remove", "id":
/// id}`. Removing the id `__remove_all__` is a `Clear`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit<T> {
    /// Replaces the item that has the same id, at its current position. Appends the item if its id is new.
    Put(T),
    /// Removes the item with this id. Applying the edit fails if there is no such item.
    Remove(String),
    /// Removes every item.
    Clear,
}

impl<T> Edit<T> {
    /// Creates an edit that removes the item with this id.
    pub fn remove(id: impl Into<String>) -> Self {
        Self::Remove(id.into())
    }

    /// Returns the item if this is a `Put`.
    pub fn item(&self) -> Option<&T> {
        match self {
            Self::Put(item) => Some(item),
            Self::Remove(_) | Self::Clear => None,
        }
    }
}

impl<T> From<T> for Edit<T> {
    fn from(item: T) -> Self {
        Self::Put(item)
    }
}

impl<T: Serialize> Serialize for Edit<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Put(item) => item.serialize(serializer),
            Self::Remove(id) => serializer.collect_map([("remove", id)]),
            Self::Clear => serializer.collect_map([("remove", REMOVE_ALL_ID)]),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Edit<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        match parse_removed_id(&json) {
            Some(REMOVE_ALL_ID) => Ok(Self::Clear),
            Some(id) => Ok(Self::remove(id)),
            None => T::deserialize(json).map(Self::Put).map_err(D::Error::custom),
        }
    }
}

/// Returns the id if `json` has one of the two forms of a removal.
fn parse_removed_id(json: &Value) -> Option<&str> {
    let object = json.as_object()?;
    let key = match object.len() {
        1 => "remove",
        _ if json["type"] == "remove" => "id",
        _ => return None,
    };
    object.get(key)?.as_str()
}

impl<T: JsonSchema> JsonSchema for Edit<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Edit_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let id = json_schema!({ "type": "string", "description": format!("An item's id, or `{REMOVE_ALL_ID}`.") });
        json_schema!({
            "anyOf": [
                generator.subschema_for::<T>(),
                { "type": "object", "properties": { "remove": id }, "required": ["remove"], "additionalProperties": false },
                { "type": "object", "properties": { "type": { "const": "remove" }, "id": id }, "required": ["type", "id"] },
            ]
        })
    }
}
