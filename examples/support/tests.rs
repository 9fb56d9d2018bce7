//! Runs the chat in real processes: the test executable starts itself as a child process for each chat session.

use std::{
    env,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::{Options, run_chat};

/// The environment variable that makes a child process run the chat. Its value is the path of the database.
const DATABASE_VARIABLE: &str = "SUPPORT_TEST_DB";
const APPROVAL_PROMPT: &str = r#"Approve refund({"order":1042})? (y/n)"#;

/// Runs the chat in a new process with `input` on its standard input, and returns its standard output.
fn run_session(database_path: &Path, input: &str) -> Result<String> {
    let mut child = Command::new(env::current_exe()?)
        .args(["--exact", "tests::refund_is_approved_in_another_process", "--nocapture"])
        .env(DATABASE_VARIABLE, database_path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    child.stdin.take().context("the child process has no stdin pipe")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "the chat process exited with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

#[tokio::test]
async fn refund_is_approved_in_another_process() -> Result<()> {
    if let Ok(database_path) = env::var(DATABASE_VARIABLE) {
        return run_chat(Options::parse_from(["support", "--db", &database_path])).await;
    }
    let directory = tempfile::tempdir()?;
    let database_path = directory.path().join("support.db");

    let first_output = run_session(&database_path, "refund order 1042\n")?;
    assert!(
        first_output.contains("fake model")
            && first_output.contains(APPROVAL_PROMPT)
            && !first_output.contains("refunded"),
        "{first_output}"
    );

    let second_output = run_session(&database_path, "y\n")?;
    assert_eq!(
        (second_output.matches("sent 40 EUR").count(), second_output.matches("refunded").count()),
        (1, 1),
        "{second_output}"
    );

    let third_output = run_session(&database_path, "y\n\nrefund order 1042\r\n\u{feff}Yes\r\nwhere is order 1042?")?;
    assert!(!third_output.contains("sent 40 EUR") && third_output.contains("already refunded"), "{third_output}");
    assert!(third_output.contains("Order 1042, a kettle for 40 EUR, is refunded."), "{third_output}");
    Ok(())
}

#[test]
fn refund_requires_yes_and_other_customers_orders_are_hidden() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let output = run_session(
        &directory.path().join("support.db"),
        "Refund #1042\nmaybe\nN\norder 1042\norder 2001\nmy orders\n",
    )?;

    assert_eq!(output.matches(APPROVAL_PROMPT).count(), 2, "{output}");
    for expected in ["left the order as it is", "is delivered", "you have no order 2001", "[1042,1043]"] {
        assert!(output.contains(expected), "{output}");
    }
    Ok(())
}
