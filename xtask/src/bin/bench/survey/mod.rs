//! `bench --survey`: times each entry point on a small input and on one 100 times larger, to detect superlinear cost.

mod calls;
mod memory;
mod store;
mod threads;

use std::time::Duration;

use anyhow::Result;
use futures_util::{FutureExt, future::BoxFuture};

use self::{
    calls::{InvokeApi, WorkerRouting},
    store::Operation,
};
use crate::support::format_number;

/// One row of the table.
struct Case {
    name: &'static str,
    /// What the size counts.
    unit: &'static str,
    small_size: usize,
    /// Runs the entry point at a size, and returns the time that it took.
    measure: fn(usize) -> BoxFuture<'static, Result<Duration>>,
}

/// Builds an array of [`Case`]s from lines of the form `name, unit, small_size, |size| future;`.
macro_rules! cases {
    ($($name:literal, $unit:literal, $small_size:literal, |$size:ident| $future:expr;)*) => {
        [$(Case { name: $name, unit: $unit, small_size: $small_size, measure: |$size| $future.boxed() }),*]
    };
}

pub(crate) async fn run_survey(is_selected: impl Fn(&str) -> bool) -> Result<()> {
    use superstep::StreamMode::{Checkpoints, Tasks, Updates, Values};
    let cases = cases! {
        "invoke", "call", 100, |size| calls::time_invoke(size, InvokeApi::Async);
        "invoke, blocking", "call", 100, |size| calls::time_invoke(size, InvokeApi::Blocking);
        "invoke, JSON", "call", 100, |size| calls::time_invoke(size, InvokeApi::Json);
        "invoke, config schema", "call", 100, |size| calls::time_invoke(size, InvokeApi::Validated);
        "batch", "input", 100, |size| calls::time_batch(size);
        "callbacks enabled", "step", 100, |size| calls::time_callbacks(size);
        "stream values", "message", 100, |size| calls::time_stream(size, Values);
        "stream updates", "message", 100, |size| calls::time_stream(size, Updates);
        "stream tasks", "message", 100, |size| calls::time_stream(size, Tasks);
        "stream checkpoints", "message", 100, |size| calls::time_stream(size, Checkpoints);
        "stream custom", "value", 1000, |size| calls::time_custom_events(size);
        "stream messages", "token", 1000, |size| calls::time_token_stream(size);
        "compile", "node", 100, |size| calls::time_compile(size);
        "fan-out", "send", 1000, |size| calls::time_fanout(size, WorkerRouting::None);
        "fan-out with routes, large state", "send", 1000, |size| calls::time_fanout(size, WorkerRouting::RouteOnLargeState);
        "subgraph nested 3 levels, in a chat", "turn", 20, |size| threads::time_nested_chat(size);
        "interrupt and resume, in a chat", "turn", 50, |size| threads::time_interrupt_and_resume(size);
        "parallel questions, answered at once", "question", 100, |size| threads::time_parallel_interrupts(size, size);
        "parallel questions, answered one by one", "question", 10, |size| threads::time_parallel_interrupts(size, 1);
        "durable tasks in a node", "task", 100, |size| threads::time_durable_tasks(size);
        "update_state, editing a message", "edit", 100, |size| threads::time_state_updates(size);
        "get_state, warm", "call", 100, |size| threads::time_cached_reads(size);
        "history", "checkpoint", 100, |size| threads::time_history(size);
        "history, in pages of 100", "checkpoint", 100, |size| threads::time_paged_history(size);
        "fork", "message", 100, |size| threads::time_fork(size);
        "prune", "message", 100, |size| threads::time_prune(size);
        "keeping every returned state", "turn", 25, |size| threads::time_retained_states(size);
        "keeping every returned state, a Vec", "turn", 25, |size| threads::time_retained_vec_states(size);
        "two processes alternating", "turn", 25, |size| threads::time_alternating_graphs(size);
        "list threads, SQLite", "thread", 1000, |size| threads::time_thread_listing(size);
        "store batch", "item", 100, |size| store::time_operation(size, Operation::Batch);
        "store get", "item", 100, |size| store::time_operation(size, Operation::Get);
        "store get_items", "item", 100, |size| store::time_operation(size, Operation::GetItems);
        "store update", "item", 100, |size| store::time_operation(size, Operation::Update);
        "store delete", "item", 100, |size| store::time_operation(size, Operation::Delete);
        "store search, every page", "item", 100, |size| store::time_operation(size, Operation::Search);
        "store namespaces, every page", "namespace", 100, |size| store::time_operation(size, Operation::Namespaces);
        "store delete_namespace", "item", 100, |size| store::time_operation(size, Operation::DeleteNamespace);
    };
    // The memory measurements run first, because a process's peak memory never decreases.
    if is_selected("memory") {
        memory::print_resource_table().await?;
        println!();
    }
    println!("| entry point | for each | size | µs each | size | µs each | growth |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    for case in cases.iter().filter(|case| is_selected(case.name)) {
        let Case { name, unit, small_size, .. } = *case;
        let large_size = 100 * small_size;
        let small_micros = case.measure_micros_per_unit(small_size).await?;
        let large_micros = case.measure_micros_per_unit(large_size).await?;
        println!(
            "| {name} | {unit} | {small_size} | {} | {large_size} | {} | {:.1}x |",
            format_number(small_micros),
            format_number(large_micros),
            large_micros / small_micros
        );
    }
    Ok(())
}

impl Case {
    /// Returns the median time of three runs, divided by `size`.
    async fn measure_micros_per_unit(&self, size: usize) -> Result<f64> {
        let mut durations = [(self.measure)(size).await?, (self.measure)(size).await?, (self.measure)(size).await?];
        durations.sort();
        Ok(durations[1].as_secs_f64() * 1e6 / size as f64)
    }
}
