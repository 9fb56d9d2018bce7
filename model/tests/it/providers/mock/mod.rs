//! A strict mock of the providers' APIs.
//!
//! The request path selects the protocol, and the model name selects the model's rules. The mock rejects what the real
//! service rejects, with the service's status and error body. It shares no code or tables with the codecs, and the
//! tests in `oracle` compare it with the providers' SDKs.

mod anthropic;
mod chat_completions;
mod gemini;
mod openai;
mod reply;
mod response;
mod responses;
mod schema;
mod validation;

use std::{collections::VecDeque, mem, net::SocketAddr, sync::Arc, thread};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, Uri},
    serve::Listener,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use superstep_model::Model;
use tokio::net::TcpListener;

use self::validation::Rejection;
pub(super) use self::{
    gemini::SIGNATURE as GEMINI_SIGNATURE,
    reply::{MockBlock, MockReply},
    response::MockResponse,
};

/// Serves predefined responses to valid requests, in order, and records all requests.
///
/// Dropping the server fails the test if it rejected a request, unless the test called
/// [`take_rejections`](Self::take_rejections). A test that expects an error therefore cannot pass for the wrong reason.
pub(super) struct MockServer {
    pub(super) url: String,
    state: Arc<Mutex<ServerState>>,
}

#[derive(Default)]
struct ServerState {
    responses: VecDeque<MockResponse>,
    requests: Vec<RecordedRequest>,
    rejections: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct RecordedRequest {
    pub(super) uri: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Value,
}

impl MockServer {
    pub(super) async fn start(responses: impl IntoIterator<Item = MockResponse>) -> Self {
        Self::listen("http", TcpListener::bind("127.0.0.1:0").await.unwrap(), responses)
    }

    pub(super) fn listen(
        scheme: &str,
        listener: impl Listener<Addr = SocketAddr>,
        responses: impl IntoIterator<Item = MockResponse>,
    ) -> Self {
        let state = Arc::new(Mutex::new(ServerState { responses: responses.into_iter().collect(), ..<_>::default() }));
        let server_state = Arc::clone(&state);
        let handler = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let request =
                RecordedRequest { uri: uri.to_string(), headers, body: serde_json::from_slice(&body).unwrap() };
            let response = server_state.lock().select_response(&request);
            response.into_response(&request)
        };
        let app = Router::new().fallback(handler).layer(DefaultBodyLimit::disable());
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, app).await });
        Self { url, state }
    }

    pub(super) fn model(&self, name: &str) -> Model {
        Model::named(name).base_url(&self.url).max_retries(0)
    }

    /// Replaces the responses that have not been served yet.
    pub(super) fn set_responses(&self, responses: impl IntoIterator<Item = MockResponse>) {
        self.state.lock().responses = responses.into_iter().collect();
    }

    pub(super) fn requests(&self) -> Vec<RecordedRequest> {
        self.state.lock().requests.clone()
    }

    pub(super) fn last_request(&self) -> RecordedRequest {
        self.state.lock().requests.last().unwrap().clone()
    }

    /// Removes and returns the error messages of the requests that the server rejected.
    pub(super) fn take_rejections(&self) -> Vec<String> {
        mem::take(&mut self.state.lock().rejections)
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        let rejections = self.take_rejections();
        assert!(rejections.is_empty() || thread::panicking(), "the mock rejected requests: {rejections:#?}");
    }
}

impl ServerState {
    fn select_response(&mut self, request: &RecordedRequest) -> MockResponse {
        self.requests.push(request.clone());
        let api = request.get_api();
        if let Some(api) = api
            && let Err(rejection) = api.validate(request)
        {
            self.rejections.push(rejection.message.clone());
            return MockResponse::status(rejection.status, api.format_error(&rejection));
        }
        self.responses.pop_front().unwrap_or_else(|| MockResponse::status(400, "the test expected no more requests"))
    }
}

impl RecordedRequest {
    /// Returns `None` for a path that belongs to no API, such as the target of a redirect.
    pub(super) fn get_api(&self) -> Option<Api> {
        let path = self.uri.split('?').next()?;
        match path.rsplit(['/', ':']).next()? {
            "responses" => Some(Api::Responses),
            "completions" => Some(Api::ChatCompletions),
            "messages" => Some(Api::Messages),
            "streamGenerateContent" => Some(Api::Gemini),
            "embeddings" => Some(Api::Embeddings),
            _ => None,
        }
    }

    fn get_model_name(&self) -> &str {
        match self.uri.split_once("/models/") {
            Some((_, rest)) => rest.split(':').next().unwrap(),
            None => self.body["model"].as_str().unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Api {
    Responses,
    ChatCompletions,
    Messages,
    Gemini,
    Embeddings,
}

impl Api {
    fn validate(self, request: &RecordedRequest) -> Result<(), Rejection> {
        match self {
            Self::Responses => responses::validate_request(request),
            Self::ChatCompletions => chat_completions::validate_request(request),
            Self::Messages => anthropic::validate_request(request),
            Self::Gemini => gemini::validate_request(request),
            Self::Embeddings => openai::validate_embedding_request(&request.body),
        }
    }

    fn format_error(self, Rejection { status, message }: &Rejection) -> Value {
        let error_type = "invalid_request_error";
        match self {
            Self::Messages => json!({"type": "error", "error": {"type": error_type, "message": message}}),
            Self::Gemini => json!({"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}),
            _ if *status == 429 => {
                json!({"error": {"message": message, "type": "tokens", "param": null, "code": "rate_limit_exceeded"}})
            }
            _ => json!({"error": {"message": message, "type": error_type, "param": null, "code": null}}),
        }
    }

    fn encode_reply(self, reply: &MockReply, request: &RecordedRequest) -> MockResponse {
        match self {
            Self::Responses => responses::encode_reply(reply, request),
            Self::ChatCompletions => chat_completions::encode_reply(reply, request),
            Self::Messages => anthropic::encode_reply(reply, request),
            Self::Gemini => gemini::encode_reply(reply, request),
            Self::Embeddings => panic!("the test defined a chat reply for an embedding request"),
        }
    }
}
