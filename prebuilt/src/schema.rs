//! Generates the JSON Schemas of tool arguments and structured output, and validates a model's JSON against them.

use jsonschema::Validator;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The maximum number of validation errors in one message to the model. More would only fill its context window.
const MAX_REPORTED_ERRORS: usize = 10;

/// A compiled schema, or the reason why the schema could not be compiled.
///
/// The error is stored so that `Tool::new` can be infallible, and `compile` can report all setup errors together.
pub(crate) struct SchemaValidator(Result<Validator, String>);

impl SchemaValidator {
    pub(crate) fn new(schema: &Value) -> Self {
        if let Some(schema_type) = schema.get("type")
            && schema_type != "object"
        {
            return Self(Err(format!(
                "the JSON Schema has type {schema_type}, but must have type \"object\"; use a struct with named fields"
            )));
        }
        Self(jsonschema::validator_for(schema).map_err(|error| format!("the JSON Schema is invalid: {error}")))
    }

    pub(crate) fn compile_error(&self) -> Option<&str> {
        self.0.as_ref().err().map(String::as_str)
    }

    /// Parses `json_text` and validates it against the schema. The error is a message for the model.
    pub(crate) fn parse_json(&self, json_text: &str) -> Result<Value, String> {
        let mut value = serde_json::from_str(json_text).map_err(|error| format!("not valid JSON: {error}"))?;
        let validator = self.0.as_ref().map_err(String::clone)?;
        if validator.is_valid(&value) {
            convert_integral_floats(&mut value);
            return Ok(value);
        }
        let mut error_messages = Vec::new();
        for error in validator.iter_errors(&value).take(MAX_REPORTED_ERRORS) {
            error_messages.push(match error.instance_path().as_str().strip_prefix('/') {
                Some(path) => format!("`{path}`: {}", error.masked()),
                None => error.masked().to_string(),
            });
        }
        Err(error_messages.join("; "))
    }
}

/// Converts each float in `value` that has no fractional part to an integer.
///
/// Some models write an integer as `2.0`. JSON Schema accepts that as an integer, but serde does not.
fn convert_integral_floats(value: &mut Value) {
    /// Below this magnitude, an `f64` represents every integer exactly.
    const EXACT_INTEGER_LIMIT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < EXACT_INTEGER_LIMIT
            {
                *number = (float as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(convert_integral_floats),
        Value::Object(members) => members.values_mut().for_each(convert_integral_floats),
        _ => {}
    }
}

/// Deserializes `value` as a `T`. The error is a message for the model, with the path of the invalid field.
///
/// This can fail for a value that passed validation, because a schema cannot express every constraint of a type.
pub(crate) fn deserialize_value<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// Generates the schema of `T` in a form that every provider accepts: an object, with no `$ref` unless `T` is
/// recursive. An enum with a non-object variant keeps its root without `type`, which would exclude that variant.
pub(crate) fn generate_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    if !has_non_object_variant(schema.as_value()) {
        let object = schema.ensure_object();
        object.entry("type").or_insert_with(|| json!("object"));
        object.entry("properties").or_insert_with(|| json!({}));
    }
    schema.to_value()
}

/// Returns `true` if `schema` has no `type`, and its `oneOf` or `anyOf` has a variant that may not be an object.
fn has_non_object_variant(schema: &Value) -> bool {
    let mut variants = ["oneOf", "anyOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    schema.get("type").is_none() && variants.any(|variant| variant["type"] != "object")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exactly_representable_integral_floats_become_integers() {
        for (mut value, expected) in [
            (json!(2.0), json!(2)),
            (json!(-2.0), json!(-2)),
            (json!(2.5), json!(2.5)),
            (json!(1e300), json!(1e300)),
            (json!(u64::MAX), json!(u64::MAX)),
            (json!({"items": [1.0, "1.0"]}), json!({"items": [1, "1.0"]})),
        ] {
            convert_integral_floats(&mut value);
            assert_eq!(value, expected);
        }
    }

    #[test]
    fn enum_with_a_non_object_variant_accepts_every_variant() {
        #[derive(JsonSchema, serde::Serialize)]
        enum Action {
            Stop,
            Move { distance: u8 },
        }

        let validator = SchemaValidator::new(&generate_schema::<Action>());
        for value in [json!(Action::Stop), json!(Action::Move { distance: 1 })] {
            assert_eq!(validator.parse_json(&value.to_string()), Ok(value));
        }
    }

    #[test]
    fn reported_validation_errors_are_limited() {
        let validator = SchemaValidator::new(&json!({"properties": {"ids": {"items": {"type": "string"}}}}));
        let message = validator.parse_json(&json!({"ids": vec![0; 50]}).to_string()).unwrap_err();
        assert_eq!(message.matches("`ids/").count(), MAX_REPORTED_ERRORS);
    }
}
