//! Namespaces, and the encoding of a namespace and a key as a backend path.
//!
//! A path consists of `LABEL_MARKER` and the label for each label, followed by `KEY_MARKER` and the key. The markers
//! sort below every character that can occur in an escaped label or key. Byte order therefore sorts paths by namespace,
//! label by label, and then by key, and a namespace with its descendants is one contiguous range.
//!
//! Paths are stored, so this encoding must not change.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, StoreError};

const KEY_MARKER: char = '\u{1}';
const LABEL_MARKER: char = '\u{2}';
/// Starts an escape sequence. `ESCAPE` followed by the digit 0 to 3 encodes U+0000 to U+0003: NUL (which Postgres
/// cannot store in text), the two markers, and `ESCAPE` itself.
const ESCAPE: char = '\u{3}';

/// Stays below the size limit of a Postgres index entry, which is about 2,700 bytes.
const MAX_PATH_BYTES: usize = 2048;

/// The location of an item: a list of labels, like the directories in a file path.
///
/// A label is any non-empty string. Labels match only if they are identical, so `u1` is not a prefix of `u10`. Every
/// method that takes a namespace accepts an array, slice or `Vec` of strings, a single string, or a tuple of values
/// that implement `Display`.
///
/// ```
/// use superstep_store::Namespace;
///
/// let namespace = Namespace::from(("users", 42));
/// assert_eq!(namespace, ["users", "42"]);
/// assert_eq!(namespace.labels().last().unwrap(), "42");
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Namespace(String);

impl Namespace {
    /// The namespace with no labels: the root of the store, or of a scoped handle.
    pub const ROOT: Self = Self(String::new());

    /// Returns the labels, outermost first.
    pub fn labels(&self) -> impl DoubleEndedIterator<Item = Cow<'_, str>> {
        self.0.strip_prefix(LABEL_MARKER).into_iter().flat_map(|labels| labels.split(LABEL_MARKER)).map(unescape)
    }

    /// Converts this namespace from relative to `scope` to absolute, by prepending `scope`.
    pub(crate) fn with_prefix(mut self, scope: &Self) -> Self {
        self.0.insert_str(0, &scope.0);
        self
    }

    pub(crate) fn starts_with(&self, prefix: &Self) -> bool {
        self.0.strip_prefix(&prefix.0).is_some_and(|rest| rest.is_empty() || rest.starts_with(LABEL_MARKER))
    }

    pub(crate) fn ends_with(&self, suffix: &Self) -> bool {
        self.0.ends_with(&suffix.0)
    }

    /// Removes all labels after the first `depth`.
    pub(crate) fn truncate(&mut self, depth: usize) {
        if let Some((end, _)) = self.0.match_indices(LABEL_MARKER).nth(depth) {
            self.0.truncate(end);
        }
    }

    /// Validates this namespace and `key`, and encodes them as a path.
    pub(crate) fn into_path(self, key: &str) -> Result<String> {
        self.validate(key.len() + 1)?;
        if key.is_empty() {
            return Err(StoreError::invalid(format!("the key of an item in {self} is empty")));
        }
        let mut path = self.0;
        path.push(KEY_MARKER);
        escape(key, &mut path);
        check_length(path.len())?;
        Ok(path)
    }

    /// Returns the range of paths of all items in this namespace and its descendants.
    pub(crate) fn subtree_range(&self) -> Result<Range<String>> {
        self.validate(0)?;
        Ok(format!("{}{KEY_MARKER}", self.0)..format!("{}{ESCAPE}", self.0))
    }

    /// Decodes `path` into its namespace, relative to `scope`, and its key.
    pub(crate) fn parse_path(path: &str, scope: &Self) -> Result<(Self, String)> {
        let (namespace, key) = path
            .strip_prefix(&scope.0)
            .and_then(|path| path.split_once(KEY_MARKER))
            .ok_or_else(|| StoreError::damaged(format_args!("{path:?} is not a valid item path")))?;
        Ok((Self(namespace.to_owned()), unescape(key).into_owned()))
    }

    /// Returns the prefix shared by all paths in this namespace and its descendants.
    pub(crate) fn as_prefix(&self) -> &str {
        &self.0
    }

    fn validate(&self, key_bytes: usize) -> Result<()> {
        check_length(self.0.len() + key_bytes)?;
        // An empty label almost always comes from a missing id. Accepting it would put all users in one namespace.
        if self.0.as_bytes().split(|&byte| byte == LABEL_MARKER as u8).skip(1).any(<[u8]>::is_empty) {
            return Err(StoreError::invalid(format!("namespace {self} has an empty label")));
        }
        Ok(())
    }
}

