//! Reads the pages of a server's tool list. A defect in one tool or page does not affect the others.

use std::collections::HashSet;

use rmcp::{
    ServiceError,
    model::{ClientRequest, ListToolsRequest, PaginatedRequestParams, Tool as McpTool},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{
    server::McpServer,
    transport::{Session, describe_service_error},
};

/// Limits the listing of a server that never stops generating new cursors.
const MAX_PAGE_COUNT: usize = 1000;

/// The tool definitions of a server, with unique names, and a description of each defect in the list.
#[derive(Default)]
pub(super) struct Definitions {
    pub(super) tools: Vec<McpTool>,
    pub(super) defects: Vec<String>,
}

/// A page whose tools are not decoded yet, because rmcp's own type rejects the entire page for one malformed tool.
#[derive(Deserialize)]
struct Page {
    tools: Vec<Value>,
    #[serde(rename = "nextCursor", default)]
    next_cursor: Value,
}

/// Lists the tools of `server`, except its `excluded_tools`. Its `connect_timeout` limits all pages together.
pub(super) async fn list_definitions(session: &Session, server: &McpServer) -> Result<Definitions, String> {
    let mut definitions = Definitions::default();
    let mut used_cursors = HashSet::new();
    let mut cursor = None;
    let start_time = Instant::now();
    for page_number in 1..=MAX_PAGE_COUNT {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let remaining_time = server.connect_timeout.saturating_sub(start_time.elapsed());
        let page = match timeout(remaining_time, session.send_request(ClientRequest::ListToolsRequest(request))).await {
            Ok(Ok(result)) => Page::deserialize(json!(result)).map_err(|error| error.to_string()),
            Ok(Err(ServiceError::McpError(error))) => Err(error.message.into_owned()),
            Ok(Err(error)) => Err(describe_service_error(&error)),
            Err(_) => Err(server.describe_connect_timeout()),
        };
        let page = match page {
            Ok(page) => page,
            Err(reason) if page_number == 1 => return Err(reason),
            Err(reason) => return Ok(definitions.end_with_defect(&format!("page {page_number} failed: {reason}"))),
        };
        for tool in &page.tools {
            if !server.excluded_tools.iter().any(|name| tool["name"] == *name) {
                definitions.add_tool(tool);
            }
        }
        // An empty string is a valid cursor.
        cursor = match page.next_cursor {
            Value::Null => return Ok(definitions),
            Value::String(next_cursor) if used_cursors.insert(next_cursor.clone()) => Some(next_cursor),
            other => return Ok(definitions.end_with_defect(&format!("the cursor {other} is repeated or invalid"))),
        };
    }
    Ok(definitions.end_with_defect(&format!("it has more than {MAX_PAGE_COUNT} pages")))
}

impl Definitions {
    fn add_tool(&mut self, definition: &Value) {
        let reason = match serde_path_to_error::deserialize::<_, McpTool>(definition) {
            Ok(tool) => match self.tools.iter().find(|existing| existing.name == tool.name) {
                None => return self.tools.push(tool),
                // Pages can overlap.
                Some(existing) if *existing == tool => return,
                Some(_) => "an earlier tool has the same name".to_owned(),
            },
            Err(error) => error.to_string(),
        };
        let defect = format!("skipped the tool {}: {reason}", definition["name"]);
        if !self.defects.contains(&defect) {
            self.defects.push(defect);
        }
    }

    fn end_with_defect(mut self, reason: &str) -> Self {
        self.defects.push(format!("the tool list may be incomplete: {reason}"));
        self
    }
}
