//! The types, durations and helpers that all cases use.

use std::{assert_matches, fmt::Debug, sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;
use tokio::runtime::{Builder, Runtime};

use crate::{
    backend::{Checkpointer, Record, ThreadQuery, ThreadRow, ThreadStatus},
    error::CheckpointError,
};

pub(super) type Backend = Arc<dyn Checkpointer>;

/// The name of a case, and the function that runs it on an empty backend.
pub(super) type Case = (&'static str, fn(Backend) -> LocalBoxFuture<'static, ()>);

/// Defines `CASES` from the names of async functions.
macro_rules! define_cases {
    ($($case:ident),* $(,)?) => {
        pub(super) const CASES: &[super::support::Case] = &[$((stringify!($case), |db| Box::pin($case(db)))),*];
    };
}
pub(super) use define_cases;

// No case depends on the speed of the machine: it either sleeps past a duration, or never reaches it.
pub(super) const SHORT_DURATION: Duration = Duration::from_millis(20);
pub(super) const LONG_DURATION: Duration = Duration::from_hours(1);

/// How long a case waits for one backend call. A complete case may take twice as long.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_mins(1);

/// Sleeps until a lease or time to live of [`SHORT_DURATION`] has expired.
pub(super) async fn wait_for_expiry() {
    tokio::time::sleep(SHORT_DURATION * 3).await;
}

pub(super) fn create_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().expect("could not create a Tokio runtime")
}

pub(super) fn generate_random_bytes(len: usize) -> impl Iterator<Item = u8> {
    std::iter::repeat_with(|| uuid::Uuid::new_v4().into_bytes()).flatten().take(len)
}

/// Returns a record that is not a snapshot, and whose content depends on `seq`.
pub(super) fn build_record(seq: u64) -> Record {
    Record { seq, snapshot: false, bytes: format!("record {seq}").into() }
}

pub(super) fn build_snapshot(seq: u64) -> Record {
    Record { snapshot: true, ..build_record(seq) }
}

/// Lists all rows with `status`, in pages of `limit` rows, and checks the size and order of the pages.
pub(super) async fn list_rows(db: &Backend, status: Option<ThreadStatus>, limit: usize) -> Vec<ThreadRow> {
    let mut rows = Vec::<ThreadRow>::new();
    loop {
        let after = rows.last().map(|row| row.id.clone());
        let page = db.list(&ThreadQuery { status, after, limit }).await.expect("`list` failed");
        let row_count = page.len();
        assert!(row_count <= limit, "`list` returned {row_count} rows for a limit of {limit}");
        rows.extend(page);
        assert!(rows.is_sorted_by(|left, right| left.id < right.id), "`list` must return each id once, in byte order");
        if row_count < limit {
            return rows;
        }
    }
}

pub(super) async fn list_ids(db: &Backend, status: Option<ThreadStatus>, limit: usize) -> Vec<String> {
    list_rows(db, status, limit).await.iter().map(|row| row.id.to_string()).collect()
}

#[track_caller]
pub(super) fn assert_conflict(result: Result<impl Debug, CheckpointError>) {
    assert_matches!(result, Err(CheckpointError::Conflict { .. }));
}
