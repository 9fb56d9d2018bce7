use std::sync::Arc;

use superstep_checkpoint::{
    CheckpointId, ThreadId,
    ThreadStatus::{self, Abandoned, Failed, Idle, Paused},
    log::{Checkpoint, Entry, PlannedTask, RunRecord, RunStart, StoredInterrupt, TaskAddress, ThreadState},
};
use uuid::Uuid;

use super::{StartPlan, StartPoint, find_only_open_interrupt, plan_start, select_start_point};
use crate::{ErrorKind, InterruptId, Resume, State, engine::Request};

#[derive(State, Clone, Default)]
struct Counter {
    count: u32,
}

fn parse_checkpoint_id(text: &str) -> CheckpointId {
    text.parse().unwrap()
}

fn create_interrupt_id(number: u128) -> InterruptId {
    Uuid::from_u128(number).into()
}

/// Returns a thread whose last run ended with `status`. It has a pending task unless it is idle.
fn create_thread(status: ThreadStatus) -> ThreadState {
    let mut checkpoint = Checkpoint::default();
    if status != Idle {
        checkpoint.next_tasks.push(PlannedTask { node: "a".into(), payload: None });
    }
    let mut thread_state = ThreadState::default();
    thread_state.root.checkpoint = Some(checkpoint);
    thread_state.end_status = Some(status);
    thread_state
}

/// Returns a paused thread whose open interrupts have these ids.
fn create_interrupted_thread(id_numbers: &[u128]) -> ThreadState {
    let mut thread_state = create_thread(Paused);
    let create_interrupt = |&number: &u128| {
        let interrupt = StoredInterrupt::new(create_interrupt_id(number), Default::default());
        (number.to_string().into(), interrupt)
    };
    let task = TaskAddress { subgraph_path: Vec::new(), task_index: 0 };
    thread_state
        .apply(
            &ThreadId::from("t"),
            Entry::TaskPaused { task, interrupts: id_numbers.iter().map(create_interrupt).collect() },
        )
        .unwrap();
    thread_state
}

/// Returns a short description of the plan, or the error message.
fn describe_plan(thread_state: &ThreadState, request: &Request<Counter>, start_point: StartPoint) -> String {
    match plan_start(&ThreadId::from("t"), thread_state, request, start_point) {
        Ok(StartPlan::ReportOutcome) => "report".to_owned(),
        Ok(StartPlan::ApplyInput(_)) => "input".to_owned(),
        Ok(StartPlan::Resume(answers)) => format!("resume {}", answers.len()),
        Ok(StartPlan::Proceed) => "proceed".to_owned(),
        Ok(StartPlan::Continue { inherits_limits: true }) => "continue with limits".to_owned(),
        Ok(StartPlan::Continue { inherits_limits: false }) => "continue".to_owned(),
        Ok(StartPlan::Fork) => "fork".to_owned(),
        Ok(StartPlan::UpdateState { .. }) => "update".to_owned(),
        Err(error) => format!("{error:?}").split(['{', ')']).next().unwrap().trim().to_owned(),
    }
}

