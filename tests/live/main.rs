//! Tests against real models, databases and an MCP server, which `cargo xtask test --live` provides.

#[path = "."]
mod live {
    mod agent;
    mod mcp;
    mod store;

    fn get_required_env(variable: &str) -> String {
        std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run `cargo xtask test --live`"))
    }
}
