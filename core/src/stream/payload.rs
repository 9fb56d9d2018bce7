//! Type-erased values in stream events.

use std::{any::Any, fmt, sync::Arc};

use serde::{Serialize, Serializer, ser::Error as _};
use serde_json::Value;

use crate::{State, Update, state::OutputSerializer};

type AnyValue = dyn Any + Send + Sync;

/// A streamed value that retains its original Rust type. It is serialized to JSON only on request.
#[derive(Clone)]
pub struct Payload {
    value: Arc<AnyValue>,
    /// Serializes `value`. It returns `None` for a value of another type, which the constructors rule out.
    to_json: fn(&AnyValue) -> Option<serde_json::Result<Value>>,
}

impl Payload {
    pub(crate) fn new<T: Serialize + Send + Sync + 'static>(value: T) -> Self {
        Self { value: Arc::new(value), to_json: |value| value.downcast_ref::<T>().map(serde_json::to_value) }
    }

    pub(crate) fn from_state<S: State>(state: Arc<S>) -> Self {
        let to_json = |state: &AnyValue| Some(state.downcast_ref::<S>()?.to_json().map_err(serde_json::Error::custom));
        Self { value: state, to_json }
    }

    pub(crate) fn from_update<U: Update>(update: U) -> Self {
        let to_json =
            |update: &AnyValue| Some(update.downcast_ref::<U>()?.to_json().map_err(serde_json::Error::custom));
        Self { value: Arc::new(update), to_json }
    }

    /// Returns the value if it is a `T`.
    pub fn downcast_ref<T: 'static>(&self) -> Option<&T> {
        self.value.downcast_ref()
    }

    /// Returns the value if it is a `String` or a `&'static str`.
    pub fn as_str(&self) -> Option<&str> {
        self.downcast_ref::<String>().map(String::as_str).or_else(|| self.downcast_ref::<&str>().copied())
    }

    /// Serializes the value as JSON.
    ///
    /// # Errors
    ///
    /// Returns an error if the value has no JSON representation, such as a map whose keys are structs.
    pub fn to_json(&self) -> serde_json::Result<Value> {
        (self.to_json)(&*self.value).unwrap_or(Ok(Value::Null))
    }

    /// Returns the value if it is a `T`, and otherwise returns the payload unchanged.
    pub(super) fn downcast<T: Send + Sync + 'static>(self) -> Result<Arc<T>, Self> {
        let Self { value, to_json } = self;
        value.downcast().map_err(|value| Self { value, to_json })
    }
}

pub(super) fn serialize_output<S: State, O: Serialize + 'static, Z: Serializer>(
    output: &Arc<O>,
    serializer: Z,
) -> Result<Z::Ok, Z::Error> {
    OutputSerializer::for_state::<S>().wrap(&**output).serialize(serializer)
}

pub(super) fn serialize_update<U: Update, S: Serializer>(update: &U, serializer: S) -> Result<S::Ok, S::Error> {
    update.to_json().map_err(S::Error::custom)?.serialize(serializer)
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// Formats a string without quotes, and any other value as JSON.
impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_json() {
            Ok(Value::String(text)) => f.pad(&text),
            Ok(json) => write!(f, "{json}"),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Payload({self})")
    }
}
