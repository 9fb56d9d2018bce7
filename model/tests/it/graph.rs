//! Model calls from a graph node: streaming, callbacks, checkpoints and spans.

use std::{assert_matches, io, sync::Arc};

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use superstep_checkpoint::MemoryCheckpointer;
use superstep_core::{Event, Phase, RunnableConfig, START, StateGraph, StreamMode};
use superstep_model::{
    ChatModel, ChatRequest, Message, MessageEvent, MessagesState, ModelError, Origin, Reasoning, ScriptedModel, Usage,
};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::{build_chat_graph, build_user_input, record_model_phases};

#[tokio::test]
async fn streamed_tokens_have_their_node_and_the_stored_message_id() {
    let graph = build_chat_graph(ScriptedModel::new(["one two"])).compile().unwrap();
    let events: Vec<_> =
        graph.stream(build_user_input(), (), StreamMode::Messages | StreamMode::Values).try_collect().await.unwrap();

    assert_eq!(events.iter().filter_map(MessageEvent::token).collect::<Vec<_>>(), ["one ", "two"]);
    let first = events.iter().find(|event| event.token().is_some()).unwrap();
    assert_matches!(first, Event::Messages { origin, .. } if origin.node == "chat");
    let id = first.message_chunk().unwrap().message_id();
    assert!(
        events.iter().any(|event| matches!(event, Event::Values { state, .. } if state.messages.get(id).is_some()))
    );
}

#[tokio::test]
async fn quiet_call_is_not_streamed() {
    let model = ScriptedModel::new(["inner", "outer"]);
    let graph = StateGraph::<MessagesState>::new()
        .node("chat", |state, _| async move {
            model.invoke(ChatRequest::new(&state.messages).quiet()).await?;
            Ok(MessagesState::update().messages([model.invoke(&state.messages).await?]))
        })
        .edge(START, "chat")
        .compile()
        .unwrap();
    let events: Vec<_> = graph.stream(build_user_input(), (), StreamMode::Messages).try_collect().await.unwrap();
    assert_eq!(events.iter().filter_map(MessageEvent::token).collect::<Vec<_>>(), ["outer"]);
}

#[tokio::test]
async fn callbacks_receive_the_result_of_each_call() {
    let graph = build_chat_graph(ScriptedModel::new(["ok"]).then(ModelError::other("down"))).compile().unwrap();
    let phases = Arc::new(Mutex::new(Vec::new()));

    graph.invoke(build_user_input(), record_model_phases(&phases)).await.unwrap().finished().unwrap();
    graph.invoke(build_user_input(), record_model_phases(&phases)).await.unwrap_err();
    assert_eq!(*phases.lock(), [Phase::Start, Phase::End, Phase::Start, Phase::Error]);
}

#[tokio::test]
async fn thread_stores_reasoning_and_rejects_an_unknown_role() {
    let checkpointer = MemoryCheckpointer::new();
    let thinking = Reasoning::new("hm").with_format("thinking", Some("sig".into()));
    let model = ScriptedModel::new([Message::assistant("one").with_reasoning([thinking.clone()])]).then("two");
    let compile_graph = || build_chat_graph(model.clone()).checkpointer(checkpointer.clone()).compile().unwrap();
    let thread = || RunnableConfig::thread("t");

    compile_graph().invoke(build_user_input(), thread()).await.unwrap().finished().unwrap();
    let error = compile_graph().invoke(MessagesState::update().messages([("usr", "hi")]), thread()).await.unwrap_err();
    assert!(error.to_string().contains("unknown message role `usr`"), "{error}");

    let state = compile_graph().invoke(build_user_input(), thread()).await.unwrap().finished().unwrap();
    assert_eq!((state.messages.len(), state.messages[1].reasoning()), (4, &[thinking][..]));
}

#[derive(Clone, Default)]
struct LogBuffer(Arc<Mutex<Vec<u8>>>);

impl io::Write for LogBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn span_records_usage_and_records_content_only_if_enabled() {
    let log = LogBuffer::default();
    let writer = log.clone();
    // Install the subscriber globally: a thread-local one would race with other tests on the cached callsite interest.
    tracing_subscriber::fmt().with_span_events(FmtSpan::CLOSE).with_writer(move || writer.clone()).init();
    let capture_span = async |name: &str, config: RunnableConfig| {
        let mut usage = Usage::new(7, 2);
        (usage.cache_write_tokens, usage.reasoning_tokens) = (3, 1);
        let mut origin = Origin::new("custom", name);
        (origin.response_id, origin.response_model) = (Some("r1".into()), Some("v2".into()));
        let reply = Message::assistant("private").with_usage(usage).with_origin(origin);
        let model = ScriptedModel::new([reply]).with_name(name);
        build_chat_graph(model)
            .compile()
            .unwrap()
            .invoke(build_user_input(), config)
            .await
            .unwrap()
            .finished()
            .unwrap();
        let text = String::from_utf8(log.0.lock().clone()).unwrap();
        text.lines().find(|line| line.contains(&format!("gen_ai.request.model=\"{name}\""))).unwrap().to_owned()
    };

    let without_content = capture_span("plain", RunnableConfig::new()).await;
    assert!(
        without_content.contains("gen_ai.usage.input_tokens=7") && !without_content.contains("private"),
        "{without_content}"
    );
    for field in [
        "usage.cache_write.input_tokens=3",
        "usage.reasoning.output_tokens=1",
        r#"response.id="r1""#,
        r#"response.model="v2""#,
    ] {
        assert!(without_content.contains(field), "{field}: {without_content}");
    }
    let with_content = capture_span("full", RunnableConfig::new().with_trace_content(true)).await;
    assert!(with_content.contains("gen_ai.input.messages") && with_content.contains("private"), "{with_content}");
}
