//! Deserializes a config from the JSON format that LangGraph uses.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de, de::DeserializeOwned};
use serde_json::Value;

use super::{ConfigError, JsonMap, RunnableConfig, Settings, error::describe_json_type};
use crate::suggest::{find_closest, format_suggestion};

const SETTING_NAMES: [&str; 14] = [
    "callbacks",
    "checkpoint_id",
    "configurable",
    "durability",
    "idempotency_key",
    "interrupt_after",
    "interrupt_before",
    "max_concurrency",
    "metadata",
    "recursion_limit",
    "run_id",
    "run_name",
    "tags",
    "thread_id",
];

/// The names that LangGraph.js uses for some settings, each with the name that it is an alias of.
const CAMEL_CASE_ALIASES: [(&str, &str); 6] = [
    ("interruptAfter", "interrupt_after"),
    ("interruptBefore", "interrupt_before"),
    ("maxConcurrency", "max_concurrency"),
    ("recursionLimit", "recursion_limit"),
    ("runId", "run_id"),
    ("runName", "run_name"),
];

/// A null value means "not set". An unknown key is an error that suggests the most similar setting.
impl<'de> Deserialize<'de> for RunnableConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Deserialize to a `Value` first. Serde's type error would quote the input, and a config that was accidentally
        // encoded as a JSON string may contain secrets.
        let settings = match Value::deserialize(deserializer)? {
            Value::Null => Ok(Settings::default()),
            Value::Object(entries) => Settings::from_json(entries.into_iter().collect()),
            other => {
                return Err(de::Error::custom(format!(
                    "a config must be an object, but this value is {}",
                    describe_json_type(&other)
                )));
            }
        };
        settings.map(|settings| Self(Arc::new(settings))).map_err(de::Error::custom)
    }
}

impl Settings {
    fn from_json(mut entries: JsonMap) -> Result<Self, ConfigError> {
        resolve_aliases(&mut entries)?;
        let mut settings = Self::default();
        // `configurable` is read first, so that a top-level `thread_id` or `checkpoint_id` can be compared with the one
        // inside it.
        if let Some(configurable) = entries.remove("configurable") {
            settings.set_from_json("configurable", configurable)?;
        }
        for (key, value) in entries {
            settings.set_from_json(&key, value)?;
        }
        settings.validate()?;
        Ok(settings)
    }

    fn set_from_json(&mut self, key: &str, value: Value) -> Result<(), ConfigError> {
        if value.is_null() && SETTING_NAMES.contains(&key) {
            return Ok(());
        }
        match key {
            "configurable" => {
                let Value::Object(values) = value else {
                    return Err(ConfigError::invalid(key, "the value must be an object"));
                };
                for (key, value) in values {
                    self.set_configurable(key, value)?;
                }
            }
            "thread_id" | "checkpoint_id" => {
                let previous_thread_id = self.thread_id.clone();
                let previous_checkpoint_id = self.local.checkpoint_id;
                self.set_configurable(key.to_owned(), value)?;
                let changed = previous_thread_id.is_some_and(|id| Some(id) != self.thread_id)
                    || previous_checkpoint_id.is_some_and(|id| Some(id) != self.local.checkpoint_id);
                if changed {
                    return Err(ConfigError::invalid(key, "`configurable` specifies a different value"));
                }
            }
            "tags" => self.add_tags(parse_names(key, value)?),
            "metadata" => self.metadata = parse_setting(key, value)?,
            "recursion_limit" => self.recursion_limit = Some(parse_count(key, value)?),
            "max_concurrency" => self.max_concurrency = Some(parse_count(key, value)?),
            "run_name" if value == "" => {}
            "run_name" => self.run_name = parse_setting(key, value)?,
            "run_id" => self.run_id = parse_setting(key, value)?,
            "durability" => self.durability = parse_setting(key, value)?,
            "idempotency_key" => self.local.idempotency_key = parse_setting(key, value)?,
            "interrupt_before" => self.local.interrupt_before = Some(parse_names(key, value)?),
            "interrupt_after" => self.local.interrupt_after = Some(parse_names(key, value)?),
            "callbacks" if value.as_array().is_some_and(Vec::is_empty) => {}
            "callbacks" => {
                return Err(ConfigError::invalid(
                    key,
                    "callbacks cannot be set from JSON; add them with `with_callback`",
                ));
            }
            _ => {
                let hint = format_suggestion(find_closest(key, SETTING_NAMES));
                return Err(ConfigError::invalid(
                    key,
                    format_args!("there is no such setting (custom keys belong in `configurable`){hint}"),
                ));
            }
        }
        Ok(())
    }

