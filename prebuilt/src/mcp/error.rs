//! The error type of MCP connections.

/// A failure to start, reach or communicate with an MCP server.
///
/// A failure that a tool itself reports is not an `McpError`, but an [error output](crate::ToolOutput::error).
#[derive(Clone, Debug, thiserror::Error)]
#[error("MCP server `{server}`: {reason}")]
pub struct McpError {
    /// The program path, or the origin of the URL.
    pub(super) server: String,
    pub(super) reason: String,
}
