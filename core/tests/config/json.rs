//! Deserializing a `RunnableConfig` from the JSON forms that LangGraph accepts.

use serde_json::{Value, json};
use superstep_core::RunnableConfig;

fn parse_config(json: Value) -> Result<RunnableConfig, String> {
    serde_json::from_value(json).map_err(|error| error.to_string())
}

#[test]
fn python_and_javascript_key_names_are_equivalent() {
    let id = "0b9d2f0e-6c1a-4b53-9d0e-3f6a1c2b7e11";
    let configurable = json!({"thread_id": "t", "checkpoint_ns": "", "model": "m"});
    let metadata = json!({"user": 1});
    let python = json!({
        "configurable": configurable, "tags": ["a"], "metadata": metadata, "callbacks": [],
        "recursion_limit": 7, "max_concurrency": 2, "run_name": "chat", "run_id": id,
    });
    let javascript = json!({
        "configurable": configurable, "tags": "a", "metadata": metadata, "callbacks": null,
        "recursionLimit": 7.0, "maxConcurrency": "2", "runName": "chat", "runId": id,
    });
    for config in [python, javascript].map(|json| parse_config(json).unwrap()) {
        assert_eq!(config.thread_id().unwrap().as_str(), "t");
        assert_eq!(json!(config.configurable()), json!({"model": "m"}));
        assert_eq!(json!([config.tags(), config.metadata()]), json!([["a"], metadata]));
        assert_eq!((config.recursion_limit(), config.max_concurrency()), (7, Some(2)));
        assert_eq!((config.run_name(), config.run_id()), (Some("chat"), id.parse().ok()));
    }
}

#[test]
fn null_is_treated_as_unset() {
    for json in [json!(null), json!({}), json!({"configurable": null, "tags": null, "recursion_limit": null})] {
        let config = parse_config(json).unwrap();
        assert_eq!((config.recursion_limit(), config.thread_id(), config.tags().len()), (25, None, 0));
    }
}

#[test]
fn empty_run_name_is_treated_as_unset() {
    assert_eq!(parse_config(json!({"run_name": ""})).unwrap().run_name(), None);
}

#[test]
fn numeric_thread_id_is_converted_to_a_decimal_string() {
    for (id, digits) in [(json!(42), "42"), (json!(42.0), "42"), (json!(u64::MAX), "18446744073709551615")] {
        assert_eq!(
            parse_config(json!({"configurable": {"thread_id": id}})).unwrap().thread_id().unwrap().as_str(),
            digits
        );
    }
}

#[test]
fn invalid_or_ambiguous_config_is_rejected_with_the_key_name() {
    let cases = [
        (json!({"configurables": {}}), "did you mean `configurable`?"),
        (json!({"model": "m"}), "custom keys belong in `configurable`"),
        (json!({"configurable": []}), "`configurable` is not valid"),
        (json!({"configurable": {"thread_id": 1.5}}), "`thread_id` is not valid"),
        (json!({"configurable": {"thread_id": 1e30}}), "`thread_id` is not valid"),
        (json!({"configurable": {"thread_id": "a"}, "thread_id": "b"}), "specifies a different value"),
        (json!({"recursion_limit": 5, "recursionLimit": 6}), "specifies a different value"),
        (json!({"recursion_limit": 0}), "the value must be at least 1"),
        (json!({"recursion_limit": -1}), "`recursion_limit` is not valid"),
        (json!({"recursion_limit": 2.5}), "`recursion_limit` is not valid"),
        (json!({"recursion_limit": "unlimited"}), "`recursion_limit` is not valid"),
        (json!({"max_concurrency": 0}), "the value must be at least 1"),
        (json!({"run_id": "run-1"}), "`run_id` is not valid"),
        (json!({"callbacks": ["tracer"]}), "with_callback"),
        (json!([]), "a config must be an object, but this value is a list"),
    ];
    for (json, expected) in cases {
        let error = parse_config(json).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
