//! The rows of `bench --compare`, and the performance target of each.

use xtask::test_database::Backend::{self, Memory, Postgres, Redis, Sqlite};

use crate::{
    support::get_cli_name,
    workload::Workload::{self, *},
};

pub(crate) struct Row {
    pub(crate) workload: Workload,
    pub(crate) backend: Backend,
    pub(crate) size: usize,
    pub(crate) peers: Vec<(Peer, Target)>,
    pub(crate) max_stored_megabytes: Option<f64>,
}

/// What a row is compared with.
#[derive(Clone, Copy)]
pub(crate) enum Peer {
    /// Python LangGraph, with its default message list.
    LangGraph,
    /// Python LangGraph, with its opt-in delta channel for messages.
    LangGraphDelta,
    /// The program `bench-NAME` in the `--peers` directory, which runs the workload on the crate NAME.
    RustCrate(&'static str),
    /// Superstep on another workload or at another size, on the same backend.
    Superstep(Workload, usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// No target; the ratio is printed for reference.
    Informational,
    /// Superstep is at least this many times as fast as the peer.
    MinSpeedup(f64),
    /// Superstep takes at most this multiple of the peer's time.
    MaxSlowdown(f64),
    /// Time, bytes stored and peak memory are each at most this multiple of the peer's.
    MaxGrowth(f64),
}

impl Row {
    pub(crate) fn new(workload: Workload, backend: Backend, size: usize, peers: &[(Peer, Target)]) -> Self {
        Self { workload, backend, size, peers: peers.to_vec(), max_stored_megabytes: None }
    }

    pub(crate) fn with_max_stored_megabytes(self, megabytes: f64) -> Self {
        Self { max_stored_megabytes: Some(megabytes), ..self }
    }

    /// Returns the row's command-line arguments, such as `loop sqlite 1000`.
    pub(crate) fn format_name(&self) -> String {
        format!("{} {} {}", get_cli_name(self.workload), get_cli_name(self.backend), self.size)
    }
}

pub(crate) fn list_rows() -> Vec<Row> {
    use Peer::{LangGraph, LangGraphDelta, RustCrate, Superstep};
    use Target::{Informational, MaxGrowth, MaxSlowdown, MinSpeedup};
    const NONE: Backend = Backend::None;
    let adk_graph = RustCrate("adk-graph");
    let graph_flow = RustCrate("graph-flow");
    let juncture = RustCrate("juncture");
    let mut rows = vec![
        Row::new(
            Loop,
            NONE,
            1000,
            &[(LangGraph, Informational), (adk_graph, MinSpeedup(10.0)), (graph_flow, MinSpeedup(1.0))],
        ),
        Row::new(Loop, Memory, 1000, &[(LangGraph, Informational), (adk_graph, MinSpeedup(4.0))]),
        Row::new(
            Loop,
            Sqlite,
            1000,
            &[(LangGraph, Informational), (adk_graph, MinSpeedup(1.0)), (Superstep(Bare, 1000), MaxSlowdown(1.25))],
        ),
        Row::new(
            Loop,
            Postgres,
            1000,
            &[
                (LangGraph, Informational),
                (graph_flow, Informational),
                (RustCrate("weavegraph"), MinSpeedup(2.0)),
                (Superstep(Bare, 1000), MaxSlowdown(1.35)),
            ],
        ),
        Row::new(Loop, Redis, 1000, &[(Superstep(Bare, 1000), MaxSlowdown(1.5))]),
        Row::new(
            Fanout,
            NONE,
            10_000,
            &[(LangGraph, Informational), (juncture, Informational), (graph_flow, MinSpeedup(2.0))],
        ),
        Row::new(Fanout, Sqlite, 1000, &[(LangGraph, MinSpeedup(30.0))]),
        Row::new(Wide, Sqlite, 200, &[(LangGraph, Informational), (RustCrate("langgraph"), MinSpeedup(4.0))])
            .with_max_stored_megabytes(1.2),
        Row::new(Chat, Sqlite, 100, &[(LangGraphDelta, Informational), (adk_graph, MinSpeedup(4.0))]),
        Row::new(Chat, Sqlite, 1000, &[(LangGraphDelta, MinSpeedup(40.0)), (juncture, MinSpeedup(40.0))])
            .with_max_stored_megabytes(8.0),
        Row::new(Chat, Postgres, 1000, &[(LangGraphDelta, MinSpeedup(30.0)), (juncture, MinSpeedup(30.0))])
            .with_max_stored_megabytes(10.0),
        Row::new(ChatCold, Sqlite, 1000, &[(LangGraphDelta, MinSpeedup(10.0))]),
        Row::new(Load, Sqlite, 1000, &[(Superstep(LoadBlob, 1000), MaxSlowdown(3.0))]),
        Row::new(Load, Postgres, 1000, &[(Superstep(LoadBlob, 1000), MaxSlowdown(3.0))]),
        Row::new(Threads, Memory, 500, &[(LangGraph, Informational), (adk_graph, MinSpeedup(3.0))]),
        Row::new(Threads, Sqlite, 500, &[(LangGraph, Informational), (adk_graph, MinSpeedup(10.0))]),
        Row::new(Threads, Postgres, 500, &[(LangGraph, Informational), (graph_flow, MinSpeedup(3.0))]),
        Row::new(Agent, NONE, 200, &[(LangGraph, MinSpeedup(100.0))]),
        Row::new(Agent, Sqlite, 200, &[(LangGraph, MinSpeedup(10.0))]),
    ];
    // Each scaling row repeats a row above at ten times the size, to check that its cost grows linearly.
    let mut scaling_rows = Vec::<Row>::new();
    for &Row { workload, backend, size, .. } in &rows {
        // A cold turn loads every earlier message, so `chat-cold` is quadratic by definition.
        if !matches!(workload, ChatCold | Load) && !matches!((workload, size), (Chat, 100)) {
            scaling_rows.push(Row::new(workload, backend, 10 * size, &[(Superstep(workload, size), MaxGrowth(12.0))]));
        }
    }
    for (backend, speedup) in [(Memory, 5.0), (Sqlite, 2.0), (Postgres, 2.0)] {
        for workload in [StorePut, StoreGet, StoreSearch, StoreSemantic] {
            rows.push(Row::new(workload, backend, 1000, &[(LangGraph, MinSpeedup(speedup))]));
        }
    }
    for backend in [Memory, Sqlite, Postgres, Redis] {
        for workload in [StoreGet, StoreSearch] {
            rows.push(Row::new(workload, backend, 100_000, &[(Superstep(workload, 100), MaxSlowdown(1.5))]));
        }
    }
    rows.extend(scaling_rows);
    rows
}
