//! Applies serde's `rename_all` rules to field names.

use syn::{Error, LitStr, Result};

/// Converts the snake-case `name` of a field as serde's `rename_all = rule` does.
pub(super) fn apply_rename_rule(name: &str, rule: &LitStr) -> Result<String> {
    Ok(match rule.value().as_str() {
        "lowercase" | "snake_case" => name.to_owned(),
        "UPPERCASE" | "SCREAMING_SNAKE_CASE" => name.to_ascii_uppercase(),
        "PascalCase" => to_pascal_case(name),
        "camelCase" => map_first_char(&to_pascal_case(name), char::to_ascii_lowercase),
        "kebab-case" => name.replace('_', "-"),
        "SCREAMING-KEBAB-CASE" => name.to_ascii_uppercase().replace('_', "-"),
        _ => return Err(Error::new_spanned(rule, "expected one of serde's `rename_all` rules, such as \"camelCase\"")),
    })
}

fn to_pascal_case(name: &str) -> String {
    name.split('_').map(|word| map_first_char(word, char::to_ascii_uppercase)).collect()
}

fn map_first_char(word: &str, convert: fn(&char) -> char) -> String {
    let mut chars = word.chars();
    match chars.next() {
        Some(first) => format!("{}{}", convert(&first), chars.as_str()),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use proc_macro2::Span;

    use super::*;

    #[test]
    fn rename_rules_match_serde() {
        let cases = [
            ("lowercase", Some("user_id_2")),
            ("snake_case", Some("user_id_2")),
            ("UPPERCASE", Some("USER_ID_2")),
            ("SCREAMING_SNAKE_CASE", Some("USER_ID_2")),
            ("PascalCase", Some("UserId2")),
            ("camelCase", Some("userId2")),
            ("kebab-case", Some("user-id-2")),
            ("SCREAMING-KEBAB-CASE", Some("USER-ID-2")),
            ("Title Case", None),
        ];
        for (rule, expected) in cases {
            let renamed = apply_rename_rule("user_id_2", &LitStr::new(rule, Span::call_site()));
            assert_eq!(renamed.ok().as_deref(), expected, "{rule}");
        }
    }
}
