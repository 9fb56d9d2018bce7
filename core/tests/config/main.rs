//! Configuration and runtime control, through the public API.

mod batch;
mod callbacks;
mod current_run;
mod fixtures;
mod json;
mod policy;
mod recursion;
mod resuming;
mod runtime;
mod schema;
mod secrets;
mod subgraphs;
mod values;
