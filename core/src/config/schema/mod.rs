//! The schema of the struct that a graph declares for its `configurable` values.

mod aliases;
mod keys;
mod violations;

use std::{
    any::{Any, type_name},
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jsonschema::Validator;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{ConfigError, JsonMap, RunnableConfig, Violation, json::deserialize_configurable};

/// A value of the declared struct, with its type erased.
pub(super) type ParsedConfig = Arc<dyn Any + Send + Sync>;

/// The JSON Schema, validator and deserializer of one graph's config struct.
pub(crate) struct ConfigSchema {
    pub(crate) schema: Schema,
    validator: Validator,
    pub(crate) keys: BTreeSet<String>,
    /// Maps each `#[serde(alias)]` name to the key that it is an alias of.
    aliases: BTreeMap<&'static str, &'static str>,
    /// `true` if the struct accepts undeclared keys, as one with a flattened map does.
    pub(crate) accepts_any_key: bool,
    defaults: JsonMap,
    deserialize: fn(&Value) -> Result<ParsedConfig, serde_path_to_error::Path>,
}

impl ConfigSchema {
    pub(crate) fn of<T: JsonSchema + DeserializeOwned + Send + Sync + 'static>() -> Result<Self, String> {
        let schema = schemars::schema_for!(T);
        let subschemas = keys::collect_subschemas(schema.as_value(), schema.as_value());
        if subschemas.iter().any(|subschema| subschema.get("type").is_some_and(|kind| kind != "object")) {
            return Err(format!("`{}` is not a struct with named fields", type_name::<T>()));
        }
        let validator = jsonschema::validator_for(schema.as_value()).map_err(|error| error.to_string())?;
        let keys: BTreeSet<_> = keys::iter_properties(&subschemas).map(|(key, _)| key.clone()).collect();
        let accepts_any_key = keys::iter_additional_schemas(&subschemas).next().is_some();
        // Null defaults are omitted, because a subgraph would inherit the null instead of using its own default.
        let get_default = |(key, property): (&String, &Value)| {
            Some((key.clone(), property.get("default").filter(|default| !default.is_null())?.clone()))
        };
        let defaults = keys::iter_properties(&keys::collect_unconditional_subschemas(schema.as_value()))
            .filter_map(get_default)
            .collect();
        let deserialize =
            |values: &Value| deserialize_configurable::<T>(values).map(|parsed| Arc::new(parsed) as ParsedConfig);
        Ok(Self {
            aliases: aliases::find_aliases::<T>(&keys),
            schema,
            validator,
            keys,
            accepts_any_key,
            defaults,
            deserialize,
        })
    }

    pub(super) fn declares_key(&self, key: &str) -> bool {
        self.accepts_any_key || self.keys.contains(key) || self.aliases.contains_key(key)
    }

    /// Returns the values in `config` that this schema declares, with aliases resolved and defaults filled in.
    pub(super) fn select_values(&self, config: &RunnableConfig, violations: &mut Vec<Violation>) -> Value {
        let mut values = Map::new();
        for (provided_key, value) in config.configurable().iter().filter(|(key, _)| self.declares_key(key)) {
            let key = self.aliases.get(provided_key.as_str()).copied().unwrap_or(provided_key);
            if values.insert(key.to_owned(), value.clone()).is_some_and(|previous| previous != *value) {
                violations.push(Violation::for_key(key, "the key and its alias are both set, to different values"));
            }
        }
        for (key, default) in &self.defaults {
            values.entry(key).or_insert_with(|| default.clone());
        }
        if self.keys.contains("thread_id")
            && let Some(thread) = config.thread_id()
        {
            values.insert("thread_id".into(), thread.as_str().into());
        }
        Value::Object(values)
    }

    /// Validates `values`, which [`select_values`](Self::select_values) returned for `config`.
    pub(super) fn collect_violations(
        &self,
        values: &Value,
        config: &RunnableConfig,
        missing_keys: MissingKeys,
        violations: &mut Vec<Violation>,
    ) {
        for error in self.validator.iter_errors(values) {
            let Some(key) = violations::get_missing_key(&error) else {
                violations::add_validation_error(&error, violations);
                continue;
            };
            // A misspelled key is reported even if the key is allowed to be missing.
            let similar_key = config.configurable().keys().find(|provided| is_same_ignoring_style(provided, key));
            if let Some(similar_key) = similar_key {
                let problem = format!("it is required, but the call sets `{similar_key}` instead");
                violations.push(Violation::for_key(key, problem));
            } else if missing_keys == MissingKeys::Reject {
                violations::add_validation_error(&error, violations);
            }
        }
    }

    /// Returns a violation for each key nested in `value` that the type of the field `key` does not declare.
    pub(super) fn find_unknown_nested_keys(&self, key: &str, value: &Value) -> Vec<Violation> {
        let root = self.schema.as_value();
        let field_name = self.aliases.get(key).copied().unwrap_or(key);
        let field_schemas = keys::find_field_schemas(root, &keys::collect_subschemas(root, root), field_name);
        let mut violations = Vec::new();
        keys::collect_unknown_keys(root, &field_schemas, value, &format!("/configurable/{key}"), &mut violations);
        violations
    }

    pub(super) fn parse_values(&self, values: &Value) -> Result<ParsedConfig, ConfigError> {
        (self.deserialize)(values).map_err(|path| {
            let key = path.iter().map(|segment| segment.to_string().replace(['[', ']'], "")).collect::<Vec<_>>();
            ConfigError::Violations(vec![Violation::for_key(&key.join("/"), "the field's type cannot hold this value")])
        })
    }
}

/// How validation treats a required key that the call does not set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MissingKeys {
    Reject,
    /// Used for the schema of a subgraph, because the calling node may still supply the key.
    Allow,
}

/// Returns `true` if two keys differ only in case and separators, as `userId` and `user_id` do.
fn is_same_ignoring_style(left: &str, right: &str) -> bool {
    fn normalize_key(key: &str) -> impl Iterator<Item = char> {
        key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    normalize_key(left).eq(normalize_key(right))
}
