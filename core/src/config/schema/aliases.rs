//! Finds the `#[serde(alias)]` names of a struct, which its JSON Schema does not include.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    mem,
};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error as _, MapAccess, Visitor,
        value::{Error, StrDeserializer},
    },
    forward_to_deserialize_any,
};

/// Maps each alias of `T` to the key in `keys` that selects the same field.
///
/// The result is empty for a struct with a flattened field, because serde does not list the field names of such a
/// struct.
pub(super) fn find_aliases<T: DeserializeOwned>(keys: &BTreeSet<String>) -> BTreeMap<&'static str, &'static str> {
    let mut key_fields = Vec::new();
    let mut alias_fields = Vec::new();
    for &name in FieldDetector::detect_field::<T>("").names {
        let Some(field_id) = FieldDetector::detect_field::<T>(name).field_id else { continue };
        if keys.contains(name) {
            key_fields.push((name, field_id));
        } else {
            alias_fields.push((name, field_id));
        }
    }
    let mut aliases = BTreeMap::new();
    for (alias, field_id) in alias_fields {
        let mut matching_keys = key_fields.iter().filter(|(_, key_field_id)| *key_field_id == field_id);
        if let Some(&(key, _)) = matching_keys.next()
            && matching_keys.next().is_none()
        {
            aliases.insert(alias, key);
        }
    }
    aliases
}

/// A deserializer that passes one key to a struct's `Deserialize` implementation, and records which field the key
/// selects.
struct FieldDetector {
    key: &'static str,
    /// All field names and aliases that the struct accepts.
    names: &'static [&'static str],
    /// Identifies the selected field. It is equal for all names of one field.
    field_id: Option<u64>,
}

impl FieldDetector {
    fn detect_field<T: DeserializeOwned>(key: &'static str) -> Self {
        let mut detector = Self { key, names: &[], field_id: None };
        // Deserialization always fails, because the detector provides no value.
        let _ = T::deserialize(&mut detector);
        detector
    }
}

impl<'de> Deserializer<'de> for &mut FieldDetector {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.names = names;
        visitor.visit_map(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("not a struct"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for FieldDetector {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        // The derived implementation deserializes a key into a private enum with one variant for each field, so the
        // discriminant identifies the field.
        let mut hasher = DefaultHasher::new();
        mem::discriminant(&seed.deserialize(StrDeserializer::<Error>::new(self.key))?).hash(&mut hasher);
        self.field_id = Some(hasher.finish());
        Err(Error::custom("no value"))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("no value"))
    }
}
