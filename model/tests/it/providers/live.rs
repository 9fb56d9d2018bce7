//! Tests against small real models on the llama.cpp servers that `cargo xtask test --live` starts.

use std::env;

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use superstep_model::{
    ChatModel, ChatRequest, Delta, EmbeddingModel, FinishReason, Message, MessageChunk, Model, ModelErrorKind,
    Protocol, ResponseSchema, ToolCall, ToolSpec,
};
use superstep_store::Embedder;

fn read_url_variable(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run `cargo xtask test --live`"))
}

fn create_model(name: &str) -> Model {
    Model::named(name).base_url(read_url_variable("SUPERSTEP_TEST_CHAT_URL"))
}

/// Builds a request that should produce a tool call. The model is so small that it needs temperature 0 and two
/// examples.
fn build_weather_request() -> ChatRequest {
    let build_prompt = |city| Message::user(format!("What is the weather in {city}?"));
    let examples = ["Rome", "Oslo"].into_iter().flat_map(|city| {
        let call = ToolCall::new("get_weather", json!({"city": city})).with_id(city);
        let reply = Message::assistant(format!("It is sunny and 21C in {city}."));
        [build_prompt(city), call.into(), Message::tool(city, "Sunny, 21C"), reply]
    });
    let city =
        json!({"type": "object", "properties": {"city": {"type": "string", "maxLength": 20}}, "required": ["city"]});
    ChatRequest::new(examples.chain([build_prompt("Paris")]).collect::<Vec<_>>())
        .tools([ToolSpec::new("get_weather", "Get the weather for a city", city)])
        .temperature(0.0)
        .max_tokens(96)
}

async fn collect_stream(model: &Model, request: &ChatRequest) -> (Vec<MessageChunk>, Message) {
    let mut chunks: Vec<MessageChunk> = model.stream(request).try_collect().await.unwrap();
    let Delta::Done(reply) = chunks.pop().unwrap().delta().clone() else { panic!("{chunks:?}") };
    assert!(chunks.len() > 1, "{chunks:?}");
    (chunks, reply)
}

async fn assert_tool_round_trip(model: Model) {
    let mut request = build_weather_request();
    let (_, tool_call_reply) = collect_stream(&model, &request).await;
    let [call] = tool_call_reply.tool_calls() else { panic!("{tool_call_reply:?}") };
    assert_eq!((&*call.name, call.parse::<Value>().unwrap()), ("get_weather", json!({"city": "Paris"})));
    assert_eq!(tool_call_reply.finish_reason(), Some(&FinishReason::ToolCalls));
    assert!(
        tool_call_reply.usage().is_some_and(|usage| usage.input_tokens > 100 && usage.output_tokens > 5),
        "{tool_call_reply:?}"
    );

    request.messages.extend([tool_call_reply.clone(), Message::tool(&call.id, "Sunny, 21C")]);
    let (chunks, reply) = collect_stream(&model, &request).await;
    assert_eq!(chunks.iter().filter_map(MessageChunk::text).collect::<String>(), reply.text());
    assert!(reply.text().contains("21C"), "{reply:?}");
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn tool_round_trip_streams_with_the_openai_protocol() {
    assert_tool_round_trip(create_model("openai:smol")).await;
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn tool_round_trip_streams_with_the_responses_protocol() {
    assert_tool_round_trip(create_model("openai:smol").protocol(Protocol::Responses)).await;
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn tool_round_trip_streams_with_the_anthropic_protocol() {
    assert_tool_round_trip(create_model("anthropic:smol")).await;
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn oversized_request_is_a_context_overflow() {
    for name in ["openai:smol", "anthropic:smol"] {
        let error = create_model(name).invoke("word ".repeat(5000)).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::ContextOverflow, "{error}");
    }
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn reply_conforms_to_the_response_schema() {
    let schema = json!({"type": "object", "properties": {"sunny": {"type": "boolean"}}, "required": ["sunny"]});
    let request = ChatRequest::new("Is it sunny?").response_schema(ResponseSchema::new("weather", schema));
    let reply = create_model("smol").invoke(request.temperature(0.0).max_tokens(48)).await.unwrap();
    assert!(serde_json::from_str::<Value>(reply.text()).unwrap()["sunny"].is_boolean(), "{reply:?}");
}

#[tokio::test]
#[ignore = "needs `cargo xtask test --live`"]
async fn related_text_has_the_highest_similarity() {
    let embedder =
        EmbeddingModel::named("minilm").base_url(read_url_variable("SUPERSTEP_TEST_EMBED_URL")).batch_size(2);
    let memories = ["drives a red car", "works as a plumber", "loves pizza"].map(String::from);
    let query = embedder.embed_query("what does the user like to eat?").await.unwrap();
    let vectors = embedder.embed(&memories).await.unwrap();

    let scores: Vec<f32> =
        vectors.iter().map(|vector| vector.iter().zip(&query).map(|(left, right)| left * right).sum()).collect();
    assert_eq!(query.len(), 384);
    assert!(scores[2] > scores[0].max(scores[1]), "{scores:?}");
}
