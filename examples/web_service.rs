//! Serves graphs of different types over HTTP, as JSON and server-sent events.
//!
//! Run it with `cargo run --example web_service`, then:
//!
//! ```text
//! curl -N localhost:3000/graphs/refund/threads/7/stream -H 'x-user: u1' --json '{"input": {"euros": 40}}'
//! curl localhost:3000/graphs/refund/threads/7/runs -H 'x-user: u1' --json '{"resume": {"INTERRUPT-ID": true}}'
//! curl localhost:3000/graphs/refund/threads/7 -H 'x-user: u1'
//! ```

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, Query},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superstep::{
    Error, ErrorKind, HistoryQuery, InterruptId, JsonGraph, JsonRun, MemoryCheckpointer, NodeError, Outcome,
    RunnableConfig, Runtime, START, State, StateGraph, StreamMode,
};
use tokio::net::TcpListener;

/// The context that every graph is called with.
struct Caller {
    user: String,
}

type Graphs = Arc<HashMap<String, JsonGraph<Caller>>>;

#[derive(State, Clone, Default, Serialize, JsonSchema)]
struct Refund {
    euros: u32,
    approved_by: Option<String>,
}

/// The input that a client may send. It omits `approved_by`, so a client cannot approve its own refund.
#[derive(Deserialize, JsonSchema)]
struct RefundRequest {
    euros: u32,
}

impl From<RefundRequest> for RefundUpdate {
    fn from(request: RefundRequest) -> Self {
        Refund::update().euros(request.euros).approved_by(None)
    }
}

async fn approve_refund(refund: Arc<Refund>, rt: Runtime<Caller>) -> Result<RefundUpdate, NodeError> {
    let approved: bool = rt.interrupt(format!("Refund {} EUR?", refund.euros))?;
    Ok(Refund::update().approved_by(approved.then(|| rt.context().user.clone())))
}

async fn count_down(seconds: u32, rt: Runtime) -> Result<String, NodeError> {
    for remaining_seconds in (1..=seconds).rev() {
        rt.stream_writer().write(remaining_seconds).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok("liftoff".into())
}

fn build_router() -> anyhow::Result<Router> {
    let checkpointer = MemoryCheckpointer::new();
    let refund = StateGraph::new().name("refund").node("approve", approve_refund).edge(START, "approve");
    let refund = refund.checkpointer(checkpointer.clone()).compile()?.with_input::<RefundRequest>();
    let countdown = StateGraph::new().checkpointer(checkpointer).entrypoint("countdown", count_down)?;

    let graphs = [JsonGraph::new(refund), JsonGraph::new(countdown).map_context(|_| ())];
    let graphs: Graphs = Arc::new(graphs.into_iter().map(|graph| (graph.name().to_owned(), graph)).collect());
    Ok(Router::new()
        .route("/graphs/{graph}", get(describe_graph))
        .route("/graphs/{graph}/threads/{thread}", get(get_thread_state))
        .route("/graphs/{graph}/threads/{thread}/history", get(get_thread_history))
        .route("/graphs/{graph}/threads/{thread}/runs", post(run_graph))
        .route("/graphs/{graph}/threads/{thread}/stream", post(stream_graph))
        .with_state(graphs))
}

async fn describe_graph(
    Path(name): Path<String>,
    graphs: axum::extract::State<Graphs>,
) -> Result<Json<Value>, ApiError> {
    let graph = graphs.get(&name).ok_or_else(|| ApiError::not_found("graph"))?;
    Ok(Json(json!({"input": graph.input_schema(), "output": graph.output_schema(), "picture": graph.to_mermaid()})))
}

async fn get_thread_state(thread: ThreadRequest) -> Result<Json<Value>, ApiError> {
    thread.graph.get_state(thread.config).await?.map(Json).ok_or_else(|| ApiError::not_found("thread"))
}

async fn get_thread_history(
    thread: ThreadRequest,
    Query(mut query): Query<HistoryQuery>,
) -> Result<Json<Vec<Value>>, ApiError> {
    query.limit = Some(query.limit.unwrap_or(20).min(100));
    Ok(Json(thread.graph.get_state_history(thread.config, query).to_vec().await?))
}

async fn run_graph(thread: ThreadRequest, Json(action): Json<Action>) -> Result<Json<Outcome<Value>>, ApiError> {
    Ok(Json(thread.start_run(action).await?))
}

/// When the client disconnects, the stream is dropped, which stops the run and releases its claim. To let the run
/// continue instead, call `.detached()` before `.stream(…)`.
async fn stream_graph(thread: ThreadRequest, Json(action): Json<Action>) -> Result<impl IntoResponse, ApiError> {
    let mut events = thread.start_run(action).stream(StreamMode::Values | StreamMode::Custom);
    // A rejected call fails before its first event. Awaiting that event here lets the error set the HTTP status.
    let first_event = events.next().await.transpose()?;
    let events = stream::iter(first_event.map(Ok)).chain(events).map(|event| {
        let event = event.unwrap_or_else(|error| ApiError::from(error).body);
        sse::Event::default().event(event["type"].as_str().unwrap_or_default()).json_data(&event)
    });
    Ok(Sse::new(events).keep_alive(sse::KeepAlive::default()))
}

/// The body of a request to run: `{"input": …}`, `{"resume": {id: answer}}` or `"proceed"`.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Input(Value),
    Resume(HashMap<InterruptId, Value>),
    Proceed,
}

