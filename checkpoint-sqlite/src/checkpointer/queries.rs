//! The SQL statements of each checkpointer operation. The caller runs each function inside a transaction.

use rusqlite::{Connection, Result};
use superstep_checkpoint::{
    ThreadId, ThreadStatus,
    backend::{Commit, Head, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};

use super::{
    columns::{Timestamp, add_duration, decode_bytes, encode_status, get_current_time, to_stored_status},
    stored_thread::{StoredThread, select_threads},
};
use crate::erasure::track_deletion;

pub(super) fn read_log(connection: &Connection, id: &ThreadId, span: Span) -> Result<Option<Log>> {
    let now = get_current_time();
    let thread_and_row =
        StoredThread::find_and_map(connection, id, |thread, row| Ok((thread.to_thread_row(row, now)?, thread)))?;
    let Some((row, thread)) = thread_and_row else { return Ok(None) };
    if thread.is_expired(now) {
        return Ok(None);
    }

    let first_seq = match span.known {
        Some(known) if known.life == thread.head.life => known.seq.saturating_add(1).max(thread.first_seq),
        _ => thread.first_seq,
    };
    let last_seq = span.through.unwrap_or(u64::MAX).min(thread.head.seq);
    let mut records = Vec::new();
    if first_seq <= last_seq {
        // Reading backwards finds the newest snapshot without an index.
        let mut statement = connection.prepare_cached(
            "SELECT place, snapshot, bytes FROM superstep_records WHERE place BETWEEN ?1 AND ?2 ORDER BY place DESC",
        )?;
        let mut rows = statement.query((thread.encode_record_key(first_seq)?, thread.encode_record_key(last_seq)?))?;
        while let Some(row) = rows.next()? {
            let record = records.push_mut(Record {
                seq: thread.decode_record_key(row.get(0)?),
                snapshot: row.get(1)?,
                bytes: decode_bytes(row.get_ref(2)?)?,
            });
            if record.snapshot {
                break;
            }
        }
        records.reverse();
    }
    Ok(Some(Log { row, records }))
}

/// Returns `false`, having written nothing, if `commit` fails the fencing check.
pub(super) fn write_commit(connection: &Connection, commit: &Commit) -> Result<bool> {
    let now = get_current_time();
    let thread = match StoredThread::find_by_id(connection, &commit.thread)? {
        Some(thread) if !thread.is_expired(now) => thread,
        _ if commit.after != 0 => return Ok(false),
        Some(expired_thread) => {
            remove_thread(connection, &expired_thread)?;
            insert_thread(connection, commit, now)?
        }
        None => insert_thread(connection, commit, now)?,
    };
    if !thread.accepts_commit(commit, now) {
        return Ok(false);
    }
    update_thread(connection, &thread, commit, now)?;
    for record in &commit.records {
        insert_record(connection, &thread, record)?;
    }
    Ok(true)
}

/// Inserts the row of a thread that has no records yet.
fn insert_thread(connection: &Connection, commit: &Commit, now: Timestamp) -> Result<StoredThread> {
    let first_seq = commit.records.first().map_or(1, |record| record.seq);
    let stored_status = to_stored_status(commit.status);
    let key = connection
        .prepare_cached(
            "INSERT INTO superstep_threads (id, life, origin, head, status, lease_until, updated_at, metadata)
             VALUES (?1, ?2, ?3, 0, ?4, 0, ?5, x'')",
        )?
        .insert((commit.thread.as_str().as_bytes(), commit.life.0, first_seq, encode_status(stored_status)?, now))?;
    let head = Head { life: commit.life, seq: 0 };
    Ok(StoredThread { key, first_seq, head, stored_status, claim: None, lease_until: 0, expires_at: None })
}

fn update_thread(connection: &Connection, thread: &StoredThread, commit: &Commit, now: Timestamp) -> Result<()> {
    let is_running = commit.status == ThreadStatus::Running;
    let claim = is_running.then_some(commit.claim.0);
    let lease_until = if is_running { add_duration(now, commit.lease) } else { 0 };
    let head_seq = commit.records.last().map_or(commit.after, |record| record.seq);
    connection
        .prepare_cached(
            "UPDATE superstep_threads
             SET head = ?2, claim = ?3, lease_until = ?4, updated_at = ?5, metadata = coalesce(?6, metadata)
             WHERE key = ?1",
        )?
        .execute((thread.key, head_seq, claim, lease_until, now, commit.metadata.as_deref()))?;

    // Setting an indexed column rewrites a page of its index even if the value is the same, so the two indexed columns
    // are set only when they change.
    let stored_status = to_stored_status(commit.status);
    if stored_status != thread.stored_status {
        connection
            .prepare_cached("UPDATE superstep_threads SET status = ?2 WHERE key = ?1")?
            .execute((thread.key, encode_status(stored_status)?))?;
    }
    let expires_at = commit.ttl.map(|ttl| add_duration(now, ttl));
    if expires_at != thread.expires_at {
        connection
            .prepare_cached("UPDATE superstep_threads SET expires_at = ?2 WHERE key = ?1")?
            .execute((thread.key, expires_at))?;
    }
    Ok(())
}

fn insert_record(connection: &Connection, thread: &StoredThread, record: &Record) -> Result<()> {
    let mut statement = connection.prepare_cached("INSERT INTO superstep_records VALUES (?1, ?2, ?3)")?;
    statement.execute((thread.encode_record_key(record.seq)?, record.snapshot, &*record.bytes))?;
    Ok(())
}

/// Returns whether `renewal.claim` still holds the thread.
pub(super) fn renew_claim(connection: &Connection, renewal: &Renewal) -> Result<bool> {
    let now = get_current_time();
    let Some(thread) = StoredThread::find_by_id(connection, &renewal.thread)? else { return Ok(false) };
    if thread.claim != Some(renewal.claim) || thread.is_expired(now) {
        return Ok(false);
    }
    connection
        .prepare_cached("UPDATE superstep_threads SET lease_until = ?2 WHERE key = ?1")?
        .execute((thread.key, add_duration(now, renewal.lease)))?;
    Ok(true)
}

pub(super) fn compact_log(connection: &Connection, id: &ThreadId, life: Life, snapshot: &Record) -> Result<()> {
    if let Some(thread) = StoredThread::find_by_id(connection, id)?
        && thread.head.life == life
        && (thread.first_seq..=thread.head.seq).contains(&snapshot.seq)
        && connection
            .prepare_cached("SELECT 1 FROM superstep_records WHERE place = ?1")?
            .exists([thread.encode_record_key(snapshot.seq)?])?
    {
        remove_records(connection, &thread, snapshot.seq)?;
        insert_record(connection, &thread, snapshot)?;
    }
    Ok(())
}

pub(super) fn list_threads(connection: &Connection, query: &ThreadQuery) -> Result<Vec<ThreadRow>> {
    // The smallest id that sorts after another id is that id followed by a zero byte.
    let min_id = match &query.after {
        Some(after) => [after.as_str().as_bytes(), &[0]].concat(),
        None => Vec::new(),
    };
    // The status index omits idle threads. The unary `+` makes the planner use the index on `id` for them.
    let mut statement = connection.prepare_cached(match query.status {
        None => select_threads!("WHERE id >= ?1 AND ?2 IS NULL ORDER BY id"),
        Some(ThreadStatus::Idle) => select_threads!("WHERE id >= ?1 AND +status = ?2 ORDER BY id"),
        Some(_) => select_threads!(
            "INDEXED BY superstep_threads_by_status WHERE id >= ?1 AND status = ?2 AND status <> 'idle' ORDER BY id"
        ),
    })?;
    let stored_status = query.status.map(to_stored_status).map(encode_status).transpose()?;
    let mut rows = statement.query((min_id, stored_status))?;

    let now = get_current_time();
    let mut thread_rows = Vec::new();
    while thread_rows.len() < query.limit
        && let Some(row) = rows.next()?
    {
        let thread = StoredThread::from_row(row)?;
        let thread_row = thread.to_thread_row(row, now)?;
        if !thread.is_expired(now) && query.status.is_none_or(|status| status == thread_row.status) {
            thread_rows.push(thread_row);
        }
    }
    Ok(thread_rows)
}

/// Returns whether the thread existed, or `None`, having deleted nothing, if it has a live claim.
pub(super) fn delete_thread(connection: &Connection, id: &ThreadId) -> Result<Option<bool>> {
    let now = get_current_time();
    let Some(thread) = StoredThread::find_by_id(connection, id)? else { return Ok(Some(false)) };
    if thread.is_claimed(now) {
        return Ok(None);
    }
    remove_thread(connection, &thread)?;
    Ok(Some(!thread.is_expired(now)))
}

/// Deletes at most `limit` expired threads, and returns their count.
pub(super) fn delete_expired_threads(connection: &Connection, limit: u32) -> Result<usize> {
    let mut statement =
        connection.prepare_cached(select_threads!("WHERE expires_at <= ?1 AND lease_until <= ?1 LIMIT ?2"))?;
    let expired_threads =
        statement.query_map((get_current_time(), limit), StoredThread::from_row)?.collect::<Result<Vec<_>>>()?;
    for thread in &expired_threads {
        remove_thread(connection, thread)?;
    }
    Ok(expired_threads.len())
}

fn remove_thread(connection: &Connection, thread: &StoredThread) -> Result<()> {
    remove_records(connection, thread, thread.head.seq)?;
    track_deletion(connection.prepare_cached("DELETE FROM superstep_threads WHERE key = ?1")?.execute([thread.key])?);
    Ok(())
}

/// Removes the records of `thread` up to and including `last_seq`.
fn remove_records(connection: &Connection, thread: &StoredThread, last_seq: u64) -> Result<()> {
    connection
        .prepare_cached("DELETE FROM superstep_records WHERE place BETWEEN ?1 AND ?2")?
        .execute((thread.encode_record_key(thread.first_seq)?, thread.encode_record_key(last_seq)?))
        .map(track_deletion)?;
    Ok(())
}
