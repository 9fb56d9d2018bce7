//! A defect in the tool list costs only the affected tools, and is reported.

use std::{io, time::Duration};

use axum::{
    Json,
    body::Body,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use futures_util::stream;
use serde_json::{Value, json};
use superstep_prebuilt::Tool;

use crate::server::start_server_with_handler;

fn build_tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

fn build_page(name: &str, next_cursor: impl Into<Value>) -> Option<Value> {
    Some(json!({"tools": [build_tool(name)], "nextCursor": next_cursor.into()}))
}

/// `get_page` returns the page for a cursor, or `None` to reject the cursor. Each of `expected_defects` is a substring.
async fn assert_listing(
    get_page: fn(Option<&str>) -> Option<Value>,
    expected_names: &[&str],
    expected_defects: &[&str],
) {
    let server = start_server_with_handler("tools/list", move |request| {
        let mut response = json!({"jsonrpc": "2.0", "id": request["id"]});
        match get_page(request["params"]["cursor"].as_str()) {
            Some(page) => response["result"] = page,
            None => response["error"] = json!({"code": -32602, "message": "invalid cursor"}),
        }
        Json(response).into_response()
    });

    let listing = server.await.connect().await.unwrap().list_tools().await.unwrap();

    assert_eq!(listing.tools.iter().map(Tool::name).collect::<Vec<_>>(), expected_names);
    assert_eq!(listing.defects.len(), expected_defects.len(), "{:?}", listing.defects);
    for (defect, expected_text) in listing.defects.iter().zip(expected_defects) {
        assert!(defect.to_string().contains(expected_text), "{defect}");
    }
}

#[tokio::test]
async fn empty_cursor_is_followed() {
    let get_page = |cursor: Option<&str>| if cursor.is_none() { build_page("a", "") } else { build_page("b", ()) };
    assert_listing(get_page, &["a", "b"], &[]).await;
}

#[tokio::test]
async fn listing_ends_at_a_repeated_or_invalid_cursor() {
    assert_listing(|_| build_page("a", ""), &["a"], &[r#"the cursor "" is repeated"#]).await;
    assert_listing(|_| build_page("a", 2), &["a"], &["the cursor 2"]).await;
    let get_page = |cursor: Option<&str>| if cursor == Some("1") { build_page("b", "0") } else { build_page("a", "1") };
    assert_listing(get_page, &["a", "b"], &[r#"the cursor "1""#]).await;
}

#[tokio::test]
async fn listing_ends_at_the_page_limit() {
    let get_page = |cursor: Option<&str>| build_page("a", format!("{}.", cursor.unwrap_or_default()));
    assert_listing(get_page, &["a"], &["more than 1000 pages"]).await;
}

#[tokio::test]
async fn rejected_cursor_keeps_the_earlier_pages() {
    let get_page = |cursor: Option<&str>| build_page("a", "").filter(|_| cursor.is_none());
    assert_listing(get_page, &["a"], &["page 2 failed: invalid cursor"]).await;
}

#[tokio::test]
async fn malformed_and_duplicate_tools_are_skipped() {
    let get_page = |_: Option<&str>| {
        let duplicate = json!({"name": "a", "description": "Another tool.", "inputSchema": {}});
        Some(json!({"tools": [build_tool("a"), {"name": "no_schema"}, null, duplicate, build_tool("b")]}))
    };
    let expected_defects = [r#""no_schema": missing field `inputSchema`"#, "the tool null", "the same name"];
    assert_listing(get_page, &["a", "b"], &expected_defects).await;
}

#[tokio::test]
async fn transport_failure_or_timeout_keeps_the_earlier_pages() {
    for is_timeout in [false, true] {
        let server = start_server_with_handler("tools/list", move |request| {
            if request["params"]["cursor"].is_null() {
                Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": build_page("a", "1")})).into_response()
            } else if is_timeout {
                let body = Body::from_stream(stream::pending::<io::Result<String>>());
                ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
            } else {
                StatusCode::BAD_GATEWAY.into_response()
            }
        });
        let client = server.await.connect_timeout(Duration::from_secs(2)).connect().await.unwrap();

        let listing = client.list_tools().await.unwrap();

        assert_eq!(listing.tools.iter().map(Tool::name).collect::<Vec<_>>(), ["a"]);
        let defect = listing.defects[0].to_string();
        assert!(defect.contains("page 2 failed"), "{defect}");
        assert_eq!(defect.contains("connect_timeout"), is_timeout, "{defect}");
    }
}