/// The graph, thread and caller of a request, extracted from its path and headers.
struct ThreadRequest {
    graph: JsonGraph<Caller>,
    config: RunnableConfig,
    caller: Caller,
}

impl ThreadRequest {
    fn start_run(self, action: Action) -> JsonRun {
        let call = self.config.with_context(self.caller);
        match action {
            Action::Input(input) => self.graph.invoke(input, call),
            Action::Resume(answers) => self.graph.resume(answers.into_iter().collect(), call),
            Action::Proceed => self.graph.proceed(call),
        }
    }
}

impl FromRequestParts<Graphs> for ThreadRequest {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, graphs: &Graphs) -> Result<Self, Response> {
        let path = Path::<(String, String)>::from_request_parts(request, graphs).await;
        let Path((name, thread)) = path.map_err(IntoResponse::into_response)?;
        let graph = graphs.get(&name).ok_or_else(|| ApiError::not_found("graph").into_response())?.clone();
        // A real service authenticates here.
        let user = request.headers.get("x-user").and_then(|user| user.to_str().ok());
        let user = user.ok_or_else(|| StatusCode::UNAUTHORIZED.into_response())?.to_owned();
        // The thread id includes the user, so no user can address another user's threads.
        let id = json!([user, name, thread]).to_string();
        let config = RunnableConfig::thread(id).with_thread_wait(Duration::from_secs(1));
        Ok(Self { graph, config, caller: Caller { user } })
    }
}

/// An error response: an HTTP status and a JSON body.
struct ApiError {
    status: StatusCode,
    body: Value,
}

