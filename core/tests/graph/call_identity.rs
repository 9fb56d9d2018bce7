//! A replayed call receives its own result or answer, in any order of the calls.

use std::time::Duration;

use serde_json::json;
use superstep_core::{CachePolicy, Graph, MemoryCheckpointer, NodeError, Resume, Runtime, START};

use crate::fixtures::*;

/// Returns `items` in the order of the first execution, and reversed in all later ones.
fn reorder_on_replay<T, const N: usize>(calls: &CallLog, mut items: [T; N]) -> [T; N] {
    if calls.record("execution") > 1 {
        items.reverse();
    }
    items
}

/// Builds a subgraph whose node records an effect, and logs its own name and the input `n`.
fn build_child(node: &'static str, calls: &CallLog) -> Graph<Doc> {
    let calls = calls.clone();
    let run_node = move |doc: std::sync::Arc<Doc>, _| async move {
        let line = format!("{node} {}", doc.n);
        calls.record(&line);
        Ok(append_log(line))
    };
    new_graph().node(node, run_node).edge(START, node).compile_without_checkpointer()
}

async fn call_child(child: &Graph<Doc>, n: i64, rt: &Runtime) -> Result<String, NodeError> {
    Ok(child.invoke(Doc::update().n(n), rt).await?.finished()?.log[0].clone())
}

#[tokio::test]
async fn keyed_tasks_receive_their_own_results_in_any_order() {
    let calls = CallLog::default();
    let graph = compile_main_node(move |_, rt| async move {
        let mut lines = Vec::new();
        for customer in reorder_on_replay(&calls, ["c1", "c2"]) {
            let charge = async { Ok(format!("{customer} #{}", calls.record(customer))) };
            lines.push(format!("{customer}: {}", rt.task_with_key("charge", customer, charge).await?));
        }
        rt.interrupt::<()>("send receipts?")?;
        Ok(Doc::update().log(lines))
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value(()), "t")).await, ["c2: c2 #1", "c1: c1 #1"]);
}

#[tokio::test]
async fn repeated_identity_fails_before_it_runs_and_shows_the_fix() {
    let (rt, calls) = (Runtime::builder(()).build(), CallLog::default());
    let charge = || async { Ok(calls.record("charge")) };

    rt.task("charge", charge()).await.unwrap();
    assert_error_contains(rt.task("charge", charge()).await, r#"rt.task_with_key("charge", key, future)"#);
    rt.task_with_key("charge", json!({"a": 1, "b": 2}), charge()).await.unwrap();
    assert_error_contains(rt.task_with_key("charge", json!({"b": 2, "a": 1}), charge()).await, "with the same key");
    rt.retry_scope("order").attempt(charge()).await.unwrap();
    assert_error_contains(rt.retry_scope("order").attempt(charge()).await, "retry_scope_with_key");
    assert_eq!(calls.to_sorted_vec().len(), 3);
}

#[tokio::test]
async fn idempotency_key_read_as_an_argument_cannot_serve_two_tasks() {
    let (rt, keys) = (Runtime::builder(()).build(), CallLog::default());
    let send_request = async |key| Ok(keys.record(key));

    rt.task("deposit", send_request(rt.idempotency_key())).await.unwrap();
    assert_error_contains(rt.task("balance", send_request(rt.idempotency_key())).await, "same idempotency key");
    assert_eq!(rt.task("fee", async { send_request(rt.idempotency_key()).await }).await.unwrap(), 1);
    assert_eq!(keys.to_sorted_vec().len(), 2);
}

#[tokio::test]
async fn idempotency_key_read_in_tokio_spawn_cannot_serve_two_tasks() {
    let graph = compile_main_node(|_, rt| async move {
        for name in ["deposit", "balance"] {
            let spawned_rt = rt.clone();
            rt.task(name, async { Ok(tokio::spawn(async move { spawned_rt.idempotency_key() }).await?) }).await?;
        }
        Ok(create_empty_update())
    });
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "same idempotency key");
}

#[tokio::test]
async fn answers_follow_their_payloads_in_any_order() {
    let calls = CallLog::default();
    let graph = compile_main_node(move |_, rt| async move {
        let mut lines = Vec::new();
        for command in reorder_on_replay(&calls, ["read", "drop"]) {
            lines.push(format!("{command}: {}", rt.interrupt::<bool>(command)?));
        }
        Ok(Doc::update().log(lines))
    });
    assert_eq!(expect_paused(graph.invoke(create_empty_update(), "t")).await.interrupts[0].value, "read");
    assert_eq!(expect_paused(graph.resume(Resume::value(true), "t")).await.interrupts[0].value, "drop");
    assert_eq!(expect_finished(graph.resume(Resume::value(false), "t")).await, ["drop: false", "read: true"]);
}

