use std::{assert_matches, sync::Arc};

use superstep_checkpoint::BoxError;

use super::{GraphRole, IncompleteStep, MachineOptions, RunnableTasks, StepMachine, StopReason};
use crate::{
    Command, Error, GraphPath, PauseReason, START, State, Target,
    compiled::Breakpoints,
    context::Pause,
    engine::step::{CompletedTask, RouteCall, RouteEvaluator, TaskResult, test_graph::TestGraph},
};

#[derive(State, Clone, Debug, Default)]
struct Document {
    #[reduce(append)]
    lines: Vec<String>,
    title: String,
}

/// Selects no target, and records the `lines` that each route saw.
#[derive(Default)]
struct RecordingRoutes(Vec<Vec<String>>);

impl RouteEvaluator<Document> for RecordingRoutes {
    fn evaluate_route(&mut self, call: RouteCall<'_, Document>, _: &mut dyn FnMut(Target)) -> Result<(), BoxError> {
        self.0.push(call.state.lines.clone());
        Ok(())
    }
}

fn create_options(role: GraphRole) -> MachineOptions {
    MachineOptions { role, breakpoints: None, recursion_limit: 25, is_durable: false }
}

/// Returns a machine whose input has been applied.
fn start_machine(graph: TestGraph, options: MachineOptions) -> StepMachine<Document> {
    let start = graph.id(START);
    let mut machine = StepMachine::new(Arc::new(graph.0), options, Arc::default());
    machine.plan_input_step();
    machine.mark_checkpointed();
    machine.substitute_step(start, Document::update());
    machine.finish_step(&mut RecordingRoutes::default()).unwrap();
    machine.mark_checkpointed();
    machine
}

/// `START` leads to `a`, `b` and `c`.
fn create_fanout_graph() -> TestGraph {
    TestGraph::new(&["a", "b", "c"]).edge(START, "a").edge(START, "b").edge(START, "c")
}

fn append_line(line: &str) -> Command<Document> {
    Command::new().update(Document::update().lines([line]))
}

fn set_title(title: &str) -> TaskResult<Document> {
    TaskResult::Completed(Command::new().update(Document::update().title(title)))
}

fn pause_task() -> TaskResult<Document> {
    TaskResult::Paused(Box::new(Pause::new(PauseReason::Interrupt)))
}

fn run_step(
    machine: &mut StepMachine<Document>,
    results: impl IntoIterator<Item = TaskResult<Document>>,
) -> Result<(), IncompleteStep> {
    machine.start_step();
    for (index, result) in (0..).zip(results) {
        machine.record_task_result(index, result);
    }
    machine.finish_step(&mut RecordingRoutes::default())
}

#[test]
fn first_node_runs_in_step_one() {
    let mut machine = start_machine(TestGraph::new(&["a"]).edge(START, "a"), create_options(GraphRole::Root));
    assert!(matches!(machine.start_step(), RunnableTasks::Single(0)));
    let position = machine.get_task_position(0);
    assert_eq!((position.step, position.remaining_steps, position.plan_generation), (1, 24, 2));
}

#[test]
fn restored_tasks_do_not_run_and_updates_apply_in_task_order() {
    let mut machine = start_machine(create_fanout_graph(), create_options(GraphRole::Root));
    machine.restore_task_results(vec![CompletedTask { index: 1, command: append_line("b") }], Vec::new());
    let RunnableTasks::Parallel(indexes) = machine.start_step() else { panic!("two tasks must run") };
    assert_eq!(indexes, [0, 2]);

    machine.record_task_result(0, TaskResult::Completed(append_line("a")));
    machine.record_task_result(2, TaskResult::Completed(append_line("c")));
    machine.finish_step(&mut RecordingRoutes::default()).unwrap();
    assert_eq!(machine.state().lines, ["a", "b", "c"]);
}

#[test]
fn blocked_task_does_not_run_and_pauses_the_step() {
    let mut machine = start_machine(create_fanout_graph(), create_options(GraphRole::Root));
    machine.restore_task_results(vec![CompletedTask { index: 0, command: append_line("a") }], vec![2]);
    assert!(matches!(machine.start_step(), RunnableTasks::Single(1)));

    machine.record_task_result(1, TaskResult::Completed(append_line("b")));
    assert_matches!(machine.finish_step(&mut RecordingRoutes::default()), Err(IncompleteStep::Paused(_)));
    assert_eq!(machine.list_pending_nodes(), ["c"]);
    assert_eq!(machine.preview_paused_state().unwrap().lines, ["a", "b"]);
    assert!(machine.state().lines.is_empty());
}

