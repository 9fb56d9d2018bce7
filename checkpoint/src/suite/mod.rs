//! The conformance tests that every [`Checkpointer`] must pass.
//!
//! ```
//! use superstep_checkpoint::{MemoryCheckpointer, suite};
//!
//! // In a plain `#[test]`:
//! suite::run(async || MemoryCheckpointer::new()).unwrap();
//! ```

mod claims;
mod concurrency;
mod lifetime;
mod listing;
mod records;
mod support;
mod test_writer;

use std::{
    any::Any,
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use support::{CALL_TIMEOUT, LONG_DURATION, create_runtime, generate_random_bytes};

use crate::backend::{Checkpointer, ClaimId, Commit, Life, Record, ThreadStatus};

/// Runs every case. Each gets its own runtime and an empty checkpointer from `create_checkpointer`.
///
/// # Errors
///
/// The cases that failed or timed out.
///
/// # Panics
///
/// If called inside an async function. Call it from a plain `#[test]`.
pub fn run<C: Checkpointer>(create_checkpointer: impl AsyncFn() -> C) -> Result<(), Failures> {
    let case_groups = [records::CASES, claims::CASES, listing::CASES, lifetime::CASES, concurrency::CASES];
    let case_timeout = CALL_TIMEOUT * 2;
    let mut failures = Vec::new();
    for &(name, run_case) in case_groups.into_iter().flatten() {
        let runtime = create_runtime();
        let case = async { run_case(Arc::new(create_checkpointer().await)).await };
        // `timeout` must be called inside the runtime.
        let case_with_timeout = async { tokio::time::timeout(case_timeout, case).await };
        match panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(case_with_timeout))) {
            Ok(Ok(())) => {}
            Ok(Err(_)) => failures.push((name, format!("the case timed out after {case_timeout:?}"))),
            Err(payload) => failures.push((name, get_panic_message(&*payload).to_owned())),
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(Failures(failures)) }
}

/// Returns a commit to `thread` of one record with the number `seq` and `len` random bytes, for a backend's own tests.
/// The commits with `seq` 1, 2, 3 and so on build an idle thread.
pub fn commit(thread: &str, seq: u64, len: usize) -> Commit {
    Commit {
        thread: thread.into(),
        life: Life([1; 16]),
        after: seq.saturating_sub(1),
        records: vec![Record { seq, snapshot: seq == 1, bytes: generate_random_bytes(len).collect() }],
        claim: ClaimId([2; 16]),
        status: ThreadStatus::Idle,
        lease: LONG_DURATION,
        metadata: None,
        ttl: None,
    }
}

/// The cases that a checkpointer failed, each with the reason.
pub struct Failures(Vec<(&'static str, String)>);

impl Failures {
    /// Returns the names of the failed cases.
    pub fn cases(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| *name)
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the checkpointer failed these cases:")?;
        for (name, reason) in &self.0 {
            write!(f, "\n- {name}: {reason}")?;
        }
        Ok(())
    }
}

/// The same as `Display`, so that `unwrap` prints a readable list.
impl fmt::Debug for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failures {}

fn get_panic_message(payload: &(dyn Any + Send)) -> &str {
    if let Some(message) = payload.downcast_ref::<String>() {
        return message;
    }
    payload.downcast_ref::<&str>().copied().unwrap_or("the case panicked")
}
