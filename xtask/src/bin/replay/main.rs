//! Replays scenarios that were recorded from LangGraph, through the public API. See `xtask/conformance/README.md`.

mod graph;
mod runner;
mod scenario;

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use xtask::test_database::{Backend, Database};

use crate::{runner::ScenarioRunner, scenario::Scenario};

/// The number of scenarios that run concurrently, each on its own thread id.
const CONCURRENCY: usize = 8;

/// Reads one scenario per line from standard input, and prints the trace of each.
#[derive(Parser)]
struct Options {
    /// The backend that stores the threads.
    #[arg(long, default_value = "memory")]
    backend: Backend,
    /// Compare each trace with its scenario's `expect`, print only the differences, and fail if there are any.
    #[arg(long)]
    check: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(options.backend != Backend::None, "scenarios need a checkpointer; choose another backend");
    let scenarios = serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter::<Scenario>();
    let scenarios: Vec<_> = scenarios.collect::<Result<_, _>>().context("the input is not a list of scenarios")?;
    ensure!(!scenarios.is_empty(), "there are no scenarios on standard input");

    let database = Database::create_empty(options.backend).await?;
    let replay_result = replay_scenarios(&scenarios, &database, &options).await;
    let cleanup_result = database.remove().await;
    replay_result.and(cleanup_result)
}

async fn replay_scenarios(scenarios: &[Scenario], database: &Database, options: &Options) -> Result<()> {
    let connection = &database.connect().await?;
    let runs = scenarios.iter().enumerate().map(|(index, scenario)| async move {
        let trace = ScenarioRunner::new(scenario, connection, format!("line-{index}").into()).record_trace().await;
        (scenario, trace.with_context(|| format!("case {}", scenario.id)))
    });
    let traces = stream::iter(runs).buffered(CONCURRENCY);
    if options.check { check_traces(traces).await } else { print_traces(traces).await }
}

async fn print_traces(mut traces: impl Stream<Item = (&Scenario, Result<Value>)> + Unpin) -> Result<()> {
    let mut stdout = io::stdout().lock();
    while let Some((scenario, trace)) = traces.next().await {
        let trace = trace?;
        writeln!(stdout, "{}", json!({"id": scenario.id, "results": trace["results"], "history": trace["history"]}))?;
    }
    Ok(())
}

/// Prints the first difference of each trace from its expected trace, and fails if any trace differs.
async fn check_traces(mut traces: impl Stream<Item = (&Scenario, Result<Value>)> + Unpin) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let mut case_count = 0;
    let mut mismatch_count = 0;
    while let Some((scenario, trace)) = traces.next().await {
        case_count += 1;
        if let Err(difference) = trace.and_then(|trace| check_trace(scenario, &trace)) {
            writeln!(stdout, "{difference:#}")?;
            mismatch_count += 1;
        }
    }
    writeln!(stdout, "{} of {case_count} cases agree", case_count - mismatch_count)?;
    ensure!(mismatch_count == 0, "{mismatch_count} cases differ from LangGraph");
    Ok(())
}

fn check_trace(scenario: &Scenario, trace: &Value) -> Result<()> {
    let case_name = format!("case {}", scenario.id);
    let expected = scenario.expected_trace.as_ref().with_context(|| format!("{case_name} has no `expect`"))?;
    compare_values(expected, trace, &case_name)
}

/// Fails at the first difference between `expected` and `actual`. The error extends `path` to the differing value.
fn compare_values(expected: &Value, actual: &Value, path: &str) -> Result<()> {
    match (expected, actual) {
        (Value::Object(expected_fields), Value::Object(actual_fields)) => {
            let extra_keys = actual_fields.keys().filter(|key| !expected_fields.contains_key(*key));
            for key in expected_fields.keys().chain(extra_keys) {
                compare_values(&expected[key], &actual[key], &format!("{path}.{key}"))?;
            }
        }
        (Value::Array(expected_items), Value::Array(actual_items)) if expected_items.len() == actual_items.len() => {
            for (index, (expected_item, actual_item)) in expected_items.iter().zip(actual_items).enumerate() {
                compare_values(expected_item, actual_item, &format!("{path}[{index}]"))?;
            }
        }
        _ => ensure!(expected == actual, "{path}: expected {expected}, got {actual}"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparison_reports_the_path_of_the_first_difference() {
        let expected = json!({"a": [1, 2]});
        let cases = [
            (json!({"a": [1, 2]}), None),
            (json!({"a": [1, 3]}), Some("root.a[1]: expected 2, got 3")),
            (json!({"a": [1]}), Some("root.a: expected [1,2], got [1]")),
            (json!({}), Some("root.a: expected [1,2], got null")),
            (json!({"a": [1, 2], "b": 0}), Some("root.b: expected null, got 0")),
        ];
        for (actual, expected_message) in cases {
            let message = compare_values(&expected, &actual, "root").err().map(|error| error.to_string());
            assert_eq!(message.as_deref(), expected_message);
        }
    }
}
