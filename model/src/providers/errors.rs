//! Converts transport errors and provider error responses to [`ModelError`]s.

use std::time::{Duration, SystemTime};

use reqwest::{
    Url,
    header::{HeaderMap, RETRY_AFTER},
};
use serde_json::Value;

use crate::{ModelError, ModelErrorKind as Kind, http};

const MAX_ERROR_TEXT_CHARS: usize = 1000;
/// A shorter header value is not redacted, because it would match unrelated text.
const MIN_SECRET_BYTES: usize = 8;

/// Lowercase substrings of a response body that identify an error kind, because status codes alone do not distinguish
/// these kinds. The first match takes precedence.
const ERROR_PHRASES: [(Kind, &[&str]); 6] = [
    (
        Kind::Quota,
        &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "spend_limit_exceeded",
            "usage_limit_exceeded",
            "insufficient balance",
            "credit balance is too low",
            "api usage limits",
            "billing_error",
            "credits are depleted",
        ],
    ),
    (Kind::Auth, &["api_key_invalid", "invalid_api_key", "authentication_error", "permission_error"]),
    (Kind::RateLimit, &["rate_limit", "resource_exhausted"]),
    (
        Kind::ContextOverflow,
        &[
            "context_length_exceeded",
            "exceed_context_size",
            "context length",
            "context size",
            "context window",
            "context limit",
            "prompt is too long",
            "input is too long",
            "exceeds the maximum number of tokens",
        ],
    ),
    (Kind::Refusal, &["content_filter", "content_policy_violation", "content exists risk"]),
    (
        Kind::InvalidRequest,
        &["invalid_request_error", "invalid_argument", "not_found_error", "invalid_prompt", "invalid_image"],
    ),
];

/// What an error message may and may not say about a request.
#[derive(Clone)]
pub(super) struct ErrorContext {
    origin: String,
    secrets: Vec<String>,
    is_authenticated: bool,
}

impl ErrorContext {
    /// `headers` are those that the user or a credential supplied, any of which may be secret.
    pub(super) fn new(url: &Url, key: Option<&str>, headers: &[(String, String)]) -> Self {
        // The secret is the last word of a value such as `Bearer token`.
        let values = headers.iter().filter_map(|(_, value)| value.split_whitespace().next_back());
        let secrets = values.filter(|value| value.len() >= MIN_SECRET_BYTES).chain(key).map(str::to_owned).collect();
        Self { origin: url.origin().ascii_serialization(), secrets, is_authenticated: !headers.is_empty() }
    }

    /// Redacts the secrets from the server's `text`, and truncates it. Some servers echo the key that they reject, and
    /// some respond with an entire web page.
    pub(super) fn sanitize(&self, text: &str) -> String {
        let text = self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[key]"));
        text.trim().chars().take(MAX_ERROR_TEXT_CHARS).collect()
    }
}

pub(super) fn idle_timeout_error() -> ModelError {
    ModelError::new(Kind::Timeout, "the server sent no data for longer than `idle_timeout`")
}

pub(super) fn classify_transport_error(error: reqwest::Error, context: &ErrorContext) -> ModelError {
    // The URL may contain a password, or an API key in its query string.
    let error = error.without_url();
    let cause = http::root_cause(&error);
    let (kind, hint) = match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(_)) => {
            (Kind::Other, " (check the URL; add a private certificate authority to the system's trust store)")
        }
        Some(rustls::Error::InvalidMessage(_)) if error.is_connect() => {
            (Kind::InvalidRequest, " (the server does not support TLS; try http://)")
        }
        _ if error.is_timeout() => (Kind::Timeout, ""),
        _ if error.is_builder() => (Kind::InvalidRequest, ""),
        _ if error.is_body() || error.is_decode() => (Kind::BrokenOff, ""),
        _ => (Kind::Unavailable, ""),
    };
    ModelError::new(kind, format!("{}: {cause}{hint}", context.origin)).with_source(error)
}

