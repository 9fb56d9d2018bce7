//! `JsonGraph`, the API that takes and returns JSON values.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superstep_core::{
    CheckpointId, ErrorKind, Graph, HistoryQuery, InterruptId, JsonGraph, MemoryCheckpointer, Resume, RunnableConfig,
    Runtime, START, State, StateGraph, StreamMode, StreamModes, ThreadStatus,
};

#[derive(State, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Order {
    item_name: String,
    #[reduce(append)]
    log: Vec<String>,
    #[state(transient)]
    token: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Request {
    #[serde(alias = "article")]
    item: String,
    #[serde(default)]
    notes: Vec<String>,
}

impl From<Request> for OrderUpdate {
    fn from(request: Request) -> Self {
        Order::update().item_name(request.item).log(request.notes)
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Summary {
    entries: usize,
}

impl From<&Order> for Summary {
    fn from(order: &Order) -> Self {
        Self { entries: order.log.len() }
    }
}

pub(crate) fn build_order_graph() -> Result<Graph<Order>> {
    Ok(StateGraph::<Order>::new()
        .node("pack", |order, rt| async move {
            rt.stream_writer().write("packing").await;
            match order.item_name.as_str() {
                "broken" => Err("packing failed".into()),
                "endless" => std::future::pending().await,
                _ => Ok(Order::update().log(["packed"]).token("secret")),
            }
        })
        .node("ship", |order, rt| async move {
            let carrier: String = if order.item_name == "piano" { rt.interrupt("How?")? } else { "post".into() };
            Ok(Order::update().log([carrier]))
        })
        .sequence([START, "pack", "ship"])
        .checkpointer(MemoryCheckpointer::new())
        .compile()?)
}

fn create_input(name: &str) -> Value {
    json!({"itemName": name})
}

#[tokio::test]
async fn events_are_objects_without_transient_fields() -> Result<()> {
    let events =
        JsonGraph::new(build_order_graph()?).stream(create_input("pen"), "t", StreamModes::ALL).to_vec().await?;
    let find_last_event = |kind: &str| events.iter().rfind(|event| event["type"] == kind).unwrap();
    let state = json!({"itemName": "pen", "log": ["packed", "post"]});

    assert_eq!(*find_last_event("values"), json!({"type": "values", "step": 2, "state": state}));
    assert_eq!(find_last_event("updates")["update"], json!({"log": ["post"]}));
    assert_eq!([&find_last_event("custom")["data"], &find_last_event("custom")["origin"]["node"]], ["packing", "pack"]);
    assert_eq!((&find_last_event("done")["status"], &find_last_event("done")["state"]), (&json!("finished"), &state));
    assert_eq!(events.last(), Some(find_last_event("done")));
    assert!(!json!(events).to_string().contains("secret"));
    Ok(())
}

#[tokio::test]
async fn thread_is_paused_updated_and_resumed_with_json() -> Result<()> {
    let graph = JsonGraph::new(build_order_graph()?);
    assert_eq!(graph.get_state("t").await?, None);
    let paused = serde_json::to_value(graph.invoke(create_input("piano"), "t").await?)?;
    assert_eq!([&paused["status"], &paused["interrupts"][0]["value"]], ["paused", "How?"]);

    graph.update_state(json!({"log": "insured"}), "t").await?;
    assert_eq!(graph.get_state("t").await?.unwrap()["interrupts"], paused["interrupts"]);
    let id = paused["interrupts"][0]["id"].as_str().unwrap();
    let answers: BTreeMap<InterruptId, Value> = serde_json::from_value(json!({id: "van"}))?;
    let state = graph.resume(answers.into_iter().collect(), "t").await?.finished()?;
    assert_eq!(state["log"], json!(["packed", "insured", "van"]));
    Ok(())
}

#[tokio::test]
async fn failed_thread_is_repaired_and_proceeds() -> Result<()> {
    let graph = JsonGraph::new(build_order_graph()?);
    assert_eq!(graph.invoke(create_input("broken"), "t").await.unwrap_err().kind(), ErrorKind::Internal);
    assert_eq!(graph.recover("t").await.unwrap_err().kind(), ErrorKind::OutOfTurn);
    graph.update_state_as("pack", json!({"log": ["glued"]}), "t").await?;
    assert_eq!(graph.proceed("t").await?.finished()?["log"], json!(["glued", "post"]));
    Ok(())
}

#[tokio::test]
async fn history_supports_pagination_filters_and_forks() -> Result<()> {
    let graph = JsonGraph::new(build_order_graph()?);
    graph.invoke(create_input("pen"), RunnableConfig::thread("t").with_metadata("turn", 1)).await?.finished()?;
    graph.invoke(create_input("ink"), RunnableConfig::thread("t").with_metadata("turn", 2)).await?.finished()?;
    let query_steps = async |query: Value| -> Result<Vec<Value>> {
        let page = graph.get_state_history("t", serde_json::from_value(query)?).to_vec().await?;
        Ok(page.iter().map(|snapshot| snapshot["step"].clone()).collect())
    };
    let history = graph.get_state_history("t", HistoryQuery::default()).to_vec().await?;

    assert_eq!(query_steps(json!({"limit": 2, "before": history[1]["checkpoint_id"]})).await?, [4, 3]);
    assert_eq!(query_steps(json!({"metadata": {"turn": 1}})).await?, [2, 1, 0, -1]);
    assert_eq!(query_steps(json!({"source": "input"})).await?, [3, -1]);
    assert!(query_steps(json!({"limt": 2})).await.is_err());

    let packed = history.iter().rfind(|snapshot| snapshot["next"] == json!(["ship"])).unwrap();
    let forked = graph.fork(CheckpointId::deserialize(&packed["checkpoint_id"])?, "t").await?.finished()?;
    assert_eq!(*forked, json!({"itemName": "pen", "log": ["packed", "post"]}));
    Ok(())
}

#[tokio::test]
async fn invalid_input_is_reported_and_stores_nothing() -> Result<()> {
    let plain = JsonGraph::new(build_order_graph()?);
    let narrowed = JsonGraph::new(build_order_graph()?.with_input::<Request>());
    for (graph, input, expected) in [
        (&plain, json!({"itemNam": "pen"}), "did you mean `itemName`?"),
        (&plain, json!({"itemName": 7}), "itemName"),
        (&plain, json!({"token": "forged"}), "transient"),
        (&plain, json!(null), "must be a JSON object"),
        (&narrowed, json!({"itme": "pen"}), "did you mean `item`?"),
        (&narrowed, json!({"item": "pen", "note": []}), "did you mean `notes`?"),
        (&narrowed, json!({"item": "pen", "notes": ["a", 7]}), "notes[1]"),
        (&narrowed, json!({}), "missing field `item`"),
    ] {
        let awaited = graph.invoke(input.clone(), "t").await.unwrap_err();
        let streamed = graph.stream(input, "t", StreamModes::ALL).next().await.unwrap().unwrap_err();
        for error in [awaited, streamed] {
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.to_string().contains(expected), "{error}");
        }
        assert_eq!(graph.get_state("t").await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn input_and_output_types_determine_the_json() -> Result<()> {
    let graph = JsonGraph::new(build_order_graph()?.with_input::<Request>().with_output::<Summary>());
    let events = graph.stream(json!({"article": "pen"}), "t", StreamMode::Values).to_vec().await?;
    let states: Vec<_> = events.iter().map(|event| &event["state"]).collect();
    assert_eq!(json!(states), json!([{"entries": 0}, {"entries": 1}, {"entries": 2}, {"entries": 2}]));
    Ok(())
}

#[tokio::test]
async fn each_rejected_call_has_the_expected_error_kind() -> Result<()> {
    let graph = JsonGraph::new(build_order_graph()?);
    let id = graph.invoke(create_input("piano"), "t").await?.interrupts()[0].id;
    let unknown: InterruptId = "00000000-0000-0000-0000-000000000001".parse()?;
    let deadline_config = RunnableConfig::thread("late").with_deadline(Duration::from_millis(1));
    let runs = [
        (graph.invoke(create_input("pen"), ()), Err(ErrorKind::Invalid)),
        (graph.proceed("missing"), Err(ErrorKind::NotFound)),
        (graph.resume(Resume::answer(id, "van"), "missing"), Err(ErrorKind::NotFound)),
        (graph.fork("99-99".parse()?, "t"), Err(ErrorKind::NotFound)),
        (graph.resume(Resume::answer(unknown, "van"), "t"), Err(ErrorKind::NotFound)),
        (graph.resume(Vec::<(_, ())>::new().into_iter().collect(), "t"), Err(ErrorKind::Invalid)),
        (graph.resume(Resume::answer(id, 7), "t"), Err(ErrorKind::Invalid)),
        (graph.resume(Resume::answer(id, "van"), "t"), Ok(())),
        (graph.resume(Resume::answer(id, "van"), "t"), Err(ErrorKind::AlreadyAnswered)),
        (graph.resume(Resume::answer(unknown, "van"), "t"), Err(ErrorKind::OutOfTurn)),
        (graph.invoke(create_input("endless"), deadline_config), Err(ErrorKind::Stopped)),
    ];
    for (index, (run, expected)) in runs.into_iter().enumerate() {
        assert_eq!(run.await.map(drop).map_err(|error| error.kind()), expected, "call {index}");
    }
    Ok(())
}

#[tokio::test]
async fn thread_is_busy_until_its_stream_is_dropped() -> Result<()> {
    let graph = JsonGraph::new(build_order_graph()?);
    let mut events = graph.stream(create_input("endless"), "t", StreamMode::Custom);
    events.next().await.unwrap()?;
    let no_wait_config = RunnableConfig::thread("t").with_thread_wait(Duration::ZERO);
    assert_eq!(graph.invoke(create_input("pen"), no_wait_config).await.unwrap_err().kind(), ErrorKind::Busy);

    drop(events);
    assert_eq!(tokio::spawn(graph.invoke(create_input("pen"), "t")).await??.finished()?["itemName"], "pen");
    Ok(())
}

#[tokio::test]
async fn unserializable_event_ends_the_stream_and_the_run() -> Result<()> {
    let graph = StateGraph::new().checkpointer(MemoryCheckpointer::new());
    let graph = JsonGraph::new(graph.entrypoint("grid", |hang: bool, rt: Runtime| async move {
        rt.stream_writer().write(BTreeMap::from([((1, 2), 3)])).await;
        if hang { std::future::pending().await } else { Ok(()) }
    })?);
    let mut events = graph.stream(json!(true), "t", StreamMode::Custom);
    assert_eq!(events.next().await.unwrap().unwrap_err().kind(), ErrorKind::Internal);
    assert!(events.next().await.is_none());
    graph.invoke(json!(false), "t").await?.finished()?;
    Ok(())
}

#[tokio::test]
async fn map_context_gives_graphs_with_different_contexts_one_type() -> Result<()> {
    struct Caller(&'static str);
    let caller_graph = StateGraph::new()
        .entrypoint("own", |(): (), rt: Runtime<Caller>| async move { Ok(rt.context().0.to_owned()) })?;
    let mapped_graph =
        StateGraph::new().entrypoint("other", |(): (), rt: Runtime<usize>| async move { Ok(*rt.context()) })?;
    let unit_graph = StateGraph::new().entrypoint("none", |(): (), _: Runtime| async { Ok(true) })?;
    let mapped_graph = JsonGraph::new(mapped_graph).map_context(|caller: &Caller| caller.0.len());
    let graphs = [JsonGraph::new(caller_graph), mapped_graph.clone(), JsonGraph::new(unit_graph).map_context(|_| ())];

    let mut outputs: Vec<Arc<Value>> = Vec::new();
    for graph in &graphs {
        outputs.push(graph.invoke(json!(null), RunnableConfig::new().with_context(Caller("u1"))).await?.finished()?);
    }
    assert_eq!(json!(outputs), json!(["u1", 2, true]));

    let missing = mapped_graph.invoke(json!(null), RunnableConfig::new().with_inherited_context()).await.unwrap_err();
    assert!(missing.to_string().contains("Caller"), "{missing}");
    assert_eq!(*mapped_graph.map_context(|()| Caller("fixed")).invoke(json!(null), ()).await?.finished()?, 5);
    Ok(())
}

#[tokio::test]
async fn serialized_typed_events_and_outcomes_omit_transient_fields() -> Result<()> {
    let graph = StateGraph::<Order>::new()
        .node("login", |_, _| async { Ok(Order::update().token("secret").item_name("tea")) })
        .node("wait", |_, _| async { Ok(()) })
        .sequence([START, "login", "wait"])
        .compile()?;
    for config in [RunnableConfig::new(), RunnableConfig::new().with_interrupt_before(["wait"])] {
        let outcome = serde_json::to_value(graph.invoke(Order::update(), &config).await?)?;
        assert_eq!(outcome["state"], json!({"itemName": "tea", "log": []}));

        let mut events = graph.stream(Order::update(), &config, StreamModes::ALL);
        let mut text = String::new();
        while let Some(event) = events.next().await {
            text += &serde_json::to_string(&event?)?;
        }
        assert!(text.contains("tea") && !text.contains("secret"), "{text}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn detached_run_finishes_after_its_full_stream_is_dropped() -> Result<()> {
    let graph = StateGraph::<Order>::new()
        .node("count", |_, rt| async move {
            for n in 0..200 {
                rt.stream_writer().write(n).await;
            }
            Ok(Order::update().log(["counted"]))
        })
        .edge(START, "count")
        .checkpointer(MemoryCheckpointer::new());
    let graph = JsonGraph::new(graph.compile()?);

    let mut events = graph.invoke(json!({}), "t").detached().stream(StreamMode::Custom);
    assert_eq!(events.next().await.unwrap()?["data"], 0);
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(graph.threads()?.get("t").await?.unwrap().status, ThreadStatus::Running);

    drop(events);
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(graph.threads()?.get("t").await?.unwrap().status, ThreadStatus::Idle);
    assert_eq!(graph.get_state("t").await?.unwrap()["values"]["log"], json!(["counted"]));
    Ok(())
}
