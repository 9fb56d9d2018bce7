//! `get_config` and the other functions that access the current run without a `Runtime` parameter.

use std::sync::Arc;

use serde_json::json;
use superstep_core::{
    Error, RunnableConfig, START, StateGraph, get_config, get_context, get_store, get_stream_writer, spawn,
    spawn_blocking,
};
use tokio::sync::Barrier;

use crate::fixtures::{Log, append_line, run_to_end};

fn get_user() -> Result<usize, Error> {
    Ok(get_config()?.get("user")?)
}

#[tokio::test]
async fn accessors_outside_a_run_return_an_error_with_their_name() {
    let errors = [
        ("get_config", get_config().unwrap_err()),
        ("get_context", get_context().unwrap_err()),
        ("get_store", get_store().unwrap_err()),
        ("get_stream_writer", get_stream_writer().unwrap_err()),
    ];
    for (name, error) in errors {
        assert!(error.to_string().starts_with(&format!("`{name}` was called outside a run")), "{error}");
    }
    assert!(spawn(async { get_config().is_err() }).await.unwrap());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_runs_read_their_own_config_in_spawned_work() {
    const RUN_COUNT: usize = 40;
    let barrier = Arc::new(Barrier::new(RUN_COUNT * 2));
    let node = |_, _| async move {
        let before = get_user()?;
        barrier.wait().await;
        let spawned = spawn(async { spawn(async { get_user() }).await }).await???;
        let blocking = spawn_blocking(get_user).await??;
        assert!(tokio::spawn(async { get_config().is_err() }).await?);
        append_line(json!([before, get_user()?, spawned, blocking]))
    };
    let graph = StateGraph::<Log>::new()
        .node("a", node.clone())
        .node("b", node)
        .route(START, |_, rt| {
            assert_eq!(get_user().unwrap(), rt.config().get::<usize>("user").unwrap());
            ["a", "b"]
        })
        .compile()
        .unwrap();

    // One Tokio task polls all the runs, so the current run must be set for each poll and not for each Tokio task.
    let runs = (0..RUN_COUNT).map(|user| run_to_end(&graph, RunnableConfig::new().with_value("user", user)));
    for (user, logged) in futures_util::future::join_all(runs).await.into_iter().enumerate() {
        assert_eq!(logged.unwrap(), vec![json!([user, user, user, user]).to_string(); 2]);
    }
    assert!(get_config().is_err());
}

#[tokio::test]
async fn context_describes_the_task_and_is_restored_after_a_subgraph_call() {
    fn describe_task() -> Result<String, Error> {
        let task = get_context()?;
        let lines = task.state::<Log>()?.lines.len();
        let metadata = task.config().metadata();
        assert_eq!(json!(metadata), json!({"langgraph_node": task.node(), "langgraph_step": task.step()}));
        Ok(format!("{}:{} step {} attempt {} lines {lines}", task.path(), task.node(), task.step(), task.attempt()))
    }
    let child =
        StateGraph::<Log>::new().node("inner", |_, _| async { append_line(describe_task()?) }).edge(START, "inner");
    let child = child.compile().unwrap();
    let graph = StateGraph::<Log>::new()
        .node("first", |_, _| async { append_line("x") })
        .node("outer", |_, rt| async move {
            let inner = run_to_end(&child, ()).await?;
            assert_eq!(get_context()?.task_id(), rt.task_id());
            Ok(Log::update().lines([inner[0].clone(), describe_task()?]))
        })
        .sequence([START, "first", "outer"])
        .compile()
        .unwrap();

    let expected = ["x", "outer:inner step 1 attempt 1 lines 0", ":outer step 2 attempt 1 lines 1"];
    assert_eq!(run_to_end(&graph, ()).await.unwrap(), expected);
}
