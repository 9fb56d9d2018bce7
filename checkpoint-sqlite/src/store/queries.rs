//! The SQL statements of each store operation. The caller runs each function inside a transaction.

use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Result, Row};
use superstep_store::{
    StoreError, Ttl, Version,
    backend::{
        Change, Expect, Hit, Outcome, Probe, Ranking, Record, Scan, VectorSpace, Write, next_namespace, now,
        vector_bytes,
    },
};

use crate::erasure::track_deletion;

/// Builds a query for the items that have not expired at time `?1`, with the columns that [`decode_record`] reads.
macro_rules! select_unexpired {
    ($clauses:literal) => {
        concat!(
            "SELECT path, version, created_at, updated_at, expires_at, ttl, sliding, value FROM superstep_items
             WHERE (expires_at IS NULL OR expires_at > ?1) AND ",
            $clauses
        )
    };
}

fn decode_record(row: &Row) -> Result<Record> {
    let sliding = row.get(6)?;
    Ok(Record {
        version: Version::from_bits(row.get(1)?),
        created_at: row.get(2)?,
        updated_at: row.get(3)?,
        expires_at: row.get(4)?,
        ttl: row.get::<_, Option<i64>>(5)?.map(|micros| Ttl::from_micros(micros, sliding)),
        json: row.get(7)?,
    })
}

fn to_sqlite_error(error: StoreError) -> rusqlite::Error {
    // A `Backend` error is unwrapped because the caller wraps the result in a `StoreError::Backend` again.
    let source = match error {
        StoreError::Backend(source) => source,
        other => other.into(),
    };
    rusqlite::Error::ToSqlConversionFailure(source)
}

pub(super) fn read_items(connection: &Connection, paths: &[String]) -> Result<Vec<Option<Record>>> {
    let mut statement = connection.prepare_cached(select_unexpired!("path = ?2"))?;
    let now = now();
    paths.iter().map(|path| statement.query_row((now, path), decode_record).optional()).collect()
}

pub(super) fn write_items(connection: &Connection, writes: &[Write]) -> Result<Outcome> {
    let now = now();
    // All conditions are checked before the first write, so that a conflict leaves nothing to roll back.
    for (index, Write { path, expect, .. }) in writes.iter().enumerate() {
        if *expect == Expect::Any {
            continue;
        }
        let sql = "SELECT version FROM superstep_items WHERE (expires_at IS NULL OR expires_at > ?1) AND path = ?2";
        let current_version = connection.prepare_cached(sql)?.query_row((now, path), |row| row.get(0)).optional()?;
        if !expect.is_met_by(current_version.map(Version::from_bits)) {
            return Ok(Outcome::Conflict(index));
        }
    }
    for write in writes {
        apply_write(connection, write, now)?;
    }
    Ok(Outcome::Applied)
}

/// Returns the number of changed rows.
fn apply_write(connection: &Connection, Write { path, change, .. }: &Write, now: i64) -> Result<usize> {
    match change {
        Change::Put { json, version, ttl, vector } => {
            let sql = "INSERT INTO superstep_items VALUES (?1, ?2, ?3, ?3, ?3 + ?4, ?4, ?5, ?6, ?7)
                       ON CONFLICT (path) DO UPDATE SET
                           version = ?2, created_at = iif(expires_at <= ?3, ?3, created_at), updated_at = ?3,
                           expires_at = ?3 + ?4, ttl = ?4, sliding = ?5, vector = ?6, value = ?7";
            let ttl_micros = ttl.map(Ttl::micros);
            let is_sliding = ttl.is_some_and(Ttl::is_sliding);
            let vector = vector.as_deref().map(vector_bytes);
            connection.prepare_cached(sql)?.execute((
                path,
                version.to_bits(),
                now,
                ttl_micros,
                is_sliding,
                vector,
                json,
            ))
        }
        Change::Delete => connection
            .prepare_cached("DELETE FROM superstep_items WHERE path = ?1")?
            .execute([path])
            .map(track_deletion),
        Change::Renew(version) => {
            let sql =
                "UPDATE superstep_items SET expires_at = ?3 + ttl WHERE path = ?1 AND version = ?2 AND expires_at > ?3";
            connection.prepare_cached(sql)?.execute((path, version.to_bits(), now))
        }
        Change::Embed(version, vector) => {
            let sql = "UPDATE superstep_items SET vector = ?3 WHERE path = ?1 AND version = ?2";
            connection.prepare_cached(sql)?.execute((path, version.to_bits(), vector.as_deref().map(vector_bytes)))
        }
    }
}

