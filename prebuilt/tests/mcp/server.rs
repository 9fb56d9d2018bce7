//! A minimal MCP server, on the standard streams of this test binary or on loopback HTTP.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{self, Command},
    time::Duration,
};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::post,
};
use serde_json::{Value, json};
use superstep_prebuilt::mcp::McpServer;
use tokio::net::TcpListener;

pub(crate) const TOKEN: &str = "a-secret-token";
const DIRECTORY_VARIABLE: &str = "SUPERSTEP_TEST_MCP_DIRECTORY";

/// Returns a command that runs this test binary as a stdio server, which writes marker files to `directory`.
///
/// The command selects the one test that calls [`serve_stdio_if_requested`].
pub(crate) fn create_command(directory: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg("stdio_server_provides_tools_to_an_agent").env(DIRECTORY_VARIABLE, directory);
    command
}

/// In a process that [`create_command`] started, serves requests until standard input ends, and then exits.
pub(crate) fn serve_stdio_if_requested() {
    use io::Write;
    let Some(directory) = env::var_os(DIRECTORY_VARIABLE).map(PathBuf::from) else { return };
    // The lock is released only when this process exits, which lets a test detect the exit.
    let lock_file = fs::File::create(directory.join("alive")).unwrap();
    lock_file.lock_shared().unwrap();
    // The test harness captures `println!`, and may have left a line unfinished.
    let mut output = io::stdout();
    writeln!(output).unwrap();
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        if request["method"] == "notifications/cancelled" {
            fs::write(directory.join("cancelled"), "").unwrap();
        }
        if let Some(response) = handle_request(&request) {
            writeln!(output, "{response}").unwrap();
        }
    }
    if env::var_os("IGNORE_EOF").is_some() {
        std::thread::sleep(Duration::from_mins(10));
    }
    process::exit(0);
}

/// Starts a server that requires [`TOKEN`]. Like many real servers, it redirects `/mcp` to `/mcp/`.
pub(crate) async fn start_http_server() -> McpServer {
    let handle_post = async |headers: HeaderMap, Json(request): Json<Value>| match headers.get("authorization") {
        None => (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response(),
        Some(authorization) if *authorization != format!("Bearer {TOKEN}") => {
            (StatusCode::FORBIDDEN, format!("unknown credentials {authorization:?}")).into_response()
        }
        Some(_) => {
            handle_request(&request).map_or(StatusCode::ACCEPTED.into_response(), |reply| Json(reply).into_response())
        }
    };
    serve_routes(Router::new().route("/mcp", post(Redirect::temporary("/mcp/"))).route("/mcp/", post(handle_post)))
        .await
}

/// Starts a server that passes the requests for `method` to `respond`, and handles all others as usual.
pub(crate) async fn start_server_with_handler(
    method: &'static str,
    respond: impl Fn(&Value) -> Response + Clone + Send + Sync + 'static,
) -> McpServer {
    let handle_post = move |Json(request): Json<Value>| async move {
        if request["method"] == method {
            return respond(&request);
        }
        handle_request(&request).map_or(StatusCode::ACCEPTED.into_response(), |reply| Json(reply).into_response())
    };
    serve_routes(Router::new().route("/mcp", post(handle_post))).await
}

async fn serve_routes(routes: Router) -> McpServer {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    McpServer::http(url)
}

fn handle_request(request: &Value) -> Option<Value> {
    let id = request.get("id")?;
    let params = &request["params"];
    let create_error =
        |code: i32, message| Some(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}));
    let create_text_result = |text: String| json!({"content": [{"type": "text", "text": text}]});
    let result = match (request["method"].as_str()?, params["name"].as_str()) {
        ("initialize", _) => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
            "instructions": "Be kind.",
        }),
        ("tools/list", _) => create_tools_page(params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap())),
        ("tools/call", Some("add")) => create_text_result(
            ["a", "b"].iter().map(|name| params["arguments"][name].as_i64().unwrap()).sum::<i64>().to_string(),
        ),
        ("tools/call", Some("echo")) => params["arguments"].clone(),
        ("tools/call", Some("list_variables")) => create_text_result(env::vars().map(|(name, _)| name + " ").collect()),
        ("tools/call", Some("reject")) => return create_error(-32602, "request rejected"),
        ("tools/call", Some("hang")) => return None,
        ("tools/call", Some("exit")) => process::exit(1),
        ("tools/call", Some(name)) => create_text_result(name.to_owned()),
        _ => return create_error(-32601, "no such method"),
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

pub(crate) fn list_tool_names() -> Vec<String> {
    let short_names =
        ["add", "echo", "list_variables", "reject", "hang", "exit", "files.read", "a.b", "a_b"].map(String::from);
    short_names.into_iter().chain(["1", "2"].map(|suffix| "x".repeat(70) + suffix)).collect()
}

/// Returns one page of the `tools/list` response. Each page has one tool.
fn create_tools_page(page_index: usize) -> Value {
    let names = list_tool_names();
    let integer = json!({"type": "integer"});
    let schema = match &*names[page_index] {
        "add" => json!({"type": "object", "properties": {"a": integer, "b": integer}, "required": ["a", "b"]}),
        "reject" if env::var_os("INVALID_SCHEMA").is_some() => json!({"type": "object", "required": true}),
        _ => json!({"type": "object"}),
    };
    let next_cursor = (page_index + 1 < names.len()).then(|| (page_index + 1).to_string());
    let tool = json!({"name": names[page_index], "description": "A tool.", "inputSchema": schema});
    json!({"tools": [tool], "nextCursor": next_cursor})
}
