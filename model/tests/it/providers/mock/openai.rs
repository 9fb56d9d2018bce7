//! The rules that OpenAI's APIs share, and the embeddings API.

use serde_json::{Value, json};

use super::{
    schema,
    validation::{
        Rejection, Validation, check_fields, check_identifier, check_media, check_range, contains_word, get_elements,
        get_text, has_prefix, reject, require,
    },
};

/// The account's rate limit, in tokens per minute. A larger request can never succeed.
const TOKENS_PER_MINUTE: usize = 500_000;

/// The reasoning efforts that `model` accepts, starting with its default. Empty if the model does not reason.
fn list_efforts(model: &str) -> &'static str {
    match model {
        _ if has_prefix(model, "gpt-6-sol gpt-6-luna gpt-6.1-terra gpt-5.5 gpt-5.6") => "medium none low high xhigh",
        _ if has_prefix(model, "gpt-6") => "medium low high xhigh max",
        _ if has_prefix(model, "gpt-5.") => "none low medium high xhigh",
        _ if has_prefix(model, "gpt-5") => "medium minimal low high",
        _ if has_prefix(model, "o1 o3 o4") => "medium low high",
        _ => "",
    }
}

pub(super) fn is_reasoning_model(model: &str) -> bool {
    !list_efforts(model).is_empty()
}

/// Returns `true` if `model` reasons when the request has the reasoning `effort`, which may be null.
pub(super) fn is_reasoning(model: &str, effort: &Value) -> bool {
    is_reasoning_model(model) && !effort.as_str().unwrap_or(list_efforts(model)).starts_with("none")
}

/// Checks the request's size, its sampling parameters and its reasoning `effort`.
pub(super) fn check_settings(body: &Value, effort: &Value) -> Validation {
    let model = get_text(&body["model"]);
    let token_count = count_tokens(&body.to_string());
    if token_count > TOKENS_PER_MINUTE {
        let message = format!(
            "Request too large for {model} on tokens per min (TPM): Limit {TOKENS_PER_MINUTE}, Requested {token_count}."
        );
        return Err(Rejection { status: 429, message });
    }
    require!(body["stream"] == true, "the mock supports only streaming");
    check_range(body, "temperature", 0.0, 2.0)?;
    check_range(body, "top_p", 0.0, 1.0)?;
    if has_prefix(model, "gpt-4 gpt-5 gpt-6 o1 o3 o4")
        && let Some(effort) = effort.as_str()
    {
        require!(contains_word(list_efforts(model), effort), "{model} does not support the effort `{effort}`");
    }
    for field in ["temperature", "top_p"] {
        require!(!is_reasoning(model, effort) || body.get(field).is_none(), "unsupported parameter `{field}`");
    }
    Ok(())
}

/// Checks the tools' `definitions` and the `choice`. `forced_name` is the name of the tool that `choice` forces.
pub(super) fn check_tools(definitions: &[&Value], choice: &Value, forced_name: &Value) -> Validation {
    for definition in definitions {
        check_identifier(&definition["name"])?;
        if definition["strict"] == true {
            schema::check_openai_strict(&definition["parameters"])?;
        } else if let Some(parameters) = definition.get("parameters") {
            schema::check_openai_tool(parameters)?;
        }
    }
    require!(choice.is_null() || !definitions.is_empty(), "`tool_choice` is only allowed when `tools` are specified");
    let is_valid = match choice {
        Value::Null => true,
        Value::String(mode) => contains_word("none auto required", mode),
        _ => choice["type"] == "function" && definitions.iter().any(|tool| tool["name"] == *forced_name),
    };
    require!(is_valid, "invalid `tool_choice` {choice}");
    Ok(())
}

/// Checks an object with the `name`, `schema` and `strict` fields of a `json_schema` format.
pub(super) fn check_output_schema(format: &Value) -> Validation {
    check_identifier(&format["name"])?;
    require!(format["schema"]["type"] == "object", "the response schema must have the type `object`");
    if format["strict"] == true { schema::check_openai_strict(&format["schema"]) } else { Ok(()) }
}

pub(super) fn check_image_url(model: &str, url: &str) -> Validation {
    require!(!has_prefix(model, "deepseek-v4 gpt-3.5 o3-mini"), "{model} does not support image input");
    if has_prefix(url, "http:// https://") { Ok(()) } else { check_data_url(url, "image/") }
}

/// Checks that `url` is a Base64 `data:` URL whose media type starts with `type_prefix`.
pub(super) fn check_data_url(url: &str, type_prefix: &str) -> Validation {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, data)) if media_type.starts_with(type_prefix) => check_media(media_type, data),
        _ => reject!("expected a Base64 data URL of type {type_prefix}, found `{url:.40}`"),
    }
}

pub(super) fn validate_embedding_request(body: &Value) -> Validation {
    check_fields(body, "model input", "dimensions encoding_format user")?;
    let token_counts: Vec<_> = get_elements(&body["input"]).iter().map(get_text).map(count_tokens).collect();
    require!((1..=2048).contains(&token_counts.len()), "`input` must have between 1 and 2048 elements");
    require!(!token_counts.contains(&0), "`input` cannot contain an empty string");
    require!(token_counts.iter().all(|count| *count <= 8192), "This model's maximum context length is 8192 tokens");
    let total: usize = token_counts.iter().sum();
    require!(total <= 300_000, "Requested {total} tokens, max 300000 tokens per request");
    Ok(())
}

pub(super) fn encode_embeddings(body: &Value) -> Value {
    let build_item = |index| json!({"object": "embedding", "index": index, "embedding": [1.0]});
    let data: Vec<_> = (0..get_elements(&body["input"]).len()).map(build_item).collect();
    json!({"object": "list", "model": body["model"], "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}})
}

/// Returns the token count of typical English `text`.
fn count_tokens(text: &str) -> usize {
    text.len().div_ceil(4)
}
