//! The named workloads, and the report that one run of a workload prints.

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use xtask::test_database::{Backend, Database};

use crate::{
    agent, baselines,
    graphs::{self, GraphReuse},
    store,
    support::{get_cli_name, read_memory_kb},
};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Workload {
    /// One node adds 1 to a counter, and a route loops until SIZE.
    Loop,
    /// `loop`, with 1 MB of text in the state that never changes.
    Wide,
    /// SIZE concurrent threads, each a `loop` of 10.
    Threads,
    /// SIZE sends to one worker, then one node after them.
    Fanout,
    /// SIZE turns on one thread, each of four messages of 1,000 characters.
    Chat,
    /// `chat`, with a new graph and checkpointer handle for each turn.
    ChatCold,
    /// Ten uncached loads of the thread that `chat` produces.
    Load,
    /// The lower bound for `load`: ten times, read and decode the same state from one record.
    LoadBlob,
    /// The lower bound for `loop`: SIZE durable single-row writes, through the database driver alone.
    Bare,
    /// SIZE tool calls of the agent, one for each reply of a scripted model.
    Agent,
    /// SIZE sequential puts.
    StorePut,
    /// 1,000 gets from one user's 100 items, among SIZE items.
    StoreGet,
    /// 200 filtered searches of one user's 100 items, among SIZE items.
    StoreSearch,
    /// 200 semantic searches of one user's 100 items, among SIZE items.
    StoreSemantic,
}

/// The JSON object on the last line of a workload's output. The peers' programs print the same format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    workload: String,
    backend: String,
    size: usize,
    pub(crate) seconds: f64,
    pub(crate) bytes_stored: Option<u64>,
    pub(crate) peak_rss_kb: Option<u64>,
    /// Whether a Rust peer's result was correct. The other programs exit with an error instead.
    #[serde(default, skip_serializing, rename = "check")]
    pub(crate) is_correct: Option<bool>,
}

/// Runs `workload` once on an empty database, and prints its [`Report`].
pub(crate) async fn run_workload(workload: Workload, backend: Backend, size: usize) -> Result<()> {
    let database = Database::create_empty(backend).await?;
    let elapsed = match workload {
        Workload::Loop => graphs::time_loop(&database, size, 0).await,
        Workload::Wide => graphs::time_loop(&database, size, 1_000_000).await,
        Workload::Threads => graphs::time_threads(&database, size).await,
        Workload::Fanout => graphs::time_fanout(&database, size).await,
        Workload::Chat => graphs::time_chat(&database, size, GraphReuse::Shared).await,
        Workload::ChatCold => graphs::time_chat(&database, size, GraphReuse::NewPerTurn).await,
        Workload::Load => graphs::time_load(&database, size).await,
        Workload::LoadBlob => baselines::time_blob_load(&database, size).await,
        Workload::Bare => baselines::time_driver_writes(&database, size).await,
        Workload::Agent => agent::time_tool_calls(&database, size).await,
        Workload::StorePut => store::time_puts(&database, size).await,
        Workload::StoreGet => store::time_gets(&database, size).await,
        Workload::StoreSearch => store::time_filtered_searches(&database, size).await,
        Workload::StoreSemantic => store::time_semantic_searches(&database, size).await,
    }?;
    let report = Report {
        workload: get_cli_name(workload),
        backend: get_cli_name(backend),
        size,
        seconds: elapsed.as_secs_f64(),
        bytes_stored: database.measure_stored_bytes().await?,
        peak_rss_kb: read_memory_kb("VmHWM").ok(),
        is_correct: None,
    };
    println!("{}", serde_json::to_string(&report)?);
    database.remove().await
}
