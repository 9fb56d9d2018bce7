//! A Postgres fixture is the rows of the tables, as `INSERT` statements.

use std::{fs, path::Path};

use anyhow::Result;
use xtask::{servers::Postgres, test_database::connect_postgres};

/// The tables of the checkpointer or of the store.
pub(crate) struct Tables {
    /// The SQL of each schema version. A fixture is restored into the version that it was dumped from, which the
    /// library then migrates.
    pub(crate) migrations: &'static [&'static str],
    pub(crate) names: &'static [&'static str],
}

pub(crate) const CHECKPOINTER_TABLES: Tables = Tables {
    migrations: &[include_str!("../../../checkpoint-postgres/src/checkpointer/v1.sql")],
    names: &["superstep_versions", "checkpoint_threads", "checkpoint_records"],
};

/// The first line of a fixture, up to the schema version.
const VERSION_PREFIX: &str = "-- Rows for the tables of version ";

/// Dumps the checkpointer's tables, and the position of the sequence that generates their keys.
pub(crate) async fn dump_threads(server: &Postgres) -> Result<Vec<u8>> {
    let mut sql = dump_tables(server, &CHECKPOINTER_TABLES).await?;
    sql += "SELECT setval(pg_get_serial_sequence('superstep.checkpoint_threads', 'key'), max(key)) \
            FROM superstep.checkpoint_threads;\n";
    Ok(sql.into())
}

pub(crate) async fn dump_tables(server: &Postgres, tables: &Tables) -> Result<String> {
    let client = connect_postgres(&server.url()).await?;

    let mut sql = format!("{VERSION_PREFIX}{}\n", tables.migrations.len());
    for table in tables.names {
        let select = format!(
            "SELECT string_agg(field.key, ', '), string_agg(quote_nullable(
                 CASE field.key WHEN 'embedding' THEN translate(field.value, '[]', '{{}}') ELSE field.value END
             ), ', ')
             FROM superstep.{table} source, json_each_text(to_json(source)) field
             GROUP BY source.ctid ORDER BY source.ctid"
        );
        for row in client.query(&select, &[]).await? {
            let columns: &str = row.get(0);
            let values: &str = row.get(1);
            sql += &format!("INSERT INTO superstep.{table} ({columns}) OVERRIDING SYSTEM VALUE VALUES ({values});\n");
        }
    }
    Ok(sql)
}

/// Starts a server that holds the rows of `fixture`.
pub(crate) async fn restore_fixture(fixture: &Path, tables: &Tables) -> Result<Postgres> {
    let inserts = fs::read_to_string(fixture)?;
    let version: usize = inserts.lines().next().unwrap_or_default().trim_start_matches(VERSION_PREFIX).parse()?;
    let create_tables = tables.migrations[..version].concat().replace("{schema}", "superstep");
    let server = Postgres::start()?;
    let sql = format!(
        "CREATE SCHEMA superstep;
         CREATE TABLE superstep.superstep_versions (name text PRIMARY KEY, version integer NOT NULL);
         {create_tables}{inserts}"
    );
    connect_postgres(&server.url()).await?.batch_execute(&sql).await?;
    Ok(server)
}