#[test]
fn plan_depends_on_request_status_and_start_point() {
    let (latest, duplicate) = (StartPoint::Latest, StartPoint::Duplicate);
    let earlier = StartPoint::Earlier(CheckpointId::default());
    let superseded = StartPoint::SupersededDuplicate(CheckpointId::default());
    let invoke = || Request::Invoke(Counter::update());
    let update = || Request::UpdateState { update: Counter::update(), as_node: None };
    let cases = [
        (invoke(), Paused, latest, "input"),
        (invoke(), Idle, earlier, "input"),
        (invoke(), Idle, duplicate, "report"),
        (invoke(), Paused, duplicate, "report"),
        (invoke(), Failed, duplicate, "continue with limits"),
        (invoke(), Idle, superseded, "report"),
        (invoke(), Paused, superseded, "Unfinished"),
        (update(), Failed, latest, "update"),
        (update(), Failed, duplicate, "report"),
        (Request::Proceed, Idle, latest, "report"),
        (Request::Proceed, Paused, latest, "proceed"),
        (Request::Proceed, Failed, latest, "continue"),
        (Request::Proceed, Abandoned, latest, "continue with limits"),
        (Request::Proceed, Idle, earlier, "fork"),
        (Request::Recover, Idle, latest, "report"),
        (Request::Recover, Paused, latest, "report"),
        (Request::Recover, Failed, latest, "Unfinished"),
        (Request::Recover, Abandoned, latest, "continue with limits"),
        (Request::Recover, Abandoned, earlier, "Config(Invalid"),
    ];
    for (request, status, start_point, expected) in cases {
        let actual = describe_plan(&create_thread(status), &request, start_point);
        assert_eq!(actual, expected, "`{}` on a {status:?} thread at {start_point:?}", request.method_name());
    }
    assert_eq!(describe_plan(&ThreadState::default(), &Request::Proceed, latest), "Checkpoint(NotFound");
}

#[test]
fn answers_must_match_distinct_open_interrupts() {
    let cases: [(&[u128], &[u128], &str); 5] = [
        (&[1, 2], &[2], "resume 1"),
        (&[1, 2], &[2, 1], "resume 2"),
        (&[1, 2], &[1, 1], "Resume(AlreadyAnswered"),
        (&[1, 2], &[3], "Resume(UnknownInterrupt"),
        (&[], &[1], "Resume(NothingAsked"),
    ];
    for (open, answered, expected) in cases {
        let resume: Resume = answered.iter().map(|&number| (create_interrupt_id(number), true)).collect();
        let actual = describe_plan(&create_interrupted_thread(open), &Request::Resume(resume), StartPoint::Latest);
        assert!(actual.starts_with(expected), "answers {answered:?} for {open:?}: {actual}");
    }
}

#[test]
fn answer_without_id_needs_exactly_one_open_interrupt() {
    let find_interrupt = |thread_state| find_only_open_interrupt(&ThreadId::from("t"), &thread_state);
    assert_eq!(find_interrupt(create_interrupted_thread(&[7])).unwrap(), create_interrupt_id(7));
    assert!(find_interrupt(create_interrupted_thread(&[7, 8])).is_err());
    assert!(find_interrupt(create_interrupted_thread(&[])).is_err());
    assert_eq!(find_interrupt(ThreadState::default()).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn start_point_depends_on_checkpoint_id_and_idempotency_key() {
    let latest_id = CheckpointId::default();
    let other_id = parse_checkpoint_id("7-7");
    let key = Uuid::from_u128(1);
    let mut thread_state = create_thread(Idle);
    let run = Arc::new(RunRecord { idempotency_key: Some(key), ..RunRecord::default() });
    thread_state.apply(&ThreadId::from("t"), Entry::RunStarted { run, start: RunStart::New }).unwrap();

    let cases: [(Request<Counter>, _, _, _); 5] = [
        (Request::Proceed, None, Some(Uuid::from_u128(2)), StartPoint::Latest),
        (Request::Proceed, Some(latest_id), None, StartPoint::Latest),
        (Request::Proceed, Some(other_id), None, StartPoint::Earlier(other_id)),
        (Request::Fork(latest_id), None, None, StartPoint::Earlier(latest_id)),
        (Request::Fork(other_id), None, Some(key), StartPoint::Duplicate),
    ];
    for (request, checkpoint_id, idempotency_key, expected) in cases {
        assert_eq!(select_start_point(&thread_state, &request, checkpoint_id, idempotency_key), expected);
    }

    thread_state.apply(&ThreadId::from("t"), Entry::RunStarted { run: Arc::default(), start: RunStart::New }).unwrap();
    let start_point = select_start_point::<Counter>(&thread_state, &Request::Proceed, None, Some(key));
    assert_eq!(start_point, StartPoint::SupersededDuplicate(latest_id));
}
