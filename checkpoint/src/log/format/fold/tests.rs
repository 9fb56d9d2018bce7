use std::assert_matches;

use uuid::Uuid;

use super::*;
use crate::{
    backend::ThreadStatus,
    ids::{CheckpointId, InterruptId},
    log::format::{task::StoredInterrupt, test_entries::*},
};

fn fold_entries(entries: impl IntoIterator<Item = Entry>) -> ThreadState {
    let mut state = ThreadState::default();
    for entry in entries {
        state.apply(&"t".into(), entry).unwrap();
    }
    state
}

fn list_fields(values: &StoredValues) -> Vec<&str> {
    values.document.fields().collect()
}

fn get_count(values: &StoredValues) -> u32 {
    values.document.get("count").unwrap().unwrap()
}

fn finish_task(depth: usize) -> Entry {
    Entry::TaskFinished { task: build_address(depth), writes: "writes".into() }
}

fn fail_task(depth: usize) -> Entry {
    Entry::TaskFailed { task: build_address(depth), error: "error".into(), writes_rejected: false }
}

fn build_interrupt_id(number: u8) -> InterruptId {
    Uuid::from_u128(number.into()).into()
}

fn pause_task(depth: usize, interrupt_numbers: &[u8]) -> Entry {
    let mut interrupts = Vec::new();
    for &number in interrupt_numbers {
        let interrupt = StoredInterrupt::new(build_interrupt_id(number), Bytes::new());
        interrupts.push((number.to_string().into(), interrupt));
    }
    Entry::TaskPaused { task: build_address(depth), interrupts }
}

fn answer_interrupt(depth: usize, number: u8) -> Entry {
    Entry::InterruptAnswered { task: build_address(depth), key: number.to_string().into(), answer: "yes".into() }
}

fn start_run_with_key(start: RunStart, key: usize) -> Entry {
    let run = RunRecord { idempotency_key: Some(Uuid::from_u128(key as u128)), ..RunRecord::default() };
    Entry::RunStarted { run: Arc::new(run), start }
}

#[test]
fn last_task_entry_determines_task_progress() {
    // The entries, and whether the task is then finished, failed and paused.
    let cases = [
        (vec![finish_task(0)], (true, false, false)),
        (vec![fail_task(0), finish_task(0)], (true, false, false)),
        (vec![pause_task(0, &[1]), finish_task(0)], (true, false, false)),
        (vec![finish_task(0), fail_task(0)], (false, true, false)),
        (vec![pause_task(0, &[1]), fail_task(0)], (false, true, false)),
        (vec![fail_task(0), pause_task(0, &[1])], (false, false, true)),
        (vec![pause_task(0, &[1]), answer_interrupt(0, 1)], (false, false, false)),
    ];
    for (entries, expected) in cases {
        let state = fold_entries(entries.clone());
        let task = &state.root.tasks[&0];
        assert_eq!((task.writes.is_some(), task.error.is_some(), task.paused), expected, "{entries:?}");
    }
}

#[test]
fn open_interrupts_exclude_answered_replaced_and_finished_ones() {
    let cases: [(_, &[u8]); 5] = [
        (vec![pause_task(0, &[1, 2])], &[1, 2]),
        (vec![pause_task(0, &[1, 2]), answer_interrupt(0, 1)], &[2]),
        (vec![pause_task(0, &[1]), pause_task(0, &[2])], &[2]),
        (vec![pause_task(1, &[1]), pause_task(0, &[2])], &[2, 1]),
        (vec![pause_task(1, &[1]), finish_task(0)], &[]),
    ];
    for (entries, expected) in cases {
        let open_interrupts = fold_entries(entries.clone()).root.collect_open_interrupts();
        let actual: Vec<_> = open_interrupts.iter().map(|open| open.interrupt.id).collect();
        assert_eq!(actual, expected.iter().copied().map(build_interrupt_id).collect::<Vec<_>>(), "{entries:?}");
    }
}

#[test]
fn answers_survive_a_later_pause() {
    let state = fold_entries([pause_task(0, &[1]), answer_interrupt(0, 1), pause_task(0, &[2])]);
    assert_eq!(state.root.tasks[&0].interrupts["1"].answer, Some("yes".into()));
    assert_eq!(state.get_last_answered(), Some(build_interrupt_id(1)));
    assert!(state.was_answered(build_interrupt_id(1)) && !state.was_answered(build_interrupt_id(2)));
}

