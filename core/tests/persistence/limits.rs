//! Values over the size or depth limit are rejected before they are written, and every accepted value can be read back.

use serde_json::{Value, json};
use superstep_checkpoint::value::{MAX_DEPTH, MAX_VALUE_BYTES};
use superstep_core::{
    Error, ErrorKind, JsonGraph, MAX_NESTING, NodeError, Resume, RunnableConfig, START, State, StateGraph,
    ThreadStatus, send,
};

use crate::{fixtures::*, instrumented_backend::InstrumentedBackend};

#[derive(State, Clone, Debug, Default, serde::Serialize, schemars::JsonSchema)]
struct ValueState {
    value: Value,
}

fn create_nested_value(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]))
}

fn build_writing_graph(value: Value) -> StateGraph<ValueState> {
    StateGraph::new().node("write", |_, _| async move { Ok(ValueState::update().value(value)) }).edge(START, "write")
}

#[tokio::test]
async fn value_over_a_limit_is_rejected_before_it_is_written() {
    for (value, expected) in
        [(Value::from("x".repeat(MAX_VALUE_BYTES)), "64 MiB"), (create_nested_value(MAX_DEPTH + 1), "128 levels")]
    {
        let backend = InstrumentedBackend::default();
        let graph = build_writing_graph(value.clone()).compile_with(&backend);

        let error = graph.invoke(ValueState::update().value(value), "t").await.map(drop).unwrap_err();
        assert!(matches!(error, Error::Input(_)) && error.to_string().contains(expected), "{error}");
        assert_eq!(backend.lock_state().commits, 0);

        let error = graph.invoke(ValueState::update().value(json!("valid")), "t").await.map(drop).unwrap_err();
        assert!(matches!(error, Error::Write { .. }) && error.to_string().contains(expected), "{error}");
        assert_eq!(graph.get_state("t").await.unwrap().unwrap().values.value, "valid");
        assert!(backend.lock_state().bytes_written < 2000);
    }
}

#[tokio::test]
async fn value_at_max_depth_round_trips_through_changes_and_snapshots() {
    let backend = InstrumentedBackend::default();
    let compile_graph = || build_writing_graph(create_nested_value(MAX_DEPTH)).compile_with(&backend);
    expect_finished(compile_graph().invoke(ValueState::update(), "t").await);
    expect_finished(compile_graph().invoke(ValueState::update(), "t").await);
    compile_graph().threads().unwrap().prune("t", 1).await.unwrap();

    assert_eq!(compile_graph().get_state("t").await.unwrap().unwrap().values.value, create_nested_value(MAX_DEPTH));
}

#[test]
fn interrupt_at_max_nesting_round_trips_through_a_snapshot() {
    let backend = InstrumentedBackend::default();
    let compile_graph = || {
        let innermost = StateGraph::<Chat>::new()
            .node("n", |_, rt| async move { Ok(append_line(rt.interrupt::<String>("Continue?")?)) });
        let wrap_in_parent =
            |inner: StateGraph<Chat>, _| StateGraph::new().subgraph("n", inner.edge(START, "n").compile().unwrap());
        (0..MAX_NESTING).fold(innermost, wrap_in_parent).edge(START, "n").compile_with(&backend)
    };
    superstep_core::block_on(async {
        compile_graph().invoke(append_line("one"), "t").await.unwrap().paused().unwrap();
        compile_graph().update_state(append_line("two"), "t").await.unwrap();
        compile_graph().threads().unwrap().prune("t", 1).await.unwrap();

        assert_eq!(
            expect_finished(compile_graph().resume(Resume::value("deep"), "t").await).lines,
            ["one", "two", "deep"]
        );
    });
}