#[test]
fn first_failure_takes_precedence_over_a_pause() {
    let mut machine = start_machine(create_fanout_graph(), create_options(GraphRole::Root));
    let failures = [Error::NoStore, Error::TooDeep].map(|error| TaskResult::Failed(Box::new(error)));
    let result = run_step(&mut machine, [pause_task()].into_iter().chain(failures));
    assert_matches!(result, Err(IncompleteStep::Failed(error)) if matches!(*error, Error::NoStore));
}

#[test]
fn conflict_rejects_only_the_conflicting_tasks() {
    let mut machine = start_machine(create_fanout_graph(), create_options(GraphRole::Root));
    let result = run_step(&mut machine, [set_title("x"), TaskResult::Completed(append_line("b")), set_title("y")]);
    let Err(IncompleteStep::Rejected(rejected)) = result else { panic!("unexpected result: {result:?}") };
    assert!(rejected.tasks.iter().map(|task| task.index).eq([0, 2]));

    let error = machine.describe_rejection(*rejected, GraphPath::default());
    assert_matches!(error, Error::Conflict { field: "title", nodes, step: 1, .. } if nodes == ["a", "c"]);
    assert!(machine.into_checkpointed_state().is_some_and(|state| state.lines.is_empty()));
}

#[test]
fn each_route_sees_only_the_update_of_its_own_task() {
    let mut machine = start_machine(create_fanout_graph().route("a").route("c"), create_options(GraphRole::Root));
    machine.start_step();
    for (index, line) in (0..).zip(["a", "b", "c"]) {
        machine.record_task_result(index, TaskResult::Completed(append_line(line)));
    }
    let mut routes = RecordingRoutes::default();
    machine.finish_step(&mut routes).unwrap();
    assert_eq!(routes.0, [["a"], ["c"]]);
}

#[test]
fn stop_conditions_apply_in_priority_order() {
    let breakpoint = Some(StopReason::Paused(PauseReason::Breakpoint));
    // Whether `b` follows `a`, whether `b` has a breakpoint, the recursion limit, and whether the run is durable.
    let cases = [
        (false, true, 1, true, Some(StopReason::Finished)),
        (true, true, 1, true, breakpoint),
        (true, false, 1, true, Some(StopReason::RecursionLimit)),
        (true, false, 2, true, Some(StopReason::Paused(PauseReason::Drained))),
        (true, false, 2, false, None),
    ];
    for (has_edge, has_breakpoint, recursion_limit, is_durable, expected) in cases {
        let mut graph = TestGraph::new(&["a", "b"]).edge(START, "a");
        if has_edge {
            graph = graph.edge("a", "b");
        }
        let breakpoints = has_breakpoint.then(|| Breakpoints::new(vec![graph.id("b")], Vec::new()));
        let mut machine =
            start_machine(graph, MachineOptions { role: GraphRole::Root, breakpoints, recursion_limit, is_durable });
        run_step(&mut machine, [set_title("x")]).unwrap();
        assert_eq!(machine.check_stop_condition(|| true), expected);
    }
}

#[test]
fn role_decides_which_writes_are_exported() {
    let cases = [(GraphRole::Root, None), (GraphRole::Subgraph, Some(1)), (GraphRole::SharedStateSubgraph, Some(2))];
    for (role, expected_count) in cases {
        let graph = TestGraph::new(&["a", "b"]).edge(START, "a").edge("a", "b");
        let mut machine = start_machine(graph, create_options(role));
        let result = run_step(&mut machine, [TaskResult::Completed(append_line("a").goto_parent("next"))]);
        match expected_count {
            None => assert_matches!(result, Err(IncompleteStep::Rejected(_))),
            Some(expected_count) => {
                result.unwrap();
                assert_eq!(machine.check_stop_condition(|| false), Some(StopReason::Finished));
                assert_eq!(machine.into_exports().len(), expected_count);
            }
        }
    }
}

#[test]
fn changes_are_encoded_only_in_a_durable_run() {
    for is_durable in [false, true] {
        let options = MachineOptions { is_durable, ..create_options(GraphRole::Root) };
        let mut machine = start_machine(TestGraph::new(&["a"]).edge(START, "a"), options);
        run_step(&mut machine, [set_title("x")]).unwrap();
        assert_eq!(machine.delta_mut().changes.as_bytes().is_empty(), !is_durable);
    }
}
