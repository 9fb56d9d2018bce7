//! Resuming a thread with a different release of the graph than the one that paused it.

use superstep_checkpoint::MemoryCheckpointer;
use superstep_core::{
    Error, Graph, Resume, START, State, StateGraph,
    state::{Document, ValueError},
};

use crate::fixtures::*;

#[derive(State, Clone, Debug, Default)]
struct Old {
    name: String,
    dollars: u32,
}

/// Builds a graph with one node named `node`, which interrupts and then returns `update`.
fn build_interrupting<S: State>(node: &str, update: S::Update) -> StateGraph<S> {
    let interrupting_node =
        |_, rt: superstep_core::Runtime| async move { rt.interrupt::<bool>("Send it?").map(|_| update) };
    StateGraph::new().node(node, interrupting_node).edge(START, node)
}

async fn pause_with_old_release() -> (MemoryCheckpointer, Graph<Old>) {
    let backend = MemoryCheckpointer::new();
    let old = build_interrupting::<Old>("ask", Old::update()).compile_with(&backend);
    old.invoke(Old::update().name("tea").dollars(3), "t").await.unwrap().paused().unwrap();
    (backend, old)
}

#[tokio::test]
async fn added_field_has_its_default_and_accepts_appends() {
    #[derive(State, Clone, Default)]
    struct New {
        name: String,
        dollars: u32,
        #[reduce(append)]
        notes: Vec<String>,
    }
    let (backend, old) = pause_with_old_release().await;
    let compile_new = || build_interrupting::<New>("ask", New::update().notes(["new"])).compile_with(&backend);
    expect_finished(compile_new().resume(Resume::value(true), "t").await);

    let history = compile_new().get_state_history("t").to_vec().await.unwrap();
    assert_eq!((&*history[0].values.name, &history[0].values.notes[..]), ("tea", &["new".to_owned()][..]));
    assert!(history[1].values.notes.is_empty());
    // The old release must fail instead of dropping the unknown field, whether or not it has cached the thread.
    let error = old.invoke(Old::update(), "t").await.unwrap_err();
    assert!(matches!(error, Error::StoredState { .. }) && error.to_string().contains("notes"), "{error}");
}

#[tokio::test]
async fn renamed_field_is_read_by_its_alias_including_in_saved_task_writes() {
    #[derive(State, Clone, Default)]
    struct New {
        #[state(alias = "lines")]
        #[reduce(append)]
        entries: Vec<String>,
    }
    let backend = MemoryCheckpointer::new();
    build_approval_graph(&Counter::default())
        .compile_with(&backend)
        .invoke(append_line("one"), "t")
        .await
        .unwrap()
        .paused()
        .unwrap();

    let review = build_interrupting::<New>("approve", New::update().entries(["approved"])).compile().unwrap();
    let new = StateGraph::<New>::new().node("note", |_, _| async { Ok(()) }).subgraph("review", review);
    let new = new.edge(START, "note").edge(START, "review").compile_with(&backend);
    assert_eq!(
        expect_finished(new.resume(Resume::value(true), "t").await).entries,
        ["one", "note", "draft", "approved"]
    );
}

#[tokio::test]
async fn changed_field_type_is_an_error_that_names_thread_and_field_and_loses_no_data() {
    #[derive(State, Clone, Debug, Default)]
    struct New {
        name: u64,
        dollars: u32,
    }
    let (backend, old) = pause_with_old_release().await;
    let new = build_interrupting::<New>("ask", New::update()).compile_with(&backend);

    for error in [new.resume(Resume::value(true), "t").await, new.invoke(New::update().name(1), "t").await] {
        let error = error.unwrap_err().to_string();
        assert!(error.contains("thread `t`") && error.contains("`name`"), "{error}");
    }
    assert_eq!(expect_finished(old.resume(Resume::value(true), "t").await).name, "tea");
}

#[tokio::test]
async fn migration_runs_once_and_the_old_release_then_rejects_the_thread() {
    #[derive(State, Clone, Default)]
    #[state(version = 1, migrate = to_cents)]
    struct New {
        name: String,
        #[reduce(sum)]
        cents: u32,
    }
    fn to_cents(_stored_version: u32, order: &mut Document) -> Result<(), ValueError> {
        order.rename("dollars", "cents");
        order.set("cents", &(order.get::<u32>("cents")?.unwrap_or_default() * 100))
    }
    let (backend, old) = pause_with_old_release().await;
    let compile_new = || build_interrupting::<New>("ask", New::update().cents(5)).compile_with(&backend);

    assert_eq!(expect_finished(compile_new().resume(Resume::value(true), "t").await).cents, 305);
    let history = compile_new().get_state_history("t").limit(2).to_vec().await.unwrap();
    assert_eq!([history[0].values.cents, history[1].values.cents], [305, 300]);
    assert!(old.get_state("t").await.unwrap_err().to_string().contains("version 1"));
}

#[tokio::test]
async fn renamed_node_without_an_alias_is_an_error_that_names_it() {
    let (backend, _) = pause_with_old_release().await;
    let build_renamed = || build_interrupting::<Old>("confirm", Old::update().dollars(4));

    let without_alias = build_renamed().compile_with(&backend);
    for result in [without_alias.resume(Resume::value(true), "t").await, without_alias.proceed("t").await] {
        assert!(matches!(result, Err(Error::StoredNode { node, .. }) if node == "ask"));
    }
    let aliased = build_renamed().configure("confirm", |node| node.alias("ask")).compile_with(&backend);
    assert_eq!(expect_finished(aliased.resume(Resume::value(true), "t").await).dollars, 4);
}
