//! OpenAI's Responses API. The mock stores nothing, like the service when `store` is `false`.

use serde_json::{Value, json};

use super::{
    MockBlock, MockReply, MockResponse, RecordedRequest, openai,
    reply::split_into_deltas,
    validation::{
        CallTracker, Validation, check_fields, check_identifier, check_optional_object, check_range, contains_word,
        get_elements, get_text, hash_json, reject, require,
    },
};

const OPTIONAL_FIELDS: &str = "stream store include instructions tools tool_choice parallel_tool_calls text reasoning \
    temperature top_p max_output_tokens prompt_cache_key metadata truncation user";

pub(super) fn validate_request(request: &RecordedRequest) -> Validation {
    let body = &request.body;
    let model = request.get_model_name();
    check_fields(body, "model input", OPTIONAL_FIELDS)?;
    check_optional_object(&body["reasoning"], "", "effort summary context")?;
    check_range(body, "max_output_tokens", 16.0, f64::MAX)?;
    openai::check_settings(body, &body["reasoning"]["effort"])?;
    if model.starts_with("gpt-4") {
        require!(!includes_encrypted_reasoning(body), "Encrypted content is not supported with this model.");
    }

    let definitions: Vec<_> = get_elements(&body["tools"]).iter().collect();
    for tool in &definitions {
        // `strict` is required here because the service's default for it is `true`.
        check_fields(tool, "type name parameters strict", "description")?;
    }
    openai::check_tools(&definitions, &body["tool_choice"], &body["tool_choice"]["name"])?;

    check_optional_object(&body["text"], "", "format verbosity")?;
    let format = &body["text"]["format"];
    if format["type"] == "json_schema" {
        check_fields(format, "type name schema", "strict description")?;
        openai::check_output_schema(format)?;
    }
    check_input(model, get_elements(&body["input"]))
}

fn includes_encrypted_reasoning(body: &Value) -> bool {
    get_elements(&body["include"]).contains(&json!("reasoning.encrypted_content"))
}

fn check_input(model: &str, items: &[Value]) -> Validation {
    require!(!items.is_empty(), "`input` cannot be empty");
    let mut calls = CallTracker::default();
    for (index, item) in items.iter().enumerate() {
        match item["type"].as_str().unwrap_or("message") {
            "message" => {
                check_fields(item, "role content", "type id status phase")?;
                let role = get_text(&item["role"]);
                require!(contains_word("user assistant system developer", role), "invalid role `{role}`");
                require!(role == "assistant" || item.get("phase").is_none(), "only an assistant message has a `phase`");
                for part in get_elements(&item["content"]) {
                    if role == "assistant" { check_output_part(part)? } else { check_input_part(model, part)? }
                }
            }
            "function_call" => {
                check_fields(item, "type call_id name arguments", "id status")?;
                check_identifier(&item["name"])?;
                require!(item["arguments"].is_string(), "`arguments` must be a string");
                require!(get_text(&item["call_id"]).len() <= 64, "`call_id` is longer than 64 characters");
                calls.add_call(get_text(&item["call_id"]))?;
            }
            "function_call_output" => {
                check_fields(item, "type call_id output", "id status")?;
                calls.add_result(get_text(&item["call_id"]))?;
                get_elements(&item["output"]).iter().try_for_each(|part| check_input_part(model, part))?;
            }
            "reasoning" => check_reasoning(item, items.get(index + 1))?,
            "web_search_call" => check_fields(item, "type id status action", "")?,
            other => reject!("invalid item type `{other}`"),
        }
    }
    calls.check_all_answered()
}

fn check_reasoning(item: &Value, next_item: Option<&Value>) -> Validation {
    check_fields(item, "type id summary", "encrypted_content content status")?;
    let id = get_text(&item["id"]);
    require!(item["encrypted_content"].is_string(), "Item with id '{id}' not found. Items are not persisted.");
    require!(item["encrypted_content"] == encrypt_reasoning(id), "The encrypted content could not be verified.");
    let is_model_output = |next: &Value| {
        next["role"] == "assistant" || contains_word("reasoning function_call web_search_call", get_text(&next["type"]))
    };
    require!(next_item.is_some_and(is_model_output), "Item '{id}' was provided without its required following item.");
    Ok(())
}

fn check_input_part(model: &str, part: &Value) -> Validation {
    match get_text(&part["type"]) {
        "input_text" => check_fields(part, "type text", ""),
        "input_image" => {
            check_fields(part, "type image_url", "detail")?;
            openai::check_image_url(model, get_text(&part["image_url"]))
        }
        "input_file" if part.get("file_url").is_some() => check_fields(part, "type file_url", ""),
        "input_file" => {
            check_fields(part, "type filename file_data", "")?;
            openai::check_data_url(get_text(&part["file_data"]), "application/pdf")
        }
        other => reject!("invalid input part type `{other}`"),
    }
}

fn check_output_part(part: &Value) -> Validation {
    require!(part["type"] == "output_text", "invalid part type {} in an assistant message", part["type"]);
    check_fields(part, "type text", "annotations logprobs")
}

