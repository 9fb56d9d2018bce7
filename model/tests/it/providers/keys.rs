//! Where API keys are sent, and that they never appear in errors or logs.

use std::{env, fs, sync::Arc};

use serde_json::json;
use superstep_model::{ChatModel, Model, ModelErrorKind};
use tokio::net::TcpSocket;

use super::{
    mock::{MockResponse, MockServer},
    support::run_test_in_subprocess,
};

#[tokio::test]
async fn explicit_key_is_sent_and_redacted_from_errors() {
    let server =
        MockServer::start([MockResponse::status(401, json!({"error": {"message": "bad key sk-secret"}}))]).await;
    let model = server.model("m").api_key("sk-secret\n");
    let error = model.invoke("hi").await.unwrap_err();

    assert_eq!(server.last_request().headers["authorization"], "Bearer sk-secret");
    let formatted = format!("{error} {error:?} {model:?}");
    assert!(formatted.contains("bad key") && !formatted.contains("sk-secret"), "{formatted}");
}

#[tokio::test]
async fn key_is_not_sent_to_a_cross_origin_redirect() {
    let redirect_target = MockServer::start([]).await;
    let server = MockServer::start([MockResponse::status(307, "").header("location", &redirect_target.url)]).await;
    let error = server.model("claude-x").api_key("sk-secret").invoke("hi").await.unwrap_err();
    assert_eq!((error.kind(), redirect_target.requests().len()), (ModelErrorKind::InvalidRequest, 0));
}

#[tokio::test]
async fn key_is_never_logged() {
    const LOG_PATH_VARIABLE: &str = "SUPERSTEP_TEST_LOG";
    let Ok(path) = env::var(LOG_PATH_VARIABLE) else {
        let log = tempfile::NamedTempFile::new().unwrap();
        run_test_in_subprocess("key_is_never_logged", &[(LOG_PATH_VARIABLE, log.path().to_str().unwrap())]).await;
        let log = fs::read_to_string(log).unwrap();
        assert!(log.contains("will be retried") && !log.contains("sk-secret"), "{log}");
        return;
    };
    let log = Arc::new(fs::File::create(path).unwrap());
    tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(log).init();

    let echo = MockResponse::status(500, "cannot check sk-secret").header("retry-after", "0");
    let server = MockServer::start(vec![echo; 6]).await;
    for name in ["gpt-x", "claude-x", "gemini-x"] {
        server.model(name).api_key("sk-secret").max_retries(1).invoke("hi").await.unwrap_err();
    }
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/v1?key=sk-secret", closed.local_addr().unwrap());
    Model::named("m").base_url(url).max_retries(0).invoke("hi").await.unwrap_err();
}

#[tokio::test]
async fn environment_key_is_sent_only_to_the_environment_base_url() {
    const OTHER_URL_VARIABLE: &str = "SUPERSTEP_TEST_OTHER_SERVER";
    if let Ok(other) = env::var(OTHER_URL_VARIABLE) {
        Model::named("gpt-4o").invoke("hi").await.unwrap();
        Model::named("ollama:m").invoke("hi").await.unwrap();
        Model::named("gpt-4o").base_url(&other).invoke("hi").await.unwrap();
        Model::named("deepseek-flash").base_url(&other).invoke("hi").await.unwrap();
        let error = Model::named("claude-x").checked().unwrap_err();
        assert!(error.kind() == ModelErrorKind::Auth && error.to_string().contains("ANTHROPIC_API_KEY"), "{error}");
        return;
    }

    let default_server = MockServer::start([MockResponse::text("ok")]).await;
    let other = MockServer::start(vec![MockResponse::text("ok"); 3]).await;
    let variables = [
        (OTHER_URL_VARIABLE, other.url.as_str()),
        ("OLLAMA_HOST", other.url.trim_start_matches("http://")),
        ("OPENAI_BASE_URL", &default_server.url),
        ("OPENAI_API_KEY", "sk-openai"),
        ("DEEPSEEK_API_KEY", "sk-deepseek"),
        ("ANTHROPIC_BASE_URL", ""),
        ("ANTHROPIC_API_KEY", ""),
    ];
    run_test_in_subprocess("environment_key_is_sent_only_to_the_environment_base_url", &variables).await;

    assert_eq!(default_server.last_request().headers["authorization"], "Bearer sk-openai");
    assert_eq!(other.requests().len(), 3);
    assert!(!format!("{:?}", other.requests()).contains("sk-"));
}
