//! Reads Anthropic's events from Bedrock's binary event stream.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::BytesMut;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde_json::{Value, json};

use crate::{ModelError, ModelErrorKind, providers::transport::ByteStream};

/// Returns the JSON text of each event. An exception becomes an error event.
pub(in crate::providers) fn read_payloads(body: ByteStream) -> BoxStream<'static, Result<String, ModelError>> {
    let state = (body, BytesMut::new(), MessageFrameDecoder::new_with_size_limits());
    let payloads = stream::try_unfold(state, |(mut body, mut buffer, mut decoder)| async move {
        loop {
            match decoder.decode_frame(&mut buffer).map_err(create_malformed_error)? {
                DecodedFrame::Complete(frame) => {
                    let exception = frame
                        .headers()
                        .iter()
                        .find(|header| matches!(header.name().as_str(), ":exception-type" | ":error-code"));
                    let exception = exception.and_then(|header| header.value().as_string().ok());
                    let payload = decode_payload(frame.payload(), exception.map(|name| name.as_str()))?;
                    return Ok(Some((payload, (body, buffer, decoder))));
                }
                DecodedFrame::Incomplete => match body.try_next().await? {
                    Some(bytes) => buffer.extend_from_slice(&bytes),
                    None => return Ok(None),
                },
            }
        }
    });
    payloads.boxed()
}

fn decode_payload(payload: &[u8], exception: Option<&str>) -> Result<String, ModelError> {
    let json: Value = serde_json::from_slice(payload).unwrap_or_default();
    if let Some(exception) = exception {
        let status = match exception {
            "throttlingException" => 429,
            "validationException" => 400,
            "modelTimeoutException" => 408,
            _ => 500,
        };
        return Ok(
            json!({"error": {"code": status, "message": json["message"].as_str().unwrap_or(exception)}}).to_string()
        );
    }
    let Some(encoded) = json["bytes"].as_str() else { return Ok("{}".to_owned()) };
    String::from_utf8(STANDARD.decode(encoded).map_err(create_malformed_error)?).map_err(create_malformed_error)
}

fn create_malformed_error(error: impl std::error::Error) -> ModelError {
    ModelError::new(ModelErrorKind::BrokenOff, format!("the event stream is malformed: {error}"))
}
