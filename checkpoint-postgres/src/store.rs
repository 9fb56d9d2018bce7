//! The [`Store`] implementation.

mod columns;
mod writes;

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use superstep_checkpoint::CheckpointError;
use superstep_store::{
    Store, StoreError, async_trait,
    backend::{Hit, Outcome, Probe, Record, Scan, VectorSpace, Write},
};
use tokio_postgres::{Row, types::Type};

use self::columns::{
    build_like_patterns, clamp_to_integer, decode_count, decode_hit, decode_item, decode_vector_space,
};
use crate::{
    database::{Params, Postgres},
    error::Error,
    migrate::Migrations,
    schema::Schema,
    write_queue::WriteQueue,
};

const MIGRATIONS: Migrations = Migrations {
    name: "store",
    scripts: &[concat!(include_str!("store/v1.sql"), include_str!("store/v1_vectors.sql"))],
};

/// The timeout of the statements that may process every item.
const FULL_SCAN_TIMEOUT: Duration = Duration::from_hours(1);

/// The SQLSTATE that the SQL function `store_nearest` raises if pgvector is not enabled.
const PGVECTOR_MISSING_SQL_STATE: &str = "SS002";

/// A [`Store`] that stores items in Postgres. A write takes one round trip, and is synced to disk before it returns.
///
/// Only semantic search needs the pgvector extension. The store enables it if its role has the privilege to.
///
/// ```no_run
/// use superstep_checkpoint_postgres::PostgresStore;
/// use superstep_store::StoreHandle;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = StoreHandle::new(PostgresStore::connect("postgres://app@localhost/app").await?);
/// store.put(["users", "u1"], "age", 36).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct PostgresStore {
    postgres: Postgres,
    write_queue: Arc<WriteQueue<Write>>,
}

impl PostgresStore {
    /// Connects to `url` with the default options, and creates a store.
    ///
    /// # Errors
    ///
    /// The errors of [`Postgres::connect`] and [`Postgres::store`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        match Postgres::connect(url).await {
            Ok(postgres) => postgres.store().await,
            Err(error @ CheckpointError::Unavailable { .. }) => Err(StoreError::Unavailable(error.into())),
            Err(error) => Err(StoreError::Backend(error.into())),
        }
    }

    /// Returns the SQL that creates or migrates the tables in `schema`. The SQL is idempotent.
    ///
    /// ```
    /// let sql = superstep_checkpoint_postgres::PostgresStore::setup_sql("tenant-a")?;
    /// assert!(sql.contains(r#"CREATE TABLE "tenant-a".store_items"#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `schema` is empty, is longer than 63 bytes, or contains `$` or NUL.
    pub fn setup_sql(schema: &str) -> Result<String, StoreError> {
        Ok(MIGRATIONS.build_setup_sql(&Schema::new(schema).map_err(|error| StoreError::Invalid(error.to_string()))?))
    }

    /// Runs one statement with the configured timeout, and decodes each of its rows.
    async fn run_query<T>(
        &self,
        sql: &str,
        params: &Params<'_>,
        decode_row: DecodeRow<T>,
    ) -> Result<Vec<T>, StoreError> {
        decode_rows(self.postgres.query_rows(sql, params).await, decode_row)
    }

    /// Like [`run_query`](Self::run_query), with [`FULL_SCAN_TIMEOUT`].
    async fn run_long_query<T>(
        &self,
        sql: &str,
        params: &Params<'_>,
        decode_row: DecodeRow<T>,
    ) -> Result<Vec<T>, StoreError> {
        decode_rows(self.postgres.query_with_timeout(FULL_SCAN_TIMEOUT, sql, params).await, decode_row)
    }
}

impl Postgres {
    /// Creates a store on this database, creates or migrates its tables, and builds its vector index if it is missing.
    ///
    /// # Errors
    ///
    /// If a later release of Superstep has migrated the tables, or the role lacks the privilege to create them. In the
    /// second case, have an administrator run the SQL from [`PostgresStore::setup_sql`].
    pub async fn store(&self) -> Result<PostgresStore, StoreError> {
        let store = PostgresStore { postgres: self.clone(), write_queue: Arc::default() };
        MIGRATIONS.apply_missing(self).await.map_err(to_store_error)?;
        store.run_long_query("SELECT {schema}.store_index_vectors()", &[], |_| Ok(())).await?;
        Ok(store)
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn read(&self, paths: &[String]) -> Result<Vec<Option<Record>>, StoreError> {
        let items =
            self.run_query("SELECT * FROM {schema}.store_read($1)", &[(&paths, Type::TEXT_ARRAY)], decode_item).await?;
        let records_by_path: HashMap<String, Record> = items.into_iter().collect();
        Ok(paths.iter().map(|path| records_by_path.get(path).cloned()).collect())
    }

    async fn write(&self, writes: &[Write]) -> Result<Outcome, StoreError> {
        writes::apply_writes(&self.postgres, &self.write_queue, writes).await.map_err(to_store_error)
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Record)>, StoreError> {
        let params: &Params<'_> = &[
            (&scan.range.start, Type::TEXT),
            (&scan.range.end, Type::TEXT),
            (&build_like_patterns(scan), Type::TEXT_ARRAY),
            (&clamp_to_integer(scan.limit), Type::INT4),
        ];
        self.run_query("SELECT * FROM {schema}.store_scan($1, $2, $3, $4)", params, decode_item).await
    }