    /// Sets a `configurable` key. The keys `thread_id`, `checkpoint_id` and `checkpoint_ns` are reserved for the
    /// runtime.
    pub(super) fn set_configurable(&mut self, key: String, value: Value) -> Result<(), ConfigError> {
        let value = if key == "thread_id" { normalize_integers(value) } else { value };
        match (key.as_str(), value) {
            ("thread_id" | "checkpoint_id" | "checkpoint_ns", Value::Null) => {}
            ("thread_id", Value::String(id)) => self.thread_id = Some(id.into()),
            ("thread_id", Value::Number(id)) if !id.is_f64() => self.thread_id = Some(id.to_string().into()),
            ("thread_id", _) => {
                return Err(ConfigError::invalid(&key, "the id must be a string, or an integer of at most 64 bits"));
            }
            ("checkpoint_id", id) => self.local.checkpoint_id = parse_setting(&key, id)?,
            ("checkpoint_ns", namespace) if namespace == "" => {}
            ("checkpoint_ns", _) => {
                return Err(ConfigError::invalid(
                    &key,
                    "a call must address the root graph; read a subgraph with `StateSnapshot::subgraph`",
                ));
            }
            (_, value) => {
                Arc::make_mut(&mut self.configurable).insert(key, value);
            }
        }
        Ok(())
    }
}

/// Renames each camel-case alias in `entries` to the setting's own name.
fn resolve_aliases(entries: &mut JsonMap) -> Result<(), ConfigError> {
    for (alias, key) in CAMEL_CASE_ALIASES {
        let Some(value) = entries.remove(alias) else { continue };
        if value.is_null() {
            continue;
        }
        if entries.get(key).is_some_and(|existing| !existing.is_null() && *existing != value) {
            return Err(ConfigError::invalid(key, format_args!("`{alias}` specifies a different value")));
        }
        entries.insert(key.into(), value);
    }
    Ok(())
}

fn parse_setting<T: DeserializeOwned>(key: &str, value: Value) -> Result<T, ConfigError> {
    serde_json::from_value(value).map_err(|error| ConfigError::invalid(key, error))
}

/// Parses a number, or a string of digits such as an HTML form or an environment variable provides.
fn parse_count<T: DeserializeOwned>(key: &str, value: Value) -> Result<T, ConfigError> {
    match value {
        Value::String(text) if let Ok(number) = text.trim().parse::<u64>() => parse_setting(key, number.into()),
        value => parse_setting(key, normalize_integers(value)),
    }
}

/// Parses a list of names, or a single name.
fn parse_names<T: DeserializeOwned>(key: &str, value: Value) -> Result<Vec<T>, ConfigError> {
    parse_setting(key, if value.is_string() { Value::Array(vec![value]) } else { value })
}

/// Deserializes a `configurable` value. The error is only the path of the invalid part, because the value may be a
/// secret.
pub(super) fn deserialize_configurable<T: DeserializeOwned>(value: &Value) -> Result<T, serde_path_to_error::Path> {
    T::deserialize(value)
        .or_else(|_| serde_path_to_error::deserialize(normalize_integers(value.clone())))
        .map_err(|error| error.path().clone())
}

/// Recursively converts floats without a fractional part to integers. Many JSON writers have a single number type, and
/// write 25 as `25.0`.
fn normalize_integers(value: Value) -> Value {
    /// From this magnitude on, an `f64` cannot represent every integer.
    const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;
    match (value.as_f64(), value) {
        (Some(number), _) if number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER => Value::from(number as i64),
        (_, Value::Array(items)) => items.into_iter().map(normalize_integers).collect(),
        (_, Value::Object(entries)) => {
            entries.into_iter().map(|(key, value)| (key, normalize_integers(value))).collect()
        }
        (_, value) => value,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_exact_integral_floats_are_normalized() {
        let cases = [
            (json!(25.0), json!(25)),
            (json!(2.5), json!(2.5)),
            (json!(1e30), json!(1e30)),
            (json!(u64::MAX), json!(u64::MAX)),
            (json!({"a": [-1.0, "2.0"]}), json!({"a": [-1, "2.0"]})),
        ];
        for (value, expected) in cases {
            assert_eq!(normalize_integers(value), expected);
        }
    }
}