#[tokio::test]
async fn equal_payloads_receive_their_answers_in_call_order() {
    let graph = compile_main_node(|_, rt| async move {
        Ok(Doc::update().log([rt.interrupt::<String>("next?")?, rt.interrupt("next?")?]))
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_paused(graph.resume(Resume::value("a"), "t")).await.interrupts[0].supersedes, None);
    assert_eq!(expect_finished(graph.resume(Resume::value("b"), "t")).await, ["a", "b"]);
}

#[tokio::test]
async fn changed_payload_supersedes_the_answered_interrupt() {
    let graph = compile_main_node(|doc, rt| async move {
        Ok(append_log(format!("{}: {}", doc.n, rt.interrupt::<bool>(json!({"action": "refund", "euros": doc.n}))?)))
    });
    let mut previous = expect_paused(graph.invoke(Doc::update().n(40), "t")).await.interrupts.remove(0);
    for euros in [4000, 400] {
        graph.update_state(Doc::update().n(euros), "t").await.unwrap();
        let current = expect_paused(graph.resume(Resume::answer(previous.id, true), "t")).await.interrupts.remove(0);
        let superseded = current.supersedes.as_ref().unwrap();
        assert_eq!((superseded.id, &superseded.value), (previous.id, &previous.value));
        assert_eq!(superseded.reason, "the payload changed at `/euros`");
        assert_eq!(get_state(&graph).await.interrupts, std::slice::from_ref(&current));
        previous = current;
    }
    assert_eq!(expect_finished(graph.resume(Resume::answer(previous.id, false), "t")).await, ["400: false"]);
}

#[tokio::test]
async fn only_ignored_paths_may_change() {
    let calls = CallLog::default();
    let graph = compile_main_node(move |doc, rt| async move {
        let payload = json!({"euros": doc.n, "request": {"time": calls.record("execution")}});
        Ok(append_log(rt.interrupt_ignoring::<String>(payload, ["/request/time", "/absent"])?))
    });
    expect_paused(graph.invoke(Doc::update().n(40), "t")).await;
    graph.update_state(Doc::update().n(4000), "t").await.unwrap();
    let paused = expect_paused(graph.resume(Resume::value("first"), "t")).await;
    assert!(paused.interrupts[0].supersedes.is_some());
    assert_eq!(expect_finished(graph.resume(Resume::value("second"), "t")).await, ["second"]);

    let rt = Runtime::builder(()).build();
    assert_error_contains(rt.interrupt_ignoring::<bool>(json!({"time": 1}), ["time"]), r#"write "/time""#);
}

#[tokio::test]
async fn subgraph_calls_are_identified_by_graph_and_input() {
    let calls = CallLog::default();
    let (billing, shipping) = (build_child("bill", &calls), build_child("ship", &calls));
    let node_calls = calls.clone();
    let graph = compile_main_node(move |_, rt| async move {
        let mut lines = Vec::new();
        for (child, n) in reorder_on_replay(&node_calls, [(&billing, 1), (&billing, 2), (&shipping, 1)]) {
            lines.push(call_child(child, n, &rt).await?);
        }
        rt.interrupt::<()>("done?")?;
        Ok(Doc::update().log(lines))
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value(()), "t")).await, ["ship 1", "bill 2", "bill 1"]);
    assert_eq!(calls.to_sorted_vec(), ["bill 1", "bill 2", "execution", "execution", "ship 1"]);
}

#[tokio::test]
async fn unnamed_subgraph_continues_after_a_deploy_adds_a_node() {
    let checkpointer = MemoryCheckpointer::new();
    let calls = CallLog::default();
    let build_parent = |child: superstep_core::StateGraph<Doc>| {
        let child = child.add_interrupting_nodes(["ask"]).edge("a", "ask").compile_without_checkpointer();
        let call_child = move |_, rt: Runtime| async move {
            Ok(Doc::update().log(child.invoke(create_empty_update(), &rt).await?.finished()?.log.clone()))
        };
        calls.record_tasks(new_graph().node("main", call_child).edge(START, "main").compile_with(&checkpointer))
    };
    expect_paused(build_parent(build_chain(["a"])).invoke(create_empty_update(), "t")).await;

    let new_release = build_parent(build_chain(["a"]).add_logging_nodes(["z"]).edge("ask", "z"));
    assert_eq!(expect_finished(new_release.resume(Resume::value("yes"), "t")).await, ["a", "ask=yes", "z"]);
    assert_eq!(calls.to_sorted_vec(), ["a", "ask", "ask", "main", "main", "z"]);
}

#[tokio::test]
async fn subgraph_called_with_the_runtime_in_tokio_spawn_is_durable() {
    let calls = CallLog::default();
    let billing = build_child("bill", &calls);
    let graph = compile_main_node(move |_, rt| async move {
        let spawned_rt = rt.clone();
        let line = tokio::spawn(async move { call_child(&billing, 1, &spawned_rt).await }).await??;
        rt.interrupt::<()>("done?")?;
        Ok(append_log(line))
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value(()), "t")).await, ["bill 1"]);
    assert_eq!(calls.to_sorted_vec(), ["bill 1"]);
}

