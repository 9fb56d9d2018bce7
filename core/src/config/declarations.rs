//! Validates `configurable`, and determines which of its keys a graph and its subgraphs receive.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    ConfigError, ConfigSchema, JsonMap, RunnableConfig, Violation,
    schema::{MissingKeys, ParsedConfig},
};
use crate::suggest::{find_closest, format_suggestion};

/// The `configurable` keys that a graph and its statically known subgraphs declare.
#[derive(Clone, Default)]
pub(crate) struct ConfigDeclarations {
    /// The graph's own schema. Without one, the graph accepts every key.
    pub(crate) schema: Option<Arc<ConfigSchema>>,
    /// The schemas of the subgraphs, at any depth.
    pub(crate) subgraph_schemas: Vec<Arc<ConfigSchema>>,
    /// The keys that the entry policies of the graph and its subgraphs require.
    pub(crate) policy_keys: BTreeSet<String>,
}

/// The `configurable` values of a call, after a graph's schema was applied to them.
pub(crate) struct ResolvedConfigurable {
    /// The values, deserialized into the struct that the graph declares.
    pub(crate) parsed: ParsedConfig,
    /// The values that the graph's nodes can read.
    pub(crate) visible: Arc<JsonMap>,
    /// The values that the graph's subgraphs inherit.
    pub(crate) inherited: Arc<JsonMap>,
}

/// Whether a graph is the root graph of its run or a subgraph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GraphLevel {
    Root,
    Subgraph,
}

impl ConfigDeclarations {
    /// Adds the declarations of a subgraph, including those of its own subgraphs.
    pub(crate) fn add_subgraph(&mut self, subgraph: &ConfigDeclarations) {
        for schema in subgraph.all_schemas() {
            if !self.subgraph_schemas.iter().any(|existing| Arc::ptr_eq(existing, schema)) {
                self.subgraph_schemas.push(schema.clone());
            }
        }
        self.policy_keys.extend(subgraph.policy_keys.iter().cloned());
    }

    /// Returns `true` if a call on this graph may set `key`.
    pub(crate) fn accepts_key(&self, key: &str) -> bool {
        self.schema.is_none() || self.declares_key(key)
    }

    /// Validates `config` and applies the graph's schema to it. Returns `None` if the graph has no schema.
    ///
    /// `violations` are those that the caller has already found. They are reported in the same error as the new ones.
    pub(crate) fn resolve(
        &self,
        config: &RunnableConfig,
        level: GraphLevel,
        mut violations: Vec<Violation>,
    ) -> Result<Option<ResolvedConfigurable>, ConfigError> {
        if level == GraphLevel::Root {
            self.collect_root_violations(config, &mut violations);
        }
        let Some(schema) = &self.schema else {
            ConfigError::check_violations(violations)?;
            return Ok(None);
        };
        let values = schema.select_values(config, &mut violations);
        schema.collect_violations(&values, config, MissingKeys::Reject, &mut violations);
        ConfigError::check_violations(violations)?;

        let parsed = schema.parse_values(&values)?;
        let Value::Object(mut values) = values else { return Ok(None) };
        values.remove("thread_id");
        let own_values = Arc::new(JsonMap::from_iter(values));
        let mut inherited = own_values.clone();
        for (key, value) in config.configurable() {
            if !own_values.contains_key(key) && self.is_policy_or_subgraph_key(key) {
                Arc::make_mut(&mut inherited).insert(key.clone(), value.clone());
            }
        }
        let visible = match level {
            GraphLevel::Root => inherited.clone(),
            GraphLevel::Subgraph => own_values,
        };
        Ok(Some(ResolvedConfigurable { parsed, visible, inherited }))
    }

    /// Runs the checks that only the root graph makes, because only it knows every consumer of the config.
    fn collect_root_violations(&self, config: &RunnableConfig, violations: &mut Vec<Violation>) {
        // Report an invalid value for a subgraph before the run starts, not when the subgraph is reached.
        for schema in &self.subgraph_schemas {
            let values = schema.select_values(config, violations);
            schema.collect_violations(&values, config, MissingKeys::Allow, violations);
        }
        for (key, value) in config.configurable() {
            violations.extend(self.check_key_is_declared(key));
            violations.extend(self.find_unknown_nested_keys(key, value));
        }
    }

    fn all_schemas(&self) -> impl Iterator<Item = &Arc<ConfigSchema>> {
        self.schema.iter().chain(&self.subgraph_schemas)
    }

    fn declares_key(&self, key: &str) -> bool {
        self.policy_keys.contains(key) || self.all_schemas().any(|schema| schema.declares_key(key))
    }

    fn is_policy_or_subgraph_key(&self, key: &str) -> bool {
        self.policy_keys.contains(key) || self.subgraph_schemas.iter().any(|schema| schema.declares_key(key))
    }

    fn check_key_is_declared(&self, key: &str) -> Option<Violation> {
        if matches!(key, "recursion_limit" | "max_concurrency") && !self.declares_key(key) {
            let problem = "this setting has no effect inside `configurable`; set it at the top level of the config";
            return Some(Violation::for_key(key, problem));
        }
        if self.accepts_key(key) {
            return None;
        }
        let declared_keys = self.all_schemas().flat_map(|schema| &schema.keys).chain(&self.policy_keys);
        let closest_key = find_closest(key, declared_keys.map(String::as_str).chain(["thread_id", "checkpoint_id"]));
        Some(Violation::for_key(key, format!("the graph declares no such key{}", format_suggestion(closest_key))))
    }

    /// Finds the keys nested in `value` that are unknown to every schema that declares `key`.
    fn find_unknown_nested_keys(&self, key: &str, value: &Value) -> Vec<Violation> {
        if !value.is_object() && !value.is_array() {
            return Vec::new();
        }
        let mut schemas = self.all_schemas().filter(|schema| schema.declares_key(key));
        let Some(first_schema) = schemas.next() else { return Vec::new() };
        let mut violations = first_schema.find_unknown_nested_keys(key, value);
        for schema in schemas {
            let unknown_paths: BTreeSet<_> =
                schema.find_unknown_nested_keys(key, value).into_iter().map(|violation| violation.path).collect();
            violations.retain(|violation| unknown_paths.contains(&violation.path));
        }
        violations
    }
}
