//! The `merge` reducer.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use superstep_checkpoint::{BoxError, value::WriteKind};

use crate::collections::Map;
use crate::state::{Change, Changes, Reducer, Storable, reducer::decode_replayed};

/// The reducer of `#[reduce(merge)]`. It inserts entries into a `HashMap`, a `BTreeMap`, a [`Map`] or a JSON object,
/// replacing entries with equal keys, and stores only the inserted entries.
#[derive(Clone, Copy, Debug)]
pub struct Merge;

macro_rules! impl_merge {
    ($($map:ty where [$($parameter:ident: [$($bounds:tt)*]),*];)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($parameter: Clone + Send + Sync + 'static + $($bounds)*),*> Reducer<$map> for Merge {
            type Input = $map;

            const IS_REPLAY_SAFE: bool = true;

            fn reduce(value: &mut $map, input: $map) -> Result<(), BoxError> {
                value.extend(input);
                Ok(())
            }

            fn reduce_and_record(value: &mut $map, input: $map, field: &str, changes: &mut Changes) -> Result<(), BoxError>
            where
                $map: Storable,
            {
                if input.is_empty() {
                    return Ok(());
                }
                Self::reduce(value, changes.write(field, WriteKind::Merge, &input)?)
            }

            fn replay(value: &mut $map, change: Change<'_>) -> bool
            where
                $map: Storable,
            {
                let Change::Merge(entries) = change else { return false };
                let Some(entries) = decode_replayed::<$map>(entries) else { return false };
                value.extend(entries);
                true
            }

            fn undo(value: &mut $map, base: &$map, inputs: &[$map]) {
                for key in inputs.iter().flat_map(|input| input.keys()) {
                    if let Some(base_value) = base.get(key) {
                        value.insert(key.clone(), base_value.clone());
                    } else {
                        value.remove(key);
                    }
                }
            }

            fn combine(first: &mut $map, next: $map) -> Option<$map> {
                first.extend(next);
                None
            }
        }
    )*};
}

impl_merge! {
    HashMap<K, V, S> where [K: [Eq + Hash], V: [], S: [BuildHasher]];
    BTreeMap<K, V> where [K: [Ord], V: []];
    Map<K, V> where [K: [Ord], V: []];
    serde_json::Map<String, serde_json::Value> where [];
}
