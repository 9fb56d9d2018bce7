//! Anthropic's Messages API.
//!
//! The signature of a thinking block has three parts: a hash of its text, its index in the message, and a hash of the
//! conversation before the message. The mock can therefore verify a replayed block without storing anything.

use serde_json::{Value, json};

use super::{
    MockBlock, MockReply, MockResponse, RecordedRequest,
    reply::split_into_deltas,
    schema,
    validation::{
        CallTracker, Validation, check_fields, check_identifier, check_media, check_optional_object, check_range,
        contains_word, get_elements, get_text, has_prefix, hash_json, reject, require,
    },
};

const OPTIONAL_FIELDS: &str = "stream system tools tool_choice thinking output_config cache_control temperature top_p \
    top_k stop_sequences metadata service_tier";

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// Returns the version in a name such as `claude-opus-5-5`, as `(5, 5)`. A name without a version is the newest model.
fn parse_version(model: &str) -> (u32, u32) {
    let mut numbers = model.split('-').filter(|word| word.len() <= 2).filter_map(|word| word.parse().ok());
    (numbers.next().unwrap_or(u32::MAX), numbers.next().unwrap_or(0))
}

/// Returns `true` for the models that bind thinking blocks to the conversation, and reject a forced tool choice.
fn binds_thinking(model: &str) -> bool {
    parse_version(model) >= if has_prefix(model, "claude-fable claude-mythos") { (5, 1) } else { (5, 5) }
}

pub(super) fn validate_request(request: &RecordedRequest) -> Validation {
    let body = &request.body;
    let model = request.get_model_name();
    require!(request.headers.contains_key("anthropic-version"), "the header `anthropic-version` is required");
    check_fields(body, "model messages max_tokens", OPTIONAL_FIELDS)?;
    require!(body["stream"] == true, "the mock supports only streaming");
    check_range(body, "max_tokens", 1.0, if parse_version(model) >= (4, 6) { 128_000.0 } else { 64_000.0 })?;
    check_optional_object(&body["cache_control"], "type", "ttl")?;
    require!(body.to_string().matches("\"cache_control\"").count() <= 4, "at most 4 blocks can have `cache_control`");
    get_elements(&body["system"]).iter().try_for_each(check_text_block)?;

    check_thinking(model, request)?;
    check_sampling(model, body)?;
    check_tools(model, body)?;
    check_optional_object(&body["output_config"], "", "effort format")?;
    require!(body["output_config"]["effort"].is_null() || parse_version(model) >= (4, 6), "`effort` is not supported");
    if let Some(format) = body["output_config"].get("format") {
        check_fields(format, "type schema", "")?;
        schema::check_anthropic_strict(&format["schema"])?;
    }
    check_messages(model, get_elements(&body["messages"]))?;
    check_signatures(model, body)
}

fn check_thinking(model: &str, request: &RecordedRequest) -> Validation {
    let Some(thinking) = request.body.get("thinking") else { return Ok(()) };
    let version = parse_version(model);
    let is_supported = match get_text(&thinking["type"]) {
        "enabled" => {
            check_fields(thinking, "type budget_tokens", "display")?;
            let max_tokens = request.body["max_tokens"].as_f64().unwrap();
            check_range(thinking, "budget_tokens", 1024.0, max_tokens - 1.0)?;
            version <= (4, 6)
        }
        "adaptive" => {
            let betas = request.headers.get_all("anthropic-beta");
            let has_beta = betas.iter().any(|value| value.to_str().unwrap().contains(BINDING_BETA));
            check_fields(thinking, "type", if has_beta { "display block_binding" } else { "display" })?;
            check_optional_object(&thinking["block_binding"], "prefix_mismatch_behavior", "")?;
            version >= (4, 6)
        }
        "disabled" => {
            check_fields(thinking, "type", "")?;
            model.contains("haiku") || (version < (5, 5) && !has_prefix(model, "claude-fable claude-mythos"))
        }
        "between_tools" => {
            check_fields(thinking, "type", "")?;
            model.starts_with("claude-sonnet-5-5")
        }
        _ => false,
    };
    require!(is_supported, "{model} does not support the thinking type {}", thinking["type"]);
    Ok(())
}

fn check_sampling(model: &str, body: &Value) -> Validation {
    let parameter_count = ["temperature", "top_p", "top_k"].iter().filter(|name| body.get(name).is_some()).count();
    require!(parameter_count == 0 || parse_version(model) < (4, 7), "{model} does not support sampling parameters");
    require!(body["temperature"].is_null() || body["top_p"].is_null(), "`temperature` and `top_p` cannot both be set");
    let is_thinking = contains_word("enabled adaptive", get_text(&body["thinking"]["type"]));
    check_range(body, "temperature", if is_thinking { 1.0 } else { 0.0 }, 1.0)?;
    check_range(body, "top_p", if is_thinking { 0.95 } else { 0.0 }, 1.0)
}

