//! The connection settings of an MCP server.

use std::{fmt, process::Command, time::Duration};

use super::{error::McpError, transport::Transport};

/// The maximum number of characters in the reason of an [`McpError`], which may quote a response of any size.
const MAX_REASON_LENGTH: usize = 1000;

/// A shorter header value is not redacted, because it is unlikely to be a key and would also match ordinary words.
const MIN_SECRET_LENGTH: usize = 8;

/// The location of an MCP server and the settings for connecting to it.
///
/// ```no_run
/// use std::process::Command;
/// use superstep_prebuilt::mcp::McpServer;
///
/// # async fn connect(token: &str) -> Result<(), superstep_prebuilt::mcp::McpError> {
/// let time = McpServer::stdio(Command::new("uvx").arg("mcp-server-time")).connect().await?;
/// let wiki = McpServer::http("https://wiki.example.com/mcp").bearer_token(token).prefix("wiki").connect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    pub(super) transport: Transport,
    pub(super) headers: Vec<(String, String)>,
    pub(super) prefix: Option<String>,
    pub(super) excluded_tools: Vec<String>,
    pub(super) connect_timeout: Duration,
    pub(super) call_timeout: Duration,
    pub(super) max_call_duration: Option<Duration>,
}

impl McpServer {
    /// Describes a server that runs as a child process and communicates over its standard input and output.
    ///
    /// The process is started with the program, arguments, environment variables and working directory of `command`.
    /// From this process's environment it inherits only basic variables such as `PATH` and `HOME`. To pass an API key,
    /// use [`Command::env`].
    pub fn stdio(command: &Command) -> Self {
        Self::new(Transport::Stdio(command.into()))
    }

    /// Describes a server at `url` that uses the streamable HTTP transport. Redirects to another server are not
    /// followed.
    pub fn http(url: impl AsRef<str>) -> Self {
        Self::new(Transport::Http(url.as_ref().trim().to_owned()))
    }

    fn new(transport: Transport) -> Self {
        Self {
            transport,
            headers: Vec::new(),
            prefix: None,
            excluded_tools: Vec::new(),
            // A launcher such as `npx` may have to download the server first.
            connect_timeout: Duration::from_mins(1),
            call_timeout: Duration::from_mins(5),
            max_call_duration: None,
        }
    }

    /// Adds a header to every HTTP request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds the header `Authorization: Bearer <token>` to every HTTP request.
    pub fn bearer_token(self, token: impl AsRef<str>) -> Self {
        self.header("authorization", format!("Bearer {}", token.as_ref().trim()))
    }

    /// Renames each tool to `<prefix>_<name>`, so that it does not conflict with a tool of another server.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: Some(prefix.into()), ..self }
    }

    /// Excludes a tool. `name` is the server's own name for the tool, without the [prefix](Self::prefix).
    pub fn without_tool(mut self, name: impl Into<String>) -> Self {
        self.excluded_tools.push(name.into());
        self
    }

    /// Sets the timeout for connecting to the server, which also applies to listing its tools. The default is 1 minute.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Sets the time after which a tool call is cancelled. Each progress notification restarts it, up to
    /// [`max_call_duration`](Self::max_call_duration). The default is 5 minutes.
    pub fn call_timeout(self, call_timeout: Duration) -> Self {
        Self { call_timeout, ..self }
    }

    /// Sets the time after which a tool call is cancelled even if it reports progress. The default is 1 hour, or
    /// [`call_timeout`](Self::call_timeout) if that is longer.
    pub fn max_call_duration(self, max_call_duration: Duration) -> Self {
        Self { max_call_duration: Some(max_call_duration), ..self }
    }

    pub(super) fn get_max_call_duration(&self) -> Duration {
        self.max_call_duration.unwrap_or(self.call_timeout.max(Duration::from_hours(1)))
    }

    pub(super) fn describe_connect_timeout(&self) -> String {
        format!("the server did not respond within `connect_timeout` ({:?})", self.connect_timeout)
    }

    /// Creates an error for this server, with the credentials in its headers redacted from `reason`.
    ///
    /// Error messages reach models and logs, and a server may echo the key that it rejects.
    pub(super) fn create_error(&self, reason: impl Into<String>) -> McpError {
        let mut reason = reason.into();
        for (_, value) in &self.headers {
            // The last word is the credential in a value such as `Bearer <token>`.
            if let Some(secret) = value.split_whitespace().last()
                && secret.len() >= MIN_SECRET_LENGTH
            {
                reason = reason.replace(secret, "[key]");
            }
        }
        McpError { server: self.transport.format_label(), reason: reason.chars().take(MAX_REASON_LENGTH).collect() }
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("location", &self.transport.format_label())
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
