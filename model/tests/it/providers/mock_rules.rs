//! The mock rejects invalid requests. Each case changes a valid request, so that it breaks one rule.

use std::time::Duration;

use serde_json::{Value, json};
use superstep_model::{ChatModel, http};

use super::{
    mock::{MockBlock, MockResponse, MockServer},
    support::PNG,
};

/// Asserts that the mock accepts `valid_body`, and rejects it with the expected text after each change. A change is an
/// object whose fields replace those of the body.
async fn assert_rejections(path: &str, valid_body: Value, cases: &[(Value, &str)]) {
    let server = MockServer::start([MockResponse::status(200, "")]).await;
    let url = format!("{}/{path}", server.url);
    let client = http::client(&url.parse().unwrap(), Duration::from_secs(60)).unwrap();
    let post = async |body: &Value| {
        client.post(&url).header("anthropic-version", "2023-06-01").json(body).send().await.unwrap().status()
    };
    assert_eq!(post(&valid_body).await, 200);
    for (change, expected_text) in cases.iter().chain([&(json!({"typo": 1}), "unknown field `typo`")]) {
        let mut body = valid_body.clone();
        body.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_eq!(post(&body).await, 400);
        let rejections = server.take_rejections();
        assert!(rejections.concat().contains(expected_text), "{change}: {rejections:?}");
    }
}

fn build_object_schema(property: Value) -> Value {
    json!({"type": "object", "properties": {"x": property}, "required": ["x"], "additionalProperties": false})
}

#[tokio::test]
async fn chat_completions_rules_are_enforced() {
    let build_round = |name: &str| {
        let call = json!({"id": "a", "type": "function", "function": {"name": name, "arguments": "{}"}});
        [
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": "a", "content": ""}),
        ]
    };
    let build_tools = |schema: Value| json!([{"type": "function", "function": {"name": "f", "parameters": schema}}]);
    let build_format =
        |schema: Value| json!({"type": "json_schema", "json_schema": {"name": "s", "strict": true, "schema": schema}});
    let [call, result] = build_round("f");
    let valid_format = build_format(build_object_schema(json!({"type": "null"})));
    let tools = build_tools(json!({"type": "object"}));
    let image = json!({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}});
    let optional = json!({"type": "object", "properties": {"x": {"type": "null"}}, "additionalProperties": false});
    let cases = [
        (json!({"messages": [call]}), "have no result"),
        (json!({"messages": [result]}), "no preceding tool call"),
        (json!({"messages": build_round("a.b")}), "must match"),
        (json!({"tools": build_tools(json!({"type": "object", "oneOf": []}))}), "at the top level"),
        (json!({"tools": build_tools(build_object_schema(json!({"type": "array"})))}), "missing items"),
        (json!({"response_format": build_format(json!({"type": "object"}))}), "must be false"),
        (json!({"response_format": build_format(optional)}), "every property"),
        (json!({"response_format": build_format(build_object_schema(json!({"oneOf": []})))}), "`oneOf`"),
        (json!({"model": "gpt-6-sol", "tools": tools}), "Function tools with reasoning_effort"),
        (json!({"model": "gpt-6-astra", "reasoning_effort": "none"}), "the effort `none`"),
        (json!({"model": "gpt-5", "temperature": 0}), "`temperature`"),
        (json!({"model": "gemini-4-argon"}), "missing a thought_signature"),
        (json!({"model": "deepseek-chat"}), "Model Not Exist"),
        (json!({"model": "deepseek-flash"}), "`reasoning_content`"),
        (json!({"model": "deepseek-flash", "tools": tools, "tool_choice": "required"}), "this tool_choice"),
        (json!({"model": "deepseek-flash", "response_format": valid_format}), "unavailable"),
        (json!({"model": "deepseek-v4-pro", "messages": [{"role": "user", "content": [image]}]}), "image input"),
    ];
    let valid_body = json!({"model": "gpt-4.1", "stream": true, "messages": [call, result]});
    assert_rejections("chat/completions", valid_body, &cases).await;
}

#[tokio::test]
async fn responses_rules_are_enforced() {
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let foreign_reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"});
    let cases = [
        (json!({"input": [reasoning]}), "not persisted"),
        (json!({"input": [foreign_reasoning]}), "could not be verified"),
        (json!({"input": [{"type": "function_call_output", "call_id": "a", "output": ""}]}), "no preceding tool call"),
        (json!({"input": [{"type": "function_call", "call_id": "a", "name": "f", "arguments": ""}]}), "have no result"),
        (json!({"reasoning": {"effort": "none"}}), "the effort `none`"),
        (json!({"top_p": 0.5}), "`top_p`"),
    ];
    let valid_body = json!({"model": "gpt-6-astra", "stream": true, "input": [{"role": "user", "content": "hi"}]});
    assert_rejections("responses", valid_body, &cases).await;
}

