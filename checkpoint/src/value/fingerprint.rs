//! A stable digest of a value, which identifies a call by its key or input.
//!
//! Fingerprints are stored, so the canonical form that this module writes is part of the stored format.

use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};
use smallvec::SmallVec;
use uuid::Uuid;

use super::{error::ValueError, limits::MAX_RECURSION_DEPTH};

/// Returns a digest of `value` that is the same in every process and release.
///
/// The digest does not depend on the order of map entries, struct fields or the items of a `HashSet`, on the width of a
/// number, or on the content of a [`Volatile`]. As in JSON, a struct is equal to a map with the same entries.
///
/// ```
/// use std::collections::HashMap;
/// use serde_json::json;
/// use superstep_checkpoint::value::fingerprint;
///
/// let prices = HashMap::from([("tea", 3), ("coffee", 4)]);
/// assert_eq!(fingerprint(&prices)?, fingerprint(&json!({"coffee": 4, "tea": 3}))?);
/// assert_ne!(fingerprint(&[1, 2])?, fingerprint(&[2, 1])?);
/// # Ok::<(), superstep_checkpoint::value::ValueError>(())
/// ```
///
/// # Errors
///
/// If `value` fails to serialize, or is nested several times more deeply than [`MAX_DEPTH`](super::MAX_DEPTH).
pub fn fingerprint<T: Serialize + ?Sized>(value: &T) -> Result<Uuid, ValueError> {
    let mut writer = CanonicalWriter { buffer: Vec::with_capacity(128), recursion_depth: 0 };
    writer.write_value(value).map_err(|WriteError(error)| error)?;
    Ok(Uuid::new_v5(&Uuid::nil(), &writer.buffer))
}

/// A value that [`fingerprint`] ignores, such as a randomly generated id. It is stored as the value itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Volatile<T>(pub T);

const VOLATILE_NAME: &str = "$superstep::Volatile";

impl<T: Serialize> Serialize for Volatile<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(VOLATILE_NAME, &self.0)
    }
}

// The first byte of each kind of value in the canonical form.
const NULL: u8 = b'n';
const BOOL: u8 = b'b';
const UNSIGNED: u8 = b'+';
const NEGATIVE: u8 = b'-';
const FLOAT: u8 = b'f';
const STRING: u8 = b's';
const BYTES: u8 = b'x';
const VOLATILE: u8 = b'?';
const LIST: u8 = b'[';
const SET: u8 = b'<';
const MAP: u8 = b'{';
/// The last byte of a list, a set or a map.
const END: u8 = b'.';

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct WriteError(ValueError);

impl ser::Error for WriteError {
    fn custom<T: Display>(message: T) -> Self {
        Self(ValueError::Inexact(message.to_string()))
    }
}

type WriteResult<T = ()> = Result<T, WriteError>;
type Name = &'static str;

/// Writes the canonical form, in which no value is a prefix of another.
struct CanonicalWriter {
    buffer: Vec<u8>,
    recursion_depth: usize,
}

impl CanonicalWriter {
    fn write_value<T: Serialize + ?Sized>(&mut self, value: &T) -> WriteResult {
        if self.recursion_depth > MAX_RECURSION_DEPTH {
            return Err(WriteError(ValueError::TooDeep));
        }
        self.recursion_depth += 1;
        value.serialize(&mut *self)?;
        self.recursion_depth -= 1;
        Ok(())
    }

    /// Writes `tag`, the number of significant bytes of `number`, and those bytes.
    fn write_number(&mut self, tag: u8, number: u128) -> WriteResult {
        let bytes = number.to_be_bytes();
        let significant_bytes = &bytes[number.leading_zeros() as usize / 8..];
        self.buffer.extend_from_slice(&[tag, significant_bytes.len() as u8]);
        self.buffer.extend_from_slice(significant_bytes);
        Ok(())
    }

    fn write_bytes(&mut self, tag: u8, bytes: &[u8]) -> WriteResult {
        self.write_number(tag, bytes.len() as u128)?;
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn start_compound(&mut self, tag: u8) -> WriteResult<Compound<'_>> {
        self.buffer.push(tag);
        Ok(Compound { writer: self, tag, entry_offsets: SmallVec::new(), end_count: 1 })
    }

    /// Starts a map whose only key is `variant`, and whose value is the returned compound.
    fn start_variant(&mut self, variant: Name, tag: u8) -> WriteResult<Compound<'_>> {
        self.buffer.push(MAP);
        self.write_bytes(STRING, variant.as_bytes())?;
        Ok(Compound { end_count: 2, ..self.start_compound(tag)? })
    }
}

macro_rules! widen_numbers {
    ($($method:ident($type:ty) => $wide_method:ident;)*) => {$(
        fn $method(self, value: $type) -> WriteResult {
            self.$wide_method(value.into())
        }
    )*};
}

impl<'a> Serializer for &'a mut CanonicalWriter {
    type Ok = ();
    type Error = WriteError;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    widen_numbers! {
        serialize_i8(i8) => serialize_i128;
        serialize_i16(i16) => serialize_i128;
        serialize_i32(i32) => serialize_i128;
        serialize_i64(i64) => serialize_i128;
        serialize_u8(u8) => serialize_u128;
        serialize_u16(u16) => serialize_u128;
        serialize_u32(u32) => serialize_u128;
        serialize_u64(u64) => serialize_u128;
        serialize_f32(f32) => serialize_f64;
    }

