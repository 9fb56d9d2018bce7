//! State history, state updates and forks.

use superstep_core::{CheckpointSource, END, Error, History, Resume, ThreadStatus};

use crate::fixtures::*;

async fn collect_steps(history: History<Doc>) -> Vec<i64> {
    history.to_vec().await.unwrap().iter().map(|snapshot| snapshot.step).collect()
}

#[tokio::test]
async fn every_checkpoint_is_in_the_history_and_readable_by_id() {
    let graph = build_chain(["a", "b"]).compile_with_memory();
    expect_finished(graph.invoke(append_log("in"), "t")).await;
    let history = get_history(&graph).await;
    let rows: Vec<_> = history
        .iter()
        .map(|snapshot| format!("{} {:?} {}", snapshot.step, snapshot.next, snapshot.values.log.join(",")))
        .collect();
    assert_eq!(rows, ["2 [] in,a,b", r#"1 ["b"] in,a"#, r#"0 ["a"] in"#, r#"-1 ["__start__"] "#]);

    for (index, snapshot) in history.iter().enumerate() {
        let loaded = graph.get_state(snapshot.config()).await.unwrap().unwrap();
        assert_eq!((&loaded.values, &loaded.next), (&snapshot.values, &snapshot.next));
        assert_eq!(snapshot.parent_id, history.get(index + 1).map(|parent| parent.checkpoint_id));
    }
}

#[tokio::test]
async fn long_history_paginates_without_gaps() {
    let count =
        new_graph().node("count", |doc, _| async move { Ok(Doc::update().n(doc.n + 1)) }).add_entry_edges(["count"]);
    let graph = count.route("count", |doc, _| if doc.n < 1000 { "count" } else { END }).compile_with_memory();
    expect_finished(graph.invoke(create_empty_update(), create_thread_config().with_recursion_limit(1000))).await;

    let mut rows = Vec::new();
    let mut page = graph.get_state_history("t").limit(97).to_vec().await.unwrap();
    while let Some(last) = page.last() {
        rows.extend(page.iter().map(|snapshot| (snapshot.step, snapshot.values.n)));
        page = graph.get_state_history("t").before(last.checkpoint_id).limit(97).to_vec().await.unwrap();
    }
    assert_eq!(rows, (-1..=1000).rev().map(|step| (step, step.max(0))).collect::<Vec<_>>());
}

#[tokio::test]
async fn history_is_filtered_by_metadata_and_source() {
    let graph = build_chain(["a"]).compile_with_memory();
    for user in ["ann", "bob", "ann"] {
        expect_finished(graph.invoke(create_empty_update(), create_thread_config().with_metadata("user", user))).await;
    }
    let get_full_history = || graph.get_state_history("t");
    assert_eq!(collect_steps(get_full_history().metadata("user", "bob")).await, [4, 3, 2]);
    assert_eq!(
        collect_steps(get_full_history().metadata("user", "ann").source(CheckpointSource::Input)).await,
        [5, -1]
    );
    assert_eq!(collect_steps(get_full_history().metadata("user", "ann").limit(4)).await, [7, 6, 5, 1]);
    assert_eq!(collect_steps(graph.get_state_history(get_history(&graph).await[7].config())).await, [0, -1]);
    assert!(collect_steps(graph.get_state_history("unknown")).await.is_empty());
}

#[tokio::test]
async fn update_state_changes_only_values_and_update_state_as_replaces_a_node() {
    let graph = build_chain(["a", "b", "c"]).interrupt_before(["b"]).compile_with_memory();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    let id = graph.update_state(append_log("edit"), "t").await.unwrap();
    let edited = get_state(&graph).await;
    assert_eq!((edited.checkpoint_id, edited.source), (id, CheckpointSource::Update));
    assert_eq!((edited.next.join(""), edited.status), ("b".into(), Some(ThreadStatus::Paused)));

    assert_error_contains(graph.update_state_as("bb", create_empty_update(), "t").await, "did you mean `b`?");
    graph.update_state_as("b", append_log("as b"), "t").await.unwrap();
    assert_eq!(expect_finished(graph.proceed("t")).await, ["a", "edit", "as b", "c"]);
}

#[tokio::test]
async fn update_state_can_create_a_thread_or_end_its_pending_work() {
    let graph = build_chain(["a", "b"]).interrupt_before(["b"]).compile_with_memory();
    graph.update_state(append_log("seed"), "t").await.unwrap();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    graph.update_state_as(END, create_empty_update(), "t").await.unwrap();
    assert_eq!(get_state(&graph).await.status, Some(ThreadStatus::Idle));
    assert_eq!(expect_finished(graph.proceed("t")).await, ["seed", "a"]);
}

#[tokio::test]
async fn fork_repeats_interrupts_and_preserves_the_original_branch() {
    let graph = build_chain(["a"]).add_interrupting_nodes(["q"]).edge("a", "q").compile_with_memory();
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    expect_finished(graph.resume(Resume::value("old"), "t")).await;
    let before = get_history(&graph).await;

    expect_paused(graph.fork(before[1].checkpoint_id, "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value("new"), "t")).await, ["a", "q=new"]);
    let after = get_history(&graph).await;
    assert_eq!((after[1].source, after[1].parent_id), (CheckpointSource::Fork, Some(before[1].checkpoint_id)));
    assert_eq!(serde_json::to_value(&after[2..]).unwrap(), serde_json::to_value(&before).unwrap());
}

#[tokio::test]
async fn earlier_checkpoint_accepts_updates_and_new_input() {
    let graph = build_chain(["a", "b"]).compile_with_memory();
    expect_finished(graph.invoke(append_log("in"), "t")).await;
    let snapshots = get_history(&graph).await;

    graph.update_state(append_log("edit"), snapshots[1].config()).await.unwrap();
    assert_eq!(expect_finished(graph.proceed("t")).await, ["in", "a", "edit", "b"]);
    assert_eq!(
        expect_finished(graph.invoke(append_log("more"), snapshots[0].config())).await,
        ["in", "a", "b", "more", "a", "b"]
    );
    assert_eq!(expect_finished(graph.fork(snapshots[3].checkpoint_id, "t")).await, ["in", "a", "b"]);
    assert_error_contains(graph.recover(snapshots[1].config()).await, "latest checkpoint");
}

#[tokio::test]
async fn unknown_checkpoint_is_an_error() {
    let graph = build_chain(["a"]).compile_with_memory();
    expect_finished(graph.invoke(create_empty_update(), "t")).await;
    expect_finished(graph.invoke(create_empty_update(), "longer")).await;
    let other_thread_checkpoint = graph.invoke(create_empty_update(), "longer").await.unwrap().checkpoint_id().unwrap();

    assert!(matches!(graph.fork(other_thread_checkpoint, "t").await, Err(Error::UnknownCheckpoint { .. })));
    assert!(matches!(
        graph.get_state(create_thread_config().with_checkpoint_id(other_thread_checkpoint)).await,
        Err(Error::UnknownCheckpoint { .. })
    ));
}
