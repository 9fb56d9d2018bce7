//! Runs the crash test on every backend. Five rounds include a killed worker, a suspended worker and a database
//! restart.

#![cfg(feature = "test-database")]

use std::process::{Command, Output};

/// Returns whether the program succeeded, and its standard error followed by its standard output.
fn run_crash_test(arguments: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crash"));
    // The program restarts only a server that it started itself.
    command.args(arguments.split(' ')).env_remove("POSTGRES_URL").env_remove("REDIS_URL");
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.success(), String::from_utf8([stderr, stdout].concat()).unwrap())
}

fn assert_no_violations(backend: &str, expected_fault_counts: &str) {
    let (succeeded, report) = run_crash_test(&format!("--backend {backend} --rounds 5"));
    assert!(
        succeeded && report.contains(expected_fault_counts) && report.ends_with("\n5 rounds, 0 faults\n"),
        "{report}"
    );
}

#[test]
fn sqlite_neither_loses_nor_repeats_results() {
    assert_no_violations("sqlite", "6 workers killed, 1 frozen");
}

#[test]
#[ignore = "needs Postgres; run `cargo xtask test`"]
fn postgres_neither_loses_nor_repeats_results() {
    assert_no_violations("postgres", "3 workers killed, 1 frozen, 1 database restarts");
}

#[test]
#[ignore = "needs Redis; run `cargo xtask test`"]
fn redis_neither_loses_nor_repeats_results() {
    assert_no_violations("redis", "3 workers killed, 1 frozen, 1 database restarts");
}

#[test]
#[ignore = "needs Redis; run `cargo xtask test`"]
fn disabled_fencing_is_detected() {
    let (succeeded, report) = run_crash_test("--backend redis --rounds 200 --break-fence");
    assert!(!succeeded && report.contains("lost the acknowledged result"), "{report}");
}
