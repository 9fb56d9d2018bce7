//! Gemini's `streamGenerateContent` API.

use serde_json::{Value, json};

use super::{
    MockBlock, MockReply, MockResponse, RecordedRequest,
    reply::split_into_deltas,
    schema,
    validation::{
        Validation, check_fields, check_media, check_optional_object, check_range, contains_word, get_elements,
        get_text, has_prefix, reject, require,
    },
};

/// The thought signature that the mock issues, in Base64.
pub(crate) const SIGNATURE: &str = "Z2VtaW5p";

/// The documented placeholder for a call that Gemini did not generate, as plain text and in Base64.
const PLACEHOLDER_SIGNATURES: &str = "skip_thought_signature_validator c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

const PART_DATA_FIELDS: &str = "text inlineData fileData functionCall functionResponse executableCode";

pub(super) fn is_legacy_model(model: &str) -> bool {
    has_prefix(model, "gemini-1 gemini-2")
}

fn list_thinking_levels(model: &str) -> &'static str {
    match model {
        _ if is_legacy_model(model) => "",
        _ if has_prefix(model, "gemini-3-pro") => "LOW HIGH",
        _ if has_prefix(model, "gemini-3.1-pro gemini-3.7 gemini-3.8 gemini-4") => "LOW MEDIUM HIGH",
        _ => "MINIMAL LOW MEDIUM HIGH",
    }
}

pub(super) fn validate_request(request: &RecordedRequest) -> Validation {
    let body = &convert_to_camel_case(&request.body);
    let model = request.get_model_name();
    require!(request.uri.contains("alt=sse"), "the mock supports only server-sent events");
    check_fields(body, "contents", "systemInstruction tools toolConfig generationConfig safetySettings")?;
    check_optional_object(&body["systemInstruction"], "parts", "role")?;
    check_tools(body)?;
    check_generation_config(model, body)?;
    check_contents(model, get_elements(&body["contents"]))
}

/// Converts the field names of `value`, because the JSON mapping of Protocol Buffers also accepts snake case.
fn convert_to_camel_case(value: &Value) -> Value {
    let convert_field = |(name, value): (&String, &Value)| {
        let mut words = name.split('_').filter(|word| !word.is_empty());
        let mut name = words.next().unwrap_or_default().to_owned();
        name.extend(words.map(|word| word[..1].to_uppercase() + &word[1..]));
        let is_user_data = contains_word("args response parametersJsonSchema responseJsonSchema", &name);
        (name, if is_user_data { value.clone() } else { convert_to_camel_case(value) })
    };
    match value {
        Value::Object(fields) => fields.iter().map(convert_field).collect(),
        Value::Array(elements) => elements.iter().map(convert_to_camel_case).collect(),
        _ => value.clone(),
    }
}

fn check_tools(body: &Value) -> Validation {
    let mut names = Vec::new();
    for tool in get_elements(&body["tools"]) {
        check_fields(tool, "functionDeclarations", "")?;
        for declaration in get_elements(&tool["functionDeclarations"]) {
            check_fields(declaration, "name", "description parametersJsonSchema")?;
            let parameters = &declaration["parametersJsonSchema"];
            require!(parameters.is_null() || parameters["type"] == "object", "the parameters must be an object");
            schema::check_references(parameters)?;
            names.push(&declaration["name"]);
        }
    }
    let Some(tool_config) = body.get("toolConfig") else { return Ok(()) };
    check_fields(tool_config, "functionCallingConfig", "")?;
    let config = &tool_config["functionCallingConfig"];
    check_fields(config, "mode", "allowedFunctionNames")?;
    require!(!names.is_empty(), "Function calling config is set without function_declarations.");
    require!(contains_word("AUTO ANY NONE VALIDATED", get_text(&config["mode"])), "invalid mode {}", config["mode"]);
    require!(
        get_elements(&config["allowedFunctionNames"]).iter().all(|name| names.contains(&name)),
        "unknown function"
    );
    Ok(())
}

fn check_generation_config(model: &str, body: &Value) -> Validation {
    let config = &body["generationConfig"];
    let fields = "temperature topP topK seed candidateCount maxOutputTokens stopSequences responseMimeType \
        responseJsonSchema thinkingConfig";
    check_optional_object(config, "", fields)?;
    check_range(config, "temperature", 0.0, 2.0)?;
    if let Some(output_schema) = config.get("responseJsonSchema") {
        require!(config["responseMimeType"] == "application/json", "a response schema requires `responseMimeType`");
        require!(
            !is_legacy_model(model) || body["tools"].is_null(),
            "Function calling with a response mime type: 'application/json' is unsupported"
        );
        schema::check_gemini_output(output_schema)?;
    }

    let thinking = &config["thinkingConfig"];
    check_optional_object(thinking, "", "includeThoughts thinkingLevel thinkingBudget")?;
    if let Some(level) = thinking["thinkingLevel"].as_str() {
        require!(
            thinking["thinkingBudget"].is_null(),
            "You can only set only one of thinking budget and thinking level."
        );
        let is_supported = contains_word(list_thinking_levels(model), &level.to_uppercase());
        require!(is_supported, "Thinking level {level} is not supported for this model.");
    }
    require!(thinking["thinkingBudget"] != 0 || !model.contains("pro"), "This model only works in thinking mode.");
    Ok(())
}