fn check_tools(model: &str, body: &Value) -> Validation {
    let tools = get_elements(&body["tools"]);
    for tool in tools {
        check_fields(tool, "name input_schema", "description strict cache_control eager_input_streaming")?;
        check_identifier(&tool["name"])?;
        schema::check_tool_root(&tool["input_schema"])?;
        if tool["strict"] == true {
            schema::check_anthropic_strict(&tool["input_schema"])?;
        }
    }
    let Some(choice) = body.get("tool_choice") else { return Ok(()) };
    check_fields(choice, "type", "name disable_parallel_tool_use")?;
    require!(!tools.is_empty(), "`tool_choice` may only be specified while providing tools");
    if contains_word("any tool", get_text(&choice["type"])) {
        require!(!binds_thinking(model) || model.contains("haiku"), "{model} does not support a forced `tool_choice`");
        require!(body["thinking"]["type"] != "enabled", "thinking may not be enabled when `tool_choice` forces a tool");
    }
    require!(choice["type"] != "tool" || tools.iter().any(|tool| tool["name"] == choice["name"]), "unknown tool name");
    Ok(())
}

fn check_messages(model: &str, messages: &[Value]) -> Validation {
    let mut calls = CallTracker::default();
    for message in messages {
        check_fields(message, "role content", "")?;
        let role = get_text(&message["role"]);
        require!(contains_word("user assistant", role), "invalid role `{role}`");
        let blocks = list_blocks(&message["content"]);
        require!(!blocks.is_empty(), "all messages must have non-empty content");
        // The results must be the first blocks of the message that follows the calls.
        let result_count = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
        for block in &blocks[..result_count] {
            require!(role == "user", "only a user message can contain a `tool_result`");
            check_tool_result(block)?;
            calls.add_result(get_text(&block["tool_use_id"]))?;
        }
        calls.check_all_answered()?;
        for block in &blocks[result_count..] {
            if role == "user" { check_user_block(block)? } else { check_assistant_block(block)? }
        }
        for call in get_elements(&message["content"]).iter().filter(|block| block["type"] == "tool_use") {
            calls.add_call(get_text(&call["id"]))?;
        }
    }
    calls.check_all_answered()?;

    let Some(last) = messages.last() else { reject!("at least one message is required") };
    let is_paused = get_elements(&last["content"]).last().is_some_and(|block| block["type"] == "server_tool_use");
    require!(
        last["role"] == "user" || is_paused || parse_version(model) < (4, 6),
        "This model does not support assistant message prefill. The conversation must end with a user message."
    );
    Ok(())
}

/// Returns the blocks of `content`, for which a string is shorthand for one text block, without their cache markers.
fn list_blocks(content: &Value) -> Vec<Value> {
    if content.is_string() {
        return vec![json!({"type": "text", "text": content})];
    }
    let mut blocks = get_elements(content).to_vec();
    for block in blocks.iter_mut().filter_map(Value::as_object_mut) {
        block.remove("cache_control");
    }
    blocks
}

fn check_text_block(block: &Value) -> Validation {
    check_fields(block, "type text", "cache_control citations")?;
    require!(!get_text(&block["text"]).trim().is_empty(), "text content blocks must contain non-whitespace text");
    Ok(())
}

fn check_tool_result(block: &Value) -> Validation {
    check_fields(block, "type tool_use_id", "content is_error")?;
    let blocks = list_blocks(&block["content"]);
    if block["is_error"] == true {
        let is_text = !blocks.is_empty() && blocks.iter().all(|block| block["type"] == "text");
        require!(is_text, "the content must be non-empty text if `is_error` is true");
    }
    if block["content"] == "" { Ok(()) } else { blocks.iter().try_for_each(check_user_block) }
}

fn check_user_block(block: &Value) -> Validation {
    let type_prefix = match get_text(&block["type"]) {
        "text" => return check_text_block(block),
        "image" => "image/",
        "document" => "application/pdf",
        other => reject!("unexpected block type `{other}` in a user message"),
    };
    check_fields(block, "type source", if block["type"] == "document" { "title" } else { "" })?;
    let source = &block["source"];
    if source["type"] == "url" {
        require!(has_prefix(get_text(&source["url"]), "http:// https://"), "invalid URL {}", source["url"]);
        return check_fields(source, "type url", "");
    }
    check_fields(source, "type media_type data", "")?;
    let media_type = get_text(&source["media_type"]);
    if block["type"] == "document" && source["type"] == "text" && media_type == "text/plain" {
        return Ok(());
    }
    require!(media_type.starts_with(type_prefix), "unsupported media type `{media_type}`");
    require!(type_prefix != "image/" || get_text(&source["data"]).len() <= 5 << 20, "the image exceeds 5 MB");
    check_media(media_type, get_text(&source["data"]))
}

