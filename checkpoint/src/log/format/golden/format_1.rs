//! The golden bytes that format 2 has replaced still decode, with the defaults of the fields that format 1 lacks.

use std::{fmt::Debug, fs, sync::Arc};

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{get_golden_bytes_in_format, samples::*};
use crate::{
    Checkpointer, MemoryCheckpointer, ThreadStatus, Threads,
    backend::Span,
    log::{
        ChangeBase, Checkpoint, Entry, GraphState, IdempotentCall, RunRecord, RunStart, StoredInterrupt, TaskProgress,
        ThreadState, format::record::decode_entries,
    },
};

fn build_format_1_run_record() -> RunRecord {
    RunRecord { request_digest: None, owner: None, ..build_run_record() }
}

fn build_format_1_checkpoint() -> Checkpoint {
    Checkpoint { is_format_1: true, ..build_checkpoint() }
}

fn build_format_1_interrupt() -> StoredInterrupt {
    StoredInterrupt { supersedes: None, ..build_interrupt() }
}

fn build_empty_format_1_graph_state() -> GraphState {
    GraphState { has_positional_calls: true, ..GraphState::default() }
}

fn build_format_1_task_progress() -> TaskProgress {
    TaskProgress {
        interrupts: [("interrupt key".into(), build_format_1_interrupt())].into(),
        subgraphs: [("call key".into(), build_empty_format_1_graph_state())].into(),
        ..build_task_progress()
    }
}

fn build_format_1_graph_state() -> GraphState {
    GraphState {
        checkpoint: Some(build_format_1_checkpoint()),
        tasks: [(11, build_format_1_task_progress())].into(),
        has_positional_calls: true,
        call_index: 0,
        ..build_graph_state()
    }
}

fn build_format_1_idempotent_call() -> IdempotentCall {
    IdempotentCall { request_digest: None, ..build_idempotent_call() }
}

fn build_format_1_thread_state() -> ThreadState {
    ThreadState {
        root: build_format_1_graph_state(),
        run: Arc::new(build_format_1_run_record()),
        idempotent_calls: Arc::new([build_format_1_idempotent_call()].into()),
        earlier_crash_count: 0,
        ..build_thread_state()
    }
}

#[track_caller]
fn assert_decodes<T: DeserializeOwned + Debug>(case: &str, expected: &T) {
    let decoded: T = rmp_serde::from_slice(&get_golden_bytes_in_format(1, case)).unwrap();
    assert_eq!(format!("{decoded:?}"), format!("{expected:?}"), "`{case}` decodes to a different value");
}

#[test]
fn structs_decode_with_defaults() {
    assert_decodes("struct/run-record", &build_format_1_run_record());
    assert_decodes("struct/checkpoint", &build_format_1_checkpoint());
    assert_decodes("struct/interrupt", &build_format_1_interrupt());
    assert_decodes("struct/task-progress", &build_format_1_task_progress());
    assert_decodes("struct/graph-state", &build_format_1_graph_state());
    assert_decodes("struct/idempotent-call", &build_format_1_idempotent_call());
    assert_decodes("struct/thread-state", &build_format_1_thread_state());
}

#[test]
fn entries_decode_with_defaults() {
    assert_decodes("entry/Snapshot", &Entry::Snapshot(Box::new(build_format_1_thread_state())));
    let run = Arc::new(build_format_1_run_record());
    assert_decodes("entry/Started", &Entry::RunStarted { run, start: RunStart::Proceed });
    let interrupts = vec![("key".into(), build_format_1_interrupt())];
    assert_decodes("entry/Paused", &Entry::TaskPaused { task: build_task_address(), interrupts });
    let checkpoint_entry = Entry::Checkpoint {
        subgraph_path: vec![build_path_segment()],
        checkpoint: build_format_1_checkpoint(),
        base: ChangeBase::ParentGraph,
        changes: Bytes::from_static(b"changes"),
        exports: vec![Bytes::from_static(b"export")],
    };
    assert_decodes("entry/Checkpoint", &checkpoint_entry);
}

#[tokio::test]
async fn archive_imports_and_its_records_decode() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("archive");
    fs::write(&path, get_golden_bytes_in_format(1, "archive")).unwrap();
    let checkpointer = Arc::new(MemoryCheckpointer::new());
    let thread = Threads::new(checkpointer.clone()).import(&path).await.unwrap();
    let records = checkpointer.read(&thread, Span::default()).await.unwrap().unwrap().records;

    let record_bytes: Vec<_> = records.iter().map(|record| record.bytes.clone()).collect();
    assert_eq!(record_bytes, ["record/snapshot", "record/entries"].map(|case| get_golden_bytes_in_format(1, case)));
    let entries: Vec<_> =
        records.iter().flat_map(|record| decode_entries(&thread, record).unwrap()).map(Result::unwrap).collect();
    let expected = [
        Entry::Snapshot(Box::new(ThreadState { root: build_empty_format_1_graph_state(), ..ThreadState::default() })),
        Entry::RunStarted { run: Arc::new(build_format_1_run_record()), start: RunStart::New },
        Entry::RunEnded { status: ThreadStatus::Paused, error: None },
    ];
    assert_eq!(format!("{entries:?}"), format!("{expected:?}"));
}