impl ApiError {
    fn new(kind: ErrorKind, mut message: String) -> Self {
        let status = match kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Busy | ErrorKind::AlreadyAnswered | ErrorKind::OutOfTurn => StatusCode::CONFLICT,
            ErrorKind::Stopped => StatusCode::GATEWAY_TIMEOUT,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        // These messages can contain internal details, so they are logged instead of sent to the client.
        if matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::INTERNAL_SERVER_ERROR) {
            eprintln!("error: {message}");
            message = "internal server error".into();
        }
        Self { status, body: json!({"type": "error", "kind": kind, "message": message}) }
    }

    fn not_found(resource: &str) -> Self {
        Self::new(ErrorKind::NotFound, format!("there is no such {resource}"))
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self.body)).into_response()
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:3000").await?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, build_router()?).await?)
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, Result};
    use axum::{body::Body, http::Request};
    use hyper_util::{client::legacy, rt::TokioExecutor};

    use super::*;

    /// An HTTP client with its own instance of the service on a loopback port.
    struct Client {
        base_url: String,
    }

    impl Client {
        async fn new() -> Result<Self> {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let base_url = format!("http://{}/graphs", listener.local_addr()?);
            tokio::spawn(axum::serve(listener, build_router()?).into_future());
            Ok(Self { base_url })
        }

        async fn send(&self, method: &str, user: &str, path: &str, body: Body) -> Result<Response> {
            let request = Request::builder().method(method).uri(format!("{}/{path}", self.base_url));
            let request = request.header("x-user", user).header("content-type", "application/json").body(body)?;
            Ok(legacy::Client::builder(TokioExecutor::new()).build_http().request(request).await?.map(Body::new))
        }

        async fn post_raw(&self, path: &str, body: Value) -> Result<Response> {
            self.send("POST", "u1", path, body.to_string().into()).await
        }

        async fn get(&self, user: &str, path: &str) -> Result<(u16, Value)> {
            read_json(self.send("GET", user, path, Body::empty()).await?).await
        }

        async fn post(&self, path: &str, body: Value) -> Result<(u16, Value)> {
            read_json(self.post_raw(path, body).await?).await
        }
    }

    async fn read_text(response: Response) -> Result<String> {
        Ok(String::from_utf8(axum::body::to_bytes(response.into_body(), usize::MAX).await?.into())?)
    }

    async fn read_json(response: Response) -> Result<(u16, Value)> {
        Ok((response.status().as_u16(), serde_json::from_str(&read_text(response).await?)?))
    }

    #[tokio::test]
    async fn streamed_run_pauses_and_resumes_once() -> Result<()> {
        let client = Client::new().await?;
        let stream =
            read_text(client.post_raw("refund/threads/7/stream", json!({"input": {"euros": 40}})).await?).await?;
        let event_names: Vec<_> = stream.lines().filter_map(|line| line.strip_prefix("event: ")).collect();
        assert_eq!(event_names, ["values", "done"]);
        let done_event = stream
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("data: "))
            .context("the stream has no `data` line")?;
        let interrupt = &serde_json::from_str::<Value>(done_event)?["interrupts"][0];
        assert_eq!(interrupt["value"], "Refund 40 EUR?");

        let id = interrupt["id"].as_str().context("the interrupt has no id")?;
        assert_eq!(client.post("refund/threads/7/runs", json!({"resume": {id: "maybe"}})).await?.0, 400);
        let (status, outcome) = client.post("refund/threads/7/runs", json!({"resume": {id: true}})).await?;
        assert_eq!((status, &outcome["state"]), (200, &json!({"euros": 40, "approved_by": "u1"})));
        let (status, error) = client.post("refund/threads/7/stream", json!({"resume": {id: true}})).await?;
        assert_eq!((status, &error["kind"]), (409, &json!("already_answered")));

        assert_eq!(client.get("u1", "refund/threads/7").await?.1["values"]["approved_by"], "u1");
        assert_eq!(client.get("u2", "refund/threads/7").await?.0, 404);
        let (_, page) = client.get("u1", "refund/threads/7/history?limit=1").await?;
        let checkpoint_id = page[0]["checkpoint_id"].as_str().context("the snapshot has no checkpoint_id")?;
        let next_page_path = format!("refund/threads/7/history?before={checkpoint_id}");
        assert_eq!([&page[0]["step"], &client.get("u1", &next_page_path).await?.1[0]["step"]], [1, 0]);
        Ok(())
    }

    #[tokio::test]
    async fn client_disconnect_releases_thread_claim() -> Result<()> {
        let client = Client::new().await?;
        let response = client.post_raw("countdown/threads/1/stream", json!({"input": 86_400})).await?;
        let mut stream = response.into_body().into_data_stream();
        let mut received = String::new();
        while !received.contains(r#""data":86400"#) {
            received += str::from_utf8(&stream.next().await.context("the stream ended")??)?;
        }
        let run_zero_countdown = || client.post("countdown/threads/1/runs", json!({"input": 0}));
        let (status, error) = run_zero_countdown().await?;
        assert_eq!((status, &error["kind"]), (409, &json!("busy")));

        drop(stream);
        for _ in 0..60 {
            if let (200, outcome) = run_zero_countdown().await? {
                assert_eq!(outcome["state"], "liftoff");
                return Ok(());
            }
        }
        anyhow::bail!("the thread was still busy after 60 attempts")
    }

    #[tokio::test]
    async fn invalid_requests_return_400_or_404() -> Result<()> {
        let client = Client::new().await?;
        let (status, error) = client.post("refund/threads/8/stream", json!({"input": {"euro": 40}})).await?;
        assert_eq!(status, 400);
        assert!(error["message"].to_string().contains("did you mean `euros`?"), "{error}");

        let self_approved = json!({"input": {"euros": 40, "approved_by": "u1"}});
        assert_eq!(client.post("refund/threads/8/runs", self_approved).await?.0, 400);
        assert_eq!(client.post("refund/threads/8/runs", json!("proceed")).await?.0, 404);
        assert_eq!(client.get("u1", "refunds").await?.0, 404);
        assert_eq!(client.get("u1", "refund").await?.1["input"]["required"], json!(["euros"]));
        Ok(())
    }
}
