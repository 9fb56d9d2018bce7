//! Tools, middleware and a tool-calling agent. Start with [`create_react_agent`] and [`#[tool]`](macro@tool).

#[doc(inline)]
pub use superstep_macros::facade_tool as tool;
// Re-exported by name, in addition to the glob, so that the compiler reports a missing `mcp` feature to users.
#[cfg(feature = "mcp")]
#[doc(inline)]
pub use superstep_prebuilt::mcp;
pub use superstep_prebuilt::*;
