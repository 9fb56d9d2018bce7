use std::{assert_matches, time::UNIX_EPOCH};

use super::*;
use crate::{
    backend::{Log, ThreadRow},
    log::format::{RunStart, decode_entries, test_entries::*},
};

const LIFE: Life = Life([1; 16]);
const TIME_MS: u64 = 1234;

/// Returns the buffer of a new thread, with the start of a run appended.
fn create_buffer() -> CommitBuffer {
    let mut buffer = CommitBuffer::new("t".into(), LoadedThread::default(), Some("metadata".into()));
    append_entry(&mut buffer, start_run(RunStart::New));
    buffer
}

fn append_entry(buffer: &mut CommitBuffer, entry: Entry) -> CheckpointId {
    buffer.append(entry, || TIME_MS).unwrap()
}

/// Takes the next commit, and reports that it was stored.
fn store_commit(buffer: &mut CommitBuffer) -> CommitContent {
    let commit = buffer.take_commit();
    buffer.handle_commit_result(Ok(()));
    commit
}

fn decode_record(record: &Record) -> Vec<Entry> {
    decode_entries(&"t".into(), record).unwrap().map(Result::unwrap).collect()
}

fn build_backend_error() -> CheckpointError {
    CheckpointError::backend("commit", "disk full")
}

#[test]
fn commits_are_numbered_and_only_the_first_has_metadata() {
    let mut buffer = create_buffer();
    let first = store_commit(&mut buffer);
    append_entry(&mut buffer, end_run(ThreadStatus::Paused));
    let second = store_commit(&mut buffer);

    let summarize = |commit: CommitContent| {
        (commit.after, commit.record.seq, commit.record.snapshot, commit.status, commit.metadata)
    };
    assert_eq!(summarize(first), (0, 1, true, ThreadStatus::Running, Some("metadata".into())));
    assert_eq!(summarize(second), (1, 2, false, ThreadStatus::Paused, None));
}

#[test]
fn entries_appended_during_a_commit_go_into_the_next_record() {
    let get_seqs = |buffer: &CommitBuffer| (buffer.stored_seq(), buffer.sent_seq(), buffer.appended_seq());
    let mut buffer = create_buffer();
    assert_eq!(get_seqs(&buffer), (0, 0, 1));
    buffer.take_commit();
    assert_eq!(get_seqs(&buffer), (0, 1, 1));
    assert_eq!(append_entry(&mut buffer, CheckpointEntry::new().build()).record, 2);
    assert_eq!(get_seqs(&buffer), (0, 1, 2));
    buffer.handle_commit_result(Ok(()));
    assert_eq!(get_seqs(&buffer), (1, 1, 2));
    assert_matches!(decode_record(&buffer.take_commit().record)[..], [Entry::Checkpoint { .. }]);
}

#[test]
fn checkpoints_are_numbered_per_graph_and_linked_to_their_parent() {
    let build_id = |number| CheckpointId { record: 1, number };
    // The graph's depth, the parent that the caller sets, and the expected number and parent.
    let cases = [
        (0, None, 1, None),
        (0, None, 2, Some(build_id(1))),
        (1, None, 1, None),
        (0, Some(build_id(1)), 3, Some(build_id(1))),
    ];
    let mut buffer = create_buffer();
    for (depth, parent, expected_number, expected_parent) in cases {
        let entry = CheckpointEntry::new().depth(depth).configure(|checkpoint| checkpoint.parent = parent);
        let id = append_entry(&mut buffer, entry.build());
        let stored = buffer.state().root.get_subgraph(&build_path(depth)).unwrap().checkpoint.as_ref().unwrap();
        assert_eq!(id, build_id(expected_number));
        assert_eq!((stored.id, stored.parent, stored.created_at_ms), (id, expected_parent, TIME_MS));
    }
}

#[test]
fn commit_result_determines_claim_event_and_failure() {
    let conflict = CheckpointError::Conflict { thread: "t".into() };
    let claim_lost = CheckpointError::ClaimLost { thread: "t".into() };
    // The number of earlier commits, the result of the next one, and the expected event and failure.
    let cases = [
        (0, Ok(()), Some(ClaimEvent::Acquired), None),
        (1, Ok(()), None, None),
        (0, Err(conflict.clone()), None, Some(conflict.clone())),
        (1, Err(conflict), Some(ClaimEvent::Lost), Some(claim_lost.clone())),
        (0, Err(claim_lost.clone()), Some(ClaimEvent::Lost), Some(claim_lost)),
        (1, Err(build_backend_error()), None, Some(build_backend_error())),
    ];
    for (earlier_count, result, expected_event, expected_failure) in cases {
        let description = format!("{result:?} after {earlier_count} commits");
        let mut buffer = create_buffer();
        for _ in 0..earlier_count {
            store_commit(&mut buffer);
            append_entry(&mut buffer, record_result(1));
        }
        buffer.take_commit();
        let expected_stored_seq = earlier_count + u64::from(result.is_ok());
        assert_eq!(buffer.handle_commit_result(result), expected_event, "{description}");
        assert_eq!(buffer.stored_seq(), expected_stored_seq, "{description}");
        let failure = buffer.append(record_result(1), || TIME_MS).err();
        assert_eq!(format!("{failure:?}"), format!("{expected_failure:?}"), "{description}");
    }
}

