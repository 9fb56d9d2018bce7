//! The trait for implementing a tool as a user-defined type.

use std::{any::Any, sync::Arc};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{definition::Tool, into_output::IntoToolOutput, runtime::ToolRuntime};
use crate::error::ToolError;

/// A type that implements a tool. Convert a value into a [`Tool`] with `Tool::from`.
///
/// ```
/// use superstep_prebuilt::{NoArguments, Tool, ToolError, ToolHandler, ToolRuntime};
///
/// struct Motto(String);
///
/// impl ToolHandler for Motto {
///     type Arguments = NoArguments;
///     type Context = ();
///     type Output = String;
///
///     fn name(&self) -> &str {
///         "motto"
///     }
///
///     fn description(&self) -> &str {
///         "Gives the motto of the day."
///     }
///
///     async fn call(&self, _: NoArguments, _: ToolRuntime) -> Result<String, ToolError> {
///         Ok(self.0.clone())
///     }
/// }
///
/// assert_eq!(Tool::from(Motto("Onward".into())).name(), "motto");
/// ```
pub trait ToolHandler: Send + Sync + 'static {
    /// The struct that the model's arguments are deserialized into. Its doc comments are sent to the model in the
    /// schema.
    type Arguments: DeserializeOwned + JsonSchema + Send;
    /// The context type that the tool requires. With `()`, any agent can use the tool.
    type Context: Any;
    /// The type that a successful call returns.
    type Output: IntoToolOutput;

    /// Returns the name that the model uses to call the tool.
    fn name(&self) -> &str;

    /// Returns the description that tells the model what the tool does and when to use it.
    fn description(&self) -> &str;

    /// Runs one call with validated `arguments`.
    ///
    /// # Errors
    ///
    /// [`ToolError`] describes how an agent handles the error.
    fn call(
        &self,
        arguments: Self::Arguments,
        runtime: ToolRuntime<Self::Context>,
    ) -> impl Future<Output = Result<Self::Output, ToolError>> + Send;
}

impl<H: ToolHandler> From<H> for Tool {
    fn from(handler: H) -> Self {
        let name = handler.name().to_owned();
        let description = handler.description().to_owned();
        let handler = Arc::new(handler);
        Self::with_context(
            name,
            description,
            |arguments, runtime| async move { handler.call(arguments, runtime).await },
        )
    }
}
