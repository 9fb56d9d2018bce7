//! Superstep produces LangGraph's trace for each scenario in `conformance/cases.jsonl`, on every backend.

#![cfg(feature = "test-database")]

use std::{
    fs,
    io::Write,
    process::{Command, Output, Stdio},
};

use serde_json::{Value, json};

fn read_cases() -> String {
    fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/conformance/cases.jsonl")).unwrap()
}

fn read_first_case() -> Value {
    serde_json::from_str(read_cases().lines().next().unwrap()).unwrap()
}

/// Returns whether the program succeeded, and its standard output.
fn run_replay(arguments: &[&str], cases: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_replay"));
    let mut child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(cases.as_bytes()).unwrap();
    let Output { status, stdout, .. } = child.wait_with_output().unwrap();
    (status.success(), String::from_utf8(stdout).unwrap())
}

fn assert_all_cases_agree(backend: &str) {
    let cases = read_cases();
    let expected_summary = format!("{0} of {0} cases agree\n", cases.lines().count());
    assert_eq!(run_replay(&["--check", "--backend", backend], &cases), (true, expected_summary));
}

#[test]
fn traces_match_in_memory() {
    assert_all_cases_agree("memory");
}

#[test]
fn traces_match_on_sqlite() {
    assert_all_cases_agree("sqlite");
}

#[test]
#[ignore = "needs Postgres; run `cargo xtask test`"]
fn traces_match_on_postgres() {
    assert_all_cases_agree("postgres");
}

#[test]
#[ignore = "needs Redis; run `cargo xtask test`"]
fn traces_match_on_redis() {
    assert_all_cases_agree("redis");
}

#[test]
fn trace_is_printed_for_a_case_without_expect() {
    let mut case = read_first_case();
    let mut expected = case["expect"].take();
    expected["id"] = case["id"].clone();

    let (succeeded, trace) = run_replay(&[], &case.to_string());
    assert!(succeeded);
    assert_eq!(serde_json::from_str::<Value>(&trace).unwrap(), expected);
}

#[test]
fn check_fails_with_the_path_of_the_difference() {
    let mut case = read_first_case();
    case["expect"]["results"][0]["outcome"] = json!("something else");

    let (succeeded, report) = run_replay(&["--check"], &case.to_string());
    assert!(!succeeded);
    assert!(report.contains(r#".results[0].outcome: expected "something else""#), "{report}");
}
