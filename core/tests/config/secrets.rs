//! `configurable` values can be secrets, so they reach nodes but never storage, spans, events or errors.

use std::{io, sync::Arc};

use futures_util::StreamExt;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use superstep_checkpoint::{Checkpointer, backend::Span};
use superstep_core::{Graph, MemoryCheckpointer, Resume, RunnableConfig, START, StateGraph, StreamModes, ThreadId};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::fixtures::{Log, append_line, build_inspecting_graph, create_config_with, run_to_end, wrap_in_parent};

const SECRET: &str = "sk-do-not-show";

fn create_config() -> RunnableConfig {
    let config = RunnableConfig::thread("t").with_value("api_key", SECRET);
    config.with_tag("the-tag").with_metadata("user", "the-user").with_run_name("the-name")
}

/// Builds a graph whose subgraph reads the key, interrupts, logs the `Debug` output of its runtime, and then fails.
fn build_graph(checkpointer: Arc<MemoryCheckpointer>) -> Graph<Log> {
    let child = StateGraph::<Log>::new()
        .node("use", |_, rt| async move {
            assert_eq!(rt.config().get::<String>("api_key")?, SECRET);
            rt.interrupt::<()>("?")?;
            append_line(format!("{rt:?} {:?} {:?}", rt.config(), rt.stream_writer()))
        })
        .node("fail", |_, rt| async move { append_line(rt.config().get::<u8>("api_key")?) })
        .sequence([START, "use", "fail"]);
    let graph = StateGraph::<Log>::new().subgraph("child", child.compile().unwrap()).edge(START, "child");
    graph.checkpointer(checkpointer).compile().unwrap()
}

#[derive(Clone, Default)]
struct SharedBuffer(Arc<Mutex<Vec<u8>>>);

impl io::Write for SharedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn assert_secret_absent(location: &str, bytes: &[u8], expected_substrings: &[&str]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(!text.contains(SECRET), "the secret is in {location}: {text}");
    for expected in expected_substrings {
        assert!(text.contains(expected), "`{expected}` is not in {location}: {text}");
    }
}

#[tokio::test]
async fn secret_is_absent_from_storage_spans_events_errors_and_debug_output() {
    let traced = SharedBuffer::default();
    let writer = traced.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_span_events(FmtSpan::FULL);
    // The subscriber is global, because a thread-local one can miss spans whose callsite another test registers first.
    tracing::subscriber::set_global_default(subscriber.with_writer(move || writer.clone()).finish()).unwrap();

    let checkpointer = Arc::new(MemoryCheckpointer::new());
    let printed = Arc::new(Mutex::new(String::new()));
    let log = printed.clone();
    let config =
        create_config().with_trace_content(true).with_callback(move |event| *log.lock() += &format!("{event:?}"));
    let graph = build_graph(checkpointer.clone()).with_config(config.clone());
    let first: Vec<_> = graph.stream(Log::update(), &config, StreamModes::ALL).collect().await;
    let second: Vec<_> = graph.resume(Resume::value(()), &config).stream(StreamModes::ALL).collect().await;
    let error = second.last().unwrap().as_ref().unwrap_err();
    let state = graph.get_state("t").await;
    let history = graph.get_state_history("t").to_vec().await;
    let call = config.with_context(SECRET);
    let printed = format!("{} {first:?} {second:?} {error} {state:?} {history:?} {graph:?} {call:?}", printed.lock());
    assert_secret_absent("formatted output", printed.as_bytes(), &["`api_key` is not valid", "Runtime(", "the-tag"]);

    let traced = traced.0.lock().clone();
    assert_secret_absent("spans", &traced, &["the-tag", "the-user", "the-name"]);

    let thread = ThreadId::from("t");
    let row = checkpointer.read(&thread, Span::default()).await.unwrap().unwrap().row;
    let mut stored = row.metadata.to_vec();
    for seq in 1..=row.head.seq {
        let log = checkpointer.read(&thread, Span { through: Some(seq), ..Span::default() }).await.unwrap().unwrap();
        stored.extend(log.records.iter().flat_map(|record| record.bytes.iter()));
    }
    assert_secret_absent("storage", &stored, &["the-tag", "the-user", "the-name", "api_key"]);
}

#[tokio::test]
async fn invalid_secret_value_is_not_quoted_in_the_error() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    enum Mode {
        Fast,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Settings {
        number: Option<u8>,
        mode: Option<Mode>,
        address: Option<std::net::IpAddr>,
        #[schemars(length(max = 3), regex(pattern = "^x"))]
        short: Option<String>,
    }
    let graph = wrap_in_parent(build_inspecting_graph()).config_schema::<Settings>().compile().unwrap();
    for key in ["number", "mode", "address", "short", "undeclared"] {
        let error = run_to_end(&graph, create_config_with(json!({key: SECRET}))).await.unwrap_err();
        assert_secret_absent("an error", format!("{error} {error:?}").as_bytes(), &[key]);
    }

    let full_config = json!({"configurable": {"api_key": SECRET}});
    for json in [json!(full_config.to_string()), json!({"configurable": SECRET}), json!({"api_key": SECRET})] {
        let error = serde_json::from_value::<RunnableConfig>(json).unwrap_err();
        assert_secret_absent("an error", error.to_string().as_bytes(), &["config"]);
    }
}
