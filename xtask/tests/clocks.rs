//! A host with a skewed wall clock neither reorders a thread's checkpoints nor takes over a live claim.

#![cfg(all(feature = "test-database", target_os = "linux"))]

use std::{
    env,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use superstep::{ErrorKind, Graph, RunnableConfig, START, State, StateGraph, ThreadStatus};
use tokio::sync::Semaphore;
use xtask::{
    servers::shift_clock,
    test_database::{Backend, Database, Location},
};

/// When this variable is set, the test acts as the second host. It holds the database's location and the host's name.
const SECOND_HOST_VARIABLE: &str = "XTASK_SECOND_HOST";

/// Much longer than the lease, so that the test does not depend on timing.
const SKEW_SECONDS: i64 = 3600;

#[derive(State, Clone, Default)]
struct Chat {
    #[reduce(append)]
    lines: Vec<String>,
}

fn create_input(line: &str) -> ChatUpdate {
    Chat::update().lines([line.to_owned()])
}

/// Compiles a graph whose node returns on the thread `chat`, and blocks forever on every other thread so that the run
/// keeps its claim. The returned semaphore gains a permit each time a run blocks.
async fn compile_graph(location: &Location) -> Result<(Graph<Chat>, Arc<Semaphore>)> {
    let blocked_runs = Arc::new(Semaphore::new(0));
    let node_blocked_runs = blocked_runs.clone();
    let graph = StateGraph::<Chat>::new().node("block", |_, rt| async move {
        if rt.config().thread_id().is_some_and(|thread| thread.as_str() != "chat") {
            node_blocked_runs.add_permits(1);
            std::future::pending::<()>().await;
        }
        Ok(())
    });
    let graph = graph.edge(START, "block").claim_lease(Duration::from_mins(10));
    Ok((location.connect().await?.compile(graph).await?, blocked_runs))
}

async fn assert_claimed(graph: &Graph<Chat>, thread: &str) -> Result<()> {
    assert_eq!(graph.threads()?.get(thread).await?.map(|info| info.status), Some(ThreadStatus::Running), "{thread}");
    let recover_result = graph.recover(RunnableConfig::thread(thread).with_thread_wait(Duration::ZERO)).await;
    assert_eq!(recover_result.err().map(|error| error.kind()), Some(ErrorKind::Busy), "{thread}");
    Ok(())
}

/// Checks that the first host's claim is respected, adds a turn to `chat`, and exits while it holds a claim.
async fn run_second_host(config_json: &str) -> Result<()> {
    let (location, name): (Location, String) = serde_json::from_str(config_json)?;
    let (graph, blocked_runs) = compile_graph(&location).await?;
    assert_claimed(&graph, "first").await?;
    graph.invoke(create_input(&name), "chat").await?.finished()?;

    let database_time = graph.threads()?.get("chat").await?.context("no thread")?.updated_at;
    let skew = database_time.duration_since(UNIX_EPOCH)?.abs_diff(UNIX_EPOCH.elapsed()?);
    ensure!(skew.as_secs() > SKEW_SECONDS.unsigned_abs() / 2, "the clock was not shifted");

    tokio::spawn(graph.invoke(create_input(&name), &name));
    drop(blocked_runs.acquire().await?);
    std::process::exit(0)
}

#[tokio::test]
#[ignore = "needs Postgres and Redis; run `cargo xtask test`"]
async fn clock_skew_preserves_checkpoint_order_and_claims() -> Result<()> {
    if let Ok(config_json) = env::var(SECOND_HOST_VARIABLE) {
        return run_second_host(&config_json).await;
    }
    for backend in [Backend::Postgres, Backend::Redis] {
        let database = Database::create_empty(backend).await?;
        let (graph, blocked_runs) = compile_graph(database.location()).await?;
        graph.invoke(create_input("before"), "chat").await?.finished()?;
        let first_run = tokio::spawn(graph.invoke(create_input("first"), "first"));
        drop(blocked_runs.acquire().await?);

        for (name, offset_seconds) in [("behind", -SKEW_SECONDS), ("ahead", SKEW_SECONDS)] {
            let mut command = Command::new(env::current_exe()?);
            command.args(["--ignored", "--nocapture"]).stdout(Stdio::null());
            command.env(SECOND_HOST_VARIABLE, serde_json::to_string(&(database.location(), name))?);
            ensure!(
                shift_clock(&mut command, offset_seconds)?.status()?.success(),
                "the host whose clock is {name} failed"
            );
            assert_claimed(&graph, name).await?;
        }

        let chat = graph.invoke(create_input("after"), "chat").await?.finished()?;
        assert_eq!(chat.lines, ["before", "behind", "ahead", "after"]);
        let history = graph.get_state_history("chat").to_vec().await?;
        assert_eq!(Vec::from_iter(history.iter().map(|checkpoint| checkpoint.step)), Vec::from_iter((-1..11).rev()));
        first_run.abort();
        database.remove().await?;
    }
    Ok(())
}
