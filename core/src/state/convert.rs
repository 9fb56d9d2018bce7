//! The argument conversions of the generated setters.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use crate::collections::{Edit, Keyed, KeyedList, List, Map};

/// An argument that a setter accepts for a value of type `T`.
///
/// It is implemented for a `T` or a reference to one, a `&str` for a `String`, the inner value for an `Option`, an
/// array for a list or a map, and an item or a pair such as `("user", "hi")` for an [`Edit`].
///
/// It has fewer implementations than `Into`, so that the compiler can still infer the type of an integer literal.
#[diagnostic::on_unimplemented(
    message = "expected `{T}`, found `{Self}`",
    label = "this value cannot be converted to `{T}`"
)]
pub trait IntoValue<T> {
    /// Converts the value.
    fn into_value(self) -> T;
}

/// An argument that the setter of an `append`, `merge` or `by_id` field accepts: any `IntoIterator` over the field's
/// items, entries or edits, or a string for a `String` field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be added to a `{T}`",
    note = "pass an array, a `Vec` or an iterator; for one item, write `[item]`"
)]
pub trait IntoItems<T> {
    /// Collects the items.
    fn into_items(self) -> T;
}

macro_rules! impl_into_value {
    ($([$($generics:tt)*] $from:ty => $to:ty, $convert:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> IntoValue<$to> for $from {
            fn into_value(self) -> $to {
                $convert(self)
            }
        }
    )*};
}

impl_into_value! {
    [T] T => T, std::convert::identity;
    [T: Clone] &T => T, T::clone;
    [T] T => Option<T>, Some;
    [] &str => String, str::to_owned;
    [] Cow<'_, str> => String, Cow::into_owned;
    [] &str => Option<String>, |text: &str| Some(text.to_owned());
    [] &String => Option<String>, |text: &String| Some(text.clone());

    [T, A: IntoValue<T>, const N: usize] [A; N] => Vec<T>, IntoItems::into_items;
    [T, A: IntoValue<T>, const N: usize] [A; N] => List<T>, IntoItems::into_items;
    [T] Vec<T> => List<T>, List::from;
    [T: Keyed, A: IntoValue<T>, const N: usize] [A; N] => KeyedList<T>, |items: Self| items.into_iter().map(A::into_value).collect();
    [T: Keyed] Vec<T> => KeyedList<T>, KeyedList::from;

    [K: Eq + Hash, V, S: BuildHasher + Default, A: IntoValue<K>, B: IntoValue<V>, const N: usize]
        [(A, B); N] => HashMap<K, V, S>, IntoItems::into_items;
    [K: Ord, V, A: IntoValue<K>, B: IntoValue<V>, const N: usize] [(A, B); N] => BTreeMap<K, V>, IntoItems::into_items;
    [K: Ord, V, A: IntoValue<K>, B: IntoValue<V>, const N: usize] [(A, B); N] => Map<K, V>, IntoItems::into_items;

    [T: Keyed] T => Edit<T>, Edit::Put;
    [T: Keyed + From<(A, B)>, A, B] (A, B) => T, T::from;
    [T: Keyed + From<(A, B)>, A, B] (A, B) => Edit<T>, |pair| Edit::Put(T::from(pair));
}

impl<Text: Into<String>> IntoItems<String> for Text {
    fn into_items(self) -> String {
        self.into()
    }
}

macro_rules! impl_into_items_for_lists {
    ($($list:ty),*) => {$(
        impl<T, I: IntoIterator<Item: IntoValue<T>>> IntoItems<$list> for I {
            fn into_items(self) -> $list {
                self.into_iter().map(IntoValue::into_value).collect()
            }
        }
    )*};
}

impl_into_items_for_lists!(Vec<T>, List<T>);

macro_rules! impl_into_items_for_maps {
    ($([$($generics:tt)*] $map:ty: $key:ty => $value:ty;)*) => {$(
        impl<I, A, B, $($generics)*> IntoItems<$map> for I
        where
            I: IntoIterator<Item = (A, B)>,
            A: IntoValue<$key>,
            B: IntoValue<$value>,
        {
            fn into_items(self) -> $map {
                self.into_iter().map(|(key, value)| (key.into_value(), value.into_value())).collect()
            }
        }
    )*};
}

impl_into_items_for_maps! {
    [K: Eq + Hash, V, S: BuildHasher + Default] HashMap<K, V, S>: K => V;
    [K: Ord, V] BTreeMap<K, V>: K => V;
    [K: Ord, V] Map<K, V>: K => V;
    [] serde_json::Map<String, serde_json::Value>: String => serde_json::Value;
}
