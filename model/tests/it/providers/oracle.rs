//! Compares the mock and the codecs with the providers' official Python SDKs.

use serde_json::{Value, json};
use superstep_model::{ChatModel, ChatRequest, Protocol, import_messages};

use super::{
    finish_reasons::list_finish_reasons,
    mock::{GEMINI_SIGNATURE, MockBlock, MockResponse, MockServer},
    random_threads::run_random_threads,
    support::{PROTOCOL_TARGETS, Target, build_add_tool, build_follow_up_request, create_model},
};
use crate::support::run_oracle;

/// Returns the name of `protocol` in the oracle's input, which is also the name of the mock's `Api` variant.
fn get_api_name(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Responses => "Responses",
        Protocol::ChatCompletions => "ChatCompletions",
        Protocol::AnthropicMessages => "Messages",
        _ => "Gemini",
    }
}

fn describe_target(server: &MockServer, (name, protocol): Target) -> Value {
    json!({"api": get_api_name(protocol), "url": server.url, "model": name.split(':').nth(1)})
}

/// Each SDK calls a tool, resends its own copy of the reply, and requests structured output.
#[tokio::test]
#[ignore = "installs Python packages"]
async fn mock_accepts_the_sdks_and_they_decode_the_same_reply() {
    let response = MockResponse::reply([
        MockBlock::reasoning("I should add 🦉"),
        MockBlock::HostedTool,
        MockBlock::text("Adding 你好."),
        MockBlock::call("a", "add", json!({"x": 1})),
        MockBlock::call("b", "add", json!({})),
    ]);
    let server = MockServer::start([]).await;
    let mut conversations = Vec::new();
    let mut expected_summaries = Vec::new();
    let mut sdk_responses = Vec::new();
    for target in PROTOCOL_TARGETS {
        server.set_responses([response.clone()]);
        let reply =
            create_model(&server, target).invoke(ChatRequest::new("go").tools([build_add_tool()])).await.unwrap();
        let calls = reply.tool_calls().iter().map(|call| json!([call.id, call.name, call.parse::<Value>().unwrap()]));
        let usage = reply.usage().unwrap();
        expected_summaries.push(json!({
            "text": reply.text(),
            "reasoning": reply.reasoning().iter().map(|reasoning| &*reasoning.text).collect::<String>(),
            "calls": calls.collect::<Value>(),
            "usage": [usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens],
            "stars": 5,
        }));
        conversations.push(describe_target(&server, target));
        sdk_responses.extend([response.clone().with_random_chunks(1), MockResponse::text(r#"{"stars":5}"#)]);
    }
    server.set_responses(sdk_responses);

    let summaries = run_oracle("run_conversations.py", conversations.into()).await;

    assert_eq!(summaries, Value::from(expected_summaries));
}

#[tokio::test]
#[ignore = "installs Python packages"]
async fn requests_and_finish_reasons_match_the_types_of_the_sdks() {
    let recorded_requests = run_random_threads(0..100).await;
    let mut requests: Vec<_> = recorded_requests
        .iter()
        .map(|request| json!({"api": format!("{:?}", request.get_api().unwrap()), "body": request.body}))
        .collect();
    // One invalid request for each API shows that the validation can fail.
    for (_, protocol) in PROTOCOL_TARGETS {
        let mut invalid = requests.iter().find(|request| request["api"] == get_api_name(protocol)).unwrap().clone();
        let body = invalid["body"].as_object_mut().unwrap();
        let field = ["messages", "input", "contents"].into_iter().find(|field| body.contains_key(*field)).unwrap();
        body[field][0]["typo"] = true.into();
        requests.push(invalid);
    }

    let output = run_oracle("validate_requests.py", requests.into()).await;

    let (errors, control_errors) = output["errors"].as_array().unwrap().split_at(recorded_requests.len());
    let errors: Vec<_> = errors.iter().filter_map(Value::as_str).collect();
    assert!(errors.is_empty(), "{errors:#?}");
    assert!(control_errors.iter().all(|error| error.to_string().contains("typo")), "{control_errors:#?}");
    for (_, protocol) in PROTOCOL_TARGETS {
        let reasons = list_finish_reasons(protocol);
        let lists = [reasons.successful, reasons.token_limit, reasons.other];
        let mut names: Vec<_> = lists.iter().flat_map(|list| list.split(' ')).collect();
        names.sort_unstable();
        assert_eq!(output["finish_reasons"][get_api_name(protocol)], json!(names));
    }
}

/// The mock verifies each signature, so it accepts the follow-up request only if the import kept it intact.
#[tokio::test]
#[ignore = "installs Python packages"]
async fn reply_that_langchain_saved_is_imported_and_resent_with_its_signature() {
    let blocks = [MockBlock::reasoning("hm"), MockBlock::text("Adding."), MockBlock::call("a", "add", json!({"x": 1}))];
    let server = MockServer::start(vec![MockResponse::reply(blocks); 2 * PROTOCOL_TARGETS.len()]).await;
    let input = PROTOCOL_TARGETS.into_iter().map(|target| describe_target(&server, target)).collect();

    let mut saved_replies = run_oracle("run_langchain.py", input).await;

    for (index, target) in PROTOCOL_TARGETS.into_iter().enumerate() {
        let saved = saved_replies[index].take();
        let replies = import_messages(saved.clone()).unwrap();
        assert_eq!(replies.len(), 2);
        for reply in replies {
            let [call] = reply.tool_calls() else { panic!("{saved}") };
            assert_eq!((reply.text(), call.parse::<Value>().unwrap()), ("Adding.", json!({"x": 1})), "{saved}");
            assert_eq!(reply.usage().map(|usage| (usage.output_tokens, usage.cached_tokens > 0)), Some((5, true)));

            server.set_responses([MockResponse::text("3")]);
            create_model(&server, target).invoke(build_follow_up_request(&reply)).await.unwrap();
            let expected_text = match target.1 {
                Protocol::Responses => r#""encrypted_content":"encrypted_"#,
                Protocol::AnthropicMessages => r#""signature":"#,
                Protocol::Gemini => GEMINI_SIGNATURE,
                _ => "Adding.",
            };
            assert!(server.last_request().body.to_string().contains(expected_text), "{saved}");
        }
    }
}
