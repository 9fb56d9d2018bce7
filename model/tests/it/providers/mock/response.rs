//! The HTTP responses of the mock.

use std::{io, sync::Arc};

use axum::{
    body::{Body, Bytes},
    response::Response,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{MockBlock, MockReply, RecordedRequest, openai};

#[derive(Clone)]
pub(crate) struct MockResponse {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    /// If set, the body is generated from the request.
    generator: Option<BodyGenerator>,
    /// If set, the body is sent in chunks of random lengths.
    chunking_seed: Option<u64>,
    /// If set, the connection stays open after the body is sent, and is aborted when this is notified.
    disconnect_signal: Option<Arc<Notify>>,
}

#[derive(Clone)]
enum BodyGenerator {
    /// Encodes the reply in the protocol of the request.
    Reply(MockReply),
    /// Returns one vector for each input.
    Embeddings,
}

impl MockResponse {
    pub(crate) fn status(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            headers: vec![("content-type", "application/json".into())],
            body: body.to_string(),
            generator: None,
            chunking_seed: None,
            disconnect_signal: None,
        }
    }

    /// Creates a successful reply with `blocks`, in the protocol of the request.
    pub(crate) fn reply(blocks: impl IntoIterator<Item = MockBlock>) -> Self {
        MockReply::new(blocks).into()
    }

    /// Creates a stream of server-sent events. An event's `type` field, if present, is also its event name.
    pub(crate) fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let format_event = |data: Value| match data["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {data}\n\n"),
            None => format!("data: {data}\n\n"),
        };
        let headers = vec![("content-type", "text/event-stream".into())];
        Self { headers, ..Self::status(200, events.into_iter().map(format_event).collect::<String>()) }
    }

    /// Creates an unfinished reply in the Chat Completions protocol, with one event for each of `deltas`.
    pub(crate) fn deltas(deltas: impl IntoIterator<Item = Value>) -> Self {
        Self::events(deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}]})))
    }

    /// Appends the finish `reason`, the usage and the end marker of the Chat Completions protocol.
    pub(crate) fn finish(self, reason: &str) -> Self {
        let usage = json!({"prompt_tokens": 7, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}});
        let final_events =
            [json!({"choices": [{"delta": {}, "finish_reason": reason}]}), json!({"choices": [], "usage": usage})];
        self.append_raw(&Self::events(final_events).body).append_raw("data: [DONE]\n\n")
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::reply([MockBlock::text(text)])
    }

    pub(crate) fn embeddings() -> Self {
        Self { generator: Some(BodyGenerator::Embeddings), ..Self::status(200, "") }
    }

    pub(crate) fn append_raw(mut self, raw: &str) -> Self {
        self.body.push_str(raw);
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn keep_open_until(self, disconnect: Arc<Notify>) -> Self {
        Self { disconnect_signal: Some(disconnect), ..self }
    }

    pub(crate) fn with_random_chunks(self, seed: u64) -> Self {
        Self { chunking_seed: Some(seed), ..self }
    }

    pub(super) fn into_response(self, request: &RecordedRequest) -> Response {
        let mut body = Bytes::from(match &self.generator {
            Some(BodyGenerator::Reply(reply)) => request.get_api().unwrap().encode_reply(reply, request).body,
            Some(BodyGenerator::Embeddings) => openai::encode_embeddings(&request.body).to_string(),
            None => self.body,
        });
        let mut chunks = Vec::new();
        if let Some(mut rng) = self.chunking_seed.map(fastrand::Rng::with_seed) {
            while body.len() > 1 {
                chunks.push(Ok(body.split_to(rng.usize(1..body.len().min(24)))));
            }
        }
        chunks.push(Ok(body));
        let disconnect = stream::iter(self.disconnect_signal).then(|disconnect| async move {
            disconnect.notified().await;
            Err(io::Error::other("connection closed by the test"))
        });
        let response =
            self.headers.into_iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
        response.status(self.status).body(Body::from_stream(stream::iter(chunks).chain(disconnect))).unwrap()
    }
}

impl From<MockReply> for MockResponse {
    fn from(reply: MockReply) -> Self {
        Self { generator: Some(BodyGenerator::Reply(reply)), ..Self::events([]) }
    }
}
