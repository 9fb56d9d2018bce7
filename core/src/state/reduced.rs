//! The part of an update that belongs to a field with a reducer.

use smallvec::SmallVec;

use super::Reducer;

/// An update's writes to a field of type `T` that has a reducer: an optional overwrite, followed by reducer inputs of
/// type `I`.
///
/// ```
/// use superstep_core::State;
///
/// #[derive(State, Clone, Default)]
/// struct Ticket {
///     #[reduce(append)]
///     notes: Vec<String>,
/// }
///
/// let update = Ticket::update().notes(["a"]).notes(["b"]);
/// assert!(update.notes.items().eq(["a", "b"]));
/// assert_eq!(update.notes.overwrite(), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reduced<T, I = T> {
    pub(super) overwrite: Option<T>,
    pub(super) inputs: SmallVec<I, 1>,
}

impl<T, I> Reduced<T, I> {
    /// Returns `true` if the update does not write the field.
    pub fn is_empty(&self) -> bool {
        self.overwrite.is_none() && self.inputs.is_empty()
    }

    /// Returns the value that replaces the field's value before any inputs are reduced.
    pub fn overwrite(&self) -> Option<&T> {
        self.overwrite.as_ref()
    }

    /// Returns the reducer inputs, in order. The built-in reducers combine consecutive inputs into one where possible.
    pub fn inputs(&self) -> &[I] {
        &self.inputs
    }

    /// Returns the elements of all inputs: the appended items, the merged entries or the edits.
    pub fn items<'a>(&'a self) -> impl Iterator<Item = <&'a I as IntoIterator>::Item>
    where
        &'a I: IntoIterator,
    {
        self.inputs.iter().flatten()
    }

    /// Returns mutable references to the [overwrite](Self::overwrite) and the [inputs](Self::inputs).
    pub fn parts_mut(&mut self) -> (Option<&mut T>, &mut [I]) {
        (self.overwrite.as_mut(), &mut self.inputs)
    }

    /// Creates a write that overwrites the field with `value`.
    #[doc(hidden)]
    pub fn replacing(value: T) -> Self {
        Self { overwrite: Some(value), inputs: SmallVec::new() }
    }

    /// Adds a reducer input, and combines it with the previous one if the reducer `R` supports that.
    #[doc(hidden)]
    pub fn add<R: Reducer<T, Input = I>>(&mut self, input: I)
    where
        T: Clone,
    {
        let uncombined = match self.inputs.last_mut() {
            Some(last) => R::combine(last, input),
            None => Some(input),
        };
        if let Some(input) = uncombined {
            self.inputs.push(input);
        }
    }
}

impl<T, I> Default for Reduced<T, I> {
    fn default() -> Self {
        Self { overwrite: None, inputs: SmallVec::new() }
    }
}
