//! One sample of each stored struct.
//!
//! Structs are stored by position. Every field has a distinct value that is not its default, so that swapping two
//! fields changes the bytes. No sample uses `..`, so a new field does not compile until it is added here.

use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use crate::{
    CheckpointId, InterruptId, ThreadStatus,
    log::{
        Checkpoint, CheckpointSource, ForkBase, GraphState, IdempotentCall, JoinProgress, PathSegment, PlannedTask,
        RunRecord, RunStart, StoredInterrupt, StoredValues, SubgraphMemory, SupersededPayload, TaskAddress,
        TaskProgress, ThreadState, format::thread_state::PreviousResult,
    },
    value::Document,
};

pub(super) fn build_run_record() -> RunRecord {
    RunRecord {
        id: Uuid::from_u128(0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10),
        name: Some("name".into()),
        tags: vec!["tag".into()],
        metadata: Bytes::from_static(b"metadata"),
        config_keys: vec!["config key".into()],
        bound_keys: vec!["bound key".into()],
        recursion_limit: Some(25),
        interrupt_before: Some(vec!["before".into()]),
        interrupt_after: Some(vec!["after".into()]),
        idempotency_key: Some(Uuid::from_u128(0x21)),
        request_digest: Some(Uuid::from_u128(0x25)),
        owner: Some("owner".into()),
    }
}

pub(super) fn build_planned_task() -> PlannedTask {
    PlannedTask { node: "node".into(), payload: Some(Bytes::from_static(b"payload")) }
}

pub(super) fn build_join_progress() -> JoinProgress {
    JoinProgress { target: "target".into(), arrived: vec!["arrived".into()], missing: vec!["missing".into()] }
}

pub(super) fn build_checkpoint() -> Checkpoint {
    Checkpoint {
        id: CheckpointId { record: 3, number: 4 },
        parent: Some(CheckpointId { record: 1, number: 2 }),
        step: -1,
        source: CheckpointSource::Update,
        created_at_ms: 1_700_000_000_123,
        plan_generation: 5,
        state_version: 6,
        next_tasks: [build_planned_task()].into_iter().collect(),
        joins: vec![build_join_progress()],
        deferred_nodes: vec!["deferred".into()],
        is_breakpoint: true,
        is_format_1: false,
    }
}

pub(super) fn build_path_segment() -> PathSegment {
    PathSegment { task_index: 7, call_key: "call".into() }
}

pub(super) fn build_task_address() -> TaskAddress {
    TaskAddress { subgraph_path: vec![build_path_segment()], task_index: 8 }
}

pub(super) fn build_interrupt() -> StoredInterrupt {
    StoredInterrupt {
        id: InterruptId::from(Uuid::from_u128(0x22)),
        payload: Bytes::from_static(b"payload"),
        answer: Some(Bytes::from_static(b"answer")),
        supersedes: Some(SupersededPayload {
            id: InterruptId::from(Uuid::from_u128(0x26)),
            payload: Bytes::from_static(b"superseded"),
        }),
    }
}

pub(super) fn build_values(field: &str) -> StoredValues {
    let mut document = Document::default();
    document.set(field, &9).unwrap();
    StoredValues { document, state_version: 10 }
}

pub(super) fn build_task_progress() -> TaskProgress {
    TaskProgress {
        writes: Some(Bytes::from_static(b"writes")),
        error: Some("task error".into()),
        paused: true,
        interrupts: [("interrupt key".into(), build_interrupt())].into(),
        results: [("result key".into(), Bytes::from_static(b"result"))].into(),
        subgraphs: [("call key".into(), GraphState::default())].into(),
    }
}

pub(super) fn build_graph_state() -> GraphState {
    GraphState {
        checkpoint: Some(build_checkpoint()),
        values: build_values("graph"),
        at_breakpoint: true,
        memory_name: Some("memory name".into()),
        exports: vec![Bytes::from_static(b"export")],
        tasks: [(11, build_task_progress())].into(),
        has_positional_calls: false,
        call_index: 15,
    }
}

pub(super) fn build_subgraph_memory() -> SubgraphMemory {
    SubgraphMemory { values: build_values("memory"), step: 12 }
}

pub(super) fn build_idempotent_call() -> IdempotentCall {
    IdempotentCall {
        key: Uuid::from_u128(0x23),
        replaced_at: Some(CheckpointId { record: 13, number: 14 }),
        request_digest: Some(Uuid::from_u128(0x27)),
    }
}

pub(super) fn build_fork_base() -> ForkBase {
    ForkBase {
        values: build_values("fork"),
        memories: [("memory name".into(), build_subgraph_memory())].into(),
        previous_result: PreviousResult::Earlier(build_values("previous")),
    }
}

pub(super) fn build_thread_state() -> ThreadState {
    ThreadState {
        root: build_graph_state(),
        run: Arc::new(build_run_record()),
        run_start: Some(RunStart::Resume),
        end_status: Some(ThreadStatus::Failed),
        error: Some("run error".into()),
        memories: [("memory name".into(), build_subgraph_memory())].into(),
        previous_result: PreviousResult::Earlier(build_values("previous")),
        answered_interrupts: Arc::new([InterruptId::from(Uuid::from_u128(0x24))].into()),
        idempotent_calls: Arc::new([build_idempotent_call()].into()),
        earlier_crash_count: 16,
    }
}
