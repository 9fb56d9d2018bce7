//! A config combined with the typed context that a graph requires.

use std::{any::Any, fmt, marker::PhantomData, sync::Arc};

use superstep_checkpoint::ThreadId;

use crate::RunnableConfig;

/// A [`RunnableConfig`] and a context of type `C`. Create one with [`RunnableConfig::with_context`].
#[must_use]
pub struct Call<C> {
    pub(crate) parts: CallParts,
    context: PhantomData<fn() -> C>,
}

/// The contents of a [`Call`], with the context type erased.
#[derive(Clone, Default)]
pub(crate) struct CallParts {
    pub(crate) config: RunnableConfig,
    /// If `None`, the call inherits the context of the calling task.
    pub(crate) context: Option<Arc<dyn Any + Send + Sync>>,
    /// The task whose `&runtime` was passed as the config, with its type erased.
    pub(crate) caller: Option<Arc<dyn Any + Send + Sync>>,
}

impl RunnableConfig {
    /// Adds the call's context: a value that nodes need and that is not JSON, such as a user or a connection pool.
    pub fn with_context<C: Send + Sync + 'static>(self, context: C) -> Call<C> {
        Call::new(self, Some(Arc::new(context)))
    }

    /// Uses the context of the calling task. The call fails if that context is not a `C`.
    ///
    /// If you have a [`Runtime`](crate::Runtime), pass `&runtime` as the config instead, so that the compiler checks
    /// the type.
    pub fn with_inherited_context<C>(self) -> Call<C> {
        Call::new(self, None)
    }
}

impl<C> Call<C> {
    pub(crate) fn new(config: RunnableConfig, context: Option<Arc<dyn Any + Send + Sync>>) -> Self {
        Self { parts: CallParts { config, context, caller: None }, context: PhantomData }
    }

    /// Returns a call with the same context and a different config.
    pub fn with_config(&self, config: RunnableConfig) -> Self {
        Self { parts: CallParts { config, ..self.parts.clone() }, context: PhantomData }
    }

    /// Returns the config.
    pub fn config(&self) -> &RunnableConfig {
        &self.parts.config
    }
}

/// A value that can be passed as the config of a call on a graph with context type `C`.
///
/// A graph without a context accepts a [`RunnableConfig`], a thread id, or `()`, even when it is called from a node
/// that has a context. A graph with a context accepts [`config.with_context(…)`](RunnableConfig::with_context) or,
/// inside a node, `&runtime`.
#[diagnostic::on_unimplemented(
    message = "this graph needs a context of type `{C}`, and `{Self}` does not carry one",
    label = "no `{C}` here",
    note = "pass `RunnableConfig::new().with_context(value)` with a value of type `{C}`; inside a node, pass `&runtime`",
    note = "a graph whose context is `()` takes a config, a thread id or `()`; inside a node, `()` inherits the run's config"
)]
pub trait IntoCall<C> {
    /// Converts the value to a config and a context.
    fn into_call(self) -> Call<C>;
}

impl<C> IntoCall<C> for Call<C> {
    fn into_call(self) -> Self {
        self
    }
}

impl<C> IntoCall<C> for &Call<C> {
    fn into_call(self) -> Call<C> {
        self.clone()
    }
}

macro_rules! impl_config_conversions {
    ($($type:ty => |$value:pat_param| $config:expr;)*) => {$(
        impl From<$type> for RunnableConfig {
            fn from($value: $type) -> Self {
                $config
            }
        }

        #[diagnostic::do_not_recommend]
        impl IntoCall<()> for $type {
            fn into_call(self) -> Call<()> {
                RunnableConfig::from(self).into_call()
            }
        }
    )*};
}

impl_config_conversions! {
    () => |()| Self::new();
    &RunnableConfig => |config| config.clone();
    &str => |thread| Self::thread(thread);
    String => |thread| Self::thread(thread);
    &String => |thread| Self::thread(thread);
    ThreadId => |thread| Self::thread(thread);
    &ThreadId => |thread| Self::thread(thread);
}

#[diagnostic::do_not_recommend]
impl IntoCall<()> for RunnableConfig {
    fn into_call(self) -> Call<()> {
        Call::new(self, None)
    }
}

impl<C> From<&Call<C>> for RunnableConfig {
    fn from(call: &Call<C>) -> Self {
        call.config().clone()
    }
}

impl<C> Clone for Call<C> {
    fn clone(&self) -> Self {
        Self { parts: self.parts.clone(), context: PhantomData }
    }
}

impl<C> fmt::Debug for Call<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("config", self.config()).finish_non_exhaustive()
    }
}
