//! Restrictions on what the clients of a `JsonGraph` can write to a state.

use std::marker::PhantomData;

use super::{FieldError, State, Update};

/// Restricts the updates that a [`JsonGraph`](crate::JsonGraph) accepts as input and in `update_state`. Implement it
/// for a state that has no generic parameters. Nodes and the typed API are not restricted.
///
/// ```
/// use serde_json::json;
/// use superstep_core::{JsonGraph, START, State, StateGraph, block_on, state::RestrictJsonInput};
///
/// #[derive(State, Clone, Default, serde::Serialize, schemars::JsonSchema)]
/// struct Refund {
///     euros: u32,
///     approved: bool,
/// }
///
/// impl RestrictJsonInput for Refund {
///     const READ_ONLY_FIELDS: &[&str] = &["approved"];
/// }
///
/// let graph = StateGraph::<Refund>::new().node("check", |_, _| async { Ok(()) }).edge(START, "check").compile()?;
/// let error = block_on(JsonGraph::new(graph).invoke(json!({"approved": true}), ())).unwrap_err();
/// assert!(error.to_string().contains("read-only"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait RestrictJsonInput: State {
    /// The Rust names of the fields that a client cannot write. The input schema omits them.
    const READ_ONLY_FIELDS: &'static [&'static str];

    /// Removes the data that a client must not supply from the other fields of `update`.
    fn sanitize_update(_update: &mut Self::Update) {}
}

/// The items of a state's [`RestrictJsonInput`] implementation, or their defaults if it has none.
#[derive(Debug)]
pub struct JsonInputRules<U> {
    read_only_fields: &'static [&'static str],
    pub(crate) sanitize_update: fn(&mut U),
}

impl<U: Update> JsonInputRules<U> {
    /// Returns whether a client cannot write the field with the Rust name `field_name`.
    pub fn is_read_only(&self, field_name: &str) -> bool {
        self.read_only_fields.contains(&field_name)
    }

    /// Fails if `update` writes a read-only field.
    pub(crate) fn check_update(&self, update: &U) -> Result<(), FieldError> {
        let mut written_fields = update.written().iter().map(|index| &U::State::FIELDS[index]);
        match written_fields.find(|field| self.is_read_only(field.name)) {
            Some(field) => Err(FieldError::new(field.json_name, "the field is read-only; remove it from the input")),
            None => Ok(()),
        }
    }
}

/// Lets generated code write `RulesOf::<S>::RULES` for any state. The inherent constant takes precedence if `S`
/// implements [`RestrictJsonInput`], and [`DefaultRules::RULES`] applies otherwise.
#[derive(Debug)]
pub struct RulesOf<S>(PhantomData<S>);

impl<S: RestrictJsonInput> RulesOf<S> {
    /// The rules that `S` declares.
    pub const RULES: JsonInputRules<S::Update> =
        JsonInputRules { read_only_fields: S::READ_ONLY_FIELDS, sanitize_update: S::sanitize_update };
}

/// The fallback for a state that does not implement [`RestrictJsonInput`].
pub trait DefaultRules<U> {
    /// Rules that accept every update.
    const RULES: JsonInputRules<U> = JsonInputRules { read_only_fields: &[], sanitize_update: |_| {} };
}

impl<S: State> DefaultRules<S::Update> for RulesOf<S> {}
