//! A reference model of the store's semantics. It is as simple as possible, and shares no code with the real
//! implementation.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub(super) type Labels = Vec<String>;
pub(super) type Address = (Labels, String);

/// The keys of a field's path, the operator's name, and the operand.
pub(super) type Condition = (Vec<&'static str>, &'static str, Value);

#[derive(Debug, Default)]
pub(super) struct Model {
    pub(super) items: BTreeMap<Address, Value>,
}

impl Model {
    pub(super) fn search(&self, prefix: &[String], filter: &[Condition]) -> Vec<(Address, Value)> {
        let matches = |value: &Value| filter.iter().all(|condition| evaluate_condition(value, condition));
        let matching_items =
            self.items.iter().filter(|((labels, _), value)| labels.starts_with(prefix) && matches(value));
        matching_items.map(|(address, value)| (address.clone(), value.clone())).collect()
    }

    pub(super) fn namespaces(&self, prefix: &[String], suffix: &[String], depth: usize) -> Vec<Labels> {
        let matching_addresses =
            self.items.keys().filter(|(labels, _)| labels.starts_with(prefix) && labels.ends_with(suffix));
        let truncated: BTreeSet<Labels> =
            matching_addresses.map(|(labels, _)| labels.iter().take(depth).cloned().collect()).collect();
        truncated.into_iter().collect()
    }

    pub(super) fn delete_namespace(&mut self, prefix: &[String]) -> usize {
        self.items.extract_if(.., |(labels, _), _| labels.starts_with(prefix)).count()
    }
}

fn evaluate_condition(value: &Value, (keys, operator, operand): &Condition) -> bool {
    let field = keys.iter().fold(value, |value, key| &value[key]);
    let order = match (field, operand) {
        (Value::String(field), Value::String(operand)) => Some(field.cmp(operand)),
        _ => to_quarters(field).zip(to_quarters(operand)).map(|(field, operand)| field.cmp(&operand)),
    };
    let canonical_elements =
        |list: &Value| list.as_array().into_iter().flatten().map(to_canonical_text).collect::<Vec<_>>();
    match *operator {
        "$eq" => to_canonical_text(field) == to_canonical_text(operand),
        "$ne" => to_canonical_text(field) != to_canonical_text(operand),
        "$gt" => order.is_some_and(Ordering::is_gt),
        "$gte" => order.is_some_and(Ordering::is_ge),
        "$lt" => order.is_some_and(Ordering::is_lt),
        "$lte" => order.is_some_and(Ordering::is_le),
        "$in" => canonical_elements(operand).contains(&to_canonical_text(field)),
        "$contains" => canonical_elements(field).contains(&to_canonical_text(operand)),
        other => panic!("the model has no operator {other}"),
    }
}

/// Returns a number multiplied by 4. This is exact, because every number in the tests is a multiple of 0.25.
fn to_quarters(value: &Value) -> Option<i128> {
    let number = value.as_number()?;
    number.as_i128().map(|integer| integer * 4).or_else(|| Some((number.as_f64()? * 4.0) as i128))
}

/// Returns text that is identical for values that a filter considers equal.
fn to_canonical_text(value: &Value) -> String {
    match value {
        Value::Number(_) => format!("{:?}", to_quarters(value)),
        Value::Array(list) => format!("{:?}", Vec::from_iter(list.iter().map(to_canonical_text))),
        Value::Object(object) => {
            format!("{:?}", BTreeMap::from_iter(object.iter().map(|(key, value)| (key, to_canonical_text(value)))))
        }
        _ => value.to_string(),
    }
}
