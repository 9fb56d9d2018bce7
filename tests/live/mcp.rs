use std::process::Stdio;

use anyhow::Result;
use serde_json::json;
use superstep::prebuilt::{ToolRuntime, mcp::McpServer};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use super::get_required_env;

/// An MCP server built on the reference Python SDK. It prints its port once its socket is listening.
const SERVER_SCRIPT: &str = r#"
import socket, uvicorn
from mcp.server import MCPServer

server = MCPServer("sums")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
"#;

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn tool_call_succeeds_against_reference_sdk_over_streamable_http() -> Result<()> {
    let mut command = Command::new(get_required_env("SUPERSTEP_TEST_MCP_PYTHON"));
    let mut python = command.args(["-c", SERVER_SCRIPT]).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let port = BufReader::new(python.stdout.take().unwrap()).lines().next_line().await?.unwrap();

    let server = McpServer::http(format!("http://127.0.0.1:{port}/mcp")).connect().await?;
    let sum = server.tools().await?[0].call(json!({"a": 1, "b": 2}), ToolRuntime::default()).await.unwrap();
    assert_eq!((sum.text(), sum.artifact()), ("3", Some(&json!({"structured_content": {"result": 3}}))));
    server.close().await;
    Ok(())
}
