//! A long-running node streams its progress from a helper function that has no `Runtime` parameter. The caller prints
//! each progress event as it arrives.

use std::time::Duration;

use anyhow::Result;
use superstep::{Event, NodeError, START, State, StateGraph, StreamMode, get_stream_writer};

#[derive(State, Clone, Default)]
struct Import {
    row_count: usize,
}

async fn import_files(files: &[&str]) -> Result<usize, NodeError> {
    let mut row_count = 0;
    for (index, file) in files.iter().enumerate() {
        tokio::time::sleep(Duration::from_secs(1)).await;
        row_count += file.lines().count();
        report_progress(index + 1, files.len()).await?;
    }
    Ok(row_count)
}

async fn report_progress(imported_count: usize, file_count: usize) -> Result<(), NodeError> {
    get_stream_writer()?.write(format!("{imported_count}/{file_count}")).await;
    Ok(())
}

async fn run_demo(mut print_line: impl FnMut(String)) -> Result<()> {
    let graph = StateGraph::<Import>::new()
        .node("import", |_, _| async { Ok(Import::update().row_count(import_files(&["a\nb", "c", "d\ne"]).await?)) })
        .edge(START, "import")
        .compile()?;

    let mut events = graph.stream(Import::update(), (), [StreamMode::Custom, StreamMode::Updates]);
    while let Some(event) = events.next().await {
        match event? {
            Event::Custom { origin, data } => print_line(format!("{}: {data}", origin.node)),
            Event::Updates { origin, update } => {
                print_line(format!("{}: done, {} rows", origin.node, update.row_count.unwrap_or_default()));
            }
            _ => {}
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    run_demo(|line| println!("{line}")).await
}

/// Tokio's clock is paused, so the elapsed times are exact.
#[tokio::test(start_paused = true)]
async fn progress_events_arrive_while_node_runs() -> Result<()> {
    let start_time = tokio::time::Instant::now();
    let mut lines = Vec::new();
    run_demo(|line| lines.push(format!("{}s {line}", start_time.elapsed().as_secs()))).await?;
    assert_eq!(lines, ["1s import: 1/3", "2s import: 2/3", "3s import: 3/3", "3s import: done, 5 rows"]);
    Ok(())
}