#[tokio::test]
async fn cache_never_carries_an_answer_to_another_thread() {
    let child = new_graph().add_interrupting_nodes(["ask"]).add_entry_edges(["ask"]);
    let parent = new_graph().subgraph("ask", child.compile_without_checkpointer());
    for builder in [new_graph().add_interrupting_nodes(["ask"]), parent] {
        let policy = CachePolicy::new(Duration::from_secs(600)).across_threads();
        let builder = builder.add_entry_edges(["ask"]).configure("ask", |node| node.cache(policy, |_, _| ()));
        let graph = builder.compile_with_memory();
        for thread in ["t", "u"] {
            expect_paused(graph.invoke(create_empty_update(), thread)).await;
            assert_eq!(expect_finished(graph.resume(Resume::value(thread), thread)).await, [format!("ask={thread}")]);
        }
    }
}

#[tokio::test]
async fn indistinguishable_graphs_with_equal_input_are_rejected() {
    let calls = CallLog::default();
    let children = [build_child("bill", &calls), build_child("bill", &calls)];
    let graph = compile_main_node(move |_, rt| async move {
        for child in [&children[0], &children[0], &children[1]] {
            call_child(child, 1, &rt).await?;
        }
        Ok(create_empty_update())
    });
    assert_error_contains(graph.invoke(create_empty_update(), "t").await, "give each graph its own `name`");
    assert_eq!(calls.to_sorted_vec(), ["bill 1", "bill 1"]);
}

#[tokio::test]
async fn key_read_as_an_argument_stays_with_its_task_in_any_order() {
    let calls = CallLog::default();
    let graph = compile_main_node(move |_, rt| async move {
        let [customer, _] = reorder_on_replay(&calls, ["c1", "c2"]);
        let send_request = async |key| Ok(calls.record(key));
        rt.task_with_key("charge", customer, send_request(rt.idempotency_key())).await?;
        rt.interrupt::<()>("next?")?;
        Ok(create_empty_update())
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_error_contains(graph.resume(Resume::value(()), "t").await, "same idempotency key");
}

#[tokio::test]
async fn order_of_a_set_in_the_payload_does_not_matter() {
    let graph = compile_main_node(|_, rt| async move {
        Ok(append_log(rt.interrupt::<String>((0..50).collect::<std::collections::HashSet<u32>>())?))
    });
    expect_paused(graph.invoke(create_empty_update(), "t")).await;
    assert_eq!(expect_finished(graph.resume(Resume::value("yes"), "t")).await, ["yes"]);
}

#[tokio::test]
async fn renamed_subgraph_continues_under_its_alias() {
    for is_node in [true, false] {
        let (checkpointer, calls) = (MemoryCheckpointer::new(), CallLog::default());
        let build_parent = |child: superstep_core::StateGraph<Doc>| {
            let child = child.add_interrupting_nodes(["ask"]).edge("a", "ask").compile_without_checkpointer();
            let parent = if is_node {
                new_graph().subgraph("main", child)
            } else {
                new_graph().node("main", move |_, rt| async move { Ok(append_log(call_child(&child, 0, &rt).await?)) })
            };
            calls.record_tasks(parent.edge(START, "main").compile_with(&checkpointer))
        };
        expect_paused(build_parent(build_chain(["a"]).name("old")).invoke(create_empty_update(), "t")).await;

        let new_release = build_parent(build_chain(["a"]).name("new").alias("old"));
        expect_finished(new_release.resume(Resume::value("yes"), "t")).await;
        assert_eq!(calls.to_sorted_vec(), ["a", "ask", "ask", "main", "main"]);
    }
}
