//! Custom headers, credentials, and the URLs and framing of Azure OpenAI, Bedrock and Vertex.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use superstep_model::{ChatModel, Credential, CredentialRequest, Model, ModelErrorKind, async_trait};
use tokio::net::TcpListener;

/// Answers requests for one URI with one response, and all others with status 404.
struct CloudServer {
    url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Bytes)>>>,
}

impl CloudServer {
    async fn start(expected_uri: &'static str, status: u16, content_type: &'static str, response: Vec<u8>) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let recorded_requests = Arc::clone(&requests);
        let app = Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            recorded_requests.lock().push((headers, body));
            let (status, response) =
                if uri == expected_uri { (status, response) } else { (404, uri.to_string().into()) };
            (StatusCode::from_u16(status).unwrap(), [("content-type", content_type), ("retry-after", "0")], response)
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, app).await });
        Self { url, requests }
    }

    async fn start_with_events(expected_uri: &'static str, events: &[Value]) -> Self {
        let response: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        Self::start(expected_uri, 200, "text/event-stream", response.into()).await
    }

    fn create_model(&self, name: &str) -> Model {
        Model::named(name).base_url(&self.url).max_retries(0)
    }

    /// Returns the value of the header `name` in each request, or an empty string if it is absent.
    fn list_header_values(&self, name: &str) -> Vec<String> {
        let requests = self.requests.lock();
        requests
            .iter()
            .map(|(headers, _)| headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned())
            .collect()
    }

    fn parse_last_body(&self) -> Value {
        serde_json::from_slice(&self.requests.lock().last().unwrap().1).unwrap()
    }
}

fn build_anthropic_events() -> [Value; 5] {
    [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 1000}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "ok"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}}),
        json!({"type": "message_stop"}),
    ]
}

fn build_responses_events() -> [Value; 1] {
    let output = json!([{"type": "message", "id": "m", "content": [{"type": "output_text", "text": "ok"}]}]);
    let usage = json!({"input_tokens": 1000, "output_tokens": 100});
    let response = json!({"status": "completed", "model": "gpt-4o-mini", "output": output, "usage": usage});
    [json!({"type": "response.completed", "response": response})]
}

/// Returns a new token for each request, and fails from the third request on.
#[derive(Default)]
struct CountingCredential(AtomicUsize);

#[async_trait]
impl Credential for CountingCredential {
    async fn create_headers(
        &self,
        _: &CredentialRequest<'_>,
    ) -> Result<Vec<(String, String)>, Box<dyn Error + Send + Sync>> {
        match self.0.fetch_add(1, Ordering::SeqCst) {
            number @ 0..2 => Ok(vec![("authorization".to_owned(), format!("Bearer secret-token-{number}"))]),
            _ => Err("the session has expired".into()),
        }
    }
}

#[tokio::test]
async fn credential_is_called_for_each_attempt_and_is_redacted() {
    let echo = b"cannot check secret-token-1 for secret-tenant".to_vec();
    let server = CloudServer::start("/v1/chat/completions", 503, "text/plain", echo).await;
    let model = server.create_model("m").max_retries(1).header("x-tenant", "secret-tenant");
    let model = model.credential(CountingCredential::default());

    let error = model.invoke("hi").await.unwrap_err();
    assert_eq!(server.list_header_values("authorization"), ["Bearer secret-token-0", "Bearer secret-token-1"]);
    assert_eq!(server.list_header_values("x-tenant"), ["secret-tenant"; 2]);
    let formatted = format!("{error} {error:?} {model:?}");
    assert!(formatted.contains("cannot check") && !formatted.contains("secret"), "{formatted}");

    let error = model.invoke("hi").await.unwrap_err();
    assert!(error.kind() == ModelErrorKind::Auth && error.to_string().contains("the session has expired"), "{error}");
}

#[tokio::test]
async fn beta_header_is_combined_and_other_headers_are_replaced() {
    let server = CloudServer::start_with_events("/v1/messages", &build_anthropic_events()).await;
    let model =
        server.create_model("claude-opus-5-5").header("Anthropic-Beta", "mine").header("anthropic-version", "2");
    model.invoke("hi").await.unwrap();
    assert_eq!(server.list_header_values("anthropic-beta"), ["thinking-binding-controls-2026-08-01,mine"]);
    assert_eq!(server.list_header_values("anthropic-version"), ["2"]);
}

#[test]
fn checked_names_the_invalid_cloud_setting() {
    let vertex = Model::named("vertex:gemini-4-argon").base_url("http://127.0.0.1");
    for (model, expected_text) in [
        (vertex.clone().project("p").region("evil.test"), "region"),
        (vertex.clone().project("../p"), "project"),
        (vertex.project("p").header("x-a", "line\nbreak"), "`x-a`"),
        (Model::named("azure:chat").base_url("http://127.0.0.1").api_key(""), "AZURE_OPENAI_API_KEY"),
    ] {
        let error = model.checked().unwrap_err();
        assert!(error.to_string().contains(expected_text), "{error}");
    }
}

