//! Tools from Model Context Protocol (MCP) servers.
//!
//! ```no_run
//! use std::process::Command;
//! use superstep_model::ChatModel;
//! use superstep_prebuilt::{create_react_agent, mcp::McpServer};
//!
//! # async fn run_agent(model: impl ChatModel + 'static) -> Result<(), Box<dyn std::error::Error>> {
//! let time = McpServer::stdio(Command::new("uvx").arg("mcp-server-time")).connect().await?;
//! let agent = create_react_agent(model, time.tools().await?).compile()?;
//!
//! let state = agent.invoke("What time is it in Tokyo?", ()).await?.finished()?;
//! println!("{}", state.turn.answer()?);
//! # Ok(()) }
//! ```

// Each group of modules imports only from the groups above it.
mod error;
mod names;
mod output;
mod process;
mod progress;

mod transport;

mod listing;
mod server;

mod client;

#[cfg(test)]
pub(crate) use self::names::assign_tool_names;
pub use self::{
    client::{McpClient, ToolListing},
    error::McpError,
    progress::McpProgress,
    server::McpServer,
};
