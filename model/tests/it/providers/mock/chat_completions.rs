//! The Chat Completions API of OpenAI, DeepSeek and Gemini's compatible endpoint.

use serde_json::{Value, json};

use super::{
    MockBlock, MockReply, MockResponse, RecordedRequest, gemini, openai,
    reply::split_into_deltas,
    validation::{
        CallTracker, Validation, check_fields, check_identifier, check_optional_object, get_elements, get_text,
        has_prefix, reject, require,
    },
};

const OPTIONAL_FIELDS: &str = "stream stream_options tools tool_choice parallel_tool_calls response_format temperature \
    top_p max_tokens max_completion_tokens stop seed reasoning_effort prompt_cache_key store metadata user";

pub(super) fn validate_request(request: &RecordedRequest) -> Validation {
    let body = &request.body;
    let model = request.get_model_name();
    let is_deepseek = is_deepseek_model(model);
    let extension_fields = if is_deepseek { "thinking" } else { "" };
    check_fields(body, "model messages", &format!("{OPTIONAL_FIELDS} {extension_fields}"))?;
    check_optional_object(&body["stream_options"], "", "include_usage")?;
    openai::check_settings(body, &body["reasoning_effort"])?;
    check_tools(body)?;
    check_messages(model, get_elements(&body["messages"]))?;

    let format = &body["response_format"];
    check_optional_object(format, "type", "json_schema")?;
    if format["type"] == "json_schema" {
        check_fields(&format["json_schema"], "name schema", "strict description")?;
        openai::check_output_schema(&format["json_schema"])?;
    } else if format["type"] == "json_object" {
        let mentions_json = body["messages"].to_string().to_lowercase().contains("json");
        require!(mentions_json, "`messages` must contain the word `json` to use the format `json_object`");
    }

    if openai::is_reasoning_model(model) {
        require!(body.get("max_tokens").is_none(), "unsupported parameter `max_tokens`; use `max_completion_tokens`");
    }
    if has_prefix(model, "gpt-5.4 gpt-5.6 gpt-6") && body.get("tools").is_some() {
        require!(
            !openai::is_reasoning(model, &body["reasoning_effort"]),
            "Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions"
        );
    }
    if is_deepseek { check_deepseek_request(model, body) } else { Ok(()) }
}

/// Returns `true` for a name of DeepSeek's own API, as opposed to an open model on another server.
fn is_deepseek_model(model: &str) -> bool {
    has_prefix(model, "deepseek-flash deepseek-v4 deepseek-chat deepseek-reasoner")
}

fn check_tools(body: &Value) -> Validation {
    require!(body["tools"] != json!([]), "`tools` cannot be empty");
    let mut definitions = Vec::new();
    for tool in get_elements(&body["tools"]) {
        check_fields(tool, "type function", "")?;
        check_fields(&tool["function"], "name", "description parameters strict")?;
        definitions.push(&tool["function"]);
    }
    openai::check_tools(&definitions, &body["tool_choice"], &body["tool_choice"]["function"]["name"])
}

fn check_messages(model: &str, messages: &[Value]) -> Validation {
    require!(!messages.is_empty(), "`messages` cannot be empty");
    let mut calls = CallTracker::default();
    for message in messages {
        if message["role"] != "tool" {
            calls.check_all_answered()?;
        }
        match get_text(&message["role"]) {
            "system" | "developer" | "user" => check_fields(message, "role content", "name")?,
            "assistant" => check_assistant_message(model, message, &mut calls)?,
            "tool" => {
                check_fields(message, "role content tool_call_id", "")?;
                calls.add_result(get_text(&message["tool_call_id"]))?;
            }
            role => reject!("invalid role `{role}`"),
        }
        if let Some(name) = message.get("name") {
            check_identifier(name)?;
        }
        require!(message["content"] != json!([]), "`content` cannot be an empty array");
        for part in get_elements(&message["content"]) {
            require!(part["type"] == "text" || message["role"] == "user", "only a user message can contain media");
            check_part(model, part)?;
        }
    }
    calls.check_all_answered()
}

