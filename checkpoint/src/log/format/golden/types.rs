//! The golden bytes of every stored enum variant and struct.

use std::{assert_matches, fmt::Debug, sync::Arc};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::{assert_golden, get_golden_bytes, samples::*};
use crate::{
    CheckpointId, ThreadStatus,
    log::{ChangeBase, CheckpointSource, Entry, RunStart, format::thread_state::PreviousResult},
};

/// Asserts that `value` encodes to the golden bytes of `case`, and that those bytes decode to `value`.
#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned + Debug>(case: &str, value: &T) {
    assert_golden(case, &rmp_serde::to_vec(value).unwrap());
    let decoded: T = rmp_serde::from_slice(&get_golden_bytes(case)).unwrap();
    assert_eq!(format!("{decoded:?}"), format!("{value:?}"), "`{case}` decodes to a different value");
    // The `Debug` output of a document omits its values.
    assert_golden(case, &rmp_serde::to_vec(&decoded).unwrap());
}

/// Checks one sample for each pattern. The patterns also form a `match`, so a variant with no sample does not compile.
macro_rules! assert_variants {
    ($enum:ty { $($case:literal: $pattern:pat => $sample:expr,)+ }) => {
        let _exhaustive = |value: $enum| match value {
            $($pattern => {})+
        };
        $(
            let sample: $enum = $sample;
            assert_matches!(&sample, $pattern);
            assert_round_trip($case, &sample);
        )+
    };
}

#[test]
fn entry_variants_match_golden_bytes() {
    assert_variants!(Entry {
        "entry/Snapshot": Entry::Snapshot(_) => Entry::Snapshot(Box::new(build_thread_state())),
        "entry/Started": Entry::RunStarted { .. } => Entry::RunStarted {
            run: Arc::new(build_run_record()),
            start: RunStart::Proceed,
        },
        "entry/Rewound": Entry::Forked(_) => Entry::Forked(Box::new(build_fork_base())),
        "entry/Checkpoint": Entry::Checkpoint { .. } => Entry::Checkpoint {
            subgraph_path: vec![build_path_segment()],
            checkpoint: build_checkpoint(),
            base: ChangeBase::ParentGraph,
            changes: Bytes::from_static(b"changes"),
            exports: vec![Bytes::from_static(b"export")],
        },
        "entry/Finished": Entry::TaskFinished { .. } => Entry::TaskFinished {
            task: build_task_address(),
            writes: Bytes::from_static(b"writes"),
        },
        "entry/Failed": Entry::TaskFailed { .. } => Entry::TaskFailed {
            task: build_task_address(),
            error: "error".into(),
            writes_rejected: true,
        },
        "entry/Paused": Entry::TaskPaused { .. } => Entry::TaskPaused {
            task: build_task_address(),
            interrupts: vec![("key".into(), build_interrupt())],
        },
        "entry/Answered": Entry::InterruptAnswered { .. } => Entry::InterruptAnswered {
            task: build_task_address(),
            key: "key".into(),
            answer: Bytes::from_static(b"answer"),
        },
        "entry/Recorded": Entry::ResultRecorded { .. } => Entry::ResultRecorded {
            task: build_task_address(),
            key: "key".into(),
            result: Bytes::from_static(b"result"),
        },
        "entry/Ended": Entry::RunEnded { .. } => Entry::RunEnded {
            status: ThreadStatus::Failed,
            error: Some("error".into()),
        },
    });
}

#[test]
fn run_start_variants_match_golden_bytes() {
    assert_variants!(RunStart {
        "run-start/Afresh": RunStart::New => RunStart::New,
        "run-start/Proceeding": RunStart::Proceed => RunStart::Proceed,
        "run-start/Answering": RunStart::Resume => RunStart::Resume,
        "run-start/Keeping": RunStart::Continue => RunStart::Continue,
    });
}

#[test]
fn change_base_variants_match_golden_bytes() {
    assert_variants!(ChangeBase {
        "change-base/Last": ChangeBase::LastCheckpoint => ChangeBase::LastCheckpoint,
        "change-base/Empty": ChangeBase::Empty => ChangeBase::Empty,
        "change-base/Parent": ChangeBase::ParentGraph => ChangeBase::ParentGraph,
        "change-base/Memory": ChangeBase::Memory(_) => ChangeBase::Memory("name".into()),
    });
}

#[test]
fn previous_result_variants_match_golden_bytes() {
    assert_variants!(PreviousResult {
        "previous-result/None": PreviousResult::None => PreviousResult::None,
        "previous-result/Current": PreviousResult::Current => PreviousResult::Current,
        "previous-result/Earlier": PreviousResult::Earlier(_) => PreviousResult::Earlier(build_values("previous")),
    });
}

#[test]
fn checkpoint_source_variants_match_golden_bytes() {
    assert_variants!(CheckpointSource {
        "checkpoint-source/input": CheckpointSource::Input => CheckpointSource::Input,
        "checkpoint-source/loop": CheckpointSource::Loop => CheckpointSource::Loop,
        "checkpoint-source/update": CheckpointSource::Update => CheckpointSource::Update,
        "checkpoint-source/fork": CheckpointSource::Fork => CheckpointSource::Fork,
    });
}

#[test]
fn thread_status_variants_match_golden_bytes() {
    assert_variants!(ThreadStatus {
        "thread-status/idle": ThreadStatus::Idle => ThreadStatus::Idle,
        "thread-status/running": ThreadStatus::Running => ThreadStatus::Running,
        "thread-status/paused": ThreadStatus::Paused => ThreadStatus::Paused,
        "thread-status/failed": ThreadStatus::Failed => ThreadStatus::Failed,
        "thread-status/abandoned": ThreadStatus::Abandoned => ThreadStatus::Abandoned,
    });
}

#[test]
fn struct_field_order_matches_golden_bytes() {
    assert_round_trip("struct/checkpoint-id", &CheckpointId { record: 3, number: 4 });
    assert_round_trip("struct/run-record", &build_run_record());
    assert_round_trip("struct/planned-task", &build_planned_task());
    assert_round_trip("struct/join-progress", &build_join_progress());
    assert_round_trip("struct/checkpoint", &build_checkpoint());
    assert_round_trip("struct/path-segment", &build_path_segment());
    assert_round_trip("struct/task-address", &build_task_address());
    assert_round_trip("struct/interrupt", &build_interrupt());
    assert_round_trip("struct/values", &build_values("field"));
    assert_round_trip("struct/task-progress", &build_task_progress());
    assert_round_trip("struct/graph-state", &build_graph_state());
    assert_round_trip("struct/subgraph-memory", &build_subgraph_memory());
    assert_round_trip("struct/idempotent-call", &build_idempotent_call());
    assert_round_trip("struct/fork-base", &build_fork_base());
    assert_round_trip("struct/thread-state", &build_thread_state());
}

#[test]
fn checkpoint_id_text_is_number_then_record() {
    let id = CheckpointId { record: 3, number: 4 };
    assert_eq!(id.to_string(), "4-3");
    assert_eq!("4-3".parse::<CheckpointId>().unwrap(), id);
    assert_eq!(serde_json::to_value(id).unwrap(), "4-3");
    assert_eq!(serde_json::from_str::<CheckpointId>(r#""4-3""#).unwrap(), id);
}
