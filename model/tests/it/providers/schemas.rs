//! Any `schemars` type works as tool arguments and as structured output on every provider.

#![expect(dead_code, reason = "the types exist only for their schemas")]

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde_json::{Value, json};
use superstep_model::{ChatModel, ChatRequest, ModelErrorKind, ResponseSchema, ToolSpec};

use super::{
    mock::{MockBlock, MockResponse, MockServer},
    support::{ALL_TARGETS, PROTOCOL_TARGETS, build_add_tool, create_model},
};

#[derive(JsonSchema)]
struct Bounded {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
    #[schemars(length(min = 1, max = 9))]
    title: Option<String>,
}

#[derive(JsonSchema)]
enum Priority {
    /// Can wait.
    Low,
    /// Cannot wait.
    High,
}

#[derive(JsonSchema)]
#[serde(tag = "kind")]
enum Shape {
    Circle { radius: f32 },
    Point,
}

#[derive(JsonSchema)]
struct Ticket {
    /// A reference with a description.
    priority: Priority,
    #[serde(flatten)]
    shape: Shape,
}

#[derive(JsonSchema)]
struct Containers {
    pair: (u32, String),
    set: BTreeSet<char>,
    map: BTreeMap<u16, bool>,
    anything: Vec<Value>,
    #[serde(default)]
    fixed: [i8; 2],
}

#[derive(JsonSchema)]
struct Tree {
    children: Vec<Tree>,
    parent: Option<Box<Tree>>,
}

/// Property names that are also keywords of JSON Schema.
#[derive(JsonSchema)]
struct Keywords {
    r#const: String,
    minimum: u64,
    properties: Option<Priority>,
}

pub(super) fn list_schemas() -> Vec<ResponseSchema> {
    vec![
        ResponseSchema::of::<Bounded>(),
        ResponseSchema::of::<Priority>(),
        ResponseSchema::of::<Shape>(),
        ResponseSchema::of::<Ticket>(),
        ResponseSchema::of::<Containers>(),
        ResponseSchema::of::<Tree>(),
        ResponseSchema::of::<Keywords>(),
        ResponseSchema::of::<Vec<Tree>>(),
        ResponseSchema::of::<Option<Bounded>>(),
        ResponseSchema::of::<Result<Bounded, String>>(),
        ResponseSchema::of::<BTreeMap<String, Shape>>(),
        ResponseSchema::of::<Value>(),
    ]
}

#[tokio::test]
async fn every_schema_is_accepted_for_tools_and_output() {
    let server = MockServer::start([]).await;
    let mut failures = Vec::new();
    for target in ALL_TARGETS {
        let model = create_model(&server, target);
        let strict_model = model.clone().strict_tools();
        for schema in list_schemas() {
            let tool_request = ChatRequest::new("go").tools([ToolSpec::new("f", "", schema.schema.clone())]);
            let output_request = ChatRequest::new("go").response_schema(schema.clone().without_validation());
            let combined_request = output_request.clone().tools([build_add_tool()]);
            for (model, request) in [
                (&model, &tool_request),
                (&strict_model, &tool_request),
                (&model, &output_request),
                (&model, &combined_request),
            ] {
                server.set_responses([MockResponse::text("{}")]);
                if let Err(error) = model.invoke(request).await {
                    failures.push(format!("{target:?} {}: {error}", schema.name));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[tokio::test]
async fn reply_is_validated_against_the_original_schema() {
    let server = MockServer::start([]).await;
    for target in PROTOCOL_TARGETS {
        let model = create_model(&server, target);
        let request = ChatRequest::new("go").response_schema(ResponseSchema::of::<Bounded>());
        server.set_responses([r#"{"stars":5,"title":null}"#, r#"{"stars":6,"title":null}"#].map(MockResponse::text));

        model.invoke(&request).await.unwrap();
        let error = model.invoke(&request).await.unwrap_err();

        assert_eq!(error.kind(), ModelErrorKind::InvalidOutput, "{target:?}: {error}");
        assert!(error.to_string().contains("stars"), "{error}");
    }
}

#[tokio::test]
async fn bounds_that_anthropic_rejects_are_moved_to_the_description() {
    let server = MockServer::start([MockResponse::text(r#"{"stars":5}"#)]).await;
    let request = ChatRequest::new("go").response_schema(ResponseSchema::of::<Bounded>());
    server.model("claude-opus-5-5").invoke(request).await.unwrap();
    let stars = &server.last_request().body["output_config"]["format"]["schema"]["properties"]["stars"];
    assert!(stars["description"].as_str().unwrap().contains(r#""maximum":5"#), "{stars}");
}

#[tokio::test]
async fn openai_schema_is_strict_where_possible() {
    let server = MockServer::start(vec![MockResponse::text("{}"); 3]).await;
    let model = server.model("gpt-4.1");
    for (schema, is_strict) in [(ResponseSchema::of::<Keywords>(), true), (ResponseSchema::of::<Containers>(), false)] {
        model.invoke(ChatRequest::new("go").response_schema(schema.without_validation())).await.unwrap();
        assert_eq!(server.last_request().body["response_format"]["json_schema"]["strict"] == true, is_strict);
    }
    let tool = ToolSpec::new("f", "", ResponseSchema::of::<Keywords>().schema);
    model.strict_tools().invoke(ChatRequest::new("go").tools([tool])).await.unwrap();
    assert_eq!(server.last_request().body["tools"][0]["function"]["strict"], true);
}

#[tokio::test]
async fn output_that_needs_a_tool_is_returned_as_text() {
    let tree = json!({"children": [], "parent": null});
    for (name, tools) in [("claude-opus-5-5", vec![]), ("gemini-2.5-flash", vec![build_add_tool()])] {
        let server =
            MockServer::start([MockResponse::reply([MockBlock::call("a", "final_answer", tree.clone())])]).await;
        let request = ChatRequest::new("go").tools(tools).response_schema(ResponseSchema::of::<Tree>());

        let reply = server.model(name).invoke(request).await.unwrap();

        assert_eq!((serde_json::from_str(reply.text()).ok(), reply.tool_calls().len()), (Some(tree.clone()), 0));
    }
}

#[tokio::test]
async fn output_that_is_not_an_object_is_unwrapped() {
    let server = MockServer::start([MockResponse::text(r#"{"value":[1,2]}"#)]).await;
    let request = ChatRequest::new("go").response_schema(ResponseSchema::of::<Vec<u8>>());
    assert_eq!(server.model("gpt-4.1").invoke(request).await.unwrap().text(), "[1,2]");
}
