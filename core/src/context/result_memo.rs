//! In-memory storage for the results of durable tasks, in a run without a checkpointer.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use uuid::Uuid;

/// Encoded results by idempotency key. Clones share their content.
///
/// A memo exists only under a retry policy or a retry scope, because nothing else can run a task again without a
/// checkpointer.
#[derive(Clone, Debug, Default)]
pub(crate) struct ResultMemo(Arc<Mutex<HashMap<Uuid, Bytes>>>);

impl ResultMemo {
    pub(super) fn get(&self, key: Uuid) -> Option<Bytes> {
        self.0.lock().get(&key).cloned()
    }

    pub(super) fn insert(&self, key: Uuid, result: Bytes) {
        self.0.lock().insert(key, result);
    }
}
