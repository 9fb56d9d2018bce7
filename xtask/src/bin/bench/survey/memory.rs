//! Measures memory use and parallel speedup.

use std::{hint::black_box, sync::Arc, time::Duration};

use anyhow::Result;
use superstep::{MemoryCheckpointer, START, StateGraph};
use tokio::sync::Barrier;
use xtask::test_database::{Backend, Database};

use super::threads::create_threads;
use crate::{
    graphs::{Counter, build_counter_graph, create_config},
    support::{measure_time, read_memory_kb},
};

pub(super) async fn print_resource_table() -> Result<()> {
    println!("| probe | result |\n|---|---|");
    let mut peaks_kb = Vec::new();
    for step_count in [1000, 1_000_000] {
        let graph = build_counter_graph(step_count).compile()?;
        graph.invoke(Counter::update(), create_config("t", step_count)).await?.finished()?;
        peaks_kb.push(read_memory_kb("VmHWM")?);
    }
    println!("| peak memory after 1,000 steps, and after 1,000,000 | {} kB, {} kB |", peaks_kb[0], peaks_kb[1]);

    let database = Database::create_empty(Backend::Sqlite).await?;
    let graph = database.connect().await?.compile(build_counter_graph(1)).await?;
    create_threads(&graph, 0..10_000).await?;
    let early_peak_kb = read_memory_kb("VmHWM")?;
    create_threads(&graph, 10_000..100_000).await?;
    println!(
        "| peak memory after 10,000 threads on SQLite, and after 100,000 | {early_peak_kb} kB, {} kB |",
        read_memory_kb("VmHWM")?
    );

    println!(
        "| each of 10,000 checkpointed runs waiting in a node | {:.1} kB |",
        measure_kb_per_waiting_run(10_000).await?
    );
    let one_node_time = time_cpu_bound_step(&["a"]).await?;
    let two_node_time = time_cpu_bound_step(&["a", "b"]).await?;
    println!(
        "| two CPU-bound nodes in a step, against one | {:.2} of its time |",
        two_node_time.div_duration_f64(one_node_time)
    );
    Ok(())
}

/// Returns the resident memory of one run that is waiting inside a node, averaged over `run_count` concurrent runs.
async fn measure_kb_per_waiting_run(run_count: usize) -> Result<f64> {
    let barrier = Arc::new(Barrier::new(run_count + 1));
    let node_barrier = barrier.clone();
    let graph = StateGraph::<Counter>::new().edge(START, "wait").node("wait", |_, _| async move {
        // The first wait signals that this run has started, and the second lasts until the memory is measured.
        node_barrier.wait().await;
        node_barrier.wait().await;
        Ok(())
    });
    let graph = graph.checkpointer(MemoryCheckpointer::new()).compile()?;
    let initial_kb = read_memory_kb("VmRSS")?;
    let runs: Vec<_> =
        (0..run_count).map(|index| tokio::spawn(graph.invoke(Counter::update(), index.to_string()))).collect();
    barrier.wait().await;
    let growth_kb = read_memory_kb("VmRSS")?.saturating_sub(initial_kb);
    barrier.wait().await;
    for run in runs {
        run.await??.finished()?;
    }
    Ok(growth_kb as f64 / run_count as f64)
}

/// Times one step in which each of the nodes does the same CPU-bound work.
async fn time_cpu_bound_step(node_names: &[&str]) -> Result<Duration> {
    let mut graph = StateGraph::<Counter>::new();
    for &name in node_names {
        graph = graph.edge(START, name).node(name, |_, _| async {
            black_box((0..200_000_000u64).fold(0u64, |hash, index| black_box(hash.wrapping_mul(31) ^ index)));
            Ok(())
        });
    }
    let graph = graph.compile()?;
    measure_time(async { Ok(graph.invoke(Counter::update(), ()).await?.finished().map(drop)?) }).await
}
