//! Which partial writes of an unfinished step are applied when its thread receives new input.

use superstep_core::{Graph, Resume, START, State, StateGraph};

use crate::fixtures::*;

/// Compiles `graph` so that it runs `nodes` on the first input, and no node on later inputs.
fn compile_running_once<const N: usize>(graph: StateGraph<Doc>, nodes: [&'static str; N]) -> Graph<Doc> {
    graph.route(START, move |doc, _| if doc.log.is_empty() { nodes.to_vec() } else { Vec::new() }).compile_with_memory()
}

async fn send_new_input(graph: &Graph<Doc>) -> Vec<String> {
    expect_finished(graph.invoke(append_log("new"), "t")).await
}

fn build_payment_graph() -> StateGraph<Doc> {
    new_graph().node("pay", |_, rt| async move {
        rt.task("charge", async { rt.keep([append_log("charged")]) }).await?;
        if let Err(paused) = rt.interrupt::<()>("ship?") {
            rt.keep([append_log("not shipped")])?;
            return Err(paused);
        }
        rt.interrupt::<()>("wrap?")?;
        Ok(append_log("paid"))
    })
}

#[tokio::test]
async fn fallback_updates_apply_only_when_the_task_is_discarded() {
    let expected: [&[&str]; 3] = [&["charged", "not shipped", "new"], &["charged", "new"], &["paid", "new"]];
    for (answer_count, expected) in expected.into_iter().enumerate() {
        let graph = compile_running_once(build_payment_graph(), ["pay"]);
        assert!(expect_paused(graph.invoke(create_empty_update(), "t")).await.state.log.is_empty());
        for _ in 0..answer_count {
            let _ = graph.resume(Resume::value(()), "t").await.unwrap();
        }
        assert_eq!(send_new_input(&graph).await, expected);
    }
}

#[tokio::test]
async fn fallback_update_of_another_state_type_is_an_error() {
    #[derive(State, Clone, Default)]
    struct Other {
        n: i64,
    }
    let graph =
        compile_running_once(new_graph().node("a", |_, rt| async move { rt.keep([Other::update().n(1)]) }), ["a"]);
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "has no state of type");
}

#[tokio::test]
async fn shared_state_subgraphs_preserve_partial_writes_at_any_depth() {
    let inner =
        build_payment_graph().add_logging_nodes(["b", "c"]).add_node_failing_once("bad").sequence([START, "b", "c"]);
    let inner = inner.edge("b", "pay").edge("b", "bad").compile_without_checkpointer();
    let child = build_chain(["a"]).subgraph("inner", inner).edge("a", "inner").compile_without_checkpointer();
    let graph =
        compile_running_once(new_graph().subgraph("child", child).add_logging_nodes(["sibling"]), ["child", "sibling"]);

    graph.invoke(create_empty_update(), "t").await.unwrap_err();
    assert_eq!(send_new_input(&graph).await, ["sibling", "a", "b", "c", "charged", "not shipped", "new"]);
    assert_eq!(send_new_input(&graph).await.len(), 8);
}

#[tokio::test]
async fn subgraph_with_its_own_state_leaves_no_partial_writes() {
    let child =
        build_payment_graph().add_logging_nodes(["a"]).sequence([START, "a", "pay"]).compile_without_checkpointer();
    let graph = compile_running_once(
        new_graph().subgraph_with("child", child, |_| create_empty_update(), |_| create_empty_update()),
        ["child"],
    );
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(send_new_input(&graph).await, ["new"]);
}

#[tokio::test]
async fn finished_tasks_and_state_updates_take_precedence_over_partial_writes() {
    let child = new_graph()
        .node("a", |_, _| async { Ok(append_log("a").n(1)) })
        .add_interrupting_nodes(["q"])
        .sequence([START, "a", "q"]);
    let child = child.compile_without_checkpointer();
    let build_base =
        || new_graph().subgraph("child", child.clone()).node("sibling", |_, _| async { Ok(Doc::update().n(2)) });
    let with_sibling = compile_running_once(build_base(), ["child", "sibling"]);
    let edited = compile_running_once(build_base(), ["child"]);
    expect_paused(with_sibling.invoke(create_empty_update(), "t")).await;
    expect_paused(edited.invoke(create_empty_update(), "t")).await;
    edited.update_state(Doc::update().n(2).log(["edit".to_owned()]), "t").await.unwrap();

    assert_eq!(send_new_input(&with_sibling).await, ["a", "new"]);
    assert_eq!(send_new_input(&edited).await, ["edit", "a", "new"]);
    assert_eq!((get_state(&with_sibling).await.values.n, get_state(&edited).await.values.n), (2, 2));
}

#[tokio::test]
async fn update_as_a_node_replaces_only_the_partial_writes_of_that_node() {
    for (node, expected) in [("child", &["edit"][..]), ("other", &["a", "edit"])] {
        let child = build_chain(["a"]).add_node_failing_once("bad").edge("a", "bad").compile_without_checkpointer();
        let graph = compile_running_once(new_graph().subgraph("child", child).add_logging_nodes(["other"]), ["child"]);
        graph.invoke(create_empty_update(), "t").await.unwrap_err();
        graph.update_state_as(node, append_log("edit"), "t").await.unwrap();
        assert_eq!(get_state(&graph).await.values.log, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn fallback_updates_apply_in_program_order() {
    for delays in [[1, 2], [2, 1]] {
        let graph = new_graph().node("order", move |_, rt| async move {
            let rt = &rt;
            let run_stage = |name: &'static str, n: i64, delay| {
                rt.task(name, async move {
                    sleep_seconds(delay).await;
                    rt.keep([append_log(name).n(n)])?;
                    rt.task("audit", async { rt.keep([append_log("audit")]) }).await
                })
            };
            run_stage("reserve", 1, 0).await?;
            rt.keep([append_log("node")])?;
            tokio::try_join!(run_stage("pack", 2, delays[0]), run_stage("charge", 3, delays[1]))?;
            rt.interrupt::<()>("ship?")
        });
        let graph = compile_running_once(graph, ["order"]);
        expect_paused(graph.invoke(create_empty_update(), "t")).await;
        let expected = ["reserve", "audit", "node", "pack", "audit", "charge", "audit", "new"];
        assert_eq!(send_new_input(&graph).await, expected);
        assert_eq!(get_state(&graph).await.values.n, 3);
    }
}

#[tokio::test]
async fn answer_of_the_wrong_type_preserves_fallback_updates() {
    let graph = compile_running_once(build_payment_graph(), ["pay"]);
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    graph.resume(Resume::value("maybe"), "t").await.unwrap_err();
    assert_eq!(send_new_input(&graph).await, ["charged", "not shipped", "new"]);
}

#[tokio::test]
async fn first_applicable_fallback_update_wins_a_field_conflict() {
    for (total, expected_log, n) in [(0, &["a", "b", "new"][..], 1), (100, &["b", "new"], 2)] {
        let create_node = |update: DocUpdate| {
            move |_, rt: superstep_core::Runtime| async move {
                rt.keep([update])?;
                rt.interrupt::<()>("continue?")
            }
        };
        let graph = new_graph()
            .node("a", create_node(append_log("a").n(1).total(total)))
            .node("b", create_node(append_log("b").n(2)));
        let graph = compile_running_once(graph, ["a", "b"]);
        expect_paused(graph.invoke(Doc::update().total(200), "t")).await;
        assert_eq!(send_new_input(&graph).await, expected_log);
        assert_eq!(get_state(&graph).await.values.n, n);
    }
}
