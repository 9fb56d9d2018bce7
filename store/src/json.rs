//! Serializes values as JSON, and rejects values that would not round-trip.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::ser::{self, Error as _, Serialize};
use serde_json::Error;

const MAX_BYTES: usize = 16 << 20;
/// Stays below the recursion limit of `serde_json`, which parses at most 127 levels.
const MAX_DEPTH: usize = 100;

/// Returns the marker that follows the JSON of a value from which `skip_serializing_if` omitted the field `name`.
///
/// It is the 32-bit FNV-1a hash of `name` between two spaces, most significant bit first, with a tab for 0 and a
/// carriage return for 1. It is whitespace, so the text remains valid JSON. It is part of the stored format.
pub(crate) fn format_omission_marker(name: &str) -> String {
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let bits = (0..u32::BITS).rev().map(|index| if (hash >> index) & 1 == 0 { '\t' } else { '\r' });
    [' '].into_iter().chain(bits).chain([' ']).collect()
}

/// Serializes `value` as compact JSON. Each string and number always has the same serialized form, which the substring
/// test of `Filter::fragments` relies on.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<String, Error> {
    let mut validator = Validator::default();
    value.serialize(&mut validator)?;
    if validator.has_raw_json {
        return encode(&serde_json::to_value(value)?);
    }
    // Preallocate from the validator's size estimate, so that the buffer rarely has to grow.
    let mut json = Vec::with_capacity(validator.min_size + validator.min_size / 8 + 128);
    serde_json::to_writer(&mut json, value)?;
    check_size(json.len())?;
    for name in validator.omitted_fields {
        json.extend_from_slice(format_omission_marker(name).as_bytes());
    }
    String::from_utf8(json).map_err(Error::custom)
}

fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_BYTES {
        return Err(Error::custom(format_args!("its JSON exceeds the size limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok(())
}

/// A serializer that produces no output. It rejects oversized values, and values that `serde_json` would silently
/// alter.
#[derive(Default)]
struct Validator {
    depth: usize,
    /// A lower bound on the serialized size so far, in bytes. It allows a huge value to be rejected early.
    min_size: usize,
    /// Whether the value contains a `RawValue`, whose text must be parsed and serialized again to normalize it.
    has_raw_json: bool,
    omitted_fields: BTreeSet<&'static str>,
}

/// Whether a value serializes as `null`.
type IsNull = bool;

/// Validates the members of a list or an object.
struct CompoundValidator<'a> {
    validator: &'a mut Validator,
    /// The depth to restore at the end of the list or object.
    outer_depth: usize,
}

impl Validator {
    /// Accounts for a non-null value that serializes to at least `bytes` bytes.
    fn add_size(&mut self, bytes: usize) -> Result<IsNull, Error> {
        self.min_size = self.min_size.saturating_add(bytes);
        check_size(self.min_size).map(|()| false)
    }

    fn validate_float(&mut self, number: f64) -> Result<IsNull, Error> {
        if !number.is_finite() {
            return Err(Error::custom(format_args!("JSON cannot represent {number}; use an `Option` or a string")));
        }
        self.add_size(1)
    }

    fn validate_wide_integer(
        &mut self,
        number: impl Display + Copy + TryInto<i64> + TryInto<u64>,
    ) -> Result<IsNull, Error> {
        if TryInto::<i64>::try_into(number).is_err() && TryInto::<u64>::try_into(number).is_err() {
            return Err(Error::custom(format_args!("{number} does not fit in 64 bits; use a string")));
        }
        self.add_size(1)
    }

    fn enter_compound(&mut self, levels: usize) -> Result<CompoundValidator<'_>, Error> {
        let outer_depth = self.depth;
        self.depth += levels;
        if self.depth > MAX_DEPTH {
            return Err(Error::custom(format_args!("its nesting exceeds the depth limit of {MAX_DEPTH} levels")));
        }
        self.add_size(1)?;
        Ok(CompoundValidator { validator: self, outer_depth })
    }
}

macro_rules! serialize_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method(self, _: $type) -> Result<IsNull, Error> {
            self.add_size(1)
        }
    )*};
}

macro_rules! serialize_compounds {
    ($($compound:ident: $method:ident($($argument:ty),*) $levels:literal),*) => {$(
        type $compound = CompoundValidator<'a>;

        fn $method(self, $(_: $argument),*) -> Result<CompoundValidator<'a>, Error> {
            self.enter_compound($levels)
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Validator {
    type Ok = IsNull;
    type Error = Error;
    type SerializeStruct = CompoundValidator<'a>;

    serialize_scalars! {
        serialize_bool(bool), serialize_char(char),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64)
    }

    serialize_compounds! {
        SerializeSeq: serialize_seq(Option<usize>) 1,
        SerializeMap: serialize_map(Option<usize>) 1,
        SerializeTuple: serialize_tuple(usize) 1,
        SerializeTupleStruct: serialize_tuple_struct(&'static str, usize) 1,
        SerializeTupleVariant: serialize_tuple_variant(&'static str, u32, &'static str, usize) 2,
        SerializeStructVariant: serialize_struct_variant(&'static str, u32, &'static str, usize) 2
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<CompoundValidator<'a>, Error> {
        self.has_raw_json |= name == "$serde_json::private::RawValue";
        self.enter_compound(1)
    }

    fn serialize_i128(self, number: i128) -> Result<IsNull, Error> {
        self.validate_wide_integer(number)
    }

    fn serialize_u128(self, number: u128) -> Result<IsNull, Error> {
        self.validate_wide_integer(number)
    }

    fn serialize_f32(self, number: f32) -> Result<IsNull, Error> {
        self.validate_float(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<IsNull, Error> {
        self.validate_float(number)
    }

    fn serialize_str(self, text: &str) -> Result<IsNull, Error> {
        self.add_size(text.len())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<IsNull, Error> {
        self.add_size(bytes.len())
    }

    fn serialize_none(self) -> Result<IsNull, Error> {
        Ok(true)
    }

    fn serialize_unit(self) -> Result<IsNull, Error> {
        Ok(true)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<IsNull, Error> {
        Ok(true)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<IsNull, Error> {
        if value.serialize(self)? {
            return Err(Error::custom(
                "`Some` of a null, such as `Some(None)`, would deserialize as `None`; use an enum",
            ));
        }
        Ok(false)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<IsNull, Error> {
        self.add_size(variant.len())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<IsNull, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Result<IsNull, Error> {
        let mut object = self.enter_compound(1)?;
        ser::SerializeMap::serialize_value(&mut object, value)?;
        ser::SerializeMap::end(object)
    }
}

macro_rules! impl_compound_traits {
    ($($compound:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$compound for CompoundValidator<'_> {
            type Ok = IsNull;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<(), Error> {
                value.serialize(&mut *self.validator).map(drop)
            })*

            $($(fn skip_field(&mut self, name: $name) -> Result<(), Error> {
                self.validator.omitted_fields.insert(name);
                Ok(())
            })?)*

            fn end(self) -> Result<IsNull, Error> {
                self.validator.depth = self.outer_depth;
                Ok(false)
            }
        }
    )*};
}

impl_compound_traits! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
