//! The `append` reducer.

use superstep_checkpoint::{BoxError, value::WriteKind};

use crate::collections::List;
use crate::state::{Change, Changes, Reducer, Storable, reducer::decode_replayed};

/// The reducer of `#[reduce(append)]`. It appends to a `Vec`, a [`List`] or a `String`, and stores only the appended
/// part.
#[derive(Clone, Copy, Debug)]
pub struct Append;

trait Appendable {
    fn append_all(&mut self, suffix: Self);

    /// Removes everything that was appended since `self` was equal to `base`.
    fn remove_appended(&mut self, base: &Self);
}

impl<T> Appendable for Vec<T> {
    fn append_all(&mut self, mut suffix: Self) {
        self.append(&mut suffix);
    }

    fn remove_appended(&mut self, base: &Self) {
        self.truncate(base.len());
    }
}

impl<T> Appendable for List<T> {
    fn append_all(&mut self, suffix: Self) {
        self.append(&suffix);
    }

    fn remove_appended(&mut self, base: &Self) {
        self.clone_from(base);
    }
}

impl Appendable for String {
    fn append_all(&mut self, suffix: Self) {
        self.push_str(&suffix);
    }

    fn remove_appended(&mut self, base: &Self) {
        self.truncate(base.len());
    }
}

macro_rules! impl_append {
    ($([$($item:ident)?] $list:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($item: Clone + Send + Sync + 'static)?> Reducer<$list> for Append {
            type Input = $list;

            const IS_REPLAY_SAFE: bool = true;

            fn reduce(value: &mut $list, input: $list) -> Result<(), BoxError> {
                value.append_all(input);
                Ok(())
            }

            fn reduce_and_record(value: &mut $list, input: $list, field: &str, changes: &mut Changes) -> Result<(), BoxError>
            where
                $list: Storable,
            {
                if input.is_empty() {
                    return Ok(());
                }
                Self::reduce(value, changes.write(field, WriteKind::Append, &input)?)
            }

            fn replay(value: &mut $list, change: Change<'_>) -> bool
            where
                $list: Storable,
            {
                let Change::Append(suffix) = change else { return false };
                let Some(suffix) = decode_replayed(suffix) else { return false };
                value.append_all(suffix);
                true
            }

            fn undo(value: &mut $list, base: &$list, _inputs: &[$list]) {
                value.remove_appended(base);
            }

            fn combine(first: &mut $list, next: $list) -> Option<$list> {
                first.append_all(next);
                None
            }
        }
    )*};
}

impl_append!([T] Vec<T>, [T] List<T>, [] String);
