//! Conformance tests for preconditions, batches and concurrent writes.

use std::assert_matches;

use futures_util::future::join_all;

use super::helpers::{is_conflict, read_item, search_keys};
use crate::{StoreError, StoreHandle};

/// Spawns a Tokio task for each of `calls`, and returns their results in the same order.
async fn run_concurrently<F>(calls: impl IntoIterator<Item = F>) -> Vec<F::Output>
where
    F: IntoFuture<IntoFuture: Send + 'static, Output: Send + 'static>,
{
    let tasks = calls.into_iter().map(|call| tokio::spawn(call.into_future()));
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}

/// Checks that exactly one of two concurrent puts with the same `if_version` succeeds, and the other gets a conflict.
pub async fn one_of_two_writers_from_a_version_wins(store: StoreHandle) {
    for _ in 0..10 {
        let version = store.put(["n"], "k", "start").await.unwrap();
        let results = run_concurrently([0, 1].map(|writer| store.put(["n"], "k", writer).if_version(version))).await;
        let winner = results.iter().position(Result::is_ok).unwrap();
        assert!(is_conflict(&results[1 - winner]), "{results:?}");
        assert_eq!(store.get(["n"], "k").await.unwrap(), Some(winner));
    }
}

/// Checks that exactly one of many concurrent `if_absent` puts succeeds, alone or in a batch, even though there is no
/// record to lock yet.
pub async fn one_of_many_creators_wins(store: StoreHandle) {
    let create = |writer: usize| {
        let batch = store.batch().with(store.put(["n"], "k", writer).if_absent());
        if writer.is_multiple_of(2) { batch } else { batch.put(["log"], writer.to_string(), 0) }
    };
    let results = run_concurrently((0..16).map(create)).await;
    assert_eq!(results.iter().filter(|result| is_conflict(result)).count(), 15, "{results:?}");
    let winner = results.iter().position(Result::is_ok).unwrap();
    assert_eq!(store.get(["n"], "k").await.unwrap(), Some(winner));
    assert_eq!(search_keys(store.search(["log"])).await.len(), winner % 2);
}

/// Checks that a version from before an item was deleted does not match the recreated item.
pub async fn a_recreated_item_has_a_new_version(store: StoreHandle) {
    let old_version = store.put(["n"], "k", "same").await.unwrap();
    store.delete(["n"], "k").if_version(old_version).await.unwrap();
    assert!(is_conflict(&store.put(["n"], "k", "late").if_version(old_version).await));
    assert!(is_conflict(&store.delete(["n"], "k").if_version(old_version).await));

    let new_version = store.put(["n"], "k", "same").if_absent().await.unwrap();
    assert!(is_conflict(&store.put(["n"], "k", "late").if_version(old_version).await));
    assert!(is_conflict(&store.delete(["n"], "k").if_version(old_version).await));
    assert_eq!(read_item(&store, "k").await.version, new_version);
}

/// Checks that 100 concurrent increments with `update` are all applied, in at most 200 attempts in total.
pub async fn concurrent_updates_are_all_kept(store: StoreHandle) {
    let increment = |store: StoreHandle| async move {
        let mut attempt_count = 0;
        let add_one = |count: Option<u32>| {
            attempt_count += 1;
            count.unwrap_or(0) + 1
        };
        store.update(["n"], "count", add_one).await.unwrap();
        attempt_count
    };
    let attempt_count: usize =
        run_concurrently(vec![store.clone(); 100].into_iter().map(increment)).await.into_iter().sum();
    assert_eq!(store.get(["n"], "count").await.unwrap(), Some(100));
    assert!(attempt_count <= 200, "{attempt_count} attempts");
}

/// Checks that a batch writes nothing if one precondition fails or one value is invalid.
pub async fn a_batch_happens_entirely_or_not_at_all(store: StoreHandle) {
    store.put(["a"], "old", 0).await.unwrap();
    let existing_version = store.put(["n"], "taken", 0).await.unwrap();
    let build_batch = || store.batch().put(["z"], "last", 1).delete(["a"], "old").put(["b"], "new", 1);

    match build_batch().with(store.put(["n"], "taken", 1).if_absent()).await {
        Err(StoreError::Conflict { namespace, key }) => assert_eq!((namespace, &*key), (["n"].into(), "taken")),
        other => panic!("expected a conflict, got {other:?}"),
    }
    assert_matches!(build_batch().put(["n"], "bad", f64::NAN).await, Err(StoreError::Invalid(_)));
    assert_eq!(search_keys(store.search(crate::Namespace::ROOT)).await, ["old", "taken"]);

    build_batch().with(store.delete(["n"], "taken").if_version(existing_version)).await.unwrap();
    assert_eq!(search_keys(store.search(crate::Namespace::ROOT)).await, ["new", "last"]);
}

