//! `Runtime`: the typed context, the store and `previous`, both in a graph and from `Runtime::builder`.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use superstep_core::{
    ConfigError, Error, MemoryCheckpointer, NodeError, Resume, RunnableConfig, Runtime, START, State, StateGraph,
    get_config, get_context, get_store,
};
use superstep_store::MemoryStore;

use crate::fixtures::{Log, LogUpdate, append_line, run_to_end, wrap_in_parent};

/// A context type that is neither `Clone` nor serializable.
struct App {
    user: &'static str,
    visits: Arc<AtomicU32>,
}

fn create_app(user: &'static str) -> App {
    App { user, visits: Arc::default() }
}

fn build_greeting_graph() -> StateGraph<Log, App> {
    StateGraph::<Log, App>::new().edge(START, "greet").node("greet", |_, rt| async move {
        rt.context().visits.fetch_add(1, Ordering::Relaxed);
        append_line(get_context()?.runtime::<App>()?.context().user)
    })
}

#[tokio::test]
async fn context_reaches_nodes_routes_and_subgraphs_for_one_call() {
    let child = build_greeting_graph().compile().unwrap();
    let graph = StateGraph::<Log, App>::new()
        .subgraph("child", child.clone())
        .node("call", |_, rt| async move { append_line(&child.invoke(Log::update(), &rt).await?.finished()?.lines[0]) })
        .route(START, |_, rt| if rt.context().user == "u1" { "child" } else { "call" })
        .checkpointer(MemoryCheckpointer::new())
        .compile()
        .unwrap();

    let visits = Arc::new(AtomicU32::new(0));
    for (user, expected) in [("u1", &["u1"][..]), ("u2", &["u1", "u2"])] {
        let call = RunnableConfig::thread("t").with_context(App { user, visits: visits.clone() });
        assert_eq!(graph.invoke(Log::update(), call).await.unwrap().finished().unwrap().lines, expected);
    }
    assert_eq!(visits.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn missing_inherited_context_fails_before_any_node_runs() {
    let call = RunnableConfig::new().with_inherited_context();
    let error = build_greeting_graph().compile().unwrap().invoke(Log::update(), call).await.unwrap_err();
    assert!(matches!(error, Error::Config(ConfigError::MissingContext(name)) if name.ends_with("App")));

    let parent =
        StateGraph::<Log>::new().subgraph("child", build_greeting_graph().compile().unwrap()).edge(START, "child");
    assert!(parent.compile().unwrap_err().to_string().contains("needs a context of type"));
}

#[tokio::test]
async fn subgraph_inherits_the_store_and_a_missing_store_is_an_error() {
    let build_store_reader = || {
        let graph = StateGraph::<Log>::new().edge(START, "find");
        graph.node("find", |_, rt| async move { append_line(get_store().is_ok() && rt.store().map(|_| true)?) })
    };
    let graph = wrap_in_parent(build_store_reader()).store(MemoryStore::new()).compile().unwrap();
    assert_eq!(run_to_end(&graph, ()).await.unwrap()[1], "true");

    let graph = StateGraph::<Log>::new().node("find", |_, _| async { Ok(get_store().map(drop)?) }).edge(START, "find");
    let error = run_to_end(&graph.compile().unwrap(), ()).await.unwrap_err();
    assert!(error.to_string().contains("add `.store(…)`"), "{error}");
}

#[tokio::test]
async fn previous_returns_the_last_finished_run_and_skips_failed_or_paused_runs() {
    let graph = StateGraph::<Log>::new()
        .node("report", |log, rt| async move {
            match log.lines.last().map(String::as_str) {
                Some("fail") => return Err("requested failure".into()),
                Some("ask") => rt.interrupt::<()>("?")?,
                _ => {}
            }
            append_line(format!("{:?}", rt.previous::<Log>()?.map(|previous| previous.lines.len())))
        })
        .edge(START, "report")
        .checkpointer(MemoryCheckpointer::new())
        .compile()
        .unwrap();
    let send_input = |text: &str, thread| graph.invoke(append_line(text).unwrap(), thread);

    assert_eq!(send_input("a", "t").await.unwrap().finished().unwrap().lines, ["a", "None"]);
    assert!(send_input("fail", "t").await.is_err());
    assert!(send_input("ask", "t").await.unwrap().paused().is_some());
    let resumed = graph.resume(Resume::value(()), "t").await.unwrap().finished().unwrap();
    assert_eq!(resumed.lines, ["a", "None", "fail", "ask", "Some(2)"]);
    assert_eq!(send_input("b", "t").await.unwrap().finished().unwrap().lines[6], "Some(5)");
    assert_eq!(send_input("a", "other").await.unwrap().finished().unwrap().lines, ["a", "None"]);
}

#[tokio::test]
async fn node_can_be_tested_with_a_runtime_from_the_builder() {
    async fn node(rt: Runtime<App>) -> Result<LogUpdate, NodeError> {
        rt.stream_writer().write("working").await;
        rt.store()?;
        let model = get_config()?.get::<String>("model")?;
        let previous = rt.previous::<Log>()?.ok_or("none")?;
        let user = rt.context().user;
        let depth = rt.settings::<u8>()?;
        let answer = rt.interrupt::<bool>("?")?;
        append_line(format!(
            "{user} {model} {depth} {answer} {} {} {}",
            previous.lines[0],
            rt.step(),
            rt.is_last_step()
        ))
    }
    let (rt, mut streamed) = Runtime::builder(create_app("u1"))
        .config(RunnableConfig::new().with_value("model", "m"))
        .settings(3u8)
        .store(MemoryStore::new())
        .previous(Log { lines: vec!["before".into()] })
        .step(4, 0)
        .answer(true)
        .build_streaming();

    let mut log = Log::default();
    log.apply(rt.scope(node(rt.clone())).await.unwrap(), None).unwrap();
    assert_eq!(log.lines, ["u1 m 3 true before 4 true"]);
    assert_eq!(streamed.custom()[0].as_str(), Some("working"));
    assert!(node(Runtime::builder(create_app("u1")).build()).await.unwrap_err().to_string().contains("no store"));
}
