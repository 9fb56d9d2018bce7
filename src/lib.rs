//! Durable, stateful agents and workflows.
//!
//! Derive [`State`](trait@State) for your data, add nodes and edges to a [`StateGraph`], and compile it into a [`Graph`]
//! that you can call. A checkpointer saves each step to a *thread* (one stored conversation or workflow), so a run can
//! pause for human input and continue later in any process.
//!
//! ```
//! use superstep::{Resume, START, State, StateGraph, checkpoint::MemoryCheckpointer};
//!
//! #[derive(State, Clone, Default)]
//! struct Ticket {
//!     approved: bool,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> superstep::Result<()> {
//! let graph = StateGraph::<Ticket>::new()
//!     .node("approve", |_, rt| async move { Ok(Ticket::update().approved(rt.interrupt::<bool>("Refund 40 EUR?")?)) })
//!     .edge(START, "approve")
//!     .checkpointer(MemoryCheckpointer::new())
//!     .compile()?;
//!
//! let paused = graph.invoke(Ticket::update(), "ticket-7").await?;
//! let ticket = graph.resume(Resume::answer(paused.interrupts()[0].id, true), "ticket-7").await?.finished()?;
//! assert!(ticket.approved);
//! # Ok(())
//! # }
//! ```
//!
//! Graphs, [`checkpoint`] and [`store`] need no feature. Each of the features `sqlite`, `postgres`, `redis`, `model` and
//! `prebuilt` adds the module of its name; `providers`, `mcp` and `encryption` extend `model`, `prebuilt` and
//! `checkpoint`, and `azure`, `bedrock` and `vertex` extend `providers`. The manual is in the package's `docs` directory
//! and starts at `tutorial.md`; the README lists its pages.

#![forbid(unsafe_code)]

// Lets macro-generated code use the path `::superstep` inside this crate too.
extern crate self as superstep;

#[doc(inline)]
pub use superstep_checkpoint as checkpoint;
#[cfg(feature = "postgres")]
#[doc(inline)]
pub use superstep_checkpoint_postgres as postgres;
#[cfg(feature = "redis")]
#[doc(inline)]
pub use superstep_checkpoint_redis as redis;
#[cfg(feature = "sqlite")]
#[doc(inline)]
pub use superstep_checkpoint_sqlite as sqlite;
pub use superstep_core::*;
pub use superstep_macros::FacadeState as State;
#[cfg(feature = "model")]
#[doc(inline)]
pub use superstep_model as model;
#[doc(inline)]
pub use superstep_store as store;

#[cfg(doctest)]
mod manual;
#[cfg(feature = "prebuilt")]
pub mod prebuilt;
