//! Creates and migrates tables.

use rusqlite::{Connection, OptionalExtension};

use crate::{database::Sqlite, error::Error};

/// The schema history of the checkpointer's tables or of the store's.
#[derive(Clone, Copy)]
pub(crate) struct Migrations {
    /// The stored key of these tables in `superstep_versions`.
    pub(crate) name: &'static str,
    /// One SQL script for each version. Scripts are only appended, and the stored version is the number applied.
    pub(crate) scripts: &'static [&'static str],
}

/// Versions are in a table because `PRAGMA user_version` belongs to the application, which may share the file.
const CREATE_VERSIONS_TABLE: &str =
    "CREATE TABLE IF NOT EXISTS superstep_versions (name TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID";

impl Migrations {
    /// Applies, in one transaction, the scripts that have not been applied to `sqlite`.
    pub(crate) async fn apply_missing(self, sqlite: &Sqlite) -> Result<(), Error> {
        let Self { name, scripts } = self;
        let supported_version = scripts.len() as u32;
        let apply_scripts = move |connection: &Connection| {
            connection.execute_batch(CREATE_VERSIONS_TABLE)?;
            let sql = "SELECT version FROM superstep_versions WHERE name = ?1";
            let stored_version = connection.query_one(sql, [name], |row| row.get(0)).optional()?.unwrap_or(0);
            if stored_version < supported_version {
                for script in &scripts[stored_version as usize..] {
                    connection.execute_batch(script)?;
                }
                connection.execute("REPLACE INTO superstep_versions VALUES (?1, ?2)", (name, supported_version))?;
            }
            Ok(stored_version)
        };
        let stored_version = sqlite.run_write(apply_scripts).await?;
        if stored_version > supported_version {
            return Err(Error::NewerSchema { stored_version, supported_version });
        }
        Ok(())
    }
}
