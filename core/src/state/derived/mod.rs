//! Runtime support for the code that `#[derive(State)]` generates. This is not a stable API.
//!
//! The logic is here so that the generated code only has to list the fields.

#![allow(missing_docs, missing_debug_implementations)]

mod accessor;
pub(super) mod json;
mod json_input;
mod kind;
mod schema;
pub(super) mod storage;
pub(super) mod unwritten;

use std::fmt;

pub use accessor::{FieldAccessor, StoredField};
pub use json::{deserialize_update, serialize_update};
pub use kind::{
    Codec, FieldKind, IdentityCodec, LastValue, StoredFieldKind, WithReducer, apply_stored, apply_transient,
};
pub use schema::{Property, WriteSchema, build_update_schema};
pub use superstep_checkpoint::BoxError;

pub use super::json_input_rules::{DefaultRules, JsonInputRules, RulesOf};
use super::{State, Update};

/// The return type of a user's reducer or migration function: `()` or `Result<(), E>`.
#[diagnostic::on_unimplemented(
    message = "this function returns `{Self}`",
    label = "expected `()`, or `Result<(), E>` where `E` is an error type",
    note = "change the value in place, through the `&mut` parameter"
)]
pub trait IntoResult {
    fn into_result(self) -> Result<(), BoxError>;
}

#[diagnostic::do_not_recommend]
impl IntoResult for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> IntoResult for Result<(), E> {
    fn into_result(self) -> Result<(), BoxError> {
        self.map_err(Into::into)
    }
}

/// Calls the function named in `#[reduce(with = ..)]`.
pub fn call_reducer<T, O: IntoResult>(
    reduce: impl Fn(&mut T, T) -> O,
    value: &mut T,
    input: T,
) -> Result<(), BoxError> {
    reduce(value, input).into_result()
}

/// Formats an update as the names of its written fields. The values are omitted, because they may not implement
/// `Debug`, and may be large or confidential.
pub fn debug_update<U: Update>(update: &U, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut tuple = f.debug_tuple(name);
    for index in update.written().iter() {
        tuple.field(&format_args!("{}", U::State::FIELDS[index].name));
    }
    tuple.finish()
}
