//! Validation of `configurable` against the struct that a graph declares with `config_schema`.

use std::{collections::BTreeMap, net::IpAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use superstep_core::{Graph, MemoryCheckpointer, START, StateGraph};

use crate::fixtures::{
    Log, append_line, build_inspecting_graph, collect_configurables, collect_violations, create_config_with, run_to_end,
};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Chat {
    user_id: String,
    #[serde(default = "default_temperature")]
    #[schemars(range(min = 0, max = 2))]
    temperature: f64,
    #[serde(default, rename = "maxTokens", alias = "max_tokens", alias = "limit")]
    #[schemars(range(max = 100))]
    max_tokens: u32,
    #[serde(default)]
    search: Option<Search>,
    tone: Option<Tone>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Search {
    #[serde(default)]
    #[schemars(range(max = 10))]
    depth: u8,
    #[serde(default)]
    sources: Vec<Source>,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Source {
    host: IpAddr,
    weight: Option<u8>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tone {
    /// A doc comment on a variant makes `schemars` generate a `oneOf`.
    Dry,
    Warm,
}

fn default_temperature() -> f64 {
    0.5
}

/// Builds a graph with the schema `T`, whose node logs its settings as JSON.
fn build_graph<T: JsonSchema + Serialize + DeserializeOwned + Send + Sync + 'static>() -> Graph<Log> {
    let graph = StateGraph::<Log>::new().node("read", |_, rt| async move { append_line(json!(rt.settings::<T>()?)) });
    graph.edge(START, "read").config_schema::<T>().compile().unwrap()
}

async fn collect_chat_violations(values: Value) -> Vec<String> {
    collect_violations(&build_graph::<Chat>(), create_config_with(values)).await
}

#[tokio::test]
async fn schema_defaults_appear_in_the_settings_and_in_the_config() {
    let settings = json!({"user_id": "u", "temperature": 0.5, "maxTokens": 0, "search": null, "tone": null});
    assert_eq!(
        collect_configurables(&build_graph::<Chat>(), json!({"user_id": "u", "thread_id": "t"})).await,
        json!([settings])
    );

    let graph = build_inspecting_graph().config_schema::<Chat>().compile().unwrap();
    let expected = json!([{"user_id": "u", "temperature": 0.5, "maxTokens": 0}]);
    assert_eq!(collect_configurables(&graph, json!({"user_id": "u"})).await, expected);
}

#[tokio::test]
async fn every_violation_is_reported_with_its_path_and_nothing_is_stored() {
    let graph =
        build_inspecting_graph().config_schema::<Chat>().checkpointer(MemoryCheckpointer::new()).compile().unwrap();
    let values = json!({"thread_id": "t", "temperature": 3, "search": {"depth": 11, "sources": [{}]}, "tone": "rude"});

    assert_eq!(
        collect_violations(&graph, create_config_with(values)).await,
        [
            "/configurable/search/depth: value is greater than the maximum of 10",
            "/configurable/search/sources/0/host: it is required",
            "/configurable/temperature: value is greater than the maximum of 2",
            r#"/configurable/tone: value matches none of the variants ("warm", "dry")"#,
            "/configurable/user_id: it is required",
        ]
    );
    assert!(graph.get_state("t").await.unwrap().is_none());
}

#[tokio::test]
async fn misspelled_key_is_rejected_with_a_suggestion_even_if_it_has_a_default() {
    assert_eq!(
        collect_chat_violations(json!({"userId": "u", "temprature": 1})).await,
        [
            "/configurable/temprature: the graph declares no such key; did you mean `temperature`?",
            "/configurable/userId: the graph declares no such key; did you mean `user_id`?",
            "/configurable/user_id: it is required, but the call sets `userId` instead",
        ]
    );
}

#[tokio::test]
async fn misspelled_key_is_rejected_at_any_depth_except_in_a_map() {
    let search = json!({"dept": 1, "sources": [{"host": "::1", "wieght": 1}], "headers": {"any": {"thing": 1}}});
    assert_eq!(
        collect_chat_violations(json!({"user_id": "u", "search": search})).await,
        [
            "/configurable/search/dept: there is no such field; did you mean `depth`?",
            "/configurable/search/sources/0/wieght: there is no such field; did you mean `weight`?",
        ]
    );
}

#[tokio::test]
async fn alias_sets_its_field_and_is_validated_against_its_bounds() {
    for name in ["maxTokens", "max_tokens", "limit"] {
        assert_eq!(
            collect_configurables(&build_graph::<Chat>(), json!({"user_id": "u", name: 9})).await[0]["maxTokens"],
            9
        );
        let violations = collect_chat_violations(json!({"user_id": "u", name: 101})).await;
        assert_eq!(violations, ["/configurable/maxTokens: value is greater than the maximum of 100"]);
    }
    let violations = collect_chat_violations(json!({"user_id": "u", "limit": 1, "max_tokens": 2})).await;
    assert_eq!(violations, ["/configurable/maxTokens: the key and its alias are both set, to different values"]);
}

#[tokio::test]
async fn option_accepts_null_and_integer_accepts_an_integral_float() {
    let values = json!({"user_id": "u", "tone": null, "temperature": 1, "search": {"depth": 3.0}});
    let settings = collect_configurables(&build_graph::<Chat>(), values).await;
    assert_eq!(
        json!([settings[0]["tone"], settings[0]["temperature"], settings[0]["search"]["depth"]]),
        json!([null, 1.0, 3])
    );

    let violations = collect_chat_violations(json!({"user_id": "u", "search": 3})).await;
    assert_eq!(violations, [r#"/configurable/search: value is not of type "object""#]);
}

#[tokio::test]
async fn deserialization_error_includes_the_path() {
    let violations = collect_chat_violations(json!({"user_id": "u", "search": {"sources": [{"host": "here"}]}})).await;
    assert_eq!(violations, ["/configurable/search/sources/0/host: the field's type cannot hold this value"]);
}

#[tokio::test]
async fn flattened_structs_enums_and_maps_declare_their_keys() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(tag = "provider")]
    enum Provider {
        Hosted { region: String },
        Local(Source),
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Flat {
        #[serde(flatten)]
        provider: Provider,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Open {
        #[serde(flatten)]
        extra: BTreeMap<String, u8>,
    }

    let local = json!({"provider": "Local", "host": "::1", "weight": 1});
    assert_eq!(collect_configurables(&build_graph::<Flat>(), local.clone()).await, json!([local]));
    let hosted = create_config_with(json!({"provider": "Hosted", "region": "", "x": 1}));
    assert!(
        collect_violations(&build_graph::<Flat>(), hosted).await[0]
            .starts_with("/configurable/x: the graph declares no such key")
    );
    assert_eq!(collect_configurables(&build_graph::<Open>(), json!({"any": 1})).await, json!([{"any": 1}]));
}

#[tokio::test]
async fn newtype_that_denies_unknown_fields_can_declare_the_thread_id() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Strict {
        #[serde(rename = "thread_id")]
        thread: String,
        user_id: u8,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Wrapper(Strict);

    let settings = collect_configurables(&build_graph::<Wrapper>(), json!({"thread_id": 7, "userId": 1})).await;
    assert_eq!(settings, json!([{"thread_id": "7", "userId": 1}]));
}

#[tokio::test]
async fn schema_must_be_a_struct_and_match_the_requested_settings_type() {
    let error = build_inspecting_graph().config_schema::<Vec<u8>>().compile().unwrap_err();
    assert!(error.to_string().contains("is not a struct with named fields"), "{error}");

    let graph =
        StateGraph::<Log>::new().node("read", |_, rt| async move { append_line(&rt.settings::<Chat>()?.user_id) });
    let error = run_to_end(&graph.edge(START, "read").compile().unwrap(), ()).await.unwrap_err();
    assert!(error.to_string().contains("add `.config_schema::<"), "{error}");
}
