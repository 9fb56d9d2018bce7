//! Every release opens and resumes the data that earlier releases stored.
//!
//! `fixtures/N` holds threads and store items in format N, in each backend's own representation:
//!
//! | files | content |
//! |---|---|
//! | `threads.sqlite`, `postgres.sql`, `redis.txt` | the threads of [`order`] |
//! | `order.thread` | one of those threads, exported |
//! | `scenarios.sqlite`, `scenarios-postgres.sql`, `scenarios-redis.txt` | the threads of [`scenarios`] |
//! | `scenarios-*.jsonl` | the state and history of those threads, as the release that wrote them read them |
//! | `store.sqlite`, `store-postgres.sql`, `store-redis.txt` | the items of [`store`] |
//!
//! **These files are never edited or regenerated.** If a test here fails, the library can no longer read its users'
//! data, and the library must be fixed. An unreleased format may still change, so the tests generate its missing files
//! in a temporary directory. Before its release, run them once with `SUPERSTEP_WRITE_FIXTURES=1`, commit the files, and
//! raise `NEWEST_RELEASED_VERSION`.

#![cfg(feature = "test-database")]

mod fixture;
mod order;
mod postgres;
mod redis;
mod scenarios;
mod sqlite;
mod store;
mod threads;
