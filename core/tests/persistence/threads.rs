//! Listing, copying, pruning, expiring, exporting and importing threads.

use std::{fs, time::Duration};

use superstep_checkpoint::{CheckpointError, MemoryCheckpointer, ThreadList, Threads};
use superstep_core::{Error, Graph, Resume, RunnableConfig, ThreadStatus};
use tempfile::TempDir;

use crate::{
    fixtures::*,
    instrumented_backend::{FaultKind, InstrumentedBackend},
};

async fn collect_ids(list: ThreadList) -> Vec<String> {
    list.to_vec().await.unwrap().iter().map(|thread| thread.id.to_string()).collect()
}

async fn collect_steps(graph: &Graph<Chat>, thread: &str) -> Vec<i64> {
    graph.get_state_history(thread).to_vec().await.unwrap().iter().map(|snapshot| snapshot.step).collect()
}

/// Creates the thread `t`, which has metadata and is paused in a subgraph.
async fn create_paused_thread(backend: &InstrumentedBackend, charges: &Counter) -> (Graph<Chat>, Threads) {
    let graph = build_approval_graph(charges).compile_with(backend);
    graph
        .invoke(append_line("one"), RunnableConfig::thread("t").with_metadata("tenant", "acme"))
        .await
        .unwrap()
        .paused()
        .unwrap();
    let threads = graph.threads().unwrap();
    (graph, threads)
}

#[tokio::test]
async fn threads_are_listed_by_status() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let (graph, threads) = create_paused_thread(&backend, &Counter::default()).await;
    expect_finished(build_echo().compile_with(&backend).invoke(append_line("one"), "idle").await);
    let infinite_loop = build_echo().edge("reply", "reply").compile_with(&backend);
    infinite_loop.invoke(append_line("one"), "failed").await.unwrap_err();
    for (arrivals, thread) in [(1, "running"), (2, "abandoned")] {
        tokio::spawn(gate.build_echo().compile_with(&backend).invoke(append_line("one"), thread));
        wait_until(async || gate.arrivals.get() == arrivals).await;
    }
    backend.expire_claim().await;

    use ThreadStatus::*;
    for (expected, thread) in
        [(Idle, "idle"), (Failed, "failed"), (Running, "running"), (Abandoned, "abandoned"), (Paused, "t")]
    {
        assert_eq!(collect_ids(threads.list().status(expected)).await, [thread]);
        assert_eq!(get_status(&graph, thread).await, expected);
    }
    assert_eq!(threads.get("missing").await.unwrap(), None);
}

#[tokio::test]
async fn pagination_returns_each_matching_thread_once() {
    let graph = build_echo().compile_with(&MemoryCheckpointer::new());
    let threads = graph.threads().unwrap();
    for n in 0..600 {
        let config = RunnableConfig::thread(format!("{n:03}")).with_metadata("shard", n % 50).with_metadata("app", "a");
        expect_finished(graph.invoke(append_line("one"), config).await);
    }
    let list_shard = || threads.list().metadata("shard", 7).metadata("app", "a");

    assert_eq!(collect_ids(threads.list()).await, Vec::from_iter((0..600).map(|n| format!("{n:03}"))));
    assert_eq!(collect_ids(list_shard().limit(2)).await, ["007", "057"]);
    assert_eq!(collect_ids(list_shard().after("457")).await, ["507", "557"]);
    assert_eq!(collect_ids(threads.list().after("597").limit(1)).await, ["598"]);
    assert!(
        collect_ids(threads.list().limit(0)).await.is_empty()
            && collect_ids(list_shard().metadata("app", "b")).await.is_empty()
    );
}

#[tokio::test]
async fn thread_metadata_merges_the_metadata_of_all_runs() {
    let (graph, threads) = create_paused_thread(&InstrumentedBackend::default(), &Counter::default()).await;
    expect_finished(graph.resume(Resume::value("yes"), RunnableConfig::thread("t").with_metadata("by", "ann")).await);

    let metadata = threads.get("t").await.unwrap().unwrap().metadata;
    assert_eq!(serde_json::json!(metadata), serde_json::json!({"tenant": "acme", "by": "ann"}));
}

