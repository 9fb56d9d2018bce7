//! Threads under contention, backend failures, deploys and corruption: no data is lost, and no saved work is repeated.

mod cache;
mod claims;
mod corruption;
mod deploys;
mod durability;
mod encryption;
mod failures;
mod fixtures;
mod idempotency;
mod instrumented_backend;
mod limits;
mod ownership;
mod prune;
mod recovery;
mod rollbacks;
mod storage_size;
mod threads;
mod values;
