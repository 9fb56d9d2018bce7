//! The API that a running task uses: its config and store, interrupts, durable tasks and stream events.

mod attachments;
mod call_key;
mod context_cache;
mod current;
mod durable_task;
mod fallback_updates;
mod interrupt;
mod nesting;
mod result_memo;
mod retry_scope;
mod run_scope;
mod runtime;
mod saved_value;
mod scripted_thread;
mod signals;
mod spawn;
mod stream_writer;
mod task_context;
mod test_runtime;

pub(crate) use call_key::{CallKind, format_call_key};
pub(crate) use context_cache::{ContextCache, TaskParams};
pub use current::{get_config, get_context, get_store};
pub use durable_task::task;
pub(crate) use fallback_updates::decode_fallback_updates;
pub use interrupt::interrupt;
pub(crate) use result_memo::ResultMemo;
pub use retry_scope::RetryScope;
pub(crate) use run_scope::RunScope;
pub use runtime::Runtime;
pub(crate) use signals::Pause;
pub use spawn::{JoinHandle, spawn, spawn_blocking};
pub use stream_writer::{StreamWriter, get_stream_writer};
pub use task_context::TaskContext;
pub use test_runtime::{RuntimeBuilder, Streamed};
