//! The test servers and helpers that the development tasks share with the workspace's tests.

#![forbid(unsafe_code)]

pub mod command;
pub mod compile_errors;
pub mod servers;
#[cfg(feature = "test-database")]
pub mod test_database;
