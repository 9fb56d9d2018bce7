//! The tool names that every model provider accepts.

/// The maximum length of a tool name, in bytes.
pub(crate) const MAX_NAME_LENGTH: usize = 64;

/// Returns whether `name` consists of 1 to [`MAX_NAME_LENGTH`] ASCII letters, digits, underscores or hyphens.
pub(crate) fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_valid_character)
}

/// Replaces each character of `name` that a provider would reject with `_`. The length is not limited.
pub(crate) fn sanitize_name(name: &str) -> String {
    name.replace(|character| !is_valid_character(character), "_")
}

fn is_valid_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
