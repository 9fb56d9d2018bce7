//! The conformance tests that every backend must pass. Each function takes a handle to an empty store.
//!
//! [`store_suite!`](crate::store_suite) generates a `#[tokio::test]` for each of them, so `tokio` must be in your
//! dev-dependencies.
//!
//! # Panics
//!
//! Each test function panics if the backend fails or returns an incorrect result.

mod embedders;
mod expiry;
mod helpers;
mod items;
mod model;
mod random;
mod search;
mod semantic;
mod writes;

use std::sync::{Arc, Mutex, PoisonError, Weak};

pub use self::embedders::HashEmbedder;
pub use self::expiry::*;
pub use self::items::*;
pub use self::random::*;
pub use self::search::*;
pub use self::semantic::*;
pub use self::writes::*;

/// Defines one test for each case of the [suite](crate::suite).
///
/// The block is evaluated once for each test, and may use `.await`. It must return a tuple of an empty store and a
/// guard value that lives until the test ends, such as a temporary directory. Attributes placed before the block are
/// applied to every test. Start the invocation with `plain:` to omit the semantic search tests.
///
/// ```
/// mod memory {
///     superstep_store::store_suite!({ (superstep_store::MemoryStore::new(), ()) });
/// }
/// ```
#[macro_export]
macro_rules! store_suite {
    (@cases $attributes:tt $fixture:block; $($case:ident)*) => {
        $($crate::store_suite!(@case $attributes $fixture; $case);)*
    };
    (@case [$(#[$attribute:meta])*] $fixture:block; $case:ident) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $(#[$attribute])*
        async fn $case() {
            let (store, _guard) = $fixture;
            $crate::suite::$case($crate::StoreHandle::from(store)).await;
        }
    };
    (plain: $(#[$attribute:meta])* $fixture:block) => {
        $crate::store_suite!(@cases [$(#[$attribute])*] $fixture;
            values_come_back_exactly
            the_largest_path_and_a_large_value_fit
            an_update_keeps_the_creation_time
            labels_and_keys_are_plain_data
            many_items_are_read_in_the_order_asked
            deleting_a_namespace_spares_its_neighbours
            a_scoped_handle_stays_in_its_scope
            one_of_two_writers_from_a_version_wins
            one_of_many_creators_wins
            a_recreated_item_has_a_new_version
            concurrent_updates_are_all_kept
            a_batch_happens_entirely_or_not_at_all
            overlapping_batches_never_mix
            batches_that_put_and_delete_take_turns
            a_replaced_write_keeps_its_condition
            a_conflict_does_not_fail_other_writers
            a_large_batch_is_written_and_deleted
            prefixes_match_whole_labels
            filters_compare_exactly
            a_rare_match_is_found_among_many
            paging_while_items_are_added_repeats_none
            namespaces_are_listed_by_prefix_suffix_and_depth
            an_expired_item_is_gone_before_any_sweep
            a_put_over_an_expired_item_starts_afresh
            reads_renew_only_sliding_lifetimes
            a_sweep_removes_only_expired_items
            random_operations_agree_with_a_model
        );
    };
    ($(#[$attribute:meta])* $fixture:block) => {
        $crate::store_suite!(plain: $(#[$attribute])* $fixture);
        $crate::store_suite!(@cases [$(#[$attribute])*] $fixture;
            hits_are_ranked_and_scored
            a_vector_follows_its_item
            a_narrow_semantic_search_returns_its_full_count
            paging_through_equal_scores_misses_none
            another_model_or_size_is_refused
            a_failed_embedding_leaves_the_old_item
            reindexing_adds_vectors_and_switches_models
            random_semantic_searches_agree_with_a_model
        );
    };
}

/// Returns the value in `slot` if another test still holds it. Otherwise calls `start`, and stores a weak reference to
/// the result in `slot`. Concurrent tests can use this to share one database server.
pub fn shared<T>(slot: &Mutex<Weak<T>>, start: impl FnOnce() -> T) -> Arc<T> {
    let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
    let server = slot.upgrade().unwrap_or_else(|| Arc::new(start()));
    *slot = Arc::downgrade(&server);
    server
}

/// Returns a unique name, for use as a schema or key prefix on a shared server.
pub fn unique_name() -> String {
    format!("store-{}", crate::Version::generate())
}