    fn serialize_bool(self, value: bool) -> WriteResult {
        self.write_number(BOOL, value.into())
    }

    fn serialize_i128(self, value: i128) -> WriteResult {
        self.write_number(if value < 0 { NEGATIVE } else { UNSIGNED }, value.unsigned_abs())
    }

    fn serialize_u128(self, value: u128) -> WriteResult {
        self.write_number(UNSIGNED, value)
    }

    fn serialize_f64(self, value: f64) -> WriteResult {
        // The bits of a NaN differ between processors. Adding zero turns `-0.0` into `0.0`, which it equals.
        let bits = if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() };
        self.write_number(FLOAT, bits.into())
    }

    fn serialize_char(self, value: char) -> WriteResult {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> WriteResult {
        self.write_bytes(STRING, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> WriteResult {
        self.write_bytes(BYTES, value)
    }

    fn serialize_none(self) -> WriteResult {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> WriteResult {
        self.write_value(value)
    }

    fn serialize_unit(self) -> WriteResult {
        self.buffer.push(NULL);
        Ok(())
    }

    fn serialize_unit_struct(self, _: Name) -> WriteResult {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> WriteResult {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> WriteResult {
        if name == VOLATILE_NAME {
            self.buffer.push(VOLATILE);
            return Ok(());
        }
        self.write_value(value)
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, variant: Name, value: &T) -> WriteResult
    where
        T: Serialize + ?Sized,
    {
        self.collect_map([(variant, value)])
    }

    fn serialize_seq(self, _: Option<usize>) -> WriteResult<Compound<'a>> {
        self.start_compound(LIST)
    }

    fn serialize_tuple(self, _: usize) -> WriteResult<Compound<'a>> {
        self.start_compound(LIST)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> WriteResult<Compound<'a>> {
        self.start_compound(LIST)
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, variant: Name, _: usize) -> WriteResult<Compound<'a>> {
        self.start_variant(variant, LIST)
    }

    fn serialize_map(self, _: Option<usize>) -> WriteResult<Compound<'a>> {
        self.start_compound(MAP)
    }

    fn serialize_struct(self, _: Name, _: usize) -> WriteResult<Compound<'a>> {
        self.start_compound(MAP)
    }

    fn serialize_struct_variant(self, _: Name, _: u32, variant: Name, _: usize) -> WriteResult<Compound<'a>> {
        self.start_variant(variant, MAP)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> WriteResult {
        let mut compound = self.start_compound(if is_hash_set::<I>() { SET } else { LIST })?;
        for item in items {
            compound.write_entry(&item)?;
        }
        compound.finish()
    }
}

/// Whether `T` is a hash set or a reference to one. Serde has no set type, so only the type's name reveals this.
fn is_hash_set<T>() -> bool {
    std::any::type_name::<T>().split_once('<').is_some_and(|(path, _)| path.ends_with("::HashSet"))
}

/// A list, a set or a map that is being written.
struct Compound<'a> {
    writer: &'a mut CanonicalWriter,
    tag: u8,
    /// The offset in the buffer of each entry of a set or a map.
    entry_offsets: SmallVec<usize, 8>,
    /// The number of compounds that [`finish`](Self::finish) ends: two for the content of an enum variant.
    end_count: usize,
}

impl Compound<'_> {
    /// Writes an item, or the key of a map entry.
    fn write_entry<T: Serialize + ?Sized>(&mut self, value: &T) -> WriteResult {
        if self.tag != LIST {
            self.entry_offsets.push(self.writer.buffer.len());
        }
        self.writer.write_value(value)
    }

    fn finish(mut self) -> WriteResult {
        let buffer = &mut self.writer.buffer;
        if let [start, _, ..] = self.entry_offsets[..] {
            self.entry_offsets.push(buffer.len());
            let mut entries: Vec<_> = self.entry_offsets.windows(2).map(|ends| &buffer[ends[0]..ends[1]]).collect();
            entries.sort_unstable();
            let sorted = entries.concat();
            buffer[start..].copy_from_slice(&sorted);
        }
        buffer.extend(std::iter::repeat_n(END, self.end_count));
        Ok(())
    }
}

macro_rules! impl_compounds {
    ($($compound:ident::$method:ident($($key:ident)?);)*) => {$(
        impl ser::$compound for Compound<'_> {
            type Ok = ();
            type Error = WriteError;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> WriteResult {
                impl_compounds!(@write self, $($key,)? value)
            }

            fn end(self) -> WriteResult {
                self.finish()
            }
        }
    )*};
    (@write $compound:ident, $key:ident, $value:ident) => { ser::SerializeMap::serialize_entry($compound, $key, $value) };
    (@write $compound:ident, $value:ident) => { $compound.write_entry($value) };
}

impl_compounds! {
    SerializeSeq::serialize_element();
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field();
    SerializeStruct::serialize_field(key);
    SerializeStructVariant::serialize_field(key);
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = WriteError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> WriteResult {
        self.write_entry(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> WriteResult {
        self.writer.write_value(value)
    }

    fn end(self) -> WriteResult {
        self.finish()
    }
}