#[test]
fn ended_run_acquires_no_claim_and_rejects_entries() {
    let mut buffer = create_buffer();
    append_entry(&mut buffer, end_run(ThreadStatus::Idle));
    assert_matches!(buffer.append(record_result(1), || TIME_MS), Err(CheckpointError::ClaimLost { .. }));
    assert!(!buffer.has_failed());
    buffer.take_commit();
    assert_eq!(buffer.handle_commit_result(Ok(())), None);
}

#[test]
fn entry_that_cannot_be_applied_fails_the_buffer() {
    let mut buffer = create_buffer();
    let mut entry = CheckpointEntry::new();
    entry.changes.push("unset", &1).unwrap();
    assert_matches!(buffer.append(entry.build(), || TIME_MS), Err(CheckpointError::Damaged { .. }));
    assert_matches!(buffer.check_failure(), Err(CheckpointError::Damaged { .. }));
}

#[test]
fn buffer_is_full_at_the_step_or_byte_limit_until_the_next_commit() {
    let cases = [
        (MAX_BUFFERED_STEPS - 1, 0, false),
        (MAX_BUFFERED_STEPS, 0, true),
        (0, MAX_BUFFERED_BYTES - 1000, false),
        (0, MAX_BUFFERED_BYTES, true),
    ];
    for (step_count, result_len, expected) in cases {
        let mut buffer = create_buffer();
        append_entry(&mut buffer, record_result(result_len));
        for _ in 0..step_count {
            buffer.count_step();
        }
        assert_eq!(buffer.is_full(), expected, "{step_count} steps, {result_len} bytes");
        buffer.take_commit();
        assert!(!buffer.is_full());
    }
}

#[test]
fn release_commit_replaces_the_failed_commit() {
    let mut buffer = create_buffer();
    store_commit(&mut buffer);
    append_entry(&mut buffer, record_result(1));
    buffer.take_commit();
    append_entry(&mut buffer, record_result(2));
    buffer.handle_commit_result(Err(build_backend_error()));

    let commit = buffer.take_release_commit(&build_backend_error()).unwrap();
    assert_eq!((commit.after, commit.record.seq, commit.status), (1, 2, ThreadStatus::Failed));
    assert_matches!(
        &decode_record(&commit.record)[..],
        [Entry::RunEnded { status: ThreadStatus::Failed, error: Some(error) }] if error.contains("disk full")
    );
}

#[test]
fn run_without_a_claim_has_no_release_commit() {
    let mut buffer = create_buffer();
    buffer.take_commit();
    buffer.handle_commit_result(Err(build_backend_error()));
    assert_matches!(buffer.take_release_commit(&build_backend_error()), None);
}

#[test]
fn overwriting_log_gets_snapshots_and_loads_to_the_writers_state() {
    let mut buffer = create_buffer();
    let mut records = vec![store_commit(&mut buffer).record];
    for _ in 0..10 {
        append_entry(&mut buffer, record_result(10_000));
        records.push(store_commit(&mut buffer).record);
    }
    let snapshot_seqs: Vec<_> = records.iter().filter(|record| record.snapshot).map(|record| record.seq).collect();
    assert_eq!(snapshot_seqs, [1, 6, 9]);

    let cached = buffer.take_loaded_thread(LIFE);
    let row = ThreadRow {
        id: "t".into(),
        head: cached.head.unwrap(),
        status: ThreadStatus::Running,
        metadata: Bytes::new(),
        updated_at: UNIX_EPOCH,
    };
    let loaded = LoadedThread::default().apply_log(&"t".into(), Log { row, records: records.split_off(8) }).unwrap();
    assert_eq!((loaded.load_cost, loaded.tail_digest), (cached.load_cost, cached.tail_digest));
    assert_eq!(rmp_serde::to_vec(&loaded.state).unwrap(), rmp_serde::to_vec(&cached.state).unwrap());
}
