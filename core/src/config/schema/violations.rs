//! Converts the validator's errors to [`Violation`]s that describe the user's struct and omit the config's values.

use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::Value;

use crate::Violation;

pub(super) fn add_validation_error(error: &ValidationError<'_>, violations: &mut Vec<Violation>) {
    let path = format!("/configurable{}", error.instance_path());
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            let path = format!("{path}/{}", property.as_str().unwrap_or_default());
            violations.push(Violation { path, problem: "it is required".into() });
        }
        // The field is an `Option` or an enum. "No alternative matches" would not show what to change, so report the
        // errors of the intended alternative if it can be identified.
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            match find_intended_alternative(error, context) {
                Some(nested_errors) => {
                    for nested_error in nested_errors {
                        add_validation_error(nested_error, violations);
                    }
                }
                None => violations.push(Violation { path, problem: describe_variants(context) }),
            }
        }
        _ => violations.push(Violation { path, problem: error.masked().to_string() }),
    }
}

/// Returns the missing top-level `configurable` key, if that is what `error` reports.
pub(super) fn get_missing_key<'a>(error: &'a ValidationError<'_>) -> Option<&'a str> {
    match error.kind() {
        ValidationErrorKind::Required { property } if error.instance_path().as_str().is_empty() => property.as_str(),
        _ => None,
    }
}

/// Returns the errors of the only alternative that has the JSON type of the value.
///
/// If no alternative has that type and there are at most two, as in an `Option`, returns the errors of the first.
fn find_intended_alternative<'a, 'i>(
    error: &ValidationError<'_>,
    alternatives: &'a [Vec<ValidationError<'i>>],
) -> Option<&'a [ValidationError<'i>]> {
    let is_type_mismatch = |nested_error: &ValidationError<'_>| {
        matches!(nested_error.kind(), ValidationErrorKind::Type { .. })
            && nested_error.instance_path() == error.instance_path()
    };
    let mut candidates = alternatives.iter().filter(|errors| !errors.iter().any(is_type_mismatch));
    match (candidates.next(), candidates.next()) {
        (Some(errors), None) => Some(errors),
        (None, _) if alternatives.len() <= 2 => alternatives.first().map(Vec::as_slice),
        _ => None,
    }
}

fn describe_variants(alternatives: &[Vec<ValidationError<'_>>]) -> String {
    let mut allowed_values = Vec::new();
    for error in alternatives.iter().flatten() {
        match error.kind() {
            ValidationErrorKind::Constant { expected_value } => allowed_values.push(expected_value.to_string()),
            ValidationErrorKind::Enum { options } if let Some(options) = options.as_array() => {
                allowed_values.extend(options.iter().map(Value::to_string));
            }
            _ => {}
        }
    }
    let problem = "value matches none of the variants";
    if allowed_values.is_empty() { problem.into() } else { format!("{problem} ({})", allowed_values.join(", ")) }
}
