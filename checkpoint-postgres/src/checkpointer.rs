//! The [`Checkpointer`] implementation.

mod columns;
mod commits;
mod renewals;

use std::sync::Arc;

use superstep_checkpoint::{
    CheckpointError, Checkpointer, ThreadId, ThreadStatus, async_trait,
    backend::{Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};
use tokio_postgres::{Row, types::Type};

use self::{
    columns::{
        clamp_to_bigint, decode_listed_row, decode_record, decode_scalar, decode_thread_row, encode_id, encode_status,
    },
    renewals::RenewalConnection,
};
use crate::{
    database::{Params, Postgres},
    error::Error,
    migrate::Migrations,
    schema::Schema,
    write_queue::WriteQueue,
};

const MIGRATIONS: Migrations = Migrations { name: "checkpointer", scripts: &[include_str!("checkpointer/v1.sql")] };

/// A [`Checkpointer`] that stores threads in Postgres.
///
/// A commit takes one round trip, and is synced to disk before it returns.
///
/// ```no_run
/// use superstep_checkpoint_postgres::PostgresCheckpointer;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let checkpointer = PostgresCheckpointer::connect("postgres://app@localhost/app").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct PostgresCheckpointer {
    postgres: Postgres,
    commit_queue: Arc<WriteQueue<Commit>>,
    renewal_connection: Arc<RenewalConnection>,
}

impl PostgresCheckpointer {
    /// Connects to `url` with the default options, and creates a checkpointer.
    ///
    /// # Errors
    ///
    /// The errors of [`Postgres::connect`] and [`Postgres::checkpointer`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, CheckpointError> {
        Postgres::connect(url).await?.checkpointer().await
    }

    /// Returns the SQL that creates or migrates the tables in `schema`. The SQL is idempotent.
    ///
    /// ```
    /// let sql = superstep_checkpoint_postgres::PostgresCheckpointer::setup_sql("tenant-a")?;
    /// assert!(sql.contains(r#"CREATE TABLE "tenant-a".checkpoint_threads"#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `schema` is empty, is longer than 63 bytes, or contains `$` or NUL.
    pub fn setup_sql(schema: &str) -> Result<String, CheckpointError> {
        Ok(MIGRATIONS.build_setup_sql(&Schema::new(schema).map_err(Error::into_settings_error)?))
    }

    /// Runs one statement and decodes its rows. `action` describes the statement in an error.
    async fn run_query<T>(
        &self,
        action: &'static str,
        sql: &str,
        params: &Params<'_>,
        decode_rows: impl FnOnce(Vec<Row>) -> Result<T, Error>,
    ) -> Result<T, CheckpointError> {
        self.postgres.query_rows(sql, params).await.and_then(decode_rows).map_err(self.wrap_error(action))
    }

    /// Returns a function for `map_err` that adds `action` and the server's address to an error.
    fn wrap_error(&self, action: &'static str) -> impl FnOnce(Error) -> CheckpointError {
        move |error| error.into_checkpoint_error(format!("{action} in {}", self.postgres.server_label()))
    }
}

impl Postgres {
    /// Creates a checkpointer on this database, and creates or migrates its tables.
    ///
    /// # Errors
    ///
    /// - [`CheckpointError::NewerFormat`] if a later release of Superstep has migrated the tables.
    /// - [`CheckpointError::Backend`] if the role lacks the privilege to create them. In that case, have an
    ///   administrator run the SQL from [`PostgresCheckpointer::setup_sql`].
    pub async fn checkpointer(&self) -> Result<PostgresCheckpointer, CheckpointError> {
        let checkpointer = PostgresCheckpointer {
            postgres: self.clone(),
            commit_queue: Arc::default(),
            renewal_connection: Arc::default(),
        };
        MIGRATIONS.apply_missing(self).await.map_err(checkpointer.wrap_error("set up the checkpoint tables"))?;
        Ok(checkpointer)
    }
}

#[async_trait]
impl Checkpointer for PostgresCheckpointer {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        let params: &Params<'_> = &[
            (&encode_id(thread), Type::BYTEA),
            (&span.known.as_ref().map(|known| &known.life.0[..]), Type::BYTEA),
            (&span.known.map(|known| clamp_to_bigint(known.seq)), Type::INT8),
            (&span.through.map_or(i64::MAX, clamp_to_bigint), Type::INT8),
        ];
        let decode_log = |rows: Vec<Row>| {
            let Some((row, records)) = rows.split_first() else { return Ok(None) };
            let records = records.iter().map(decode_record).collect::<Result<_, _>>()?;
            Ok(Some(Log { row: decode_thread_row(thread.clone(), row)?, records }))
        };
        self.run_query("read a thread", "SELECT * FROM {schema}.checkpoint_read($1, $2, $3, $4)", params, decode_log)
            .await
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let result = self.commit_queue.submit_write(&self.postgres, commit.clone()).await;
        let is_accepted = result.map_err(self.wrap_error("save a step"))?;
        if is_accepted { Ok(()) } else { Err(CheckpointError::Conflict { thread: commit.thread.clone() }) }
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        self.renewal_connection.renew_claims(&self.postgres, claims).await.map_err(self.wrap_error("renew claims"))
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        let params: &Params<'_> = &[
            (&encode_id(thread), Type::BYTEA),
            (&&life.0[..], Type::BYTEA),
            (&i64::try_from(snapshot.seq).ok(), Type::INT8),
            (&&*snapshot.bytes, Type::BYTEA),
        ];
        self.run_query("prune a thread", "SELECT {schema}.checkpoint_compact($1, $2, $3, $4)", params, |_| Ok(())).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        // The smallest id that sorts after another id is that id followed by a zero byte.
        let min_id = match &query.after {
            Some(after) => [encode_id(after), &[0]].concat(),
            None => Vec::new(),
        };
        // Testing `stored_status`, and not only the computed `status`, lets the planner use the status index.
        let status_filter = match query.status {
            None => "true",
            Some(ThreadStatus::Running | ThreadStatus::Abandoned) => "stored_status = 'running' AND status = $3",
            Some(_) => "stored_status = $3",
        };
        let sql = format!(
            "SELECT head, metadata, life, status, updated_at, id FROM {{schema}}.checkpoint_current
             WHERE id >= $1 AND {status_filter} ORDER BY id LIMIT $2"
        );
        let status = query.status.map(encode_status).transpose().map_err(self.wrap_error("list threads"))?;
        let limit = clamp_to_bigint(query.limit as u64);
        let params: &Params<'_> = &[(&min_id, Type::BYTEA), (&limit, Type::INT8), (&status, Type::TEXT)];
        self.run_query("list threads", &sql, params, |rows| rows.iter().map(decode_listed_row).collect()).await
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        let params: &Params<'_> = &[(&encode_id(thread), Type::BYTEA)];
        let sql = "SELECT {schema}.checkpoint_delete($1)";
        let existed: Option<bool> = self.run_query("delete a thread", sql, params, decode_scalar).await?;
        existed.ok_or_else(|| CheckpointError::Conflict { thread: thread.clone() })
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        let sql = "SELECT {schema}.checkpoint_sweep()";
        let mut total_count = 0;
        loop {
            match self.run_query("remove expired threads", sql, &[], decode_scalar).await? {
                0 => return Ok(total_count),
                batch_count => total_count += i32::unsigned_abs(batch_count) as usize,
            }
        }
    }
}
