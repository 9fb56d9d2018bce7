//! An agent whose tools come from an MCP server.
//!
//! Run it with `cargo run --example mcp_tools --features mcp`. The example starts a minimal HTTP server and uses a
//! scripted model. To run a server as a child process, use
//! `McpServer::stdio(Command::new("uvx").arg("mcp-server-time"))`.

use serde_json::json;
use superstep::{
    model::{ScriptedModel, ToolCall},
    prebuilt::{create_react_agent, mcp::McpServer},
};

async fn run_demo(print_line: &mut impl FnMut(String)) -> anyhow::Result<()> {
    // The prefix prevents name collisions between this server's tools and other tools.
    let client = McpServer::http(word_server::start().await?).prefix("words").connect().await?;
    let tools = client.tools().await?;
    for tool in &tools {
        print_line(format!("found {}: {}", tool.name(), tool.spec().description));
    }

    let model = ScriptedModel::new([ToolCall::new("words_count", json!({"text": "to be or not"}))]).then("Four words.");
    let agent = create_react_agent(model, tools).compile()?;
    let state = agent.invoke("How many words are in 'to be or not'?", ()).await?.finished()?;
    print_line(format!("tool result: {}", state.messages[2].text()));
    print_line(format!("agent answer: {}", state.turn.answer()?));

    client.close().await;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run_demo(&mut |line| println!("{line}")).await
}

/// A minimal MCP server with one tool, as a substitute for a third-party server.
mod word_server {
    use axum::{Json, Router, http::StatusCode, routing::post};
    use serde_json::{Value, json};
    use tokio::net::TcpListener;

    /// Starts the server on a loopback port and returns its URL.
    pub(crate) async fn start() -> std::io::Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        tokio::spawn(async { axum::serve(listener, Router::new().route("/mcp", post(handle_request))).await });
        Ok(url)
    }

    async fn handle_request(Json(request): Json<Value>) -> Result<Json<Value>, StatusCode> {
        // A message without an id is a notification, which gets an empty response.
        let id = request.get("id").ok_or(StatusCode::ACCEPTED)?;
        let result = match request["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "words", "version": "1"},
            }),
            Some("tools/list") => json!({"tools": [{
                "name": "count",
                "description": "Counts the words in a text.",
                "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
            }]}),
            Some("tools/call") => {
                let text = request["params"]["arguments"]["text"].as_str().unwrap_or_default();
                json!({"content": [{"type": "text", "text": text.split_whitespace().count().to_string()}]})
            }
            _ => return Err(StatusCode::BAD_REQUEST),
        };
        Ok(Json(json!({"jsonrpc": "2.0", "id": id, "result": result})))
    }
}

#[tokio::test]
async fn agent_calls_mcp_tool() -> anyhow::Result<()> {
    let mut lines = Vec::new();
    run_demo(&mut |line| lines.push(line)).await?;
    assert_eq!(
        lines,
        ["found words_count: Counts the words in a text.", "tool result: 4", "agent answer: Four words."]
    );
    Ok(())
}
