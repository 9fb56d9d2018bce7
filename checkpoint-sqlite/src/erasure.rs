//! Removes deleted rows from the write-ahead log.
//!
//! `secure_delete` overwrites a deleted row in the newest version of its page, but the log also has older versions.

use std::cell::Cell;

use rusqlite::{Connection, Result};

use crate::connection::limit_lock_retries;

/// A deletion waits about 250 ms for other connections to finish reading the log.
const MAX_LOCK_RETRIES: i32 = 250;

thread_local! {
    /// Whether the connection of this thread has deleted rows since [`LogEraser::erase_deleted_rows`] last ran.
    static HAS_DELETED_ROWS: Cell<bool> = const { Cell::new(false) };
}

/// Reports that a statement deleted `row_count` rows, and returns that count.
pub(crate) fn track_deletion(row_count: usize) -> usize {
    if row_count > 0 {
        HAS_DELETED_ROWS.set(true);
    }
    row_count
}

/// Truncates the write-ahead log of the writer's connection.
#[derive(Default)]
pub(crate) struct LogEraser {
    /// Whether the log may contain deleted rows.
    is_pending: bool,
}

impl LogEraser {
    pub(crate) fn is_pending(&self) -> bool {
        self.is_pending
    }

    /// Truncates the log if it may contain deleted rows. Call this outside a transaction.
    ///
    /// A long read by another connection must not stall every write. So only the call that directly follows the
    /// deletion waits, and later calls make one attempt each.
    pub(crate) fn erase_deleted_rows(&mut self, connection: &Connection) {
        let has_deleted_rows = HAS_DELETED_ROWS.take();
        if has_deleted_rows || self.is_pending {
            let retry_count = if self.is_pending { 0 } else { MAX_LOCK_RETRIES };
            // The deletion is committed, so a failure here is not reported to its caller. It is retried.
            self.is_pending = !truncate_log(connection, retry_count).unwrap_or(false);
        }
    }
}

/// Returns `false` if another connection still uses the log after `retry_count` retries.
fn truncate_log(connection: &Connection, retry_count: i32) -> Result<bool> {
    let run_checkpoint = || connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    let is_busy: bool = limit_lock_retries(retry_count, run_checkpoint)?;
    Ok(!is_busy)
}