fn check_assistant_block(block: &Value) -> Validation {
    match get_text(&block["type"]) {
        "text" => check_text_block(block),
        "thinking" => check_fields(block, "type thinking signature", ""),
        "redacted_thinking" => check_fields(block, "type data", ""),
        "tool_use" | "server_tool_use" => {
            check_fields(block, "type id name input", "")?;
            require!(block["input"].is_object(), "`input` must be an object");
            check_identifier(&block["id"])?;
            check_identifier(&block["name"])
        }
        other => reject!("unexpected block type `{other}` in an assistant message"),
    }
}

fn check_signatures(model: &str, body: &Value) -> Validation {
    let messages = get_elements(&body["messages"]);
    let latest_reply_index = messages.iter().rposition(|message| message["role"] == "assistant");
    let drops_stale_blocks = body["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block";
    for (message_index, message) in messages.iter().enumerate() {
        for (block_index, block) in get_elements(&message["content"]).iter().enumerate() {
            let Some(signature) = block["signature"].as_str() else { continue };
            let expected = sign_thinking(get_text(&block["thinking"]), block_index, body, message_index);
            let expected_parts: Vec<_> = expected.split('.').collect();
            let parts: Vec<_> = signature.split('.').collect();
            require!(parts.len() == 3 && parts[0] == expected_parts[0], "Invalid `signature` in `thinking` block");
            require!(
                parts[1] == expected_parts[1] || Some(message_index) != latest_reply_index,
                "`thinking` blocks in the latest assistant message cannot be modified"
            );
            require!(
                parts[2] == expected_parts[2] || !binds_thinking(model) || drops_stale_blocks,
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            );
        }
    }
    Ok(())
}

fn sign_thinking(text: &str, block_index: usize, body: &Value, message_index: usize) -> String {
    let earlier_messages: Vec<_> = get_elements(&body["messages"])[..message_index]
        .iter()
        .map(|message| json!([message["role"], list_blocks(&message["content"])]))
        .collect();
    let prefix = json!([list_blocks(&body["system"]), list_blocks(&body["tools"]), earlier_messages]);
    format!("{}.{block_index}.{}", hash_json(json!(text)), hash_json(prefix))
}

pub(super) fn encode_reply(reply: &MockReply, request: &RecordedRequest) -> MockResponse {
    let messages = get_elements(&request.body["messages"]);
    // A reply continues a final assistant message.
    let (message_index, first_block_index) = match messages.last() {
        Some(last) if last["role"] == "assistant" => (messages.len() - 1, list_blocks(&last["content"]).len()),
        _ => (messages.len(), 0),
    };
    let message = json!({
        "id": "response_1", "type": "message", "role": "assistant", "model": request.get_model_name(), "content": [],
        "usage": {"input_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 1, "output_tokens": 1},
    });
    let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
    for (index, block) in reply.blocks.iter().enumerate() {
        let build_deltas = |delta_type: &str, field: &str, text: &str| {
            Vec::from(split_into_deltas(text).map(|text| json!({"type": delta_type, field: text})))
        };
        let (start, deltas) = match block {
            MockBlock::Text(text) => (json!({"type": "text", "text": ""}), build_deltas("text_delta", "text", text)),
            MockBlock::Reasoning(text) if text.is_empty() => {
                (json!({"type": "redacted_thinking", "data": "redacted"}), Vec::new())
            }
            MockBlock::Reasoning(text) => {
                let mut deltas = build_deltas("thinking_delta", "thinking", text);
                let signature = sign_thinking(text, first_block_index + index, &request.body, message_index);
                deltas.push(json!({"type": "signature_delta", "signature": signature}));
                (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas)
            }
            MockBlock::Call { id, name, arguments } => {
                // The service streams no JSON for a call without arguments.
                let text = if *arguments == json!({}) { String::new() } else { arguments.to_string() };
                let start = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                (start, build_deltas("input_json_delta", "partial_json", &text))
            }
            MockBlock::HostedTool => {
                let start = json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}});
                (start, build_deltas("input_json_delta", "partial_json", r#"{"query":"owls"}"#))
            }
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": reply.select_finish_reason("end_turn", "tool_use"), "stop_sequence": null});
    // The counts are cumulative, so they repeat those of `message_start`.
    let mut usage = message["usage"].clone();
    usage["output_tokens"] = 5.into();
    usage["output_tokens_details"] = json!({"thinking_tokens": 3});
    events.extend([json!({"type": "message_delta", "delta": delta, "usage": usage}), json!({"type": "message_stop"})]);
    MockResponse::events(events)
}
