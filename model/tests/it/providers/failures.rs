//! Error classification, retries and timeouts.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::json;
use superstep_core::{Phase, Runtime, StreamMode};
use superstep_model::{ChatModel, MessageEvent, Model, ModelErrorKind as Kind, Price, Usage, UsageMeter};
use tokio::net::{TcpListener, TcpSocket};

use super::mock::{MockResponse, MockServer};
use crate::support::{build_chat_graph, build_user_input, record_model_phases};

fn build_unavailable_response() -> MockResponse {
    MockResponse::status(503, "busy").header("retry-after", "0")
}

#[tokio::test]
async fn error_responses_are_classified_and_only_transient_ones_are_retried() {
    for (status, details, kind) in [
        (401, json!({"message": "Who are you?", "type": "invalid_request_error"}), Kind::Auth),
        (
            400,
            json!({"message": "No.", "status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}),
            Kind::Auth,
        ),
        (429, json!({"message": "Slow down."}), Kind::RateLimit),
        (429, json!({"message": "Pay up.", "code": "insufficient_quota"}), Kind::Quota),
        (429, json!({"message": "No credit.", "code": "credit_balance_exhausted"}), Kind::Quota),
        (429, json!({"message": "Capped.", "code": "project_spend_limit_exceeded"}), Kind::Quota),
        (429, json!({"message": "You have reached your API usage limits", "type": "rate_limit_error"}), Kind::Quota),
        (400, json!({"message": "You have reached your specified workspace API usage limits"}), Kind::Quota),
        (429, json!({"message": "Your prepayment credits are depleted.", "status": "RESOURCE_EXHAUSTED"}), Kind::Quota),
        (402, json!({"message": "Insufficient Balance"}), Kind::Quota),
        (400, json!({"message": "Too long.", "code": "context_length_exceeded"}), Kind::ContextOverflow),
        (
            400,
            json!({"message": "prompt is too long: 9 tokens > 8 maximum", "type": "invalid_request_error"}),
            Kind::ContextOverflow,
        ),
        (
            400,
            json!({"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}),
            Kind::ContextOverflow,
        ),
        (400, json!({"message": "Filtered.", "code": "content_filter"}), Kind::Refusal),
        (404, json!({"message": "No such model."}), Kind::InvalidRequest),
        (529, json!({"message": "Overloaded"}), Kind::Unavailable),
    ] {
        let response = MockResponse::status(status, json!({"error": details})).header("retry-after-ms", "1");
        let server = MockServer::start([response.clone(), response]).await;
        let error = server.model("m").max_retries(1).invoke("hi").await.unwrap_err();

        assert_eq!((error.kind(), error.status()), (kind, Some(status)), "{error}");
        assert!(error.to_string().contains(details["message"].as_str().unwrap()), "{error}");
        assert_eq!(server.requests().len(), if matches!(kind, Kind::RateLimit | Kind::Unavailable) { 2 } else { 1 });
    }
}

#[tokio::test]
async fn transient_failures_are_retried_by_default() {
    let server = MockServer::start([
        build_unavailable_response(),
        build_unavailable_response(),
        build_unavailable_response(),
        MockResponse::text("ok"),
    ])
    .await;
    assert_eq!(Model::named("m").base_url(&server.url).invoke("hi").await.unwrap().text(), "ok");
}

#[tokio::test]
async fn retry_waits_for_the_retry_after_delay() {
    let server =
        MockServer::start([MockResponse::status(429, "").header("retry-after", "2"), MockResponse::text("ok")]).await;
    let start = Instant::now();
    server.model("m").max_retries(1).invoke("hi").await.unwrap();
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn long_retry_delay_is_returned_to_the_caller() {
    for response in [
        MockResponse::status(429, "").header("retry-after", "3600"),
        MockResponse::status(429, "").header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"),
        MockResponse::status(429, json!({"error": {"details": [{"retryDelay": "3600s"}]}})),
    ] {
        let error = MockServer::start([response]).await.model("m").max_retries(3).invoke("hi").await.unwrap_err();
        assert!(error.kind() == Kind::RateLimit && error.retry_after() >= Some(Duration::from_secs(3600)), "{error:?}");
    }
}

#[tokio::test]
async fn incomplete_reply_is_retried_only_if_not_streamed() {
    let responses = || [MockResponse::deltas([json!({"content": "Hel"})]), MockResponse::text("Hello")];

    let invoke_server = MockServer::start(responses()).await;
    assert_eq!(invoke_server.model("m").max_retries(1).invoke("hi").await.unwrap().text(), "Hello");

    let stream_server = MockServer::start(responses()).await;
    let items: Vec<_> = stream_server.model("m").max_retries(1).stream("hi").collect().await;
    let [Ok(chunk), Err(error)] = &items[..] else { panic!("{items:?}") };
    assert_eq!((chunk.text(), error.kind(), stream_server.requests().len()), (Some("Hel"), Kind::BrokenOff, 1));
}

#[tokio::test]
async fn retries_in_a_run_notify_callbacks_and_duplicate_no_token() {
    let server = MockServer::start([
        build_unavailable_response(),
        MockResponse::deltas([json!({"content": "Hel"})]),
        MockResponse::text("Hello"),
    ])
    .await;
    let graph = build_chat_graph(server.model("m").max_retries(3)).compile().unwrap();
    let phases = Arc::new(Mutex::new(Vec::new()));
    let events: Vec<_> =
        graph.stream(build_user_input(), record_model_phases(&phases), StreamMode::Messages).collect().await;

    assert_eq!(events.iter().flatten().filter_map(MessageEvent::token).collect::<Vec<_>>(), ["Hel"]);
    assert_eq!(*phases.lock(), [Phase::Start, Phase::Retry, Phase::Error]);
}

#[tokio::test]
async fn refusal_is_an_error() {
    let declined = MockResponse::deltas([json!({"refusal": "I can't "}), json!({"refusal": "help."})]).finish("stop");
    let filtered = MockResponse::deltas([json!({"content": "Well"})]).finish("content_filter");
    for (response, expected_text) in [(declined, "I can't help."), (filtered, "Well")] {
        let error = MockServer::start([response]).await.model("m").invoke("hi").await.unwrap_err();
        assert_eq!((error.kind(), error.partial().unwrap().text()), (Kind::Refusal, expected_text));
    }
}

#[tokio::test]
async fn error_event_in_a_stream_is_classified() {
    let server =
        MockServer::start([MockResponse::events([json!({"error": {"code": 429, "message": "Slow down."}})])]).await;
    assert_eq!(server.model("m").invoke("hi").await.unwrap_err().kind(), Kind::RateLimit);
}

#[tokio::test]
async fn idle_server_times_out() {
    let stalled =
        MockServer::start([MockResponse::deltas([json!({"content": "a"})]).keep_open_until(Arc::default())]).await;
    let unresponsive = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for url in [stalled.url.clone(), format!("http://{}", unresponsive.local_addr().unwrap())] {
        let model = Model::named("m").base_url(url).max_retries(0).idle_timeout(Duration::from_millis(200));
        assert_eq!(model.invoke("hi").await.unwrap_err().kind(), Kind::Timeout);
    }
}

#[tokio::test]
async fn stalled_tls_handshake_is_a_connect_timeout() {
    let unresponsive = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model = Model::named("m").base_url(format!("https://{}", unresponsive.local_addr().unwrap())).max_retries(0);
    let error = model.connect_timeout(Duration::from_millis(100)).invoke("hi").await.unwrap_err();
    assert_eq!(error.kind(), Kind::Timeout, "{error}");
}

#[tokio::test]
async fn closed_port_is_unavailable_and_the_error_omits_url_secrets() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap();
    let model = Model::named("m").base_url(format!("http://me:secret@{address}/v1?key=secret")).max_retries(0);

    let error = model.invoke("hi").await.unwrap_err();
    let formatted = format!("{error} {error:?} {model:?}");
    assert_eq!(error.kind(), Kind::Unavailable);
    assert!(formatted.contains(&address.to_string()) && !formatted.contains("secret"), "{formatted}");
}

#[tokio::test]
async fn redirect_loop_stops_at_the_limit() {
    let server = MockServer::start(vec![MockResponse::status(307, "").header("location", "/again"); 9]).await;
    let error = server.model("m").invoke("hi").await.unwrap_err();
    assert_eq!((error.status(), server.requests().len()), (Some(307), 4));
}

#[tokio::test]
async fn usage_of_each_failed_attempt_is_metered_once() {
    let price = Price::per_million_tokens(3.0, 15.0);
    for content in ["", "Hel"] {
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 1});
        let event = json!({"choices": [{"delta": {"content": content}, "finish_reason": "error"}], "usage": usage});
        let server = MockServer::start([MockResponse::events([event.clone()]), MockResponse::events([event])]).await;
        let model = server
            .model("m")
            .max_retries(1)
            .override_capabilities(move |capabilities| capabilities.price = Some(price));
        let runtime = Runtime::builder(()).build();
        let meter = UsageMeter::start(&runtime).unwrap();

        runtime.scope(async { model.invoke("hi").await }).await.unwrap_err();

        let expected = Usage::new(20, 2);
        assert_eq!(meter.get_total(), expected.with_cost(price.calculate_cost(&expected)), "{content:?}");
    }
}
