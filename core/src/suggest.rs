//! Helpers for error messages that list names or suggest a correction.

/// Edit distance takes quadratic time and a name may come from a request, so only this many characters are compared.
const MAX_COMPARED_CHARS: usize = 128;

const MAX_LISTED_NAMES: usize = 8;

/// Returns the candidate with the smallest edit distance to `name`, ignoring case, underscores and hyphens.
pub(crate) fn find_closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let normalized = normalize_name(name);
    candidates.into_iter().min_by_key(|candidate| strsim::osa_distance(&normalized, &normalize_name(candidate)))
}

fn normalize_name(name: &str) -> String {
    name.chars().filter(|c| !matches!(c, '_' | '-')).flat_map(char::to_lowercase).take(MAX_COMPARED_CHARS).collect()
}

/// Formats the "did you mean" suffix of an error message. It is empty if there is no suggestion.
pub(crate) fn format_suggestion(suggestion: Option<&str>) -> String {
    match suggestion {
        Some(name) => format!("; did you mean `{name}`?"),
        None => String::new(),
    }
}

/// Formats names as "`a`, `b` and `c`". Names beyond [`MAX_LISTED_NAMES`] are replaced by their count.
pub(crate) fn format_names(names: &[impl AsRef<str>]) -> String {
    let mut parts: Vec<_> = names.iter().take(MAX_LISTED_NAMES).map(|name| format!("`{}`", name.as_ref())).collect();
    if names.len() > MAX_LISTED_NAMES {
        parts.push(format!("{} more", names.len() - MAX_LISTED_NAMES));
    }
    match parts.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => parts.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closest_name_ignores_case_and_separators() {
        let candidates = ["user_id", "users", "model"];
        for (name, expected) in [("userId", "user_id"), ("USER-ID", "user_id"), ("modle", "model")] {
            assert_eq!(find_closest(name, candidates), Some(expected));
        }
        assert_eq!(find_closest("model", []), None);
    }

    #[test]
    fn long_name_list_is_truncated() {
        let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
        let cases = [
            (0, ""),
            (1, "`a`"),
            (2, "`a` and `b`"),
            (3, "`a`, `b` and `c`"),
            (10, "`a`, `b`, `c`, `d`, `e`, `f`, `g`, `h` and 2 more"),
        ];
        for (name_count, expected) in cases {
            assert_eq!(format_names(&names[..name_count]), expected);
        }
    }
}
