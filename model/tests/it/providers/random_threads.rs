//! Seeded property tests: random threads are valid for every provider, and chunk boundaries do not affect decoding.

use fastrand::Rng;
use futures_util::TryStreamExt;
use serde_json::{Map, Value, json};
use superstep_model::{
    ChatModel, ChatRequest, Content, Delta, Media, Message, MessageChunk, Part, Reasoning, ReasoningEffort,
    ResponseSchema, ToolCall, ToolChoice, ToolSpec,
};

use super::{
    mock::{MockBlock, MockResponse, MockServer, RecordedRequest},
    schemas::list_schemas,
    support::{ALL_TARGETS, PNG, PROTOCOL_TARGETS, build_png, create_model},
};
use crate::support::round_trip_checkpoint;

const TEXTS: [&str; 6] = ["hello", "", " \n", "你好 🦉", "data: [DONE]\r\n\r\n", "\"quoted\" \\"];
const CALL_IDS: [&str; 5] =
    ["a", "a.", "a_", "functions.add:0", "an_id_that_is_longer_than_the_limit_of_chat_completions"];
const TOOL_NAMES: [&str; 4] = ["add", "search", "orders.lookup", "查询"];

#[tokio::test]
async fn random_threads_are_accepted_by_every_provider() {
    run_random_threads(0..300).await;
}

#[tokio::test]
async fn chunk_boundaries_do_not_affect_decoding() {
    let server = MockServer::start([]).await;
    for target in PROTOCOL_TARGETS {
        let model = create_model(&server, target);
        let decode = async |response| {
            server.set_responses([response]);
            let chunks: Vec<MessageChunk> = model.stream("go").try_collect().await.unwrap();
            let remove_message_id = |chunk: &MessageChunk| match chunk.delta().clone() {
                Delta::Done(reply) => Delta::Done(reply.with_id("")),
                delta => delta,
            };
            chunks.iter().map(remove_message_id).collect::<Vec<_>>()
        };
        for seed in 0..20 {
            let blocks = generate_reply(&mut Rng::with_seed(seed));
            let get_text =
                |block: &MockBlock| if let MockBlock::Text(text) = block { text.clone() } else { String::new() };
            let expected_text: String = blocks.iter().map(get_text).collect();
            let response = MockResponse::reply(blocks);

            let deltas = decode(response.clone()).await;

            assert!(matches!(deltas.last(), Some(Delta::Done(reply)) if reply.text() == expected_text), "{deltas:?}");
            assert_eq!(decode(response.with_random_chunks(seed)).await, deltas, "{target:?}, seed {seed}");
        }
    }
}

