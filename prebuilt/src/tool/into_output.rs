//! Converts the return value of a tool's function into a `ToolOutput`.

use std::any::Any;

use serde::Serialize;
use superstep_model::{Content, Part};

use super::output::ToolOutput;
use crate::error::ToolError;

/// A type that a tool can return: a [`ToolOutput`], or any type that implements `Serialize`.
///
/// The model receives a string unchanged, `()` as the text `done`, a [`Content`], [`Part`] or `Vec<Part>` as that
/// content, and any other value as JSON.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "the model could not read this",
    note = "return text, a type that derives `Serialize`, or a `ToolOutput`, which also carries images and commands"
)]
pub trait IntoToolOutput {
    /// Converts the value into a [`ToolOutput`].
    ///
    /// # Errors
    ///
    /// Returns an error if the value cannot be serialized as JSON.
    fn into_tool_output(self) -> Result<ToolOutput, ToolError>;
}

impl IntoToolOutput for ToolOutput {
    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + 'static> IntoToolOutput for T {
    fn into_tool_output(self) -> Result<ToolOutput, ToolError> {
        let value: &dyn Any = &self;
        // Content bypasses JSON, in which an image would reach the model as Base64 text.
        if let Some(content) = value.downcast_ref::<Content>() {
            return Ok(ToolOutput::new(content.clone()));
        }
        if let Some(parts) = value.downcast_ref::<Vec<Part>>() {
            return Ok(ToolOutput::new(parts.clone()));
        }
        if let Some(part) = value.downcast_ref::<Part>() {
            return Ok(ToolOutput::new([part.clone()]));
        }
        if value.is::<()>() {
            return Ok(ToolOutput::new("done"));
        }
        let json = serde_json::to_string(&self)?;
        let is_json_string = json.starts_with('"');
        let text: String = if is_json_string { serde_json::from_str(&json)? } else { json };
        Ok(ToolOutput::new(text))
    }
}

/// Wraps the return value of a `#[tool]` function, so that the macro can call `into_result` on any return type.
///
/// Method resolution prefers inherent methods. A `Result` therefore uses the inherent `into_result`, and every other
/// type falls back to [`PlainValue::into_result`].
#[derive(Debug)]
pub struct ReturnValue<T>(pub T);

impl<T, E> ReturnValue<Result<T, E>> {
    /// Returns the result, with its error converted into a [`ToolError`].
    pub fn into_result(self) -> Result<T, ToolError>
    where
        E: Into<ToolError>,
    {
        self.0.map_err(Into::into)
    }
}

/// The fallback for a [`ReturnValue`] that does not contain a `Result`.
pub trait PlainValue<T> {
    /// Returns the value in `Ok`.
    fn into_result(self) -> Result<T, ToolError>;
}

impl<T> PlainValue<T> for ReturnValue<T> {
    fn into_result(self) -> Result<T, ToolError> {
        Ok(self.0)
    }
}
