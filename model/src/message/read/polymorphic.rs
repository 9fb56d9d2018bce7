//! Deserializes a field that different message formats represent as different JSON types.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{
        Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

/// A value that may be null, a string (`T`), a list (`L`) or a map (`M`). Unlike an untagged enum, it does not buffer
/// the input, and it preserves the error of the inner type.
#[derive(Default)]
pub(super) enum Polymorphic<T, L, M> {
    #[default]
    Null,
    /// A string, or an integer converted to its decimal digits.
    Text(T),
    List(L),
    Map(M),
}

impl<T, L, M> Polymorphic<T, L, M> {
    pub(super) fn into_text(self) -> Option<T> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// A type argument of [`Polymorphic`] for a JSON type that the field does not accept. Deserializing it always fails.
pub(super) enum Unsupported {}

impl<'de> Deserialize<'de> for Unsupported {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(D::Error::custom("a message field contains a list or an object, expected a string"))
    }
}

impl<'de, T: Deserialize<'de>, L: Deserialize<'de>, M: Deserialize<'de>> Deserialize<'de> for Polymorphic<T, L, M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PolymorphicVisitor(PhantomData))
    }
}

struct PolymorphicVisitor<T, L, M>(PhantomData<(T, L, M)>);

impl<'de, T: Deserialize<'de>, L: Deserialize<'de>, M: Deserialize<'de>> Visitor<'de> for PolymorphicVisitor<T, L, M> {
    type Value = Polymorphic<T, L, M>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a message or a message field: a string, a list or an object")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Polymorphic::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Polymorphic::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        T::deserialize(text.into_deserializer()).map(Polymorphic::Text)
    }

    fn visit_string<E: Error>(self, text: String) -> Result<Self::Value, E> {
        T::deserialize(text.into_deserializer()).map(Polymorphic::Text)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_string(number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_string(number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        L::deserialize(SeqAccessDeserializer::new(list)).map(Polymorphic::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        M::deserialize(MapAccessDeserializer::new(map)).map(Polymorphic::Map)
    }
}
