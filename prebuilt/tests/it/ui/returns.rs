use superstep_prebuilt::tool;

struct Receipt;

/// Returns a type that cannot be converted to tool output.
#[tool]
async fn pay() -> Receipt {
//~ ERROR[E0277] a tool cannot return `Receipt`
//~ LABEL the model could not read this
//~ NOTE return text, a type that derives `Serialize`, or a `ToolOutput`, which also carries images and commands
    Receipt
}

fn main() {}
