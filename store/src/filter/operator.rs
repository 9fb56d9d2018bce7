//! The semantics of each filter operator.

use std::cmp::Ordering;

use serde_json::{Number, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Eq,
    Ne,
    Gt,
    Gte,
    Lt,
    Lte,
    In,
    Contains,
}

impl Operator {
    /// Each operator with its name in the JSON form of a filter.
    pub(super) const BY_NAME: [(&str, Self); 8] = [
        ("$eq", Self::Eq),
        ("$ne", Self::Ne),
        ("$gt", Self::Gt),
        ("$gte", Self::Gte),
        ("$lt", Self::Lt),
        ("$lte", Self::Lte),
        ("$in", Self::In),
        ("$contains", Self::Contains),
    ];

    /// Rejects an `operand` that no field could match under this operator.
    pub(super) fn validate_operand(self, operand: &Value) -> Result<(), String> {
        match self {
            Self::Gt | Self::Gte | Self::Lt | Self::Lte if !operand.is_number() && !operand.is_string() => {
                Err(format!("an ordering operator requires a number or a string, got {operand}"))
            }
            Self::In if !operand.is_array() => Err(format!("`$in` requires a list, got {operand}")),
            _ => Ok(()),
        }
    }

    /// Returns `true` if `field` satisfies this operator with `operand`.
    pub(super) fn evaluate(self, field: &Value, operand: &Value) -> bool {
        let contains = |list: &Value, member| {
            list.as_array().is_some_and(|list| list.iter().any(|element| values_equal(element, member)))
        };
        match self {
            Self::Eq => values_equal(field, operand),
            Self::Ne => !values_equal(field, operand),
            Self::Gt => compare_values(field, operand).is_some_and(Ordering::is_gt),
            Self::Gte => compare_values(field, operand).is_some_and(Ordering::is_ge),
            Self::Lt => compare_values(field, operand).is_some_and(Ordering::is_lt),
            Self::Lte => compare_values(field, operand).is_some_and(Ordering::is_le),
            Self::In => contains(operand, field),
            Self::Contains => contains(field, operand),
        }
    }

    /// Returns a substring that occurs in the JSON text of every value whose field at `path` satisfies this operator
    /// with `operand`, or `None` if there is no such substring.
    pub(super) fn required_fragment(self, path: &str, operand: &Value) -> Option<String> {
        let operand_json = match operand {
            Value::String(_) | Value::Bool(_) => operand.to_string(),
            // In this range, the equal float is serialized with the same leading digits (`1` and `1.0`). Outside it,
            // the float may be `-0.0` or use an exponent.
            Value::Number(number) => number.as_i64().filter(|integer| (1..1 << 32).contains(integer))?.to_string(),
            _ => return None,
        };
        match self {
            Self::Eq => {
                // Omit the opening quote, because the stored key may have more dotted segments in front (`"a.b"`).
                let quoted_key = Value::from(path.rsplit('.').next()?).to_string();
                Some(format!("{}:{operand_json}", quoted_key.strip_prefix('"')?))
            }
            Self::Contains => Some(operand_json),
            _ => None,
        }
    }
}

/// Compares like `==`, except that numbers are compared by value, so `1` equals `1.0`.
fn values_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(_), Value::Number(_)) => compare_values(left, right).is_some_and(Ordering::is_eq),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| values_equal(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.len() == right.len()
                && left.iter().all(|(key, left)| right.get(key).is_some_and(|right| values_equal(left, right)))
        }
        _ => left == right,
    }
}

/// Orders two numbers or two strings. Returns `None` for any other pair of types.
fn compare_values(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => to_exact_parts(left)?.partial_cmp(&to_exact_parts(right)?),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => None,
    }
}

/// Returns the nearest `f64` to `number` and the rounding error. Comparing these pairs is exact, so 2^53 + 1 is greater
/// than 2^53.
fn to_exact_parts(number: &Number) -> Option<(f64, i128)> {
    let rounded = number.as_f64()?;
    Some((rounded, number.as_i128().map_or(0, |integer| integer - rounded as i128)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fragments_exist_only_for_operands_with_one_serialized_form() {
        let cases = [
            (Operator::Eq, json!("x"), Some(r#"b":"x""#)),
            (Operator::Eq, json!(true), Some(r#"b":true"#)),
            (Operator::Eq, json!(7), Some(r#"b":7"#)),
            (Operator::Eq, json!(0), None),
            (Operator::Eq, json!(1_u64 << 32), None),
            (Operator::Eq, json!(null), None),
            (Operator::Contains, json!("x"), Some(r#""x""#)),
            (Operator::Ne, json!("x"), None),
        ];
        for (operator, operand, expected) in cases {
            assert_eq!(operator.required_fragment("a.b", &operand).as_deref(), expected, "{operator:?} {operand}");
        }
    }
}
