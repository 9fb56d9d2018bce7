//! Splits a response into JSON events.

use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use reqwest::header::HeaderMap;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::{
    errors::{ErrorContext, classify_server_error},
    transport::{ByteStream, Response, read_to_string},
};
use crate::{ModelError, ModelErrorKind};

pub(super) enum Event {
    Json(Value),
    /// OpenAI's `[DONE]`.
    EndMarker,
}

/// Returns the events of `response`. An event that reports an error is returned as that error.
pub(super) async fn read_events(
    response: Response,
) -> Result<BoxStream<'static, Result<Event, ModelError>>, ModelError> {
    let Response { content_type, body, error_context } = response;
    let payloads = match content_type.split(';').next().unwrap_or_default().trim() {
        #[cfg(feature = "bedrock")]
        "application/vnd.amazon.eventstream" => super::clouds::event_stream::read_payloads(body),
        "application/json" | "text/html" => read_sse_payloads(reject_document(body, &error_context).await?),
        _ => read_sse_payloads(body),
    };
    Ok(payloads.map(move |payload| parse_event(&payload?, &error_context)).boxed())
}

/// Fails unless `body`, whose content type is that of a single document, is a mislabelled event stream.
async fn reject_document(body: ByteStream, context: &ErrorContext) -> Result<ByteStream, ModelError> {
    let text = read_to_string(body).await?;
    if text.lines().any(|line| line.starts_with("data:")) {
        return Ok(stream::iter([Ok(text.into())]).boxed());
    }
    let reported_error = serde_json::from_str(&text).ok().and_then(|json| find_error(&json, context));
    Err(reported_error.unwrap_or_else(|| {
        let message = format!("the response is not an event stream; check `base_url`: {}", context.sanitize(&text));
        ModelError::new(ModelErrorKind::Other, message)
    }))
}

fn read_sse_payloads(body: ByteStream) -> BoxStream<'static, Result<String, ModelError>> {
    // Some servers omit the blank line after the last event.
    let body = body.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let convert_error = |error| match error {
        sse_stream::Error::Body(source) => source.downcast().map_or_else(ModelError::other, |error| *error),
        other => ModelError::new(ModelErrorKind::BrokenOff, format!("the event stream is malformed: {other}")),
    };
    SseByteStream::new(body)
        .map_err(convert_error)
        .try_filter_map(|event| std::future::ready(Ok(event.data.filter(|data| !data.trim().is_empty()))))
        .boxed()
}

fn parse_event(payload: &str, context: &ErrorContext) -> Result<Event, ModelError> {
    if payload.trim() == "[DONE]" {
        return Ok(Event::EndMarker);
    }
    match serde_json::from_str(payload) {
        Ok(json) => find_error(&json, context).map_or(Ok(Event::Json(json)), Err),
        Err(error) if error.is_eof() => {
            Err(ModelError::new(ModelErrorKind::BrokenOff, "the stream ended in the middle of an event"))
        }
        Err(_) => {
            Err(ModelError::new(ModelErrorKind::Other, format!("an event is not JSON: {}", context.sanitize(payload))))
        }
    }
}

fn find_error(event: &Value, context: &ErrorContext) -> Option<ModelError> {
    let report = match event["type"].as_str() {
        Some("response.failed") => &event["response"]["error"],
        Some("error") => event,
        _ if !event["error"].is_null() => event,
        _ => return None,
    };
    Some(classify_server_error(None, &HeaderMap::new(), &report.to_string(), context))
}