/// Runs one thread for each of `seeds`, and returns the requests. Each thread starts with a random history. It may
/// switch models and options, and lose a message, between turns.
pub(super) async fn run_random_threads(seeds: impl Iterator<Item = u64>) -> Vec<RecordedRequest> {
    let server = MockServer::start([]).await;
    let models = ALL_TARGETS.map(|target| create_model(&server, target));
    let schemas = list_schemas();
    let mut failures = Vec::new();
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        let mut history = vec![Message::user("go")];
        for _ in 0..rng.usize(..6) {
            history.insert(rng.usize(..=history.len()), generate_message(rng));
        }
        let mut model_index = rng.usize(..models.len());
        for _ in 0..4 {
            if rng.bool() {
                model_index = rng.usize(..models.len());
            }
            let model = models[model_index].clone();
            let model = if rng.u8(..4) == 0 { model.strict_tools() } else { model };
            server.set_responses([MockResponse::reply(generate_reply(rng))]);
            match model.invoke(generate_request(rng, &history, &schemas)).await {
                Ok(reply) => extend_history(rng, &mut history, &reply),
                Err(error) => failures.push(format!("seed {seed}, {:?}: {error}", ALL_TARGETS[model_index])),
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    server.requests()
}

fn extend_history(rng: &mut Rng, history: &mut Vec<Message>, reply: &Message) {
    history.push(round_trip_checkpoint(reply));
    let mut results: Vec<_> = reply.tool_calls().iter().map(|call| generate_result(rng, &call.id)).collect();
    rng.shuffle(&mut results);
    history.extend(results);
    match rng.u8(..4) {
        0 => history.push(generate_message(rng)),
        1 => drop(history.remove(rng.usize(..history.len()))),
        _ => return,
    }
    // A history with no content at all is an error.
    if history.iter().all(|message| message.text() != "go") {
        history.push(Message::user("go"));
    }
}

fn pick<T: Clone>(rng: &mut Rng, candidates: &[T]) -> T {
    candidates[rng.usize(..candidates.len())].clone()
}

fn generate_message(rng: &mut Rng) -> Message {
    let content = generate_content(rng);
    match rng.u8(..5) {
        0 => Message::system(content),
        1 => Message::user(content).with_name(pick(rng, &["ann", "Ann Lee", ""])),
        2 => {
            let id = pick(rng, &CALL_IDS);
            generate_result(rng, id)
        }
        _ => {
            let generate_call = |rng: &mut Rng| {
                let arguments = pick(rng, &["{}", r#"{"x":1}"#, "[1]", "null", r#"{"x": oops"#]);
                ToolCall::raw(pick(rng, &TOOL_NAMES), arguments).with_id(pick(rng, &CALL_IDS))
            };
            let calls: Vec<_> = (0..rng.usize(..3)).map(|_| generate_call(rng)).collect();
            let format = pick(rng, &["thinking", "reasoning_content", "encrypted_content", "a_future_format"]);
            let reasoning = rng.bool().then(|| Reasoning::new("hm").with_format(format, None));
            Message::assistant(content).with_tool_calls(calls).with_reasoning(reasoning)
        }
    }
}

fn generate_result(rng: &mut Rng, call_id: &str) -> Message {
    let content = generate_content(rng);
    if rng.bool() { Message::tool(call_id, content) } else { Message::tool_error(call_id, content) }
}

fn generate_content(rng: &mut Rng) -> Content {
    let media = [
        build_png(),
        Media::base64("image/jpeg", PNG),
        Media::base64("image/png", "!"),
        Media::image_url("https://example.com/a.png"),
        Media::bytes("application/pdf", "%PDF-1.7"),
        Media::bytes("text/plain", "notes").with_name("notes.txt"),
        Media::bytes("audio/wav", "RIFF0000WAVE"),
        Media::bytes("application/zip", "PK"),
    ];
    let generate_part =
        |rng: &mut Rng| if rng.u8(..4) == 0 { pick(rng, &media).into() } else { pick(rng, &TEXTS).into() };
    (0..rng.usize(..3)).map(|_| generate_part(rng)).collect::<Vec<Part>>().into()
}

fn generate_reply(rng: &mut Rng) -> Vec<MockBlock> {
    let generate_block = |rng: &mut Rng, index: usize| match rng.u8(..7) {
        0 | 1 => MockBlock::text(pick(rng, &TEXTS[3..])),
        2 | 3 => MockBlock::reasoning(pick(rng, &TEXTS)),
        4 => MockBlock::HostedTool,
        _ => MockBlock::call(&format!("call_{index}"), pick(rng, &TOOL_NAMES), json!({"x": pick(rng, &TEXTS)})),
    };
    (0..rng.usize(..5)).map(|index| generate_block(rng, index)).collect()
}

fn generate_request(rng: &mut Rng, history: &[Message], schemas: &[ResponseSchema]) -> ChatRequest {
    use ReasoningEffort::{High, Low, Medium};
    let pick_schema = |rng: &mut Rng| if rng.bool() { pick(rng, schemas).schema } else { generate_schema(rng, 3) };
    let tool_names = &TOOL_NAMES[..rng.usize(..3)];
    let tools: Vec<_> =
        tool_names.iter().map(|name| ToolSpec::new(*name, pick(rng, &TEXTS), pick_schema(rng))).collect();
    let mut request = ChatRequest::new(history).tools(tools);
    if !tool_names.is_empty() {
        let choices = [ToolChoice::Auto, ToolChoice::None, ToolChoice::Required, ToolChoice::Tool("add".into())];
        request.tool_choice = pick(rng, &choices);
    }
    if rng.u8(..3) == 0 {
        request = request.response_schema(ResponseSchema::new("Page<T>", pick_schema(rng)).without_validation());
    }
    request.system = rng.bool().then(|| pick(rng, &TEXTS).into());
    request.temperature = pick(rng, &[None, Some(0.0), Some(1.0)]);
    request.top_p = pick(rng, &[None, Some(0.5)]);
    request.max_tokens = pick(rng, &[None, Some(1), Some(1024), Some(8000)]);
    request.stop = pick(rng, &[vec![], vec!["END".to_owned()]]);
    request.reasoning_effort = pick(rng, &[None, Some(ReasoningEffort::None), Some(Low), Some(Medium), Some(High)]);
    request
}

fn generate_schema(rng: &mut Rng, depth: u8) -> Value {
    let generate_child = |rng: &mut Rng| generate_schema(rng, depth - 1);
    match rng.u8(..if depth == 0 { 6 } else { 13 }) {
        0 => json!({"type": "integer", "format": "uint32", "minimum": 0}),
        1 => json!({"type": ["string", "null"], "maxLength": 9, "format": pick(rng, &["uuid", "uri", "phone"])}),
        2 => json!({"const": "a", "description": "A constant."}),
        3 => json!({"type": "string", "enum": ["a", "b"], "default": "a"}),
        4 => json!({}),
        5 => json!({"type": "array"}),
        6 => json!({"type": "array", "items": generate_child(rng), "uniqueItems": true, "minItems": 2}),
        7 => json!({"type": "array", "prefixItems": [generate_child(rng), generate_child(rng)]}),
        8 => json!({pick(rng, &["oneOf", "anyOf", "allOf"]): [generate_child(rng), generate_child(rng)]}),
        9 => json!({"type": "object", "additionalProperties": generate_child(rng)}),
        _ => {
            let names = ["a", "type", "items"];
            let properties: Map<_, _> = names.iter().map(|name| ((*name).to_owned(), generate_child(rng))).collect();
            json!({"type": "object", "properties": properties, "required": names[..rng.usize(..=names.len())]})
        }
    }
}
