//! A connection to an MCP server, and the tools that call the server through it.

use std::{fmt, pin::pin, sync::Arc};

use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult, Tool as McpTool},
};
use serde_json::{Value, json};
use superstep_model::ToolSpec;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{
    error::McpError,
    listing::{Definitions, list_definitions},
    names::assign_tool_names,
    output::convert_result,
    progress::{McpProgress, ProgressRouter},
    server::McpServer,
    transport::{Session, describe_service_error},
};
use crate::{
    error::{ToolError, ToolTimedOut},
    tool::{Tool, ToolOutput, ToolRuntime},
};

/// A connection to an MCP server. Create one with [`McpServer::connect`].
///
/// The client's clones and its tools share the connection. A server that runs as a child process is terminated when the
/// last of them is dropped.
///
/// If the server disconnects, the calls in progress fail and are not retried. The next call reconnects, which restarts
/// a child process.
#[derive(Clone)]
pub struct McpClient(Arc<Connection>);

/// The result of [`McpClient::list_tools`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolListing {
    /// The usable tools.
    pub tools: Vec<Tool>,
    /// One error for each skipped tool, and one if the server's pagination ended abnormally.
    pub defects: Vec<McpError>,
}

struct Connection {
    server: McpServer,
    instructions: Option<String>,
    progress_router: ProgressRouter,
    /// The current session, or `None` after [`McpClient::close`].
    session: Mutex<Option<Arc<Session>>>,
}

impl McpServer {
    /// Starts the server process or opens the HTTP connection, and performs the MCP handshake.
    ///
    /// # Errors
    ///
    /// Returns an error if the server cannot be started or reached, denies access, or does not complete the handshake
    /// within [`connect_timeout`](Self::connect_timeout).
    pub async fn connect(self) -> Result<McpClient, McpError> {
        let progress_router = ProgressRouter::default();
        let session = open_session(&self, &progress_router).await?;
        let instructions = session.peer_info().and_then(|info| info.instructions.clone());
        Ok(McpClient(Arc::new(Connection {
            server: self,
            instructions,
            progress_router,
            session: Mutex::new(Some(session)),
        })))
    }
}

impl McpClient {
    /// Requests the server's current list of tools. A tool with an invalid definition is skipped, and logged as a
    /// warning. To handle such defects in code, use [`list_tools`](Self::list_tools).
    ///
    /// # Errors
    ///
    /// Returns an error if the request for the first page fails or exceeds [`connect_timeout`](McpServer::connect_timeout).
    pub async fn tools(&self) -> Result<Vec<Tool>, McpError> {
        let listing = self.list_tools().await?;
        for defect in &listing.defects {
            tracing::warn!("{defect}");
        }
        Ok(listing.tools)
    }

    /// Like [`tools`](Self::tools), but returns the defects of the list instead of logging them.
    ///
    /// # Errors
    ///
    /// Returns an error if the request for the first page fails or exceeds [`connect_timeout`](McpServer::connect_timeout).
    pub async fn list_tools(&self) -> Result<ToolListing, McpError> {
        let server = &self.0.server;
        let session = self.get_or_reopen_session().await?;
        let Definitions { tools: mcp_tools, mut defects } = list_definitions(&session, server)
            .await
            .map_err(|reason| server.create_error(format!("cannot list the tools: {reason}")))?;

        let tool_names = assign_tool_names(server.prefix.as_deref(), mcp_tools.iter().map(|tool| &*tool.name));
        let mut tools = Vec::new();
        for (mcp_tool, tool_name) in mcp_tools.into_iter().zip(tool_names) {
            match self.create_tool(mcp_tool, tool_name) {
                Ok(tool) => tools.push(tool),
                Err(defect) => defects.push(defect),
            }
        }
        Ok(ToolListing { tools, defects: defects.into_iter().map(|defect| server.create_error(defect)).collect() })
    }

    /// Returns the server's instructions for using its tools. They are not sent to a model unless you add them to a
    /// prompt.
    pub fn instructions(&self) -> Option<&str> {
        self.0.instructions.as_deref()
    }