fn encrypt_reasoning(item_id: &str) -> String {
    format!("encrypted_{}", hash_json(json!(item_id)))
}

pub(super) fn encode_reply(reply: &MockReply, request: &RecordedRequest) -> MockResponse {
    let mut response = json!({
        "id": "response_1", "object": "response", "created_at": 1, "model": request.get_model_name(),
        "status": "in_progress", "output": [], "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    });
    let mut events = vec![json!({"type": "response.created", "response": response})];
    let finish_reason = reply.finish_reason.as_deref().unwrap_or("completed");
    let phase = if reply.has_calls() { "commentary" } else { "final_answer" };

    let mut output = Vec::new();
    for (index, block) in reply.blocks.iter().enumerate() {
        let id_suffix = hash_json(json!([request.body["input"], index]));
        let mut encoded = encode_block(block, &id_suffix, phase);
        if matches!(block, MockBlock::Reasoning(_)) && includes_encrypted_reasoning(&request.body) {
            encoded.final_item["encrypted_content"] = encrypt_reasoning(get_text(&encoded.final_item["id"])).into();
        }
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": encoded.initial_item}));
        for mut event in encoded.events {
            event["item_id"] = encoded.final_item["id"].clone();
            event["output_index"] = index.into();
            events.push(event);
        }
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": encoded.final_item}));
        output.push(encoded.final_item);
    }

    response["output"] = output.into();
    response["usage"] = json!({
        "input_tokens": 7, "output_tokens": 5, "total_tokens": 12,
        "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 3},
    });
    let status = if finish_reason == "completed" { "completed" } else { "incomplete" };
    response["status"] = status.into();
    if status == "incomplete" {
        response["incomplete_details"] = json!({"reason": finish_reason});
    }
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    for (index, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = index.into();
    }
    MockResponse::events(events)
}

/// An output item before and after its content is streamed, and the events in between.
struct EncodedBlock {
    initial_item: Value,
    events: Vec<Value>,
    final_item: Value,
}

fn encode_block(block: &MockBlock, id_suffix: &str, phase: &str) -> EncodedBlock {
    match block {
        MockBlock::Text(text) => {
            let build_part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
            let build_item = |status: &str, content: &[Value]| {
                json!({
                    "type": "message", "id": format!("msg_{id_suffix}"), "role": "assistant", "status": status,
                    "phase": phase, "content": content,
                })
            };
            let mut events = vec![json!({"type": "response.content_part.added", "part": build_part("")})];
            for delta in split_into_deltas(text) {
                events.push(json!({"type": "response.output_text.delta", "delta": delta, "logprobs": []}));
            }
            events.push(json!({"type": "response.output_text.done", "text": text, "logprobs": []}));
            events.push(json!({"type": "response.content_part.done", "part": build_part(text)}));
            events.iter_mut().for_each(|event| event["content_index"] = 0.into());
            let final_item = build_item("completed", &[build_part(text)]);
            EncodedBlock { initial_item: build_item("in_progress", &[]), events, final_item }
        }
        MockBlock::Reasoning(text) => {
            let build_part = |text: &str| json!({"type": "summary_text", "text": text});
            let build_item =
                |summary: &[Value]| json!({"type": "reasoning", "id": format!("rs_{id_suffix}"), "summary": summary});
            let mut events = vec![json!({"type": "response.reasoning_summary_part.added", "part": build_part("")})];
            for delta in split_into_deltas(text) {
                events.push(json!({"type": "response.reasoning_summary_text.delta", "delta": delta}));
            }
            events.push(json!({"type": "response.reasoning_summary_text.done", "text": text}));
            events.push(json!({"type": "response.reasoning_summary_part.done", "part": build_part(text)}));
            events.iter_mut().for_each(|event| event["summary_index"] = 0.into());
            EncodedBlock { initial_item: build_item(&[]), events, final_item: build_item(&[build_part(text)]) }
        }
        MockBlock::Call { id, name, arguments } => {
            let arguments = arguments.to_string();
            let build_item = |status: &str, arguments: &str| {
                json!({
                    "type": "function_call", "id": format!("fc_{id_suffix}"), "call_id": id, "name": name,
                    "status": status, "arguments": arguments,
                })
            };
            let build_delta = |delta| json!({"type": "response.function_call_arguments.delta", "delta": delta});
            let mut events = Vec::from(split_into_deltas(&arguments).map(build_delta));
            events.push(json!({"type": "response.function_call_arguments.done", "arguments": arguments}));
            let final_item = build_item("completed", &arguments);
            EncodedBlock { initial_item: build_item("in_progress", ""), events, final_item }
        }
        MockBlock::HostedTool => {
            let item = json!({
                "type": "web_search_call", "id": format!("ws_{id_suffix}"), "status": "completed",
                "action": {"type": "search", "query": "owls"},
            });
            EncodedBlock { initial_item: item.clone(), events: Vec::new(), final_item: item }
        }
    }
}
