//! Type-erased values: the payload of a send, or an update for a parent graph.

use std::{
    any::{Any, type_name},
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use superstep_checkpoint::{BoxError, value};

use crate::Update;

/// A value that the engine passes on without knowing its type.
#[derive(Clone)]
pub(crate) enum ErasedValue {
    /// The original value. It is encoded only if it has to be stored.
    Typed(Arc<dyn Encodable>),
    /// The encoded value, which is decoded when the consumer requests it.
    Stored(Bytes),
}

pub(crate) trait Encodable: Any + Send + Sync {
    fn encode(&self) -> Result<Bytes, BoxError>;
    fn type_name(&self) -> &'static str;
}

/// A value that is encoded with its serde implementation.
struct SerdeValue<T> {
    original: T,
    /// Once the value is stored, its consumer gets the decoded copy, as it would after a restart.
    stored: OnceLock<(Bytes, T)>,
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Encodable for SerdeValue<T> {
    fn encode(&self) -> Result<Bytes, BoxError> {
        if let Some((bytes, _)) = self.stored.get() {
            return Ok(bytes.clone());
        }
        let stored = value::round_trip(&self.original)?;
        Ok(self.stored.get_or_init(|| stored).0.clone())
    }

    fn type_name(&self) -> &'static str {
        type_name::<T>()
    }
}

/// An update, which is encoded with [`Update::encode`] because its serde form is lossy.
struct StateUpdate<U>(U);

impl<U: Update> Encodable for StateUpdate<U> {
    fn encode(&self) -> Result<Bytes, BoxError> {
        Ok(self.0.encode()?)
    }

    fn type_name(&self) -> &'static str {
        type_name::<U>()
    }
}

impl ErasedValue {
    pub(crate) fn from_value<T: Serialize + DeserializeOwned + Send + Sync + 'static>(value: T) -> Self {
        Self::Typed(Arc::new(SerdeValue { original: value, stored: OnceLock::new() }))
    }

    pub(crate) fn from_update(update: impl Update) -> Self {
        Self::Typed(Arc::new(StateUpdate(update)))
    }

    pub(crate) fn encode(&self) -> Result<Bytes, BoxError> {
        match self {
            Self::Typed(typed) => typed.encode(),
            Self::Stored(bytes) => Ok(bytes.clone()),
        }
    }

    /// Checks that [`to_value`](Self::to_value) can return a `T`. An encoded value always passes, because checking it
    /// would require decoding it.
    pub(crate) fn check_value<T: 'static>(&self) -> Result<(), BoxError> {
        match self {
            Self::Typed(typed) => downcast::<SerdeValue<T>, T>(&**typed).map(drop),
            Self::Stored(_) => Ok(()),
        }
    }

    pub(crate) fn to_value<T: Clone + DeserializeOwned + 'static>(&self) -> Result<T, BoxError> {
        match self {
            Self::Typed(typed) => {
                let SerdeValue { original, stored } = downcast::<SerdeValue<T>, T>(&**typed)?;
                Ok(stored.get().map_or(original, |(_, decoded)| decoded).clone())
            }
            Self::Stored(bytes) => Ok(value::decode(bytes)?),
        }
    }

    pub(crate) fn to_update<U: Update>(&self) -> Result<U, BoxError> {
        match self {
            Self::Typed(typed) => Ok(downcast::<StateUpdate<U>, U>(&**typed)?.0.clone()),
            Self::Stored(bytes) => Ok(U::decode(bytes)?),
        }
    }
}

/// Downcasts `typed` to `Wrapper`. `T` is the wrapped type, which the error message names.
fn downcast<Wrapper: 'static, T>(typed: &dyn Encodable) -> Result<&Wrapper, BoxError> {
    let build_type_error = || format!("expected a `{}`, and got a `{}`", type_name::<T>(), typed.type_name()).into();
    (typed as &dyn Any).downcast_ref().ok_or_else(build_type_error)
}

impl fmt::Debug for ErasedValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Typed(typed) => f.write_str(typed.type_name()),
            Self::Stored(_) => f.write_str("stored"),
        }
    }
}
