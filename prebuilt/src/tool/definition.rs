//! The `Tool` type, with its constructors and options.

use std::{
    any::{Any, TypeId, type_name},
    fmt,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use superstep_model::ToolSpec;

use super::{into_output::IntoToolOutput, output::ToolOutput, runtime::ToolRuntime};
use crate::{
    error::{InvalidCall, SetupError, ToolError},
    schema::{SchemaValidator, deserialize_value, generate_schema},
};

/// A function that a model can call. Cloning a tool is cheap.
///
/// Create one with [`#[tool]`](macro@crate::tool), from a closure, or from a [`ToolHandler`](crate::ToolHandler). The
/// arguments of each call are validated against the tool's schema before the tool runs.
///
/// ```
/// use schemars::JsonSchema;
/// use serde::Deserialize;
/// use serde_json::json;
/// use superstep_core::block_on;
/// use superstep_prebuilt::{Tool, ToolRuntime};
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Greet {
///     /// The name of the person to greet.
///     name: String,
/// }
///
/// let greeting = String::from("Hello");
/// let greet = Tool::new("greet", "Greets someone.", |Greet { name }, _| async move {
///     Ok(format!("{greeting}, {name}!"))
/// });
///
/// let output = block_on(greet.call(json!({"name": "world"}), ToolRuntime::default())).unwrap();
/// assert_eq!(output.text(), "Hello, world!");
/// assert!(block_on(greet.call(json!({"name": 7}), ToolRuntime::default())).is_err());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tool {
    spec: Arc<ToolSpec>,
    pub(super) validator: Arc<SchemaValidator>,
    pub(super) body: Arc<ErasedBody>,
    /// The context type that `body` requires, or `()` if it requires none.
    context_type_id: TypeId,
    context_type_name: &'static str,
    pub(super) timeout: Option<Duration>,
    pub(super) ends_turn: bool,
}

/// A tool's function, with the types of its arguments, context and return value erased. The first parameter is the
/// tool's current name, for error messages.
type ErasedBody = dyn Fn(&str, Value, ToolRuntime) -> BoxFuture<'static, Result<ToolOutput, ToolError>> + Send + Sync;

/// The argument type of a tool that takes no arguments.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct NoArguments {}

impl Tool {
    /// Creates a tool from a closure that needs no context, so any agent can use it. The schema is generated from `A`.
    ///
    /// `body` is cloned for each call, so it can capture a value such as a client and move it into its future.
    pub fn new<A, F, Fut, R>(name: impl Into<String>, description: impl Into<String>, body: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: FnOnce(A, ToolRuntime) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: IntoToolOutput,
    {
        Self::with_context(name, description, body)
    }

    /// Creates a tool from a closure that takes a `ToolRuntime<C>`. Only an agent with the context type `C` can use it.
    pub fn with_context<C, A, F, Fut, R>(name: impl Into<String>, description: impl Into<String>, body: F) -> Self
    where
        C: Any,
        A: DeserializeOwned + JsonSchema,
        F: FnOnce(A, ToolRuntime<C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: IntoToolOutput,
    {
        let spec = ToolSpec::new(name.into(), description, generate_schema::<A>());
        Self::from_parts(spec, |arguments| deserialize_value(&arguments), body)
    }

    /// Creates a tool whose name and schema are known only at run time.
    ///
    /// `body` receives the arguments as JSON that has been validated against the schema in `spec`.
    ///
    /// ```
    /// use serde_json::json;
    /// use superstep_model::ToolSpec;
    /// use superstep_prebuilt::Tool;
    ///
    /// let spec = ToolSpec::new("echo", "Repeats the text.", json!({"type": "object", "required": ["text"]}));
    /// let echo = Tool::dynamic(spec, |arguments, _| async move { Ok(arguments["text"].clone()) })?;
    /// assert_eq!(echo.name(), "echo");
    /// # Ok::<(), superstep_prebuilt::SetupError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns [`SetupError::Invalid`] if the schema is invalid, does not describe an object, or refers to another
    /// document.
    pub fn dynamic<F, Fut, R>(spec: ToolSpec, body: F) -> Result<Self, SetupError>
    where
        F: FnOnce(Value, ToolRuntime) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: IntoToolOutput,
    {
        let tool = Self::from_parts(spec, Ok, body);
        match tool.find_schema_error() {
            Some(error) => Err(SetupError::Invalid(vec![error])),
            None => Ok(tool),
        }
    }

    fn from_parts<C, A, F, Fut, R>(
        spec: ToolSpec,
        deserialize_arguments: impl Fn(Value) -> Result<A, String> + Send + Sync + 'static,
        body: F,
    ) -> Self
    where
        C: Any,
        F: FnOnce(A, ToolRuntime<C>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        R: IntoToolOutput,
    {
        // The arguments are consumed before the boxed future is created, so `A` does not have to be `Send`.
        let start_call = move |tool_name: &str, arguments, runtime: ToolRuntime| -> Result<Fut, ToolError> {
            let arguments = deserialize_arguments(arguments)
                .map_err(|reason| InvalidCall::for_invalid_arguments(tool_name, &reason))?;
            Ok(body.clone()(arguments, runtime.cast_context()?))
        };
        let body: Arc<ErasedBody> = Arc::new(move |tool_name, arguments, runtime| {
            let future = start_call(tool_name, arguments, runtime);
            async move { future?.await?.into_tool_output() }.boxed()
        });
        Self {
            validator: Arc::new(SchemaValidator::new(&spec.parameters)),
            spec: Arc::new(spec),
            body,
            context_type_id: TypeId::of::<C>(),
            context_type_name: type_name::<C>(),
            timeout: None,
            ends_turn: false,
        }
    }

    /// Replaces the name that the model uses to call the tool.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.spec).name = name.into();
        self
    }

    /// Cancels a call that runs longer than `timeout`, and fails it with [`ToolTimedOut`](crate::ToolTimedOut).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Makes each successful call [end the turn](ToolOutput::end_turn), with the call's result as the answer.
    pub fn ends_turn(self) -> Self {
        Self { ends_turn: true, ..self }
    }

    /// Returns the name that the model uses to call the tool.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// Returns the name, description and schema that are sent to the model.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Returns an error message if the tool's schema could not be compiled.
    pub(crate) fn find_schema_error(&self) -> Option<String> {
        let error = self.validator.compile_error()?;
        Some(format!("tool `{}`: {error}", self.name()))
    }

    /// Returns an error message if the tool cannot run in a graph whose context type is `C`.
    pub(crate) fn find_context_error<C: 'static>(&self) -> Option<String> {
        if self.context_type_id == TypeId::of::<()>() || self.context_type_id == TypeId::of::<C>() {
            return None;
        }
        Some(format!(
            "tool `{tool_name}` needs the context `{required_type}`, but the context type is `{actual_type}`; \
             call `.context::<{required_type}>()` on the agent builder",
            tool_name = self.name(),
            required_type = self.context_type_name,
            actual_type = type_name::<C>(),
        ))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name()).finish_non_exhaustive()
    }
}