#[tokio::test]
async fn copy_continues_independently_of_the_original() {
    let backend = InstrumentedBackend::default();
    let charges = Counter::default();
    let (graph, threads) = create_paused_thread(&backend, &charges).await;
    // The commit that creates the copy takes effect, but its reply is lost.
    backend.fail_call(2, true, FaultKind::Transient);
    threads.copy("t", "copy").await.unwrap();

    assert_eq!(
        collect_ids(threads.list().status(ThreadStatus::Paused).metadata("tenant", "acme")).await,
        ["copy", "t"]
    );
    assert_eq!(collect_steps(&graph, "copy").await, collect_steps(&graph, "t").await);
    for (thread, answer) in [("copy", "no"), ("t", "yes")] {
        assert_eq!(
            expect_finished(graph.resume(Resume::value(answer), thread).await).lines,
            ["one", "note", "draft", answer]
        );
    }
    assert_eq!(charges.get(), 1);
}

#[tokio::test]
async fn copy_includes_history_from_before_each_snapshot() {
    let graph = build_echo().compile_with(&MemoryCheckpointer::new());
    for _ in 0..200 {
        expect_finished(graph.invoke(append_line("one"), "t").await);
    }
    graph.threads().unwrap().copy("t", "copy").await.unwrap();

    assert_eq!(collect_steps(&graph, "copy").await, Vec::from_iter((-1..599).rev()));
}

#[tokio::test]
async fn copy_requires_an_existing_source_and_an_unused_id() {
    let (_, threads) = create_paused_thread(&InstrumentedBackend::default(), &Counter::default()).await;

    assert!(matches!(threads.copy("missing", "copy").await, Err(CheckpointError::NotFound { .. })));
    assert!(matches!(threads.copy("t", "t").await, Err(CheckpointError::AlreadyExists { .. })));
    assert!(threads.copy("t", " ").await.unwrap_err().to_string().contains("blank"));
    assert_eq!(collect_ids(threads.list()).await, ["t"]);
}

#[tokio::test]
async fn running_thread_can_be_pruned_but_not_copied_or_deleted() {
    let backend = InstrumentedBackend::default();
    let gate = Gate::new();
    let graph = gate.build_echo().compile_with(&backend);
    let run = tokio::spawn(graph.invoke(append_line("one"), "t"));
    let threads = graph.threads().unwrap();
    gate.wait_for_arrival().await;

    assert!(matches!(threads.copy("t", "copy").await, Err(CheckpointError::Busy { .. })));
    assert!(matches!(threads.delete("t").await, Err(CheckpointError::Busy { .. })));
    threads.prune("t", 1).await.unwrap();
    gate.open();
    expect_finished(run.await.unwrap());
    assert_eq!(
        (collect_steps(&graph, "t").await, get_lines(&build_echo().compile_with(&backend), "t").await.len()),
        (vec![1, 0], 2)
    );

    assert_eq!([threads.delete("t").await.unwrap(), threads.delete("t").await.unwrap()], [true, false]);
    assert!(graph.get_state("t").await.unwrap().is_none());
}

#[tokio::test]
async fn prune_retains_the_newest_checkpoints() {
    let graph = build_echo().compile_with(&MemoryCheckpointer::new());
    let oldest = graph.invoke(append_line("one"), "t").await.unwrap().checkpoint_id().unwrap();
    for _ in 1..200 {
        expect_finished(graph.invoke(append_line("one"), "t").await);
    }

    for (keep_count, expected_count) in [(1000, 600), (500, 500), (5, 5), (4, 4), (5, 4), (0, 1)] {
        graph.threads().unwrap().prune("t", keep_count).await.unwrap();
        assert_eq!(collect_steps(&graph, "t").await, Vec::from_iter((599 - expected_count..599).rev()));
    }
    assert!(matches!(graph.fork(oldest, "t").await, Err(Error::UnknownCheckpoint { .. })));
    assert!(matches!(graph.threads().unwrap().prune("missing", 1).await, Err(CheckpointError::NotFound { .. })));
}