/// Checks that concurrent batches that write the same items in different orders all succeed, and that a reader never
/// sees a mix of values from two batches.
pub async fn overlapping_batches_never_mix(store: StoreHandle) {
    let write_and_read = |writer: usize| {
        let store = store.clone();
        async move {
            let mut keys = ["a", "b", "c", "d"];
            keys.rotate_left(writer % 4);
            for _ in 0..5 {
                store.batch().with_all(keys.map(|key| store.put([key], "k", writer))).await.unwrap();
                let items = store.get_items::<usize>(keys.map(|key| ([key], "k"))).await.unwrap();
                let values = Vec::from_iter(items.into_iter().map(|item| item.unwrap().value));
                assert_eq!(values, [values[0]; 4]);
            }
        }
    };
    run_concurrently((0..8).map(write_and_read)).await;
}

/// Checks that two concurrent batches, each of which puts the item that the other deletes, are serialized, even if
/// neither item exists yet.
pub async fn batches_that_put_and_delete_take_turns(store: StoreHandle) {
    for iteration in 0..10 {
        let namespace = ("n", iteration);
        // The padding sorts between the keys "a" and "z", which gives the two batches time to overlap.
        let build_batch = |(put_key, delete_key): (&str, &str)| {
            let padding = (0..50).map(|n| store.put(namespace, format!("m {put_key} {n}"), 0));
            store.batch().put(namespace, put_key, 0).delete(namespace, delete_key).with_all(padding)
        };
        for result in run_concurrently([("a", "z"), ("z", "a")].map(build_batch)).await {
            result.unwrap();
        }
        let boundary_items = store.get_items::<u8>([(namespace, "a"), (namespace, "z")]).await.unwrap();
        assert_eq!(boundary_items.iter().flatten().count(), 1, "{boundary_items:?}");
    }
}

/// Checks that a write's precondition still applies if a later write in the same batch replaces that write.
pub async fn a_replaced_write_keeps_its_condition(store: StoreHandle) {
    let create_then_delete = || store.batch().with(store.put(["n"], "k", 1).if_absent()).delete(["n"], "k");
    create_then_delete().await.unwrap();
    create_then_delete().put(["n"], "other", 0).await.unwrap();
    assert_eq!(store.sweep().await.unwrap(), 0);

    store.put(["n"], "k", 0).if_absent().await.unwrap();
    assert!(is_conflict(&create_then_delete().await));
    assert!(is_conflict(&create_then_delete().delete(["n"], "other").await));
    assert_eq!(search_keys(store.search(["n"])).await, ["k", "other"]);
}

/// Checks that a conflict fails only its own write, even if the backend groups concurrent writes.
pub async fn a_conflict_does_not_fail_other_writers(store: StoreHandle) {
    store.put(["n"], "taken", 0).await.unwrap();
    let put = |writer: usize| {
        let key = if writer.is_multiple_of(3) { "taken".into() } else { (100 - writer).to_string() };
        store.put(["n"], key, writer).if_absent()
    };
    for (writer, result) in run_concurrently((0..60).map(put)).await.into_iter().enumerate() {
        if writer.is_multiple_of(3) {
            assert!(is_conflict(&result), "{result:?}");
        } else {
            assert!(result.is_ok(), "{result:?}");
        }
    }
    assert_eq!(store.search(["n"]).all().await.unwrap().len(), 41);
}

/// Checks a batch that exceeds the parameter limit of an SQL statement and the stack limit of a Lua script.
pub async fn a_large_batch_is_written_and_deleted(store: StoreHandle) {
    let numbers = 0..9000_u32;
    let format_key = |number: u32| format!("{number:04}");
    store.batch().with_all(numbers.clone().map(|number| store.put(["n"], format_key(number), number))).await.unwrap();

    let items = store.get_items::<u32>(numbers.clone().map(|number| (["n"], format_key(number)))).await.unwrap();
    assert!(items.into_iter().map(|item| item.unwrap().value).eq(numbers.clone()));
    assert!(store.search(["n"]).of::<u32>().all().await.unwrap().into_iter().map(|item| item.value).eq(numbers));
    assert_eq!(store.delete_namespace(["n"]).await.unwrap(), 9000);
    assert!(store.namespaces().await.unwrap().is_empty());
}

/// Checks that two handles to the same empty store lose no update and do not deadlock. `first` and `second` must use
/// separate connections, as two processes would.
///
/// [`store_suite!`](crate::store_suite) does not include this test, because it creates only one connection.
pub async fn two_connections_share_one_store(first: StoreHandle, second: StoreHandle) {
    let run_writer = |writer: usize| {
        let store = [&first, &second][writer % 2].clone();
        async move {
            let mut keys = Vec::from_iter((0..12).map(|key| key.to_string()));
            keys.rotate_left(writer);
            for _ in 0..5 {
                store.update(["n"], "count", |count| count.unwrap_or(0) + 1).await.unwrap();
                let puts = || keys.iter().map(|key| store.put(["scratch"], key, writer));
                for result in run_concurrently(Vec::from_iter(puts())).await {
                    result.unwrap();
                }
                store.batch().with_all(puts()).await.unwrap();
                store.delete_namespace(["scratch"]).await.unwrap();
            }
        }
    };
    run_concurrently((0..8).map(run_writer)).await;
    assert_eq!(first.get(["n"], "count").await.unwrap(), Some(40));
    assert_eq!(read_item(&first, "count").await, read_item(&second, "count").await);
}
