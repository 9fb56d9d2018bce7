//! Opens connections with the settings for durability and lock waiting, and runs transactions on them.

use std::{cell::Cell, path::Path, thread, time::Duration};

use rusqlite::{Connection, ErrorCode, Result};

const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// With [`LOCK_RETRY_INTERVAL`], a connection waits about 30 seconds for another connection's lock.
const MAX_LOCK_RETRIES: i32 = 30_000;

thread_local! {
    /// The busy handler is a plain function, so it gets its limit from the thread that owns the connection.
    static LOCK_RETRY_LIMIT: Cell<i32> = const { Cell::new(MAX_LOCK_RETRIES) };
}

/// The write-ahead log is kept short so that SQLite soon overwrites it, which syncs faster than extending a file.
/// `secure_delete` overwrites deleted rows with zeros. It adds no write to a commit, which frees no page.
const WRITER_PRAGMAS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 256;
    PRAGMA journal_size_limit = 4194304;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;";

pub(crate) fn open_writer(path: &Path) -> Result<Connection> {
    let connection = open_connection(path)?;
    // Changing the journal mode upgrades a lock. If that lock is busy, SQLite fails without calling the busy handler.
    for attempt in 0.. {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Ok(()) => break,
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && wait_for_lock(attempt) => {}
            Err(error) => return Err(error),
        }
    }
    connection.execute_batch(WRITER_PRAGMAS)?;
    Ok(connection)
}

pub(crate) fn open_reader(path: &Path) -> Result<Connection> {
    let connection = open_connection(path)?;
    connection.pragma_update(None, "query_only", true)?;
    Ok(connection)
}

fn open_connection(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// The busy handler: sleeps, and returns whether to try the lock again.
///
/// SQLite's built-in handler backs off to 100 ms, so it keeps missing the short intervals in which a process that
/// writes continuously does not hold the lock.
fn wait_for_lock(attempt: i32) -> bool {
    let should_retry = attempt < LOCK_RETRY_LIMIT.get();
    if should_retry {
        thread::sleep(LOCK_RETRY_INTERVAL);
    }
    should_retry
}

/// Calls `body`, whose statements retry a busy lock at most `retry_count` times.
pub(crate) fn limit_lock_retries<T>(retry_count: i32, body: impl FnOnce() -> T) -> T {
    LOCK_RETRY_LIMIT.set(retry_count);
    let result = body();
    LOCK_RETRY_LIMIT.set(MAX_LOCK_RETRIES);
    result
}

/// Runs `body` in a transaction that the statement `begin_sql` opens, and rolls it back if `body` or the commit fails.
pub(crate) fn run_transaction(
    connection: &Connection,
    begin_sql: &str,
    body: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // `Connection::transaction` would parse these statements on every call.
    let execute_cached = |sql| connection.prepare_cached(sql)?.execute([]).map(drop);
    let result = execute_cached(begin_sql).and_then(|()| body()).and_then(|()| execute_cached("COMMIT"));
    if !connection.is_autocommit() {
        execute_cached("ROLLBACK")?;
    }
    result
}
