//! Any stored conversation can be sent to any provider.

use serde_json::json;
use superstep_model::{ChatModel, ChatRequest, Media, Message, Part, ToolCall};

use super::{
    mock::{MockBlock, MockResponse, MockServer},
    support::{ALL_TARGETS, PNG, build_add_tool, build_png, create_model, get_conversation},
};
use crate::support::round_trip_checkpoint;

fn build_call_message(id: &str, name: &str) -> Message {
    ToolCall::raw(name, "{}").with_id(id).into()
}

/// Asserts that every model accepts `history`, and that each request is deterministic and contains `expected_texts`.
async fn assert_accepted(history: &[Message], expected_texts: &[&str]) {
    let server = MockServer::start([]).await;
    for target in ALL_TARGETS {
        let model = create_model(&server, target);
        let mut bodies = Vec::new();
        for _ in 0..2 {
            server.set_responses([MockResponse::text("ok")]);
            let result = model.invoke(ChatRequest::new(history).tools([build_add_tool()])).await;
            result.unwrap_or_else(|error| panic!("{target:?}: {error}\n{}", server.last_request().body));
            bodies.push(server.last_request().body.to_string());
        }
        assert_eq!(bodies[0], bodies[1], "{target:?}");
        for text in expected_texts {
            assert!(bodies[0].contains(text), "{target:?}: expected `{text}` in {}", bodies[0]);
        }
    }
}

#[tokio::test]
async fn invalid_tool_names_and_ids_are_replaced() {
    let long_text = "x".repeat(100);
    for (id, name) in [("a", "orders.lookup"), ("functions.add:0", ""), (&long_text, &long_text), ("é", "查询")] {
        let history = [Message::user("go"), build_call_message(id, name), Message::tool(id, "shipped")];
        assert_accepted(&history, &["shipped"]).await;
    }
}

#[tokio::test]
async fn reused_call_id_keeps_both_results() {
    let build_round = |result| [build_call_message("call_0", "add"), Message::tool("call_0", result)];
    let history = [&[Message::user("go")][..], &build_round("first"), &build_round("second")].concat();
    assert_accepted(&history, &["first", "second"]).await;
}

#[tokio::test]
async fn result_without_a_call_is_retained_as_text() {
    assert_accepted(&[Message::tool("a", "in transit"), Message::user("When?")], &["in transit"]).await;
    assert_accepted(&[Message::from(("tool", "in transit"))], &["in transit"]).await;
}

#[tokio::test]
async fn call_without_an_adjacent_result_gets_one() {
    let call = build_call_message("a", "add");
    assert_accepted(&[Message::user("go"), call.clone(), Message::user("never mind")], &["never mind"]).await;
    assert_accepted(&[call, Message::user("hurry"), Message::tool("a", "late")], &["hurry", "late"]).await;
}

#[tokio::test]
async fn final_assistant_message_is_followed_by_the_same_user_turn_on_replay() {
    let server = MockServer::start([]).await;
    for target in ALL_TARGETS {
        let model = create_model(&server, target);
        server.set_responses(vec![MockResponse::text("Approved."); 2]);
        let mut history = vec![Message::user("Write a line."), Message::assistant("Owls hunt at night.")];

        history.extend([model.invoke(&history[..]).await.unwrap(), Message::user("Thanks.")]);
        let first_body = server.last_request().body;
        model.invoke(history).await.unwrap();

        let second_body = server.last_request().body;
        assert!(get_conversation(&second_body).starts_with(get_conversation(&first_body)), "{target:?}: {second_body}");
    }
}

#[tokio::test]
async fn each_request_of_a_thread_extends_the_previous_request() {
    let server = MockServer::start([]).await;
    for target in ALL_TARGETS {
        let model = create_model(&server, target);
        let mut request = ChatRequest::new("go").system("Be brief.").tools([build_add_tool()]);
        let mut previous_body = None;
        for round in 0..3 {
            let call = MockBlock::call("call_0", "add.v2", json!({"x": round}));
            server.set_responses([MockResponse::reply([MockBlock::reasoning("hm"), MockBlock::text("Adding."), call])]);
            let reply = round_trip_checkpoint(&model.invoke(&request).await.unwrap());
            request.messages.extend([reply.clone(), Message::tool(&reply.tool_calls()[0].id, "3")]);

            let body = server.last_request().body;
            if let Some(previous) = previous_body.replace(body.clone()) {
                assert!(get_conversation(&body).starts_with(get_conversation(&previous)), "{target:?}: {body}");
                for field in ["tools", "system", "instructions", "systemInstruction"] {
                    assert_eq!(body[field], previous[field], "{target:?}");
                }
            }
        }
    }
}

#[tokio::test]
async fn unusable_attachments_do_not_fail_the_request() {
    for media in [
        Media::base64("image/jpeg", PNG),
        Media::base64("image/*", PNG),
        Media::base64("image/png", "not Base64!"),
        Media::base64("image/png", ""),
        Media::bytes("image/png", "<html>Not found</html>"),
        Media::bytes("image/svg+xml", "<svg/>"),
        Media::bytes("application/zip", "PK"),
        Media::bytes("application/pdf", "not a PDF"),
        Media::url("application/pdf", "https://example.com/a.pdf"),
        Media::image_url("file:///tmp/a.png"),
    ] {
        let content = [Part::from("attached"), media.into()];
        let history = [Message::user(content.clone()), build_call_message("a", "add"), Message::tool("a", content)];
        assert_accepted(&history, &["attached"]).await;
    }
}

#[tokio::test]
async fn image_is_sent_unless_the_model_accepts_only_text() {
    let history = [Message::user("go"), build_call_message("a", "add"), Message::tool("a", build_png())];
    let server = MockServer::start([]).await;
    for target in ALL_TARGETS {
        let model = create_model(&server, target);
        let text_model = model.clone().override_capabilities(|capabilities| capabilities.accepts_images = false);
        for model in [model, text_model] {
            server.set_responses([MockResponse::text("ok")]);
            model.invoke(&history[..]).await.unwrap();
            let has_image = server.last_request().body.to_string().contains(PNG);
            assert_eq!(has_image, model.capabilities().accepts_images, "{target:?}");
        }
    }
    assert!(!server.model("deepseek-v4-pro").capabilities().accepts_images);
}