    async fn nearest(&self, scan: &Scan, probe: &Probe) -> Result<Vec<Hit>, StoreError> {
        let (after_score, after_path) = probe.after.clone().unzip();
        let params: &Params<'_> = &[
            (&scan.range.start, Type::TEXT),
            (&scan.range.end, Type::TEXT),
            (&build_like_patterns(scan), Type::TEXT_ARRAY),
            (&clamp_to_integer(scan.limit), Type::INT4),
            (&&*probe.vector, Type::FLOAT4_ARRAY),
            (&after_score, Type::FLOAT4),
            (&after_path, Type::TEXT),
        ];
        self.run_query("SELECT * FROM {schema}.store_nearest($1, $2, $3, $4, $5, $6, $7)", params, decode_hit).await
    }

    async fn namespaces(&self, range: &Range<String>, limit: usize) -> Result<Vec<String>, StoreError> {
        let params: &Params<'_> =
            &[(&range.start, Type::TEXT), (&range.end, Type::TEXT), (&clamp_to_integer(limit), Type::INT4)];
        self.run_query("SELECT {schema}.store_namespaces($1, $2, $3)", params, |row| row.try_get(0)).await
    }

    async fn clear(&self, range: &Range<String>) -> Result<usize, StoreError> {
        let params: &Params<'_> = &[(&range.start, Type::TEXT), (&range.end, Type::TEXT)];
        Ok(self.run_long_query("SELECT {schema}.store_clear($1, $2)", params, decode_count).await?.iter().sum())
    }

    async fn sweep(&self, limit: usize) -> Result<usize, StoreError> {
        Ok(self
            .run_query("SELECT {schema}.store_sweep($1)", &[(&clamp_to_integer(limit), Type::INT4)], decode_count)
            .await?
            .iter()
            .sum())
    }

    async fn vector_space(&self) -> Result<Option<VectorSpace>, StoreError> {
        Ok(self
            .run_query("SELECT model, dimensions FROM {schema}.store_vector_space", &[], decode_vector_space)
            .await?
            .pop())
    }

    async fn init_vector_space(&self, space: &VectorSpace) -> Result<VectorSpace, StoreError> {
        let sql = "SELECT model, dimensions FROM {schema}.store_init_vector_space($1, $2)";
        let params: &Params<'_> = &[(&space.model, Type::TEXT), (&clamp_to_integer(space.dimensions), Type::INT4)];
        let stored_space = self.run_long_query(sql, params, decode_vector_space).await?.pop();
        // The function returns no row if another process has dropped the vectors concurrently.
        stored_space.ok_or_else(|| StoreError::Unavailable("another process is switching the embedding model".into()))
    }

    async fn drop_vectors(&self) -> Result<(), StoreError> {
        self.run_long_query("SELECT {schema}.store_drop_vectors()", &[], |_| Ok(())).await.map(drop)
    }
}

type DecodeRow<T> = fn(&Row) -> Result<T, tokio_postgres::Error>;

fn decode_rows<T>(result: Result<Vec<Row>, Error>, decode_row: DecodeRow<T>) -> Result<Vec<T>, StoreError> {
    let rows = result.map_err(to_store_error)?;
    rows.iter().map(decode_row).collect::<Result<_, _>>().map_err(|error| to_store_error(error.into()))
}

fn to_store_error(error: Error) -> StoreError {
    if error.sql_state().is_some_and(|sql_state| sql_state.code() == PGVECTOR_MISSING_SQL_STATE) {
        let message =
            "the database does not have pgvector enabled; install it, run `CREATE EXTENSION vector`, and reconnect";
        StoreError::NoSemanticSearch(message.into())
    } else if error.is_transient() {
        StoreError::Unavailable(error.into())
    } else {
        StoreError::Backend(error.into())
    }
}
