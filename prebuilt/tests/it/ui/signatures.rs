use superstep_prebuilt::tool;

/// Is not async.
#[tool]
fn blocking() {}
//~ ERROR a tool must be an `async fn`; run blocking work inside it with `spawn_blocking`

#[tool]
async fn undescribed() {}
//~ ERROR a tool needs a doc comment, which the model receives as its description

/// Is generic.
#[tool]
async fn generic<T>(value: T) {}
//~ ERROR a tool cannot be generic: its arguments need a single JSON Schema

/// Takes a node's runtime.
#[tool]
async fn wrong_runtime(rt: superstep_core::Runtime) {}
//~ ERROR a tool takes a `ToolRuntime`; `Runtime` is for nodes and middleware

/// Has an argument with no name.
#[tool]
async fn pattern((a, b): (u32, u32)) {}
//~ ERROR a tool parameter must be an identifier, because the model passes arguments by name

/// Has an unknown option.
#[tool(description = "Adds.")]
//~ ERROR the only option is `name = "…"`; the description is the doc comment
async fn option() {}

struct Shop;

impl Shop {
    /// Is a method.
    #[tool]
    async fn method(&self) {}
    //~ ERROR a method cannot be a `#[tool]`; implement `ToolHandler`
}

fn main() {}