#[tokio::test]
async fn paused_subgraph_resumes_after_pruning_to_the_newest_checkpoint() {
    for edited in [false, true] {
        let backend = InstrumentedBackend::default();
        let charges = Counter::default();
        let (graph, threads) = create_paused_thread(&backend, &charges).await;
        if edited {
            // After this update, the subgraph's progress was recorded before the newest checkpoint.
            graph.update_state(Chat::update(), "t").await.unwrap();
        }
        threads.prune("t", 1).await.unwrap();

        let uncached = build_approval_graph(&charges).compile_with(&backend);
        assert_eq!(collect_steps(&uncached, "t").await.len(), 1);
        assert_eq!(
            expect_finished(uncached.resume(Resume::value("yes"), "t").await).lines,
            ["one", "note", "draft", "yes"]
        );
        assert_eq!(charges.get(), 1);
    }
}

#[tokio::test]
async fn expired_threads_are_hidden_and_swept_by_a_later_run() {
    let backend = InstrumentedBackend::default();
    let compile_graph = || build_echo().thread_ttl(Duration::from_millis(20)).compile_with(&backend);
    expect_finished(build_echo().compile_with(&backend).invoke(append_line("one"), "permanent").await);
    compile_graph().threads().unwrap().copy("permanent", "copy").await.unwrap();
    let first = compile_graph();
    expect_finished(first.invoke(append_line("one"), "t").await);
    wait_until(async || collect_ids(first.threads().unwrap().list()).await == ["permanent"]).await;
    assert!(first.get_state("t").await.unwrap().is_none());

    expect_finished(compile_graph().invoke(append_line("one"), "permanent").await);
    wait_until(async || backend.lock_state().swept >= 2).await;
}

#[tokio::test]
async fn exported_thread_resumes_in_another_backend() {
    let directory = TempDir::new().unwrap();
    let charges = Counter::default();
    let file = directory.path().join("t.thread");
    fs::write(&file, "an older export").unwrap();
    create_paused_thread(&InstrumentedBackend::default(), &charges).await.1.export("t", &file).await.unwrap();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);

    let graph = build_approval_graph(&charges).compile_with(&MemoryCheckpointer::new());
    let threads = graph.threads().unwrap();
    assert_eq!(threads.import(&file).await.unwrap().as_str(), "t");
    assert!(matches!(threads.import(&file).await, Err(CheckpointError::AlreadyExists { .. })));
    threads.import_as(&file, "t2").await.unwrap();

    assert_eq!(collect_ids(threads.list().status(ThreadStatus::Paused).metadata("tenant", "acme")).await, ["t", "t2"]);
    assert_eq!(expect_finished(graph.resume(Resume::value("yes"), "t").await).lines, ["one", "note", "draft", "yes"]);
    assert_eq!(charges.get(), 1);
}

#[tokio::test]
async fn import_rejects_a_corrupt_newer_or_unrelated_file() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("t.thread");
    let (_, source) = create_paused_thread(&InstrumentedBackend::default(), &Counter::default()).await;
    source.export("t", &file).await.unwrap();
    let archive = fs::read(&file).unwrap();
    let increment_byte =
        |offset: usize| [&archive[..offset], &[archive[offset].wrapping_add(1)], &archive[offset + 1..]].concat();

    let threads = Threads::new(MemoryCheckpointer::new());
    for (bytes, expected) in [
        (b"{}".to_vec(), "not an exported thread"),
        (archive[..archive.len() - 1].to_vec(), "damaged"),
        (increment_byte(archive.len() / 2), "damaged"),
        (increment_byte("superstep thread\n".len()), "upgrade"),
    ] {
        fs::write(&file, bytes).unwrap();
        let error = threads.import(&file).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(collect_ids(threads.list()).await.is_empty());

    let missing_path = directory.path().join("missing").join("t.thread");
    assert!(source.export("t", &missing_path).await.unwrap_err().to_string().contains("missing"));
    assert!(threads.import(&missing_path).await.unwrap_err().to_string().contains("missing"));
}
