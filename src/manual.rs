//! Runs the code in the manual as doctests.

/// Declares one empty module for each page, documented by that page, if the listed features are enabled.
macro_rules! include_pages {
    ($($name:ident $(if $($feature:literal)&&+)?: $file:literal,)*) => {$(
        $($(#[cfg(feature = $feature)])+)?
        #[doc = include_str!(concat!("../docs/", $file))]
        mod $name {}
    )*};
}

include_pages! {
    readme if "sqlite": "../README.md",
    agents if "prebuilt": "agents.md",
    backends if "postgres" && "redis" && "sqlite": "backends.md",
    configuration: "configuration.md",
    mcp if "mcp": "mcp.md",
    models if "providers": "models.md",
    graphs: "graphs.md",
    human_in_the_loop: "human-in-the-loop.md",
    observability: "observability.md",
    persistence: "persistence.md",
    production: "production.md",
    recursion_limits: "recursion-limits.md",
    store: "store.md",
    stored_format: "stored-format.md",
    streaming: "streaming.md",
    subgraphs: "subgraphs.md",
    testing if "prebuilt": "testing.md",
    time_travel: "time-travel.md",
    tutorial if "prebuilt" && "sqlite": "tutorial.md",
}