#[tokio::test]
async fn nul_round_trips_in_every_stored_string() {
    const TEXT: &str = "a\0b";
    let backend = InstrumentedBackend::default();
    let compile_graph = || {
        let worker = |payload: String, rt: superstep_core::Runtime| async move {
            let result = rt.task(TEXT, async { Ok(TEXT.to_owned()) }).await?;
            let answer: String = rt.interrupt(TEXT)?;
            Err::<(), NodeError>([payload, result, answer].join(" ").into())
        };
        StateGraph::<Chat>::new()
            .worker("work", worker)
            .route(START, |_, _| send("work", TEXT.to_owned()))
            .compile_with(&backend)
    };
    let config = RunnableConfig::thread(TEXT).with_metadata(TEXT, TEXT).with_tag(TEXT).with_run_name(TEXT);
    compile_graph().invoke(append_line(TEXT), &config).await.unwrap().paused().unwrap();
    assert_eq!(compile_graph().get_state(TEXT).await.unwrap().unwrap().interrupts[0].value, TEXT);
    compile_graph().resume(Resume::value(TEXT), &config).await.unwrap_err();

    let snapshot = compile_graph().get_state(TEXT).await.unwrap().unwrap();
    assert!(snapshot.error.unwrap().ends_with("a\0b a\0b a\0b"));
    assert_eq!([&*snapshot.values.lines[0], &snapshot.run.tags[0], &snapshot.run.name], [TEXT; 3]);
    let listed = compile_graph().threads().unwrap().list().metadata(TEXT, TEXT).to_vec().await.unwrap();
    assert_eq!((listed[0].id.as_str(), listed[0].status), (TEXT, ThreadStatus::Failed));
}

#[tokio::test]
async fn deep_json_is_invalid_and_does_not_overflow_the_stack() {
    let graph = build_approval_graph(&Counter::default()).compile_with(&InstrumentedBackend::default());
    graph.invoke(append_line("one"), "t").await.unwrap().paused().unwrap();
    let config = || RunnableConfig::thread("t");
    let create_update = || Value::from_iter([("lines", create_nested_value(100_000))]);
    let json_graph = JsonGraph::new(build_writing_graph(json!(1)).compile_with(&InstrumentedBackend::default()));
    let errors = [
        graph.resume(Resume::value(create_nested_value(2000)), "t").await.err(),
        graph.invoke(append_line("two"), config().with_metadata("key", create_nested_value(2000))).await.err(),
        graph.invoke(append_line("two"), config().with_value("key", create_nested_value(2000))).await.err(),
        json_graph.invoke(create_update(), "t").await.err(),
        json_graph.update_state(create_update(), "t").await.err(),
    ];
    for error in errors.map(Option::unwrap) {
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("128 levels"), "{error}");
    }
}

#[tokio::test]
async fn tags_and_metadata_are_limited() {
    let graph = build_echo().compile_with(&InstrumentedBackend::default());
    let invoke = async |config: RunnableConfig| {
        graph.invoke(append_line("one"), config.with_thread_id("t")).await.map(drop).map_err(|error| error.kind())
    };
    let add_tags =
        |count| (0..count).fold(RunnableConfig::new(), |config, index: u32| config.with_tag(index.to_string()));
    let add_metadata = |key, size| RunnableConfig::new().with_metadata(key, "x".repeat(size));

    assert_eq!(invoke(add_tags(1023).with_tag("x".repeat(1024))).await, Ok(()));
    assert_eq!(invoke(add_tags(100_000)).await, Err(ErrorKind::Invalid));
    assert_eq!(invoke(add_tags(0).with_tag("x".repeat(1025))).await, Err(ErrorKind::Invalid));
    assert_eq!(invoke(add_metadata("first", 1 << 20)).await, Err(ErrorKind::Invalid));

    assert_eq!(invoke(add_metadata("first", 600_000)).await, Ok(()));
    assert_eq!(invoke(add_metadata("second", 600_000)).await, Err(ErrorKind::Invalid));
    assert_eq!(invoke(add_metadata("second", 600_000).with_metadata("first", ())).await, Ok(()));
}
