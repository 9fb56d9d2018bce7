//! Filters on the fields of an item's value.

mod field;
mod operator;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::field::{KeyMatch, match_key};
use self::operator::Operator;
use crate::error::{Result, StoreError};
use crate::json;

/// A set of conditions on the fields of an item's value. An item matches if it meets all of them.
///
/// A field is identified by its dotted path, such as `"address.city"`. A missing field is treated as `null`. Numbers
/// are compared by exact value, and strings by their bytes. An ordering condition (`gt`, `gte`, `lt`, `lte`) never
/// matches a field whose type differs from the operand's.
///
/// A filter can also be converted from JSON: `{"kind": "food", "address": {"city": "Oslo"}, "stars": {"$gte": 4}}`.
/// Building a filter never fails. An invalid filter, such as one with an unknown operator, makes the search that uses
/// it return [`StoreError::Invalid`].
///
/// ```
/// use serde_json::json;
/// use superstep_store::{Filter, MemoryStore, StoreHandle};
///
/// # #[tokio::main] async fn main() -> Result<(), superstep_store::StoreError> {
/// let store = StoreHandle::new(MemoryStore::new());
/// store.put(["places"], "a", &json!({"stars": 5, "address": {"city": "Oslo"}})).await?;
/// store.put(["places"], "b", &json!({"stars": 3, "address": {"city": "Oslo"}})).await?;
///
/// let typed = store.search(["places"]).filter(Filter::new().eq("address.city", "Oslo").gte("stars", 4)).await?;
/// let plain = store.search(["places"]).filter(json!({"address": {"city": "Oslo"}, "stars": {"$gte": 4}})).await?;
/// assert_eq!(typed.len(), 1);
/// assert_eq!(typed, plain);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
#[must_use]
pub struct Filter {
    conditions: Vec<Condition>,
    fragments: Vec<String>,
    /// The first validation error. It is deferred to the search so that the builder methods need not return `Result`.
    error: Option<String>,
}

#[derive(Clone, Debug)]
struct Condition {
    path: String,
    operator: Operator,
    operand: Value,
}

impl Filter {
    /// Creates a filter that matches every item.
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires `field` to equal `value`. Lists and objects must be equal in their entirety.
    pub fn eq(self, field: &str, value: impl Serialize) -> Self {
        self.with_condition(field, Operator::Eq, &value)
    }

    /// Requires `field` not to equal `value`.
    pub fn ne(self, field: &str, value: impl Serialize) -> Self {
        self.with_condition(field, Operator::Ne, &value)
    }

    /// Requires `field` to be greater than `value`.
    pub fn gt(self, field: &str, value: impl Serialize) -> Self {
        self.with_condition(field, Operator::Gt, &value)
    }

    /// Requires `field` to be greater than or equal to `value`.
    pub fn gte(self, field: &str, value: impl Serialize) -> Self {
        self.with_condition(field, Operator::Gte, &value)
    }

    /// Requires `field` to be less than `value`.
    pub fn lt(self, field: &str, value: impl Serialize) -> Self {
        self.with_condition(field, Operator::Lt, &value)
    }

    /// Requires `field` to be less than or equal to `value`.
    pub fn lte(self, field: &str, value: impl Serialize) -> Self {
        self.with_condition(field, Operator::Lte, &value)
    }

    /// Requires `field` to equal one of `values`. The JSON operator is `$in`.
    pub fn one_of(self, field: &str, values: impl IntoIterator<Item: Serialize>) -> Self {
        self.with_condition(field, Operator::In, &Vec::from_iter(values))
    }

    /// Requires `field` to be a list that contains `value`.
    pub fn contains(self, field: &str, value: impl Serialize) -> Self {
        self.with_condition(field, Operator::Contains, &value)
    }

