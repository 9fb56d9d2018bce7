//! Rewrites a JSON Schema for the subset that a provider supports.
//!
//! Each rewrite starts from [`normalize`]. A constraint that a dialect lacks moves to the `description`, where the
//! model can still read it, and replies are validated against the original schema.

mod gemini;
mod normalize;
mod root;
mod strict;
mod walk;

pub(super) use self::{
    gemini::convert_for_gemini,
    normalize::normalize,
    root::{WRAPPER_PROPERTY, is_plain_object, merge_root_variants, unwrap_value, wrap_root},
    strict::StrictConverter,
};