pub(super) fn scan_items(connection: &Connection, scan: &Scan) -> Result<Vec<(String, Record)>> {
    let mut statement = connection.prepare_cached(select_unexpired!("path >= ?2 AND path < ?3 ORDER BY path"))?;
    let mut rows = statement.query((now(), &scan.range.start, &scan.range.end))?;
    let mut items = Vec::new();
    while items.len() < scan.limit
        && let Some(row) = rows.next()?
    {
        if scan.filter.matches(row.get_ref(7)?.as_str()?).map_err(to_sqlite_error)? {
            items.push((row.get(0)?, decode_record(row)?));
        }
    }
    Ok(items)
}

pub(super) fn find_nearest_items(connection: &Connection, scan: &Scan, probe: &Probe) -> Result<Vec<Hit>> {
    let sql = "SELECT path, vector FROM superstep_items
               WHERE (expires_at IS NULL OR expires_at > ?1) AND path >= ?2 AND path < ?3 AND vector IS NOT NULL";
    let mut statement = connection.prepare_cached(sql)?;
    let now = now();
    let mut select_item = connection.prepare_cached(select_unexpired!("path = ?2"))?;
    let mut rows = statement.query((now, &scan.range.start, &scan.range.end))?;
    let mut ranking = Ranking::new(probe, scan.limit);
    while let Some(row) = rows.next()? {
        let path = row.get_ref(0)?.as_str()?;
        let score = probe.score_bytes(row.get_ref(1)?.as_blob()?).map_err(to_sqlite_error)?;
        if ranking.wants(score, path) {
            let record = select_item.query_row((now, path), decode_record)?;
            if scan.filter.matches(&record.json).map_err(to_sqlite_error)? {
                ranking.add(Hit { score, path: path.to_owned(), record });
            }
        }
    }
    Ok(ranking.finish())
}

/// Returns the first path of each namespace in `range`, with one index lookup for each.
pub(super) fn list_namespaces(connection: &Connection, range: &Range<String>, limit: usize) -> Result<Vec<String>> {
    let sql = "SELECT path FROM superstep_items
               WHERE (expires_at IS NULL OR expires_at > ?1) AND path >= ?2 AND path < ?3 ORDER BY path LIMIT 1";
    let mut select_first = connection.prepare_cached(sql)?;
    let now = now();
    let mut start = range.start.clone();
    let mut paths = Vec::new();
    while paths.len() < limit
        && let Some(path) =
            select_first.query_row((now, &start, &range.end), |row| row.get::<_, String>(0)).optional()?
    {
        start = next_namespace(&path);
        paths.push(path);
    }
    Ok(paths)
}

/// Deletes every item in `range`, and returns the number of them that had not expired.
pub(super) fn delete_range(connection: &Connection, range: &Range<String>) -> Result<usize> {
    let sql =
        "DELETE FROM superstep_items WHERE path >= ?2 AND path < ?3 RETURNING expires_at IS NULL OR expires_at > ?1";
    let mut statement = connection.prepare_cached(sql)?;
    let unexpired_count = statement.query_map((now(), &range.start, &range.end), |row| row.get::<_, usize>(0))?.sum();
    track_deletion(connection.changes() as usize);
    unexpired_count
}

pub(super) fn delete_expired_items(connection: &Connection, limit: usize) -> Result<usize> {
    let sql = "DELETE FROM superstep_items
               WHERE rowid IN (SELECT rowid FROM superstep_items WHERE expires_at <= ?1 LIMIT ?2)";
    connection.prepare_cached(sql)?.execute((now(), limit)).map(track_deletion)
}

pub(super) fn read_vector_space(connection: &Connection) -> Result<VectorSpace> {
    connection
        .prepare_cached("SELECT model, dimensions FROM superstep_vector_space")?
        .query_row([], |row| Ok(VectorSpace { model: row.get(0)?, dimensions: row.get(1)? }))
}

pub(super) fn init_vector_space(connection: &Connection, space: &VectorSpace) -> Result<VectorSpace> {
    connection
        .execute("INSERT OR IGNORE INTO superstep_vector_space VALUES (1, ?1, ?2)", (&space.model, space.dimensions))?;
    read_vector_space(connection)
}

pub(super) fn drop_vectors(connection: &Connection) -> Result<()> {
    connection.execute_batch(
        "UPDATE superstep_items SET vector = NULL WHERE vector IS NOT NULL; DELETE FROM superstep_vector_space",
    )
}