/// Converts an error that the server reported. `status` is `None` if the error arrived as an event in a stream.
pub(super) fn classify_server_error(
    status: Option<u16>,
    headers: &HeaderMap,
    body: &str,
    context: &ErrorContext,
) -> ModelError {
    let json = serde_json::from_str::<Value>(body).unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    let details = json.get("error").unwrap_or(json);
    let code = status.or_else(|| u16::try_from(details["code"].as_u64()?).ok());

    let lowercase = body.to_lowercase();
    let phrase_match =
        ERROR_PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| lowercase.contains(phrase)));
    let kind = match (code, phrase_match.map(|(kind, _)| *kind)) {
        (_, Some(Kind::Quota)) | (Some(402), _) => Kind::Quota,
        (Some(401 | 403), _) => Kind::Auth,
        // The request alone exceeds the limit on tokens per minute, so it can never succeed.
        (Some(429) | None, _) if lowercase.contains("request too large") => Kind::ContextOverflow,
        (Some(429), _) => Kind::RateLimit,
        (Some(408 | 504), _) => Kind::Timeout,
        (Some(413), _) | (_, Some(Kind::ContextOverflow)) => Kind::ContextOverflow,
        (Some(501), _) => Kind::InvalidRequest,
        (Some(409 | 500..=599), _) => Kind::Unavailable,
        (_, Some(kind)) => kind,
        (Some(300..=499), None) => Kind::InvalidRequest,
        (_, None) => Kind::Unavailable,
    };

    let mut message = context.sanitize(details["message"].as_str().or(details.as_str()).unwrap_or(body));
    match code {
        Some(300..=399) => message.push_str(" (this redirect is not followed; set `base_url` to the new URL)"),
        _ if kind == Kind::Auth && !context.is_authenticated => {
            message.push_str(" (no API key was sent; call `api_key`)")
        }
        _ => {}
    }
    let mut error = ModelError::new(kind, message.trim_start());
    if let Some(status) = status {
        error = error.with_status(status);
    }
    if let Some(delay) = find_retry_delay(headers, details) {
        error = error.with_retry_after(delay);
    }
    error
}

/// Returns the retry delay that the server requested, in `headers` or in the error object `details`.
fn find_retry_delay(headers: &HeaderMap, details: &Value) -> Option<Duration> {
    let get_header = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(delay) = get_header("retry-after-ms").and_then(parse_seconds) {
        return Some(delay / 1000);
    }
    if let Some(text) = get_header(RETRY_AFTER.as_str()) {
        if let Some(delay) = parse_seconds(text) {
            return Some(delay);
        }
        if let Ok(time) = httpdate::parse_http_date(text) {
            return Some(time.duration_since(SystemTime::now()).unwrap_or_default());
        }
    }
    // Gemini reports the delay in the response body.
    let seconds =
        details["details"].as_array()?.iter().find_map(|item| item["retryDelay"].as_str()?.strip_suffix('s'))?;
    parse_seconds(seconds)
}

fn parse_seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn retry_delay_prefers_headers_and_skips_invalid_values() {
        let details = json!({"details": [{"reason": "x"}, {"retryDelay": "7s"}]});
        let cases: [(&[(&str, &str)], u64); 5] = [
            (&[("retry-after-ms", "250"), ("retry-after", "2")], 250),
            (&[("retry-after-ms", "soon"), ("retry-after", "1.5")], 1500),
            (&[("retry-after", "Thu, 01 Jan 1970 00:00:00 GMT")], 0),
            (&[("retry-after", "-1")], 7000),
            (&[], 7000),
        ];
        for (entries, expected_millis) in cases {
            let headers = entries.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(
                find_retry_delay(&headers, &details),
                Some(Duration::from_millis(expected_millis)),
                "{entries:?}"
            );
        }
        assert_eq!(find_retry_delay(&HeaderMap::new(), &Value::Null), None);
    }
}
