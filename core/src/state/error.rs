//! The error type of state and update operations.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use superstep_checkpoint::BoxError;

/// An error from reducing, encoding or decoding a state or an update, with the name of the affected field.
#[derive(Clone, Debug)]
pub struct FieldError(Arc<Details>);

#[derive(Debug)]
struct Details {
    field: Option<String>,
    reason: BoxError,
}

impl FieldError {
    #[cold]
    pub(crate) fn new(field: &str, reason: impl Into<BoxError>) -> Self {
        Self(Arc::new(Details { field: Some(field.to_owned()), reason: reason.into() }))
    }

    #[cold]
    pub(crate) fn without_field(reason: impl Into<BoxError>) -> Self {
        Self(Arc::new(Details { field: None, reason: reason.into() }))
    }

    /// Returns the field's name, or `None` if the error concerns the entire state or update, such as an unsupported
    /// version.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// Returns the underlying error. Downcast it to get the error that a reducer returned.
    pub fn reason(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.0.reason
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field() {
            Some(field) => write!(f, "field `{field}`: {}", self.reason()),
            None => fmt::Display::fmt(self.reason(), f),
        }
    }
}

impl Error for FieldError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason().source()
    }
}
