//! Runs the conformance suite on the in-memory backend, and tests the backend-independent behaviour of the handle.

mod indexing;
mod operations;
mod read_back;
mod validation;

use superstep_store::{MemoryStore, StoreHandle};

mod memory {
    superstep_store::store_suite!({ (superstep_store::MemoryStore::new(), ()) });
}

fn create_store() -> StoreHandle {
    MemoryStore::new().into()
}