fn check_assistant_message<'a>(model: &str, message: &'a Value, calls: &mut CallTracker<'a>) -> Validation {
    let extension_fields = if has_prefix(model, "gpt- o1 o3 o4") { "" } else { "reasoning_content reasoning_details" };
    check_fields(message, "role", &format!("content name refusal tool_calls {extension_fields}"))?;
    require!(message["tool_calls"] != json!([]), "`tool_calls` cannot be empty");
    require!(
        !message["content"].is_null() || !message["tool_calls"].is_null(),
        "`content` or `tool_calls` is required"
    );

    let is_gemini = model.starts_with("gemini");
    for (index, call) in get_elements(&message["tool_calls"]).iter().enumerate() {
        check_fields(call, "id type function", if is_gemini { "extra_content" } else { "" })?;
        check_fields(&call["function"], "name arguments", "")?;
        check_identifier(&call["function"]["name"])?;
        require!(call["function"]["arguments"].is_string(), "`arguments` must be a string");
        require!(get_text(&call["id"]).len() <= 40, "the tool call id {} is longer than 40 characters", call["id"]);
        calls.add_call(get_text(&call["id"]))?;
        if is_gemini && index == 0 && !gemini::is_legacy_model(model) {
            gemini::check_signature(&call["extra_content"]["google"]["thought_signature"])?;
        }
    }
    Ok(())
}

fn check_part(model: &str, part: &Value) -> Validation {
    match get_text(&part["type"]) {
        "text" => check_fields(part, "type text", ""),
        "image_url" => {
            check_fields(part, "type image_url", "")?;
            check_fields(&part["image_url"], "url", "detail")?;
            openai::check_image_url(model, get_text(&part["image_url"]["url"]))
        }
        "file" if !is_deepseek_model(model) => {
            check_fields(&part["file"], "filename file_data", "")?;
            openai::check_data_url(get_text(&part["file"]["file_data"]), "application/pdf")
        }
        "input_audio" if !is_deepseek_model(model) => check_fields(&part["input_audio"], "data format", ""),
        other => reject!("unsupported content part type `{other}`"),
    }
}

fn check_deepseek_request(model: &str, body: &Value) -> Validation {
    require!(!has_prefix(model, "deepseek-chat deepseek-reasoner"), "Model Not Exist");
    require!(body["response_format"]["type"] != "json_schema", "This response_format type is unavailable now");
    if body["thinking"]["type"] == "disabled" {
        return Ok(());
    }
    let choice = &body["tool_choice"];
    require!(!choice.is_object() && choice != "required", "Thinking mode does not support this tool_choice");
    for message in get_elements(&body["messages"]) {
        require!(
            message["tool_calls"].is_null() || message["reasoning_content"].is_string(),
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        );
    }
    Ok(())
}

pub(super) fn encode_reply(reply: &MockReply, request: &RecordedRequest) -> MockResponse {
    let model = request.get_model_name();
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    let mut call_count = 0;
    for block in &reply.blocks {
        match block {
            MockBlock::Text(text) => deltas.extend(split_into_deltas(text).map(|text| json!({"content": text}))),
            // OpenAI does not return reasoning in this API.
            MockBlock::Reasoning(text) if !has_prefix(model, "gpt- o1 o3 o4 gemini") => {
                deltas.extend(split_into_deltas(text).map(|text| json!({"reasoning_content": text})));
            }
            MockBlock::Call { id, name, arguments } => {
                let function = json!({"name": name, "arguments": ""});
                let mut call = json!({"index": call_count, "id": id, "type": "function", "function": function});
                if model.starts_with("gemini") && call_count == 0 {
                    call["extra_content"] = json!({"google": {"thought_signature": gemini::SIGNATURE}});
                }
                deltas.push(json!({"tool_calls": [call]}));
                for text in split_into_deltas(&arguments.to_string()) {
                    deltas.push(json!({"tool_calls": [{"index": call_count, "function": {"arguments": text}}]}));
                }
                call_count += 1;
            }
            MockBlock::Reasoning(_) | MockBlock::HostedTool => {}
        }
    }

    let build_chunk = |choices: Value| {
        json!({
            "id": "response_1", "object": "chat.completion.chunk", "created": 1, "model": model, "choices": choices,
        })
    };
    let mut chunks: Vec<_> =
        deltas.iter().map(|delta| build_chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]))).collect();
    let finish_reason = reply.select_finish_reason("stop", "tool_calls");
    chunks.push(build_chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish_reason}])));
    if request.body["stream_options"]["include_usage"] == true {
        chunks.push_mut(build_chunk(json!([])))["usage"] = json!({
            "prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12,
            "prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 3},
        });
    }
    MockResponse::events(chunks).append_raw("data: [DONE]\n\n")
}
