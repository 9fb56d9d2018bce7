//! The `Reducer` and `Storable` traits.

use serde::Serialize;
use serde::de::DeserializeOwned;
use superstep_checkpoint::BoxError;
use superstep_checkpoint::value::{Change, Changes, ValueError, WriteKind, decode_complete};

/// Returns whether a field that is nested in a stored value may be discarded, given its name.
pub(super) type IsRetired<'a> = &'a dyn Fn(&str) -> bool;

/// Defines how writes to a field of type `T` are combined with its value. Select one with `#[reduce(custom = Type)]`.
///
/// A plain function, selected with `#[reduce(with = path)]`, is simpler. Implement this trait if a write has a
/// different type than the field, or to store a delta instead of the complete new value. You can also implement it on a
/// built-in reducer, such as [`Sum`](super::Sum), for a type of your own.
///
/// ```
/// use superstep_core::{Reducer, State};
///
/// struct LastThree;
///
/// impl Reducer<Vec<u32>> for LastThree {
///     type Input = u32;
///
///     fn reduce(value: &mut Vec<u32>, input: u32) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
///         value.push(input);
///         value.drain(..value.len().saturating_sub(3));
///         Ok(())
///     }
/// }
///
/// #[derive(State, Clone, Default)]
/// struct Sensor {
///     #[reduce(custom = LastThree)]
///     readings: Vec<u32>,
/// }
///
/// let mut sensor = Sensor { readings: vec![1, 2, 3] };
/// sensor.apply(Sensor::update().readings(4), None)?;
/// assert_eq!(sensor.readings, [2, 3, 4]);
/// # Ok::<(), superstep_core::FieldError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot reduce a field of type `{T}`",
    label = "the reducer does not support this type",
    note = "`append` takes a `Vec`, `List` or `String`; `sum` a number or `Duration`; `merge` a `HashMap`, `BTreeMap` or `Map`; `by_id` a `KeyedList` or a `Vec` of `Keyed` items",
    note = "for any other type write `#[reduce(with = your_fn)]`, with `fn your_fn(value: &mut T, input: T)`"
)]
pub trait Reducer<T: Clone> {
    /// The type of the values that nodes write.
    type Input: Clone + Send + Sync + 'static;

    /// Whether [`reduce_and_record`](Self::reduce_and_record) has the same result for an input and for its decoded copy.
    /// If not, it is always given the copy, because that is what it gets when a stored update is replayed.
    #[doc(hidden)]
    const IS_REPLAY_SAFE: bool = false;

    /// Combines `input` with `value`, in place.
    ///
    /// # Errors
    ///
    /// Returning an error fails the step and discards the task's writes.
    fn reduce(value: &mut T, input: Self::Input) -> Result<(), BoxError>;

    /// Performs [`reduce`](Self::reduce), and records its effect in `changes` under the name `field`.
    ///
    /// The default implementation records the complete new value. The recorded changes must transform the serialized
    /// old value into exactly the serialized new value.
    ///
    /// # Errors
    ///
    /// Returns an error if `reduce` does, or if the changes cannot be serialized.
    fn reduce_and_record(value: &mut T, input: Self::Input, field: &str, changes: &mut Changes) -> Result<(), BoxError>
    where
        T: Storable,
    {
        Self::reduce(value, input)?;
        *value = changes.write(field, WriteKind::Set, value)?;
        Ok(())
    }

    /// Applies a change that [`reduce_and_record`](Self::reduce_and_record) recorded, and returns `true` on success. It
    /// is never called with [`Change::Set`].
    ///
    /// This is only an optimization. If it returns `false`, as the default implementation does, the complete state is
    /// decoded again.
    fn replay(_value: &mut T, _change: Change<'_>) -> bool
    where
        T: Storable,
    {
        false
    }

    /// Restores `value` to `base` after some or all of `inputs` were reduced into it. The default implementation clones
    /// `base`.
    fn undo(value: &mut T, base: &T, _inputs: &[Self::Input]) {
        value.clone_from(base);
    }

    /// Merges `next` into `first` when a setter is called twice, and returns `None` if the merged input is equivalent
    /// to both.
    ///
    /// The default implementation returns `Some(next)`, so the two inputs are reduced one after the other.
    fn combine(_first: &mut Self::Input, next: Self::Input) -> Option<Self::Input> {
        Some(next)
    }

    /// Encodes an input that has not been reduced yet. Override it if the input's serde representation is lossy.
    #[doc(hidden)]
    fn save_input(input: &Self::Input, field: &str, changes: &mut Changes) -> Result<(), ValueError>
    where
        Self::Input: Storable,
    {
        changes.reduce(field, input)
    }

    /// Decodes the output of [`save_input`](Self::save_input).
    #[doc(hidden)]
    fn load_input(bytes: &[u8], is_retired: IsRetired<'_>) -> Result<Self::Input, ValueError>
    where
        Self::Input: Storable,
    {
        decode_complete(bytes, is_retired)
    }
}

/// A type that can be stored in a checkpoint. It is implemented for every type that implements `Serialize` and
/// `DeserializeOwned`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored in a checkpoint",
    label = "not `Serialize` and `Deserialize`",
    note = "derive both traits for the type, or exclude the field from checkpoints with `#[state(transient)]`"
)]
pub trait Storable: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Storable for T {}

/// Decodes a value that another process wrote. Returns `None` if any of it would be discarded, so that the complete
/// state is loaded and checked instead.
pub(super) fn decode_replayed<T: Storable>(bytes: &[u8]) -> Option<T> {
    decode_complete(bytes, &|_| false).ok()
}