#[test]
fn calling_task_is_blocked_until_its_subgraph_can_continue() {
    let breakpoint = CheckpointEntry::new().depth(1).configure(|checkpoint| checkpoint.is_breakpoint = true).build();
    let cases = [
        (breakpoint.clone(), start_run(RunStart::Proceed), false),
        (breakpoint.clone(), start_run(RunStart::Continue), true),
        (breakpoint, start_run(RunStart::Resume), true),
        (pause_task(1, &[1]), answer_interrupt(1, 1), false),
        (pause_task(1, &[1]), start_run(RunStart::Proceed), true),
    ];
    for (subgraph_pause, next_entry, expected) in cases {
        let state = fold_entries([subgraph_pause.clone(), pause_task(0, &[]), next_entry.clone()]);
        assert_eq!(state.root.tasks[&0].is_blocked(), expected, "{subgraph_pause:?}, {next_entry:?}");
    }
}

#[test]
fn new_plan_generation_discards_task_progress() {
    for (generation, expected_task_count) in [(0, 1), (1, 0)] {
        let next = CheckpointEntry::new().configure(|checkpoint| checkpoint.plan_generation = generation);
        let state = fold_entries([CheckpointEntry::new().build(), finish_task(0), next.build()]);
        assert_eq!(state.root.tasks.len(), expected_task_count, "generation {generation}");
    }
}

#[test]
fn rejected_writes_discard_only_subgraph_calls_with_exports() {
    for (export_count, writes_rejected, expected_call_count) in [(1, true, 0), (0, true, 1), (1, false, 1)] {
        let call = CheckpointEntry { exports: vec![Bytes::new(); export_count], ..CheckpointEntry::new().depth(1) };
        let failure = Entry::TaskFailed { task: build_address(0), error: "error".into(), writes_rejected };
        let state = fold_entries([call.build(), failure]);
        assert_eq!(state.root.tasks[&0].subgraphs.len(), expected_call_count, "{export_count}, {writes_rejected}");
    }
}

#[test]
fn changes_apply_to_the_selected_base() {
    let memory = ChangeBase::Memory("name".into());
    let cases: [(_, &[&str]); 5] = [
        (ChangeBase::LastCheckpoint, &["last", "new"]),
        (ChangeBase::Empty, &["new"]),
        (ChangeBase::ParentGraph, &["new", "parent"]),
        (memory.clone(), &["memory", "new"]),
        (ChangeBase::Memory("unknown".into()), &["new"]),
    ];
    for (base, expected) in cases {
        let state = fold_entries([
            CheckpointEntry::new().set_field("parent", 0).build(),
            CheckpointEntry::new().depth(1).base(memory.clone()).set_field("memory", 0).finish_graph().build(),
            CheckpointEntry::new().depth(1).base(ChangeBase::Empty).set_field("last", 0).build(),
            CheckpointEntry::new().depth(1).base(base.clone()).set_field("new", 0).build(),
        ]);
        assert_eq!(list_fields(&state.root.get_subgraph(&build_path(1)).unwrap().values), expected, "{base:?}");
    }
}

#[test]
fn previous_result_is_the_last_finished_run() {
    let step = |count| CheckpointEntry::new().set_field("count", count);
    let update = step(2).finish_graph().configure(|checkpoint| checkpoint.source = CheckpointSource::Update);
    let cases = [
        (vec![step(1)], None),
        (vec![step(1).depth(1).finish_graph()], None),
        (vec![step(1).finish_graph()], Some(1)),
        (vec![step(1).finish_graph(), step(2), step(3)], Some(1)),
        (vec![step(1).finish_graph(), update], Some(1)),
        (vec![step(1).finish_graph(), step(2), step(3).finish_graph()], Some(3)),
    ];
    for (index, (steps, expected)) in cases.into_iter().enumerate() {
        let state = fold_entries(steps.into_iter().map(CheckpointEntry::build));
        assert_eq!(state.get_previous_result().map(get_count), expected, "case {index}");
    }
}

#[test]
fn fork_restores_values_memories_and_previous_result() {
    let first = CheckpointEntry::new().set_field("count", 1).build();
    let fork = Entry::Forked(Box::new(fold_entries([first.clone()]).to_fork_base()));
    let state = fold_entries([
        first,
        CheckpointEntry::new().depth(1).base(ChangeBase::Memory("name".into())).finish_graph().build(),
        CheckpointEntry::new().set_field("count", 2).finish_graph().build(),
        fork,
    ]);
    assert_eq!(get_count(&state.root.values), 1);
    assert_matches!((state.get_memory("name"), state.get_previous_result()), (None, None));
}

#[test]
fn only_a_new_run_replaces_idempotent_calls() {
    let id = CheckpointId { record: 1, number: 1 };
    let cases =
        [(RunStart::New, Some(id)), (RunStart::Proceed, None), (RunStart::Resume, None), (RunStart::Continue, None)];
    for (start, expected) in cases {
        let state = fold_entries([
            start_run_with_key(RunStart::New, 1),
            CheckpointEntry::new().configure(|checkpoint| checkpoint.id = id).build(),
            end_run(ThreadStatus::Paused),
            start_run(start),
        ]);
        assert_eq!(state.find_idempotent_call(Uuid::from_u128(1)).unwrap().replaced_at, expected, "{start:?}");
        assert_eq!((state.run_start, state.end_status), (Some(start), None));
    }
}