#[tokio::test]
async fn azure_uses_responses_and_prices_the_deployed_model() {
    let server = CloudServer::start_with_events("/openai/v1/responses", &build_responses_events()).await;
    let reply = server.create_model("azure:support-bot").api_key("key").invoke("hi").await.unwrap();

    assert_eq!((reply.text(), &server.parse_last_body()["model"]), ("ok", &json!("support-bot")));
    assert_eq!(server.list_header_values("api-key"), ["key"]);
    // 1,000 tokens at $0.15 and 100 at $0.60 per million.
    assert_eq!(reply.usage().unwrap().cost.unwrap().as_nano_usd(), 210_000);
}

#[tokio::test]
async fn vertex_addresses_each_publisher() {
    let uri =
        "/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict";
    let server = CloudServer::start_with_events(uri, &build_anthropic_events()).await;
    let model = server.create_model("vertex:claude-haiku-4-5@20251001").project("p").region("us-east5");
    assert_eq!(model.invoke("hi").await.unwrap().text(), "ok");
    let body = server.parse_last_body();
    assert_eq!((&body["anthropic_version"], body.get("model")), (&json!("vertex-2023-10-16"), None));
    assert_eq!(
        (body.get("cache_control"), &body["messages"][0]["content"][0]["cache_control"]["type"]),
        (None, &json!("ephemeral"))
    );

    let uri = "/v1/projects/p/locations/global/publishers/google/models/gemini-4-argon:streamGenerateContent?alt=sse";
    let event = json!({"candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}]});
    let server = CloudServer::start_with_events(uri, &[event]).await;
    let model = server.create_model("vertex:gemini-4-argon").project("p").region("global");
    assert_eq!(model.invoke("hi").await.unwrap().text(), "ok");
}

#[cfg(feature = "azure")]
mod azure {
    use azure_core::{
        credentials::{AccessToken, TokenCredential, TokenRequestOptions},
        time::{Duration, OffsetDateTime},
    };
    use superstep_model::AzureCredential;

    use super::*;

    /// Issues one token that is about to expire, and then tokens that last a day.
    #[derive(Debug, Default)]
    struct TokenSource(AtomicUsize);

    #[async_trait]
    impl TokenCredential for TokenSource {
        async fn get_token(
            &self,
            scopes: &[&str],
            _: Option<TokenRequestOptions<'_>>,
        ) -> azure_core::Result<AccessToken> {
            assert_eq!(scopes, ["https://cognitiveservices.azure.com/.default"]);
            let number = self.0.fetch_add(1, Ordering::SeqCst);
            let lifetime = if number == 0 { Duration::minutes(1) } else { Duration::days(1) };
            Ok(AccessToken::new(format!("token-{number}"), OffsetDateTime::now_utc() + lifetime))
        }
    }

    #[tokio::test]
    async fn token_is_reused_until_it_is_about_to_expire() {
        let server = CloudServer::start_with_events("/openai/v1/responses", &build_responses_events()).await;
        let model =
            server.create_model("azure:chat").credential(AzureCredential::new(Arc::new(TokenSource::default())));
        for _ in 0..3 {
            model.invoke("hi").await.unwrap();
        }
        assert_eq!(server.list_header_values("authorization"), ["Bearer token-0", "Bearer token-1", "Bearer token-1"]);
    }
}

#[cfg(feature = "vertex")]
mod vertex {
    use gcp_auth::{Token, TokenProvider};
    use superstep_model::GoogleCredential;

    use super::*;

    struct TokenSource;

    #[async_trait]
    impl TokenProvider for TokenSource {
        async fn token(&self, scopes: &[&str]) -> Result<Arc<Token>, gcp_auth::Error> {
            assert_eq!(scopes, ["https://www.googleapis.com/auth/cloud-platform"]);
            Ok(Arc::new(serde_json::from_str(r#"{"access_token": "token", "expires_in": 3600}"#).unwrap()))
        }

        async fn project_id(&self) -> Result<Arc<str>, gcp_auth::Error> {
            Ok("p".into())
        }
    }

    #[tokio::test]
    async fn token_is_sent_as_a_bearer_token() {
        let uri = "/v1/projects/p/locations/eu/publishers/anthropic/models/claude-opus-5-5:streamRawPredict";
        let server = CloudServer::start_with_events(uri, &build_anthropic_events()).await;
        let model = server.create_model("vertex:claude-opus-5-5").project("p").region("eu");
        model.credential(GoogleCredential::new(Arc::new(TokenSource))).invoke("hi").await.unwrap();
        assert_eq!(server.list_header_values("authorization"), ["Bearer token"]);
    }
}

#[cfg(feature = "bedrock")]
mod bedrock {
    use std::time::SystemTime;

    use aws_credential_types::Credentials;
    use aws_sigv4::{
        http_request::{SignableBody, SignableRequest, SigningSettings, sign},
        sign::v4::SigningParams,
    };
    use aws_smithy_eventstream::frame::write_message_to;
    use aws_smithy_types::{
        DateTime,
        date_time::Format,
        event_stream::{Header, HeaderValue, Message},
    };
    use base64::{Engine, engine::general_purpose::STANDARD};
    use superstep_model::AwsCredential;

    use super::*;

    const MODEL: &str = "bedrock:us.anthropic.claude-opus-5-5-v1:0";
    const URI: &str = "/model/us.anthropic.claude-opus-5-5-v1:0/invoke-with-response-stream";

    fn encode_frame(header_name: &'static str, header_value: &'static str, payload: &Value) -> Vec<u8> {
        let header = Header::new(header_name, HeaderValue::String(header_value.into()));
        let mut frame = Vec::new();
        write_message_to(&Message::new(payload.to_string()).add_header(header), &mut frame).unwrap();
        frame
    }

    fn encode_reply() -> Vec<u8> {
        let encode =
            |event: &Value| encode_frame(":event-type", "chunk", &json!({"bytes": STANDARD.encode(event.to_string())}));
        build_anthropic_events().iter().flat_map(encode).collect()
    }

    async fn start_server(uri: &'static str, frames: Vec<u8>) -> CloudServer {
        CloudServer::start(uri, 200, "application/vnd.amazon.eventstream", frames).await
    }

    /// Parses a time such as `20270108T120000Z`.
    fn parse_amz_date(text: &str) -> SystemTime {
        let rfc_3339 = format!("{}-{}-{}:{}:{}", &text[..4], &text[4..6], &text[6..11], &text[11..13], &text[13..]);
        DateTime::from_str(&rfc_3339, Format::DateTime).unwrap().try_into().unwrap()
    }

    #[tokio::test]
    async fn signature_covers_the_received_request() {
        let credentials = Credentials::new("id", "secret", Some("session".to_owned()), None, "test");
        let arn_uri = "/model/arn:aws:bedrock:eu-west-1:1:inference-profile%2Fa/invoke-with-response-stream";
        for (name, uri) in [(MODEL, URI), ("bedrock:arn:aws:bedrock:eu-west-1:1:inference-profile/a", arn_uri)] {
            let server = start_server(uri, encode_reply()).await;
            let model =
                server.create_model(name).region("eu-west-1").credential(AwsCredential::new(credentials.clone()));
            assert_eq!(model.invoke("hi").await.unwrap().text(), "ok");

            let identity = credentials.clone().into();
            let time = parse_amz_date(&server.list_header_values("x-amz-date")[0]);
            let parameters =
                SigningParams::builder().identity(&identity).region("eu-west-1").name("bedrock").time(time);
            let parameters = parameters.settings(SigningSettings::default()).build().unwrap().into();
            let (url, body) = (format!("{}{uri}", server.url), server.requests.lock()[0].1.clone());
            let received = SignableRequest::new("POST", url, std::iter::empty(), SignableBody::Bytes(&body)).unwrap();
            let expected = sign(received, &parameters).unwrap();
            assert!(server.list_header_values("authorization")[0].ends_with(expected.signature()));
            assert_eq!(server.list_header_values("x-amz-security-token"), ["session"]);
        }
    }

    #[tokio::test]
    async fn version_and_betas_are_in_the_body() {
        let server = start_server(URI, encode_reply()).await;
        let reply = server.create_model(MODEL).region("us-east-1").api_key("key").invoke("hi").await.unwrap();

        let body = server.parse_last_body();
        assert_eq!(body["anthropic_version"], "bedrock-2023-05-31");
        assert_eq!(body["anthropic_beta"], json!(["thinking-binding-controls-2026-08-01"]));
        assert_eq!((body.get("model"), body.get("stream")), (None, None));
        assert_eq!(server.list_header_values("authorization"), ["Bearer key"]);
        assert!(reply.usage().unwrap().cost.is_some());
    }

    #[tokio::test]
    async fn exceptions_and_damaged_frames_are_errors() {
        let mut corrupt = encode_reply();
        corrupt[60] ^= 1;
        for (frames, expected_kind) in [
            (
                encode_frame(":exception-type", "throttlingException", &json!({"message": "Slow."})),
                ModelErrorKind::RateLimit,
            ),
            (encode_frame(":exception-type", "modelStreamErrorException", &json!({})), ModelErrorKind::Unavailable),
            (encode_reply()[..200].to_vec(), ModelErrorKind::BrokenOff),
            (corrupt, ModelErrorKind::BrokenOff),
        ] {
            let model = start_server(URI, frames).await.create_model(MODEL).region("us-east-1");
            assert_eq!(model.invoke("hi").await.unwrap_err().kind(), expected_kind);
        }
    }
}
