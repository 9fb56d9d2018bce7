//! Three processes share Postgres. One is killed while its orders are running, and the others recover them.
//!
//! Run it with `POSTGRES_URL=postgres://… cargo run --example workers --features postgres`. Its tables are in the schema
//! `workers_example`.

use std::{
    env,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::Value;
use superstep::{
    Graph, NodeError, RunnableConfig, Runtime, START, State, StateGraph, ThreadId, ThreadStatus,
    checkpoint::ThreadInfo, postgres::Postgres,
};
use tokio::time::{sleep, timeout};

/// If this environment variable is set, the program runs as a worker process, and the value is the worker's name.
const WORKER_NAME_VARIABLE: &str = "WORKERS_EXAMPLE_NAME";

/// The name of the worker that hangs in the `ship` node and is then killed.
const HANGING_WORKER: &str = "a";

#[derive(State, Clone, Default)]
struct Order {
    #[reduce(append)]
    log: Vec<String>,
}

#[derive(Clone)]
struct Worker {
    name: String,
}

async fn charge_order(_: Arc<Order>, rt: Runtime<Worker>) -> Result<OrderUpdate, NodeError> {
    Ok(Order::update().log([format!("{} charged", rt.context().name)]))
}

async fn ship_order(_: Arc<Order>, rt: Runtime<Worker>) -> Result<OrderUpdate, NodeError> {
    let worker = &rt.context().name;
    let tenant: String = rt.config().get("tenant")?;
    if worker == HANGING_WORKER {
        std::future::pending::<()>().await;
    }
    Ok(Order::update().log([format!("{worker} shipped for {tenant}")]))
}

async fn build_graph() -> Result<Graph<Order, Worker>> {
    let url = env::var("POSTGRES_URL").context("set POSTGRES_URL to a database that this example may write to")?;
    let postgres = Postgres::builder().schema("workers_example").connect(url).await?;
    Ok(StateGraph::new()
        .node("charge", charge_order)
        .node("ship", ship_order)
        .sequence([START, "charge", "ship"])
        .checkpointer(postgres.checkpointer().await?)
        // The default lease is 10 seconds. A shorter one only makes the example finish sooner.
        .claim_lease(Duration::from_secs(2))
        .compile()?)
}

/// `configurable` values are never stored, so `tenant` also goes into the metadata, where a recovering worker reads it.
fn build_config(thread: impl Into<ThreadId>, tenant: &str) -> RunnableConfig {
    RunnableConfig::thread(thread).with_value("tenant", tenant).with_metadata("tenant", tenant)
}

/// Starts two orders, and then recovers every thread that another process abandons.
async fn run_worker(worker: Worker) -> Result<()> {
    let graph = build_graph().await?;
    for tenant in ["acme", "zenith"] {
        let config = build_config(format!("{}-{tenant}", worker.name), tenant).with_context(worker.clone());
        tokio::spawn(graph.invoke(Order::update(), config));
    }
    if worker.name == HANGING_WORKER {
        std::future::pending::<()>().await;
    }
    loop {
        for ThreadInfo { id, metadata, .. } in graph.threads()?.list().status(ThreadStatus::Abandoned).to_vec().await? {
            let tenant =
                metadata.get("tenant").and_then(Value::as_str).context("the thread's metadata has no `tenant`")?;
            // Several workers may list the same thread. One of them runs it, and the others receive that run's outcome.
            if let Err(error) = graph.recover(build_config(&id, tenant).with_context(worker.clone())).await {
                eprintln!("could not recover {id}: {error}");
            }
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// A worker's child process. Dropping this value kills the process without letting it clean up.
struct Process(Child);

impl Process {
    fn start(name: &str) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        Ok(Self(command.args(env::args_os().skip(1)).env(WORKER_NAME_VARIABLE, name).stdout(Stdio::null()).spawn()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Waits until `thread` has completed `step_count` steps, and returns its log as one line.
async fn wait_for_steps(graph: &Graph<Order, Worker>, thread: &str, step_count: usize) -> Result<String> {
    let poll_state = async {
        loop {
            match graph.get_state(thread).await? {
                Some(snapshot) if snapshot.values.log.len() == step_count => return Ok(snapshot.values.log.join(", ")),
                _ => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    timeout(Duration::from_mins(2), poll_state)
        .await
        .with_context(|| format!("thread {thread} did not complete {step_count} steps within 120 seconds"))?
}

async fn run_demo(print_line: &mut impl FnMut(String)) -> Result<()> {
    if let Ok(name) = env::var(WORKER_NAME_VARIABLE) {
        return run_worker(Worker { name }).await;
    }
    let graph = build_graph().await?;
    // Delete the threads that an earlier execution of this example left in the database.
    for thread in graph.threads()?.list().to_vec().await? {
        graph.threads()?.delete(thread.id).await?;
    }

    let hanging_process = Process::start(HANGING_WORKER)?;
    let _healthy_processes = [Process::start("b")?, Process::start("c")?];
    for thread in ["a-acme", "a-zenith"] {
        print_line(format!("{thread}: {}", wait_for_steps(&graph, thread, 1).await?));
    }
    drop(hanging_process);
    print_line(format!("Worker {HANGING_WORKER} is killed"));
    for thread in ["a-acme", "a-zenith", "b-acme", "b-zenith", "c-acme", "c-zenith"] {
        print_line(format!("{thread}: {}", wait_for_steps(&graph, thread, 2).await?));
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    run_demo(&mut |line| println!("{line}")).await
}

#[tokio::test]
#[ignore = "needs Postgres; run `cargo xtask test`"]
async fn surviving_workers_recover_killed_workers_threads() -> Result<()> {
    let mut lines = Vec::new();
    run_demo(&mut |line| lines.push(line)).await?;

    assert_eq!(lines[..3], ["a-acme: a charged", "a-zenith: a charged", "Worker a is killed"]);
    for (line, tenant) in lines[3..5].iter().zip(["acme", "zenith"]) {
        let expected_line = |worker| format!("a-{tenant}: a charged, {worker} shipped for {tenant}");
        assert!([expected_line("b"), expected_line("c")].contains(line), "{line}");
    }
    Ok(())
}