#[test]
fn oldest_idempotency_key_is_discarded_at_the_limit() {
    let state = fold_entries((0..=MAX_RECENT).map(|key| start_run_with_key(RunStart::Continue, key)));
    assert_matches!(state.find_idempotent_call(Uuid::from_u128(0)), None);
    assert_matches!(state.find_idempotent_call(Uuid::from_u128(1)), Some(_));
}

#[test]
fn change_to_an_unset_field_is_reported_as_damage() {
    let mut entry = CheckpointEntry::new();
    entry.changes.push("unset", &1).unwrap();
    assert_matches!(ThreadState::default().apply(&"t".into(), entry.build()), Err(CheckpointError::Damaged { .. }));
}

fn build_checkpoint(depth: usize, plan_generation: u64) -> CheckpointEntry {
    CheckpointEntry::new().depth(depth).configure(|checkpoint| checkpoint.plan_generation = plan_generation)
}

fn mark_format_1(entry: CheckpointEntry) -> CheckpointEntry {
    entry.configure(|checkpoint| checkpoint.is_format_1 = true)
}

#[test]
fn calls_are_positional_until_the_step_that_format_1_planned_completes() {
    // The checkpoint after those of format 1, and whether the graph at its depth then has positional calls.
    let cases = [((0, 1), true), ((0, 2), false), ((1, 1), true), ((1, 2), false), ((2, 1), false)];
    for ((depth, plan_generation), expected) in cases {
        let format_1_entries = [0, 1].map(|depth| mark_format_1(build_checkpoint(depth, 1)).build());
        let snapshot = rmp_serde::to_vec(&Entry::Snapshot(Box::new(fold_entries(format_1_entries)))).unwrap();
        let next_checkpoint = build_checkpoint(depth, plan_generation).build();
        let state = fold_entries([rmp_serde::from_slice(&snapshot).unwrap(), next_checkpoint]);
        let graph = state.root.get_subgraph(&build_path(depth)).unwrap();
        assert_eq!(graph.has_positional_calls, expected, "depth {depth}, generation {plan_generation}");
    }
}

#[test]
fn sibling_calls_are_in_start_order_and_format_1_calls_in_key_order() {
    for (is_format_1, expected) in [(false, ["c", "a", "b"]), (true, ["a", "b", "c"])] {
        let state = fold_entries(["c", "a", "c", "b"].map(|call_key| Entry::Checkpoint {
            subgraph_path: vec![PathSegment { task_index: 0, call_key: call_key.into() }],
            checkpoint: Checkpoint { is_format_1, ..Checkpoint::default() },
            base: ChangeBase::Empty,
            changes: Bytes::new(),
            exports: Vec::new(),
        }));
        let calls = state.root.tasks[&0].list_subgraph_calls();
        assert_eq!(calls.iter().map(|(call_key, _)| call_key.as_str()).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn crash_count_covers_the_unended_runs_since_the_last_progress() {
    let recover = || start_run(RunStart::Continue);
    let cases = [
        (vec![], 2),
        (vec![recover()], 3),
        (vec![record_result(2), fail_task(0), recover()], 3),
        (vec![end_run(ThreadStatus::Abandoned)], 1),
        (vec![end_run(ThreadStatus::Abandoned), recover()], 2),
        (vec![end_run(ThreadStatus::Failed)], 0),
        (vec![finish_task(0)], 1),
        (vec![CheckpointEntry::new().depth(1).build()], 1),
        (vec![Entry::ResultRecorded { task: build_address(0), key: "new key".into(), result: Bytes::new() }], 1),
    ];
    for (entries, expected) in cases {
        let two_crashes = [start_run(RunStart::New), record_result(1), recover()];
        let state = fold_entries(two_crashes.into_iter().chain(entries.clone()));
        assert_eq!(state.count_crashes(), expected, "{entries:?}");
    }
    assert_eq!(ThreadState::default().count_crashes(), 0);
}

#[test]
fn absorbing_an_update_that_ends_a_run_retains_the_previous_result() {
    let step = |count| CheckpointEntry::new().set_field("count", count);
    let mut state = fold_entries([step(1).finish_graph().build(), step(2).build()]);
    let mut update = CheckpointEntry::new()
        .finish_graph()
        .configure(|checkpoint| checkpoint.source = CheckpointSource::Update)
        .build();
    let thread = crate::ids::ThreadId::from("t");
    state.absorb_checkpoint(&thread, &mut update).unwrap();
    state.apply(&thread, update).unwrap();
    assert_eq!(state.get_previous_result().map(get_count), Some(1));
}
