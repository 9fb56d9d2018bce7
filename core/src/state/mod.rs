//! A graph's state, the updates that nodes return, and the reducers that apply updates to the state.

mod convert;
#[doc(hidden)]
pub mod derived;
mod error;
mod field;
mod json_depth;
mod json_input_rules;
mod output_serializer;
mod reduced;
mod reducer;
mod reducers;

use std::fmt::Debug;

use bytes::Bytes;
pub use superstep_checkpoint::value::{Change, Changes, Document, ValueError, Volatile, decode};
use uuid::Uuid;

pub use convert::{IntoItems, IntoValue};
pub(crate) use derived::unwritten::extract_unknown_fields;
use derived::{StoredField, json, storage};
pub use error::FieldError;
pub use field::{Field, FieldSet};
pub(crate) use json_depth::limit_json_depth;
pub use json_input_rules::RestrictJsonInput;
pub(crate) use output_serializer::OutputSerializer;
pub use reduced::Reduced;
pub use reducer::{Reducer, Storable};
pub use reducers::{Append, ById, Merge, Sum};

/// The data that the nodes of a graph read and update. Derive it on a struct that implements `Clone` and `Default`.
///
/// The derive macro also generates an update type, here `TicketUpdate`, with a setter for each field. A field's reducer
/// determines how a written value is combined with the current value.
///
/// ```
/// use superstep_core::State;
///
/// #[derive(State, Clone, Default)]
/// struct Ticket {
///     #[reduce(append)]
///     notes: Vec<String>,
///     #[reduce(sum)]
///     cost: u64,
///     approved: bool,
/// }
///
/// let mut ticket = Ticket::default();
/// ticket.apply(Ticket::update().notes(["opened"]).cost(2), None)?;
/// ticket.apply(Ticket::update().notes(["closed"]).cost(3).approved(true), None)?;
///
/// assert_eq!(ticket.notes, ["opened", "closed"]);
/// assert_eq!((ticket.cost, ticket.approved), (5, true));
/// # Ok::<(), superstep_core::FieldError>(())
/// ```
///
/// # Field attributes
///
/// | attribute | effect of a write |
/// |---|---|
/// | none | replaces the value; writes from two tasks of one step are a conflict |
/// | `#[reduce(append)]` | appends to a `Vec`, [`List`](crate::List) or `String` |
/// | `#[reduce(sum)]` | adds to a number or `Duration`; overflow is an error |
/// | `#[reduce(merge)]` | inserts entries into a `HashMap`, `BTreeMap`, [`Map`](crate::Map) or JSON object |
/// | `#[reduce(by_id)]` | applies [`Edit`](crate::Edit)s to a [`KeyedList`](crate::KeyedList) or `Vec` |
/// | `#[reduce(with = path)]` | calls a `fn(&mut T, T)`, which may return `Result<(), E>` |
/// | `#[reduce(custom = Type)]` | calls your own [`Reducer`] implementation |
///
/// A field with a reducer also gets an `overwrite_<field>` setter, which bypasses the reducer. `#[state(transient)]`
/// excludes a field from checkpoints and JSON, so its type does not need to be serializable. `#[state(alias = "old")]`
/// declares a former name of a field.
///
/// The serde attributes `rename`, `rename_all`, `alias`, `default` and `skip` (equivalent to `transient`) are
/// supported. `with`, `serialize_with` and `deserialize_with` are supported on fields without a reducer. Any other
/// serde attribute that would change the serialized form is a compile error.
///
/// # Struct attributes
///
/// A stored thread may be loaded by a later version of your program. A field that was added since then gets its default
/// value. Stored data is never discarded implicitly: a stored field that the struct no longer has is an error, unless
/// it was never written or `#[state(retired = "name")]` lists it. A field that was removed from a nested type is retired
/// as `"profile.phone"`, or with all others as `"profile.*"`. For any other change, increase the version and provide a
/// function that migrates older threads when they are loaded:
///
/// ```
/// use superstep_core::State;
/// use superstep_core::state::{Document, ValueError};
///
/// #[derive(State, Clone, Default)]
/// #[state(version = 1, migrate = dollars_to_cents)]
/// struct Order {
///     cents: u64,
/// }
///
/// fn dollars_to_cents(_stored_version: u32, order: &mut Document) -> Result<(), ValueError> {
///     let dollars: u64 = order.get("dollars")?.unwrap_or_default();
///     order.remove("dollars");
///     order.set("cents", &(dollars * 100))
/// }
///
/// let mut stored = Document::default();
/// stored.set("dollars", &3)?;
/// assert_eq!(Order::load(&stored, 0)?.cents, 300);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A migration applies only to complete states. If a thread stopped in the middle of a step, the pending writes of its
/// finished tasks and shared-state subgraphs are rejected by a program with a different version. Finish that step with
/// the older program, or [`fork`](crate::Graph::fork) from the thread's newest checkpoint to run the step again.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a graph's state",
    label = "not a state",
    note = "put `#[derive(State, Clone, Default)]` on a struct with named fields"
)]
pub trait State: Clone + Default + Send + Sync + 'static {
    /// The generated type that holds writes to a subset of the fields.
    type Update: Update<State = Self>;

    /// The version that is stored with each checkpoint: the `N` of `#[state(version = N)]`, or 0.
    const VERSION: u32;

    /// The fields, in declaration order. A [`FieldSet`] contains indexes into this slice.
    const FIELDS: &'static [Field];

    /// The fields without a reducer. At most one task of a step may write each of them.
    #[doc(hidden)]
    const EXCLUSIVE: FieldSet;

    /// The fields that are never stored.
    #[doc(hidden)]
    const TRANSIENT: FieldSet;

    /// Type-erased accessors for the fields that are not transient.
    #[doc(hidden)]
    const STORED: &'static [&'static dyn StoredField<Self>];

    /// The names of removed fields, whose stored data is discarded on load.
    #[doc(hidden)]
    const RETIRED: &'static [&'static str];

    /// What the clients of a `JsonGraph` may write.
    #[doc(hidden)]
    const JSON_INPUT_RULES: derived::JsonInputRules<Self::Update>;

    /// Creates an empty update.
    fn update() -> Self::Update {
        Self::Update::default()
    }

    /// Applies `update` in place through the fields' reducers, and records the resulting changes in `changes`. If
    /// `changes` is `None`, nothing is serialized. Otherwise the state receives each value as it decodes from `changes`.
    ///
    /// # Errors
    ///
    /// Returns an error if a reducer fails or a value cannot be serialized. The state and `changes` may then contain
    /// part of the update.
    fn apply(&mut self, update: Self::Update, changes: Option<&mut Changes>) -> Result<(), FieldError>;

    /// Decodes a stored state, and migrates it first if `stored_version` is older than [`VERSION`](Self::VERSION).
    ///
    /// # Errors
    ///
    /// Returns an error if `stored_version` is newer than `VERSION`, if the migration fails, or if a stored field is
    /// unknown or has a different type.
    fn load(document: &Document, stored_version: u32) -> Result<Self, FieldError> {
        storage::load_state(document, stored_version)
    }

    /// Serializes the fields that are not transient as a JSON object.
    ///
    /// # Errors
    ///
    /// Returns an error if a value cannot be serialized as JSON.
    fn to_json(&self) -> Result<serde_json::Value, FieldError> {
        json::state_to_json(self)
    }

    /// Restores `self` to `base` after `update` was fully or partly applied. Only the fields that `update` writes are
    /// restored, so the cost does not depend on the rest of the state.
    #[doc(hidden)]
    fn undo(&mut self, base: &Self, update: &Self::Update);

    /// Resets the transient fields to their values in `Self::default()`, as a load does.
    #[doc(hidden)]
    fn reset_transient(&mut self);

    /// Records the complete value of every stored field in `changes`, which must be empty. Each field is replaced with
    /// the value that it decodes to.
    #[doc(hidden)]
    fn write_all(&mut self, changes: &mut Changes) -> Result<(), FieldError> {
        storage::record_all_fields(self, changes)
    }

    /// Returns `true` if `document` has this type's version and all its fields, under no other names. Only then can
    /// changes that this type records be applied on top of it.
    #[doc(hidden)]
    fn matches(document: &Document, stored_version: u32) -> bool {
        stored_version == Self::VERSION && storage::has_same_fields::<Self>(document)
    }

    /// Applies recorded changes without running reducers. If this returns `false`, the state is unspecified and must be
    /// loaded again.
    #[doc(hidden)]
    fn replay(&mut self, changes: &[u8]) -> bool {
        storage::replay_changes(self, changes)
    }

    /// Calls the function named in `#[state(migrate = ..)]`, if there is one.
    #[doc(hidden)]
    fn migrate(_stored_version: u32, _document: &mut Document) -> Result<(), derived::BoxError> {
        Ok(())
    }
}

