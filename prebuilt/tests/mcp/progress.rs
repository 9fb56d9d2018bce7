//! Progress notifications are streamed, and extend the timeout of their call.

use std::{convert::Infallible, time::Duration};

use axum::response::{IntoResponse, Sse, sse::Event};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use superstep_core::Runtime;
use superstep_prebuilt::{ToolRuntime, mcp::McpServer};

use crate::{call_tool, list_tools, server::start_server_with_handler};

/// Starts a server whose calls send `step_count` notifications and then a result, each after `delay`.
async fn start_reporting_server(step_count: u32, delay: Duration) -> McpServer {
    start_server_with_handler("tools/call", move |request| {
        let token = request["params"]["_meta"]["progressToken"].clone();
        let label = request["params"]["arguments"]["label"].clone();
        let notifications = (1..=step_count).map(move |step| {
            let params = json!({"progressToken": token, "progress": step, "total": step_count, "message": label});
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
        });
        let result = json!({"jsonrpc": "2.0", "id": request["id"], "result": {"content": []}});
        let events = stream::iter(notifications.chain([result])).then(move |message| async move {
            tokio::time::sleep(delay).await;
            Ok::<_, Infallible>(Event::default().data(message.to_string()))
        });
        Sse::new(events).into_response()
    })
    .await
}

#[tokio::test]
async fn each_concurrent_call_streams_its_own_progress_in_order() {
    let tools = list_tools(start_reporting_server(3, Duration::ZERO).await).await;
    let echo = tools.iter().find(|tool| tool.name() == "echo").unwrap();
    let assert_progress = async |id: &str| {
        let (runtime, mut streamed) = Runtime::builder(()).build_streaming();
        assert_eq!(echo.call(json!({"label": id}), ToolRuntime::new(runtime, id)).await.unwrap().text(), "");
        let build_event = |progress: f64| -> Value {
            json!({"type": "mcp_progress", "tool_call_id": id, "progress": progress, "total": 3.0, "message": id})
        };
        assert_eq!(json!(streamed.custom()), json!([1.0, 2.0, 3.0].map(build_event)));
    };
    tokio::join!(assert_progress("a"), assert_progress("b"));
}

#[tokio::test]
async fn progress_extends_the_call_timeout_up_to_the_maximum_duration() {
    let server = start_reporting_server(u32::MAX, Duration::from_millis(10)).await;
    let tools = list_tools(server.call_timeout(Duration::from_secs(3)).max_call_duration(Duration::from_secs(4))).await;
    let error = call_tool(&tools, "echo", json!({})).await.unwrap_err();
    assert!(error.to_string().contains("4s"), "{error}");
}
