//! Integration tests of MCP tools. Each test starts its own server.

mod lifetime;
mod listing;
mod progress;
mod results;
mod server;

use std::{collections::HashSet, env, process::Command};

use serde_json::{Value, json};
use superstep_model::{ScriptedModel, ToolCall};
use superstep_prebuilt::{
    Tool, ToolError, ToolOutput, ToolRuntime, create_react_agent,
    mcp::{McpClient, McpServer},
};
use tempfile::tempdir;
use tokio::net::TcpSocket;

async fn connect_over_http() -> McpClient {
    server::start_http_server().await.bearer_token(server::TOKEN).connect().await.unwrap()
}

async fn list_tools(server: McpServer) -> Vec<Tool> {
    server.connect().await.unwrap().tools().await.unwrap()
}

async fn call_tool(tools: &[Tool], name: &str, arguments: Value) -> Result<ToolOutput, ToolError> {
    tools.iter().find(|tool| tool.name() == name).unwrap().call(arguments, ToolRuntime::default()).await
}

async fn assert_agent_can_use_tools(client: McpClient) {
    let calls = [json!({"a": 1, "b": 2}), json!({"a": "one"})].map(|arguments| ToolCall::new("add", arguments));
    let model = ScriptedModel::new(calls).then("It is 3.");
    let agent = create_react_agent(model, client.tools().await.unwrap()).compile().unwrap();

    let state = agent.invoke("1+2", ()).await.unwrap().finished().unwrap();
    assert_eq!(state.messages[2].text(), "3");
    assert_eq!(state.turn.answer().unwrap(), "It is 3.");
    assert!(state.messages[4].is_error());
    assert!(state.messages[4].text().contains("invalid arguments"));
    assert_eq!(client.instructions(), Some("Be kind."));
}

#[tokio::test]
async fn stdio_server_provides_tools_to_an_agent() {
    server::serve_stdio_if_requested();
    let directory = tempdir().unwrap();
    assert_agent_can_use_tools(McpServer::stdio(&server::create_command(directory.path())).connect().await.unwrap())
        .await;
}

#[tokio::test]
async fn http_server_provides_tools_to_an_agent() {
    assert_agent_can_use_tools(connect_over_http().await).await;
}

#[tokio::test]
async fn all_pages_are_listed_with_provider_compatible_names() {
    let tools = connect_over_http().await.tools().await.unwrap();
    let mcp_names = server::list_tool_names();
    let names: HashSet<_> = tools.iter().map(Tool::name).collect();
    assert_eq!(names.len(), mcp_names.len());
    assert!(names.contains("files_read"));
    assert!(names.contains("a_b"));
    assert!(names.iter().all(|name| name.len() <= 64));

    for (tool, mcp_name) in tools.iter().zip(mcp_names).skip(6) {
        assert_eq!(tool.spec().parameters, json!({"type": "object", "properties": {}}));
        assert_eq!(call_tool(&tools, tool.name(), json!({})).await.unwrap().text(), mcp_name);
    }
}

#[tokio::test]
async fn name_conflict_between_servers_is_rejected_and_resolved_by_a_prefix() {
    let server = server::start_http_server().await.bearer_token(server::TOKEN);
    let first_tools = list_tools(server.clone()).await;
    let prefixed_tools = list_tools(server.prefix("other")).await;
    let build_agent = |second_tools: &[Tool]| {
        create_react_agent(ScriptedModel::new(["hi"]), [&first_tools, second_tools].concat()).compile()
    };

    assert!(build_agent(&first_tools).unwrap_err().to_string().contains("two tools are named `add`"));
    build_agent(&prefixed_tools).unwrap();
    assert_eq!(call_tool(&prefixed_tools, "other_add", json!({"a": 1, "b": 2})).await.unwrap().text(), "3");
}

#[tokio::test]
async fn tool_with_an_invalid_schema_is_reported_and_can_be_excluded() {
    let directory = tempdir().unwrap();
    let server = McpServer::stdio(server::create_command(directory.path()).env("INVALID_SCHEMA", ""));
    for (server, defect_count) in [(server.clone(), 1), (server.without_tool("reject"), 0)] {
        let listing = server.connect().await.unwrap().list_tools().await.unwrap();
        assert_eq!((listing.tools.len(), listing.defects.len()), (server::list_tool_names().len() - 1, defect_count));
        assert!(listing.defects.iter().all(|defect| defect.to_string().contains(r#""reject""#)), "{listing:?}");
    }
}

#[tokio::test]
async fn process_receives_only_inherited_and_explicit_variables() {
    let directory = tempdir().unwrap();
    let tools =
        list_tools(McpServer::stdio(server::create_command(directory.path()).env("EXPLICIT", "1").env_remove("HOME")))
            .await;
    let output = call_tool(&tools, "list_variables", json!({})).await.unwrap();
    let has_variable = |name| output.text().split(' ').any(|variable| variable == name);

    assert!(env::var_os("CARGO_MANIFEST_DIR").is_some());
    assert_eq!(["EXPLICIT", "PATH", "HOME", "CARGO_MANIFEST_DIR"].map(has_variable), [true, true, false, false]);
}

#[tokio::test]
async fn connection_error_states_the_cause_without_secrets() {
    // The socket is bound but does not listen, so a connection to its port is refused.
    let closed_socket = TcpSocket::new_v4().unwrap();
    closed_socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed_url = format!("http://me:secret@{}/secret?key=secret", closed_socket.local_addr().unwrap());
    let create_non_mcp_server =
        || McpServer::stdio(Command::new(env::current_exe().unwrap()).args(["--list", "secret"]));

    for (server, expected_cause) in [
        (
            McpServer::stdio(Command::new("./no-such-program").arg("secret")),
            "`./no-such-program`: cannot start the process",
        ),
        (create_non_mcp_server(), "standard error"),
        (create_non_mcp_server().bearer_token("secret"), "takes no headers"),
        (McpServer::http("localhost:1/secret"), "http://"),
        (McpServer::http(closed_url), "refused"),
        (server::start_http_server().await, "`bearer_token`"),
        (server::start_http_server().await.bearer_token("a-wrong-secret"), "403"),
        (server::start_http_server().await.header("x-key", "sec\nret"), "`x-key`"),
    ] {
        let error = server.clone().connect().await.unwrap_err();
        let formatted = format!("{error} {error:?} {server:?}");
        assert!(error.to_string().contains(expected_cause), "{expected_cause}: {formatted}");
        assert!(!formatted.contains("secret"), "{expected_cause}: {formatted}");
    }
}