#[tokio::test]
async fn embedding_rules_are_enforced() {
    let cases = [
        (json!({"input": [""]}), "empty string"),
        (json!({"input": ["word".repeat(8193)]}), "8192 tokens"),
        (json!({"input": vec!["word".repeat(8000); 38]}), "max 300000"),
    ];
    assert_rejections("embeddings", json!({"model": "m", "input": ["a"]}), &cases).await;
}

#[tokio::test]
async fn anthropic_rules_are_enforced() {
    let user = json!({"role": "user", "content": "hi"});
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]});
    let result = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]});
    let forged = json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "x"}]});
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": PNG}});
    let build_output = |property| json!({"format": {"type": "json_schema", "schema": build_object_schema(property)}});
    let tools = json!([{"name": "f", "input_schema": {"type": "object"}}]);
    let binding = json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
    let cases = [
        (json!({"max_tokens": null}), "`max_tokens`"),
        (json!({"messages": [{"role": "user", "content": " "}]}), "non-whitespace"),
        (json!({"messages": [user, {"role": "assistant", "content": "Hello"}]}), "prefill"),
        (json!({"messages": [user, call, user]}), "have no result"),
        (json!({"messages": [user, call, result, call, result]}), "must be unique"),
        (json!({"messages": [user, forged, user]}), "Invalid `signature`"),
        (json!({"messages": [{"role": "user", "content": [image]}]}), "does not match the media type"),
        (json!({"tools": tools, "tool_choice": {"type": "any"}}), "forced `tool_choice`"),
        (json!({"output_config": build_output(json!({"type": "integer", "minimum": 0}))}), "`minimum`"),
        (json!({"output_config": build_output(json!({"$ref": "#"}))}), "recursive"),
        (json!({"temperature": 1}), "sampling parameters"),
        (json!({"thinking": {"type": "disabled"}}), "thinking type"),
        (json!({"thinking": binding}), "`block_binding`"),
        (
            json!({"model": "claude-haiku-4-5", "thinking": {"type": "enabled", "budget_tokens": 2000}}),
            "`budget_tokens`",
        ),
    ];
    let valid_body =
        json!({"model": "claude-opus-5-5", "stream": true, "max_tokens": 2000, "messages": [user, call, result]});
    assert_rejections("messages", valid_body, &cases).await;
}

#[tokio::test]
async fn anthropic_signature_is_bound_to_its_index_and_prefix() {
    let server = MockServer::start([MockResponse::reply([MockBlock::reasoning("hm")])]).await;
    let reply = server.model("claude-opus-5-5").invoke("hi").await.unwrap();
    let thinking = json!({"type": "thinking", "thinking": "hm", "signature": reply.reasoning()[0].signature});
    let text = json!({"type": "text", "text": "Hello"});
    let user = json!({"role": "user", "content": "hi"});
    let build_messages = |blocks: [&Value; 2]| json!([user, {"role": "assistant", "content": blocks}, user]);
    let cases = [
        (json!({"messages": build_messages([&text, &thinking])}), "cannot be modified"),
        (json!({"system": "Be brief."}), "bound to a different conversation"),
    ];
    let messages = build_messages([&thinking, &text]);
    let valid_body = json!({"model": "claude-opus-5-5", "stream": true, "max_tokens": 9, "messages": messages});
    assert_rejections("messages", valid_body, &cases).await;
}

#[tokio::test]
async fn gemini_rules_are_enforced() {
    let user = json!({"role": "user", "parts": [{"text": "hi"}]});
    let unsigned_call = json!({"role": "model", "parts": [{"functionCall": {"name": "f"}}]});
    let result = json!({"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {}}}]});
    let build_thinking = |config: Value| json!({"generationConfig": {"thinkingConfig": config}});
    let output = json!({"responseMimeType": "application/json", "responseJsonSchema": {"const": "a"}});
    let cases = [
        (json!({"contents": [user, unsigned_call, result]}), "missing a thought_signature"),
        (json!({"contents": [result]}), "do not match the calls"),
        (json!({"contents": [user, {"role": "model", "parts": [{"text": "Hello"}]}]}), "ending with a model turn"),
        (build_thinking(json!({"thinkingLevel": "MINIMAL"})), "not supported for this model"),
        (build_thinking(json!({"thinkingLevel": "LOW", "thinkingBudget": 1})), "only one of"),
        (json!({"generationConfig": output}), "`const`"),
    ];
    assert_rejections("models/gemini-4-argon:streamGenerateContent?alt=sse", json!({"contents": [user]}), &cases).await;
}
