//! Creates and migrates tables.

use std::time::Duration;

use tokio_postgres::{error::SqlState, types::Type};

use crate::{database::Postgres, error::Error, schema::Schema};

/// A migration may rewrite a large table, or wait for another process that is doing so.
const MIGRATION_TIMEOUT: Duration = Duration::from_mins(10);

/// The schema history of the checkpointer's tables or of the store's.
#[derive(Clone, Copy)]
pub(crate) struct Migrations {
    /// The stored key of these tables in `superstep_versions`.
    pub(crate) name: &'static str,
    /// One SQL script for each version, with `{schema}` as a placeholder for the schema. Scripts are only appended, and
    /// the stored version is the number applied.
    pub(crate) scripts: &'static [&'static str],
}

/// Serializes concurrent migrations, and creates the schema and the versions table.
///
/// - The advisory lock is scoped to the transaction, because a transaction pooler does not preserve session locks.
/// - `READ COMMITTED` lets the later statements see what the lock's previous holder committed.
/// - `CREATE SCHEMA IF NOT EXISTS` would need the `CREATE` privilege even if the schema exists.
const PREAMBLE: &str = "\
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SELECT pg_advisory_xact_lock(hashtext('superstep setup'));
DO $setup$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = (parse_ident($name${schema}$name$))[1]) THEN
        CREATE SCHEMA {schema};
    END IF;
END $setup$;
CREATE TABLE IF NOT EXISTS {schema}.superstep_versions (name text PRIMARY KEY, version integer NOT NULL);
";

impl Migrations {
    /// Builds a transaction that applies the missing scripts, for an administrator to run.
    pub(crate) fn build_setup_sql(self, schema: &Schema) -> String {
        format!("BEGIN;\n{}COMMIT;\n", self.build_statements(schema))
    }

    fn build_statements(self, schema: &Schema) -> String {
        let name = self.name;
        let mut statements = PREAMBLE.to_owned();
        for (version, script) in (1u32..).zip(self.scripts) {
            statements += &format!(
                "DO $setup$ BEGIN
IF NOT EXISTS (SELECT FROM {{schema}}.superstep_versions WHERE name = '{name}' AND version >= {version}) THEN
EXECUTE $step$
{script}$step$;
INSERT INTO {{schema}}.superstep_versions VALUES ('{name}', {version})
    ON CONFLICT (name) DO UPDATE SET version = {version};
END IF;
END $setup$;
"
            );
        }
        schema.substitute_name(&statements)
    }

    /// Applies the missing scripts in one transaction. If none is missing, the role needs no `CREATE` privilege.
    pub(crate) async fn apply_missing(self, postgres: &Postgres) -> Result<(), Error> {
        let supported_version = self.scripts.len() as u32;
        let stored_version = self.read_version(postgres).await?;
        if stored_version > supported_version {
            return Err(Error::NewerSchema { stored_version, supported_version });
        }
        if stored_version < supported_version {
            // Statements in one message run as an implicit transaction. Unlike an explicit one, it does not leave the
            // session in an aborted transaction if it fails.
            let statements = self.build_statements(postgres.schema());
            postgres.with_client(MIGRATION_TIMEOUT, async |client| client.batch_execute(&statements).await).await?;
        }
        Ok(())
    }

    /// Returns 0 if the tables have not been created.
    async fn read_version(self, postgres: &Postgres) -> Result<u32, Error> {
        let sql = "SELECT version FROM {schema}.superstep_versions WHERE name = $1";
        let rows = match postgres.query_rows(sql, &[(&self.name, Type::TEXT)]).await {
            Err(error) if error.sql_state() == Some(&SqlState::UNDEFINED_TABLE) => return Ok(0),
            result => result?,
        };
        let Some(row) = rows.first() else { return Ok(0) };
        Ok(row.try_get::<_, i32>(0)?.cast_unsigned())
    }
}
