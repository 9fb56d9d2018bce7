//! Runs futures from synchronous code.

use std::{future::IntoFuture, sync::LazyLock};

use tokio::runtime::Runtime;

/// Runs `future` to completion on the calling thread. It is for programs that have no async runtime.
///
/// Timers, connections and parallel tasks run on a shared runtime that starts on first use. Any future of this
/// library can be passed, such as [`get_state`](crate::Graph::get_state) or the opening of a checkpointer. In async code,
/// use `.await` instead.
///
/// # Panics
///
/// If the operating system cannot start the threads of the shared runtime.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("could not start a Tokio runtime"));
    let _context = RUNTIME.enter();
    // Tokio's own `block_on` panics if the calling thread is already driving a runtime.
    pollster::block_on(tokio::task::coop::unconstrained(future.into_future()))
}
