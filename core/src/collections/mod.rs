//! Persistent collections for large state.
//!
//! Clones share structure, so the cost of an update is proportional to what it changes, even while a cache, a stream or
//! a caller holds a reference to the previous state.

mod edit;
mod keyed_list;
mod map;

pub use edit::Edit;
pub use keyed_list::{Keyed, KeyedIter, KeyedList};
pub use map::{Map, MapIter};
pub use superstep_checkpoint::value::{List, ListIter};

/// Implements `JsonSchema` for a collection by delegating to the standard collection with the same serialized form.
macro_rules! delegate_json_schema {
    ($collection:ident<$($parameter:ident $(: $bound:ident)?),*>, $standard:ident) => {
        impl<$($parameter: schemars::JsonSchema $(+ $bound)?),*> schemars::JsonSchema for $collection<$($parameter),*> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                $standard::<$($parameter),*>::schema_name()
            }

            fn schema_id() -> std::borrow::Cow<'static, str> {
                $standard::<$($parameter),*>::schema_id()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $standard::<$($parameter),*>::json_schema(generator)
            }
        }
    };
}

use delegate_json_schema;