/// Writes to a subset of the fields of a [`State`]. `#[derive(State)]` generates the type, and `YourState::update()`
/// creates an empty value of it.
///
/// The generated struct has a member for each state field: an `Option` of the new value, or a [`Reduced`] if the field
/// has a reducer.
///
/// ```
/// use serde_json::json;
/// use superstep_core::{State, Update};
///
/// #[derive(State, Clone, Default)]
/// struct Ticket {
///     #[reduce(append)]
///     notes: Vec<String>,
///     owner: Option<String>,
/// }
///
/// let update = TicketUpdate::from_json(json!({"notes": "opened", "owner": null}))?;
/// assert_eq!(update.owner, Some(None));
/// assert_eq!(update.to_json()?, json!({"notes": ["opened"], "owner": null}));
///
/// let reset = Ticket::update().overwrite_notes(["again"]);
/// assert_eq!(reset.to_json()?, json!({"notes": {"__overwrite__": ["again"]}}));
/// # Ok::<(), superstep_core::FieldError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an update to a state",
    label = "not an update",
    note = "start one with `YourState::update()`, and call a setter for each field to write"
)]
pub trait Update: Clone + Debug + Default + Send + Sync + 'static {
    /// The state type that this update applies to.
    type State: State<Update = Self>;

    /// Returns the fields that this update writes.
    fn written(&self) -> FieldSet;

    /// Returns the fields whose reducer this update bypasses with an overwrite.
    fn overwritten(&self) -> FieldSet;

    /// Removes the writes to `fields` from this update.
    #[doc(hidden)]
    fn discard(&mut self, fields: FieldSet);

    /// Encodes the update losslessly for storage. Transient fields are omitted.
    #[doc(hidden)]
    fn encode(&self) -> Result<Bytes, FieldError> {
        storage::encode_update::<Self::State>(self)
    }

    /// Decodes the output of [`encode`](Self::encode).
    #[doc(hidden)]
    fn decode(bytes: &[u8]) -> Result<Self, FieldError> {
        storage::decode_update::<Self::State>(bytes)
    }

    /// Returns a stable digest of the writes, which identifies a call with this input. Transient fields are omitted.
    #[doc(hidden)]
    fn fingerprint(&self) -> Result<Uuid, FieldError> {
        storage::fingerprint_update::<Self::State>(self)
    }

    /// Serializes the written fields as a JSON object. Transient fields are omitted.
    ///
    /// An overwrite is serialized as `{"__overwrite__": value}`. Several reducer inputs that could not be combined into
    /// one are serialized as `{"__each__": [input, ...]}`.
    ///
    /// # Errors
    ///
    /// Returns an error if a value cannot be serialized as JSON.
    fn to_json(&self) -> Result<serde_json::Value, FieldError> {
        json::update_to_json::<Self::State>(self)
    }

    /// Deserializes an update from a JSON object. Where a list is expected, a single item is accepted as a list of
    /// length one.
    ///
    /// # Errors
    ///
    /// Returns an error if a key is not the name of a field, or if its value does not match the field's type.
    fn from_json(value: serde_json::Value) -> Result<Self, FieldError> {
        json::update_from_json::<Self::State>(value)
    }
}