    /// Adds all conditions of `other` to this filter.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.conditions.extend(other.conditions);
        self.fragments.extend(other.fragments);
        self.error = self.error.or(other.error);
        self
    }

    /// Returns `true` if the stored value `json` meets every condition. Intended for backends.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::Backend`] if `json` cannot be parsed.
    pub fn matches(&self, json: &str) -> Result<bool> {
        if !self.fragments.iter().all(|fragment| json.contains(fragment)) {
            return Ok(false);
        }
        for Condition { path, operator, operand } in &self.conditions {
            let field = field::find_field(json, path).map_err(StoreError::damaged)?;
            if !operator.evaluate(&field.unwrap_or_default(), operand) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns substrings that occur in the JSON text of every matching value. Intended for backends.
    ///
    /// With these, a database can skip most non-matching records by a substring test, without implementing the filter
    /// operators.
    pub fn fragments(&self) -> &[String] {
        &self.fragments
    }

    /// Returns the first error that occurred while the filter was built.
    pub(crate) fn validate(&self) -> Result<()> {
        match &self.error {
            Some(message) => Err(StoreError::invalid(message)),
            None => Ok(()),
        }
    }

    fn with_condition(mut self, path: &str, operator: Operator, operand: &impl Serialize) -> Self {
        match convert_operand(operator, operand) {
            Ok(operand) => {
                self.fragments.extend(operator.required_fragment(path, &operand));
                self.conditions.push(Condition { path: path.to_owned(), operator, operand });
                self
            }
            Err(reason) => self.with_error(format!("the filter on `{path}` is invalid: {reason}")),
        }
    }

    fn with_error(mut self, error: String) -> Self {
        self.error.get_or_insert(error);
        self
    }

    /// Adds the entry `key: value` of a filter's JSON form. `parent` is the path of the field whose object contains the
    /// entry, or `None` at the top level.
    fn with_entry(self, parent: Option<&str>, key: &str, value: &Value) -> Self {
        if key.starts_with('$') {
            let operator = Operator::BY_NAME.iter().find(|(name, _)| *name == key);
            return match (parent, operator) {
                (Some(path), Some((_, operator))) => self.with_condition(path, *operator, value),
                _ => {
                    let names = Operator::BY_NAME.map(|(name, _)| name).join(", ");
                    self.with_error(format!(
                        "filter operator `{key}` is unknown or is not applied to a field; \
                         use the form {{\"field\": {{\"$eq\": 1}}}} with one of {names}"
                    ))
                }
            };
        }
        let path = parent.map_or_else(|| key.to_owned(), |parent| format!("{parent}.{key}"));
        match value {
            Value::Object(entries) if !entries.is_empty() => {
                entries.iter().fold(self, |filter, (key, value)| filter.with_entry(Some(&path), key, value))
            }
            _ => self.with_condition(&path, Operator::Eq, value),
        }
    }
}

/// Converts `operand` to JSON, and validates it for `operator`.
fn convert_operand(operator: Operator, operand: &impl Serialize) -> std::result::Result<Value, String> {
    // Round-trip through JSON text like a stored value, so that an `f32` operand equals the same `f32` in an item.
    let text = json::encode(operand).map_err(|error| error.to_string())?;
    let operand = serde_json::from_str(&text).map_err(|error| error.to_string())?;
    operator.validate_operand(&operand)?;
    Ok(operand)
}

impl From<&Value> for Filter {
    fn from(filter: &Value) -> Self {
        if let Err(error) = json::encode(filter) {
            return Self::new().with_error(format!("the filter is invalid: {error}"));
        }
        match filter {
            Value::Null => Self::new(),
            Value::Object(entries) => {
                entries.iter().fold(Self::new(), |filter, (key, value)| filter.with_entry(None, key, value))
            }
            _ => Self::new().with_error(format!("a filter must be an object such as {{\"field\": 1}}, got {filter}")),
        }
    }
}

impl From<Value> for Filter {
    fn from(filter: Value) -> Self {
        Self::from(&filter)
    }
}
