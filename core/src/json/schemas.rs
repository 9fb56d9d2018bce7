//! The JSON Schemas of a graph's input, output and config.

use std::any::TypeId;

use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    json_schema, schema_for,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Map, Value, json};

use crate::{Graph, State};

impl<S: State, C, I, O> Graph<S, C, I, O> {
    /// Returns the JSON Schema of the graph's input: an update of its state, or its [input type](Self::with_input).
    pub fn input_schema(&self) -> Schema
    where
        I: JsonSchema,
    {
        schema_for!(I)
    }

    /// Returns the JSON Schema of the graph's output: its state without the transient fields, or its [output
    /// type](Self::with_output).
    pub fn output_schema(&self) -> Schema
    where
        O: JsonSchema + 'static,
    {
        let mut schema = SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<O>();
        if TypeId::of::<O>() == TypeId::of::<S>() {
            for field in S::FIELDS.iter().filter(|field| !field.stored) {
                remove_property(&mut schema, field.json_name);
            }
        }
        schema
    }

    /// Returns the JSON Schema of a call's `configurable`. It contains the keys that the graph and its subgraphs
    /// [declare](crate::StateGraph::config_schema), the keys that entry policies require, and `thread_id` and
    /// `checkpoint_id`.
    ///
    /// A subgraph's keys are never required, because a node may supply them. Keys that are [bound](Self::with_config)
    /// to the graph are not required either, and the schema does not include their values.
    ///
    /// ```
    /// use superstep_core::{START, State, StateGraph};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Settings {
    ///     model: String,
    /// }
    /// # #[derive(State, Clone, Default)]
    /// # struct Chat {}
    ///
    /// let graph = StateGraph::<Chat>::new()
    ///     .node("reply", |_, _| async { Ok(()) })
    ///     .edge(START, "reply")
    ///     .config_schema::<Settings>()
    ///     .compile()?;
    ///
    /// assert_eq!(graph.config_schema().as_value()["properties"]["model"]["type"], "string");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn config_schema(&self) -> Schema {
        let declarations = &self.topology().config;
        let mut schema =
            declarations.schema.as_ref().map_or_else(|| json_schema!({"type": "object"}), |root| root.schema.clone());
        for (index, subgraph) in declarations.subgraph_schemas.iter().enumerate() {
            merge_subgraph_schema(&mut schema, subgraph.schema.clone(), &format!("subgraph{index}"));
        }
        edit_keyword(&mut schema, "properties", |properties| {
            properties.entry("thread_id").or_insert(json!({"type": ["string", "integer"]}));
            properties.entry("checkpoint_id").or_insert(json!({"type": "string"}));
            // These keys accept any value: an entry policy does not specify types, and the keys of a subgraph's
            // flattened enum have a different type in each variant.
            for key in declarations
                .policy_keys
                .iter()
                .chain(declarations.subgraph_schemas.iter().flat_map(|subgraph| &subgraph.keys))
            {
                properties.entry(key).or_insert(true.into());
            }
        });

        let declared = schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        let mut required: Vec<_> =
            declared.chain(self.compiled.entry_policy.required_keys().iter().map(|key| &**key)).collect();
        // `thread_id` is not required here, because it can also be set at the top level of the config.
        required.retain(|&key| key != "thread_id" && !self.bound.configurable().contains_key(key));
        required.sort_unstable();
        required.dedup();
        schema.insert("required".into(), json!(required));
        if declarations.schema.as_ref().is_some_and(|root| !root.accepts_any_key) {
            schema.remove("additionalProperties");
            // Unlike `additionalProperties`, `unevaluatedProperties` takes the keys of a flattened enum into account.
            schema.insert(
                "unevaluatedProperties".into(),
                declarations.subgraph_schemas.iter().any(|subgraph| subgraph.accepts_any_key).into(),
            );
        }
        schema
    }
}

pub(super) fn iter_properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// Adds the properties of a subgraph's schema to `schema`. The subgraph's definitions are prefixed with `name`, because
/// different types may have the same name.
fn merge_subgraph_schema(schema: &mut Schema, mut subgraph: Schema, name: &str) {
    let mut is_recursive = false;
    RecursiveTransform(|subschema: &mut Schema| {
        if let Some(Value::String(reference)) = subschema.get_mut("$ref") {
            if reference == "#" {
                is_recursive = true;
            }
            *reference = match reference.strip_prefix("#/$defs/") {
                Some(definition) => format!("#/$defs/{name}.{definition}"),
                None => format!("#/$defs/{name}"),
            };
        }
    })
    .transform(&mut subgraph);

    subgraph.remove("$schema");
    if let Some(Value::Object(definitions)) = subgraph.remove("$defs") {
        let renamed = definitions.into_iter().map(|(key, definition)| (format!("{name}.{key}"), definition));
        edit_keyword(schema, "$defs", |definitions| definitions.extend(renamed));
    }
    edit_keyword(schema, "properties", |properties| {
        for (key, property) in iter_properties(subgraph.as_value()) {
            let merged = match properties.get(key) {
                // Both graphs declare the key, so its value must satisfy both schemas.
                Some(existing) if existing != property => json!({"allOf": [existing, property]}),
                _ => property.clone(),
            };
            properties.insert(key.clone(), merged);
        }
    });
    if is_recursive {
        edit_keyword(schema, "$defs", |definitions| {
            definitions.insert(name.into(), subgraph.into());
        });
    }
}

/// Edits the object under `keyword`, inserting an empty object first if the keyword is absent.
fn edit_keyword(schema: &mut Schema, keyword: &str, edit: impl FnOnce(&mut Map<String, Value>)) {
    if let Value::Object(object) = schema.ensure_object().entry(keyword).or_insert_with(|| json!({})) {
        edit(object);
    }
}

fn remove_property(schema: &mut Schema, name: &str) {
    edit_keyword(schema, "properties", |properties| {
        properties.remove(name);
    });
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|required_name| required_name != name);
    }
}
