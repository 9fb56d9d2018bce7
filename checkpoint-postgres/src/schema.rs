//! The name of the schema that contains the tables.

use crate::error::Error;

/// Postgres truncates longer identifiers.
const MAX_NAME_BYTES: usize = 63;

/// A schema name, quoted as an SQL identifier.
pub(crate) struct Schema(String);

impl Schema {
    pub(crate) fn new(name: &str) -> Result<Self, Error> {
        // The name is inserted into dollar-quoted function bodies, which a `$` could terminate.
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(['\0', '$']) {
            return Err(Error::Invalid(format!(
                "the schema name {name:?} must be 1 to {MAX_NAME_BYTES} bytes long, and contain no `$` or NUL"
            )));
        }
        Ok(Self(format!("\"{}\"", name.replace('"', "\"\""))))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Replaces each `{schema}` in `sql` with the quoted name.
    pub(crate) fn substitute_name(&self, sql: &str) -> String {
        sql.replace("{schema}", &self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_is_quoted_as_identifier() {
        for (name, expected) in [("app", r#"TABLE "app".t"#), (r#"a"; b"#, r#"TABLE "a""; b".t"#)] {
            assert_eq!(Schema::new(name).unwrap().substitute_name("TABLE {schema}.t"), expected);
        }
    }

    #[test]
    fn name_is_validated() {
        for (name, is_valid) in
            [("", false), ("a$", false), ("a\0", false), (&"a".repeat(63), true), (&"é".repeat(32), false)]
        {
            assert_eq!(Schema::new(name).is_ok(), is_valid, "{name:?}");
        }
    }
}
