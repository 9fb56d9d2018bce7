//! Wraps a serializer, to detect the two problems that decoding a written value cannot reveal: recursion that would
//! overflow the stack, and a `Some` whose content is encoded as nil.

use serde::ser::{self, Error as _, Serialize, Serializer};

use crate::value::{
    error::ValueError,
    limits::{MAX_DEPTH, MAX_RECURSION_DEPTH},
};

/// Wraps a value, a serializer or a compound serializer, and tracks its position within the outermost value.
pub(super) struct Validating<T> {
    inner: T,
    position: Position,
}

#[derive(Clone, Copy)]
struct Position {
    recursion_depth: u16,
    /// The number of enclosing lists, maps, structs and variants.
    nesting_depth: u16,
    /// Whether `Some` of a nil is an error.
    rejects_nested_nil: bool,
    /// Whether nothing has been written since a `Some`. A nil at this position would decode as `None`.
    is_in_some: bool,
}

impl Position {
    /// Wraps an element, a field or the content of a variant.
    fn wrap_child<T>(self, inner: T) -> Validating<T> {
        let (recursion_depth, nesting_depth) = (self.recursion_depth + 1, self.nesting_depth + 1);
        Validating { inner, position: Self { recursion_depth, nesting_depth, is_in_some: false, ..self } }
    }

    /// Wraps the content of a newtype struct, which is encoded without a marker of its own.
    fn wrap_newtype_content<T>(self, inner: T) -> Validating<T> {
        Validating { inner, position: Self { recursion_depth: self.recursion_depth + 1, ..self } }
    }

    fn wrap_some_content<T>(self, inner: T) -> Validating<T> {
        Validating { inner, position: Self { recursion_depth: self.recursion_depth + 1, is_in_some: true, ..self } }
    }
}

impl<T> Validating<T> {
    pub(super) fn new(inner: T) -> Self {
        let position = Position { recursion_depth: 0, nesting_depth: 0, rejects_nested_nil: true, is_in_some: false };
        Self { inner, position }
    }

    /// Creates a wrapper that only limits the depth.
    pub(super) fn depth_only(inner: T) -> Self {
        let mut wrapper = Self::new(inner);
        wrapper.position.rejects_nested_nil = false;
        wrapper
    }
}

impl<T: Serialize + ?Sized> Serialize for Validating<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Position { recursion_depth, nesting_depth, .. } = self.position;
        if usize::from(recursion_depth) > MAX_RECURSION_DEPTH || usize::from(nesting_depth) > MAX_DEPTH {
            return Err(S::Error::custom(ValueError::TooDeep));
        }
        self.inner.serialize(Validating { inner: serializer, position: self.position })
    }
}

macro_rules! forward_scalars {
    ($($method:ident($($arg:ident: $type:ty),*);)*) => {$(
        fn $method(self, $($arg: $type),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($arg),*)
        }
    )*};
}

macro_rules! forward_compounds {
    ($($method:ident($($arg:ident: $type:ty),*) -> $compound:ident;)*) => {$(
        type $compound = Validating<S::$compound>;

        fn $method(self, $($arg: $type),*) -> Result<Self::$compound, S::Error> {
            Ok(Validating { inner: self.inner.$method($($arg),*)?, position: self.position })
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Validating<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward_scalars! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    forward_compounds! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant;
    }

    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.serialize_unit()
    }

    fn serialize_unit(self) -> Result<S::Ok, S::Error> {
        if self.position.is_in_some && self.position.rejects_nested_nil {
            return Err(S::Error::custom(
                "`Some` of `None`, `()` or a JSON null would be decoded as `None`; use an enum, or remove the outer `Option`",
            ));
        }
        self.inner.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_some(&self.position.wrap_some_content(value))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_struct(name, &self.position.wrap_newtype_content(value))
    }

    fn serialize_newtype_variant<T>(self, name: Name, index: u32, variant: Name, value: &T) -> Result<S::Ok, S::Error>
    where
        T: Serialize + ?Sized,
    {
        self.inner.serialize_newtype_variant(name, index, variant, &self.position.wrap_child(value))
    }
}

macro_rules! impl_compounds {
    ($($compound:ident { $($method:ident($($key:ident)?)),* })*) => {$(
        impl<C: ser::$compound> ser::$compound for Validating<C> {
            type Ok = C::Ok;
            type Error = C::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), C::Error> {
                self.inner.$method($($key,)? &self.position.wrap_child(value))
            })*

            fn end(self) -> Result<C::Ok, C::Error> {
                self.inner.end()
            }
        }
    )*};
}

impl_compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}