fn check_contents(model: &str, contents: &[Value]) -> Validation {
    let list_parts = |content: &Value, field: &str| -> Vec<Value> {
        get_elements(&content["parts"]).iter().filter(|part| part.get(field).is_some()).cloned().collect()
    };
    let mut pending_names = Vec::new();
    for (index, content) in contents.iter().enumerate() {
        check_fields(content, "role parts", "")?;
        require!(contains_word("user model", get_text(&content["role"])), "invalid role {}", content["role"]);
        require!(!get_elements(&content["parts"]).is_empty(), "contents.parts must not be empty");
        get_elements(&content["parts"]).iter().try_for_each(check_part)?;

        let results = list_parts(content, "functionResponse");
        let result_names: Vec<_> = results.iter().map(|part| part["functionResponse"]["name"].clone()).collect();
        require!(
            result_names == pending_names,
            "the responses {result_names:?} do not match the calls {pending_names:?}"
        );
        let calls = list_parts(content, "functionCall");
        pending_names = calls.iter().map(|part| part["functionCall"]["name"].clone()).collect();
        if let Some(first_call) = calls.first() {
            require!(
                index > 0 && contents[index - 1]["role"] == "user",
                "a function call turn must come immediately after a user turn or a function response turn"
            );
            if !is_legacy_model(model) {
                check_signature(&first_call["thoughtSignature"])?;
            }
        }
    }
    require!(pending_names.is_empty(), "the calls {pending_names:?} have no response");
    let Some(last) = contents.last() else { reject!("contents is not specified") };
    require!(last["role"] == "user" || is_legacy_model(model), "Requests ending with a model turn are not supported.");
    Ok(())
}

fn check_part(part: &Value) -> Validation {
    check_fields(part, "", &format!("{PART_DATA_FIELDS} thought thoughtSignature"))?;
    let data_field_count = PART_DATA_FIELDS.split(' ').filter(|field| part.get(field).is_some()).count();
    require!(data_field_count == 1, "a part must have exactly one data field: {part}");
    if let Some(signature) = part.get("thoughtSignature") {
        check_signature(signature)?;
    } else {
        require!(part["text"] != "", "a text part must not be empty");
    }
    check_optional_object(&part["fileData"], "fileUri", "mimeType")?;
    if let Some(call) = part.get("functionCall") {
        check_fields(call, "name", "id args")?;
        require!(call["name"] != "", "a function name cannot be empty");
        require!(call.get("args").is_none_or(Value::is_object), "`args` must be an object");
    }
    if let Some(result) = part.get("functionResponse") {
        check_fields(result, "name response", "id parts")?;
        require!(result["response"].is_object(), "`response` must be an object");
        get_elements(&result["parts"]).iter().try_for_each(check_part)?;
    }
    if let Some(media) = part.get("inlineData") {
        check_fields(media, "mimeType data", "")?;
        let media_type = get_text(&media["mimeType"]);
        if !has_prefix(media_type, "text/ audio/ video/") {
            check_media(media_type, get_text(&media["data"]))?;
        }
    }
    Ok(())
}

pub(super) fn check_signature(signature: &Value) -> Validation {
    let Some(signature) = signature.as_str() else { reject!("Function call is missing a thought_signature") };
    require!(
        signature == SIGNATURE || contains_word(PLACEHOLDER_SIGNATURES, signature),
        "Corrupted thought signature."
    );
    Ok(())
}

pub(super) fn encode_reply(reply: &MockReply, request: &RecordedRequest) -> MockResponse {
    let mut parts = Vec::new();
    for block in &reply.blocks {
        match block {
            MockBlock::Text(text) => parts.extend(split_into_deltas(text).map(|text| json!({"text": text}))),
            MockBlock::Reasoning(text) => {
                parts.extend(split_into_deltas(text).map(|text| json!({"text": text, "thought": true})));
            }
            MockBlock::Call { id, name, arguments } => {
                parts.push(json!({"functionCall": {"id": id, "name": name, "args": arguments}}));
            }
            MockBlock::HostedTool => parts.push(json!({"executableCode": {"language": "PYTHON", "code": "print(1)"}})),
        }
    }
    // The service signs the first call or, in a reply without calls, a final empty part.
    match parts.iter_mut().find(|part| part.get("functionCall").is_some()) {
        Some(first_call) => first_call["thoughtSignature"] = SIGNATURE.into(),
        None => parts.push(json!({"text": "", "thoughtSignature": SIGNATURE})),
    }

    let build_event = |part: &Value| {
        json!({
            "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}}],
            "modelVersion": request.get_model_name(), "responseId": "response_1",
        })
    };
    let mut events: Vec<_> = parts.iter().map(build_event).collect();
    let last_event = events.last_mut().unwrap();
    last_event["candidates"][0]["finishReason"] = reply.finish_reason.as_deref().unwrap_or("STOP").into();
    last_event["usageMetadata"] = json!({
        "promptTokenCount": 7, "cachedContentTokenCount": 4, "candidatesTokenCount": 2, "thoughtsTokenCount": 3,
        "totalTokenCount": 12,
    });
    MockResponse::events(events)
}