    /// Closes the connection and terminates the server process, if there is one. Later calls of the client's tools
    /// fail.
    ///
    /// This method waits for the process to exit, unless a tool call is in progress.
    pub async fn close(&self) {
        // The lock is held until the end, so that a concurrent `close` also waits.
        let mut current_session = self.0.session.lock().await;
        let Some(session) = current_session.take() else { return };
        match Arc::try_unwrap(session) {
            Ok(session) => drop(session.cancel().await),
            // Calls in progress share the session, and rmcp lets only the sole owner wait for the shutdown.
            Err(session) => session.cancellation_token().cancel(),
        }
    }

    /// Creates a tool that calls `mcp_tool` on the server, and that the model calls by `tool_name`.
    fn create_tool(&self, mcp_tool: McpTool, tool_name: String) -> Result<Tool, String> {
        let mut schema = Arc::unwrap_or_clone(mcp_tool.input_schema);
        // Providers require both keys, even for a tool without arguments.
        schema.entry("type").or_insert_with(|| json!("object"));
        schema.entry("properties").or_insert_with(|| json!({}));
        let description = mcp_tool.description.map(String::from).or(mcp_tool.title).unwrap_or_default();

        let client = self.clone();
        let mcp_name = mcp_tool.name.to_string();
        let body = |arguments, runtime| async move { client.call_tool(mcp_name, arguments, &runtime).await };
        Tool::dynamic(ToolSpec::new(tool_name, description, schema), body)
            .map_err(|error| format!("skipped the tool {:?}: {error}", mcp_tool.name))
    }

    async fn call_tool(
        &self,
        mcp_name: String,
        arguments: Value,
        runtime: &ToolRuntime,
    ) -> Result<ToolOutput, ToolError> {
        let server = &self.0.server;
        let session = self.get_or_reopen_session().await?;
        let request = CallToolRequestParams::new(mcp_name).with_arguments(serde_json::from_value(arguments)?);
        let max_duration = server.get_max_call_duration();
        let call = timeout(max_duration, self.send_call_and_stream_progress(&session, request, runtime));
        match call.await.map_err(|_| ToolTimedOut(max_duration))?? {
            Ok(result) => Ok(convert_result(result)),
            Err(ServiceError::McpError(error)) => Err(server.create_error(error.message).into()),
            Err(error) => {
                let reason = format!("{}; the call's outcome is unknown", describe_service_error(&error));
                Err(server.create_error(reason).into())
            }
        }
    }

    /// Fails if the server sends neither the result nor a progress notification for `call_timeout`.
    async fn send_call_and_stream_progress(
        &self,
        session: &Session,
        mut request: CallToolRequestParams,
        runtime: &ToolRuntime,
    ) -> Result<Result<CallToolResult, ServiceError>, ToolTimedOut> {
        let call_timeout = self.0.server.call_timeout;
        let mut subscription = self.0.progress_router.subscribe();
        request.meta.get_or_insert_default().set_progress_token(subscription.token.clone());
        let write_progress = async |notification| {
            runtime.stream_writer().write(McpProgress::new(runtime.tool_call_id(), notification)).await;
        };
        // When this future is dropped, on a timeout or with a cancelled run, rmcp sends the server a cancellation.
        let mut call = pin!(session.call_tool(request));
        let result = loop {
            tokio::select! {
                biased;
                result = &mut call => break result,
                Some(notification) = subscription.receiver.recv() => write_progress(notification).await,
                () = sleep(call_timeout) => return Err(ToolTimedOut(call_timeout)),
            }
        };
        subscription.receiver.close();
        while let Some(notification) = subscription.receiver.recv().await {
            write_progress(notification).await;
        }
        Ok(result)
    }

    /// Returns the current session, or opens a new one if the server has disconnected.
    async fn get_or_reopen_session(&self) -> Result<Arc<Session>, McpError> {
        let mut current_session = self.0.session.lock().await;
        let Some(session) = current_session.as_mut() else {
            return Err(self.0.server.create_error("the connection has been closed"));
        };
        if session.is_transport_closed() {
            *session = open_session(&self.0.server, &self.0.progress_router).await?;
        }
        Ok(Arc::clone(session))
    }
}

async fn open_session(server: &McpServer, router: &ProgressRouter) -> Result<Arc<Session>, McpError> {
    match timeout(server.connect_timeout, server.transport.open_session(&server.headers, router.clone())).await {
        Ok(Ok(session)) => Ok(Arc::new(session)),
        Ok(Err(reason)) => Err(server.create_error(reason)),
        Err(_) => Err(server.create_error(server.describe_connect_timeout())),
    }
}

impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpClient").field(&self.0.server).finish()
    }
}