/// Returns the smallest string without NUL that sorts after `path`. A scan continues from there.
pub(crate) fn next_path(path: &str) -> String {
    format!("{path}{KEY_MARKER}")
}

/// Returns the smallest path that sorts after every item in the same namespace as the item at `path`.
///
/// The result is the part of `path` before its first U+0001, followed by U+0002.
pub fn next_namespace(path: &str) -> String {
    let (namespace, _) = path.split_once(KEY_MARKER).unwrap_or((path, ""));
    format!("{namespace}{LABEL_MARKER}")
}

/// Returns the range that contains every path.
pub fn all_paths() -> Range<String> {
    KEY_MARKER.into()..ESCAPE.into()
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_PATH_BYTES {
        return Err(StoreError::invalid(format!(
            "the namespace and key total {bytes} bytes, above the limit of {MAX_PATH_BYTES}; put long text in the value"
        )));
    }
    Ok(())
}

fn escape(text: &str, path: &mut String) {
    if text.bytes().all(|byte| byte > ESCAPE as u8) {
        path.push_str(text);
        return;
    }
    for character in text.chars() {
        match character {
            ..=ESCAPE => path.extend([ESCAPE, char::from(b'0' + character as u8)]),
            _ => path.push(character),
        }
    }
}

fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains(ESCAPE) {
        return text.into();
    }
    let mut unescaped = text.to_owned();
    // `ESCAPE` itself is restored last. Otherwise it and a digit after it would be decoded as another escape sequence.
    for code in 0..=ESCAPE as u8 {
        unescaped = unescaped.replace(&format!("{ESCAPE}{code}"), &char::from(code).to_string());
    }
    unescaped.into()
}

impl<S: AsRef<str>> FromIterator<S> for Namespace {
    fn from_iter<I: IntoIterator<Item = S>>(labels: I) -> Self {
        // Reserve capacity for a typical key too, so that `into_path` does not reallocate.
        let mut encoded = String::with_capacity(96);
        for label in labels {
            encoded.push(LABEL_MARKER);
            escape(label.as_ref(), &mut encoded);
        }
        Self(encoded)
    }
}

macro_rules! from_lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<S: AsRef<str>, $($generics)*> From<$list> for Namespace {
            fn from(labels: $list) -> Self {
                labels.iter().collect()
            }
        }
    )*};
}
from_lists!([const N: usize] [S; N], [const N: usize] &[S; N], [] &[S], [] Vec<S>, [] &Vec<S>);

macro_rules! from_tuples {
    ($(($($label:ident $index:tt),*)),*) => {$(
        impl<$($label: fmt::Display),*> From<($($label,)*)> for Namespace {
            fn from(labels: ($($label,)*)) -> Self {
                [$(labels.$index.to_string()),*].into()
            }
        }
    )*};
}
from_tuples!((A 0), (A 0, B 1), (A 0, B 1, C 2), (A 0, B 1, C 2, D 3), (A 0, B 1, C 2, D 3, E 4));

macro_rules! from_labels {
    ($($label:ty),*) => {$(
        impl From<$label> for Namespace {
            fn from(label: $label) -> Self {
                [label].into()
            }
        }
    )*};
}
from_labels!(&str, String, &String);

impl From<&Namespace> for Namespace {
    fn from(namespace: &Namespace) -> Self {
        namespace.clone()
    }
}

impl<S: AsRef<str>, const N: usize> PartialEq<[S; N]> for Namespace {
    fn eq(&self, labels: &[S; N]) -> bool {
        self.labels().eq(labels.iter().map(AsRef::as_ref))
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.labels()).finish()
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self:?}")
    }
}

impl Serialize for Namespace {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.labels().collect::<Vec<_>>().serialize(serializer)
    }
}
