//! Timeouts, and the lifetime of a server process.

use std::{fs::File, path::Path, time::Duration};

use serde_json::json;
use superstep_prebuilt::{ToolTimedOut, mcp::McpServer};
use tempfile::tempdir;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{call_tool, list_tools, server};

fn has_process_exited(directory: &Path) -> bool {
    File::open(directory.join("alive")).unwrap().try_lock().is_ok()
}

async fn wait_until(condition: impl Fn() -> bool) {
    let polling = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), polling).await.unwrap();
}

#[tokio::test]
async fn call_timeout_cancels_the_call_at_the_server() {
    let directory = tempdir().unwrap();
    let server = McpServer::stdio(&server::create_command(directory.path())).call_timeout(Duration::from_millis(500));
    let tools = list_tools(server).await;

    assert!(call_tool(&tools, "hang", json!({})).await.unwrap_err().as_error().is::<ToolTimedOut>());
    wait_until(|| directory.path().join("cancelled").exists()).await;
}

#[tokio::test]
async fn connect_times_out_if_the_server_never_responds() {
    let unresponsive_listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = McpServer::http(format!("http://{}", unresponsive_listener.local_addr().unwrap()));
    let error = server.connect_timeout(Duration::from_millis(100)).connect().await.unwrap_err();
    assert!(error.to_string().contains("`connect_timeout`"), "{error}");
}

#[tokio::test]
async fn server_exit_fails_its_calls_and_the_next_call_restarts_it() {
    let directory = tempdir().unwrap();
    let tools = list_tools(McpServer::stdio(&server::create_command(directory.path()))).await;

    let (hang_result, exit_result) =
        tokio::join!(biased; call_tool(&tools, "hang", json!({})), call_tool(&tools, "exit", json!({})));
    for error in [hang_result.unwrap_err(), exit_result.unwrap_err()] {
        assert!(error.to_string().ends_with("the server disconnected; the call's outcome is unknown"), "{error}");
    }
    assert_eq!(call_tool(&tools, "add", json!({"a": 1, "b": 2})).await.unwrap().text(), "3");
}

#[tokio::test]
async fn process_that_ignores_eof_is_killed_when_its_last_tool_is_dropped() {
    let directory = tempdir().unwrap();
    let tools = list_tools(McpServer::stdio(server::create_command(directory.path()).env("IGNORE_EOF", ""))).await;
    assert_eq!(call_tool(&tools, "add", json!({"a": 1, "b": 2})).await.unwrap().text(), "3");
    assert!(!has_process_exited(directory.path()));

    drop(tools);
    wait_until(|| has_process_exited(directory.path())).await;
}

#[test]
fn process_that_ignores_eof_is_killed_with_the_tokio_runtime() {
    let directory = tempdir().unwrap();
    let server = McpServer::stdio(server::create_command(directory.path()).env("IGNORE_EOF", ""));
    Runtime::new().unwrap().block_on(async { drop(server.connect().await.unwrap()) });
    Runtime::new().unwrap().block_on(wait_until(|| has_process_exited(directory.path())));
}

#[tokio::test]
async fn close_waits_for_the_process_and_is_permanent() {
    let directory = tempdir().unwrap();
    let client = McpServer::stdio(&server::create_command(directory.path())).connect().await.unwrap();
    let tools = client.tools().await.unwrap();

    client.close().await;
    assert!(has_process_exited(directory.path()));
    let error = call_tool(&tools, "add", json!({"a": 1, "b": 2})).await.unwrap_err();
    assert!(error.to_string().contains("has been closed"), "{error}");
}
