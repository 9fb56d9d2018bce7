//! Reads a saved conversation whose items do not map one-to-one to messages.

use serde::de::Error;
use serde_json::{Value, json};

use super::Message;

/// Reads a conversation that OpenAI's, Anthropic's or LangChain's libraries saved.
///
/// `saved` is a list of messages or of items of OpenAI's Responses API, or a request or response body that contains
/// one. Unlike deserializing a `Vec<Message>`, this splits Anthropic's tool results into separate messages, and joins
/// the items of one OpenAI reply into one message.
///
/// ```
/// use serde_json::json;
/// use superstep_model::import_messages;
///
/// let messages = import_messages(json!({
///     "system": "Be brief.",
///     "messages": [
///         {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "add", "input": {}}]},
///         {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "3"}]},
///     ],
/// }))?;
///
/// let lines: Vec<_> = messages.iter().map(ToString::to_string).collect();
/// assert_eq!(lines, ["system: Be brief.", "assistant: add({})", "tool: 3"]);
/// # Ok::<(), serde_json::Error>(())
/// ```
///
/// # Errors
///
/// Fails if an item is not a valid message. The error names the item's index.
pub fn import_messages(saved: Value) -> serde_json::Result<Vec<Message>> {
    // Each raw message has the index of its first item.
    let mut raw_messages: Vec<(usize, Value)> = Vec::new();
    let mut reply_blocks = Vec::new();
    let Conversation { system_prompt, items, usage } = Conversation::extract(saved);
    raw_messages.extend(system_prompt.map(|content| (0, json!({"role": "system", "content": content}))));

    let mut items = items.into_iter().enumerate().peekable();
    while let Some((index, item)) = items.next() {
        if !is_reply_item(&item) {
            raw_messages.extend(split_tool_results(item).into_iter().map(|message| (index, message)));
            continue;
        }
        append_reply_blocks(item, &mut reply_blocks);
        while let Some((_, item)) = items.next_if(|(_, item)| is_reply_item(item)) {
            append_reply_blocks(item, &mut reply_blocks);
        }
        raw_messages.push((index, json!({"role": "assistant", "content": std::mem::take(&mut reply_blocks)})));
    }
    if let (Some(usage), Some((_, Value::Object(reply)))) = (usage, raw_messages.last_mut()) {
        reply.insert("usage".into(), usage);
    }

    let parse_message = |(index, raw): (usize, Value)| {
        serde_json::from_value(raw).map_err(|error| Error::custom(format!("the item at index {index}: {error}")))
    };
    raw_messages.into_iter().map(parse_message).collect()
}

struct Conversation {
    system_prompt: Option<Value>,
    items: Vec<Value>,
    /// The usage of a response body, which belongs to its last message.
    usage: Option<Value>,
}

impl Conversation {
    fn extract(mut saved: Value) -> Self {
        let is_item = saved.get("role").or(saved.get("type")).is_some();
        let list_field =
            ["messages", "input", "output", "choices"].into_iter().find(|field| saved.get(field).is_some());
        let Some(list_field) = list_field.filter(|_| !is_item) else {
            return Self { system_prompt: None, items: into_list(saved), usage: None };
        };
        let mut take_field = |name: &str| Some(saved[name].take()).filter(|value| !value.is_null());
        let mut items = into_list(take_field(list_field).unwrap_or_else(|| json!([])));
        if list_field == "choices" {
            // The other choices are alternatives to the first.
            items.truncate(1);
            items = items.into_iter().map(extract_choice_message).collect();
        }
        let is_request = matches!(list_field, "messages" | "input");
        Self {
            system_prompt: take_field("system").or_else(|| take_field("instructions")).filter(|_| is_request),
            items,
            usage: take_field("usage").filter(|_| !is_request),
        }
    }
}

fn into_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        item => vec![item],
    }
}

fn extract_choice_message(choice: Value) -> Value {
    let mut message = choice["message"].clone();
    if message.is_object() {
        message["finish_reason"] = choice["finish_reason"].clone();
    }
    message
}

/// Returns `true` for an item of the Responses API that the model generated.
fn is_reply_item(item: &Value) -> bool {
    match item["type"].as_str() {
        // A message of Anthropic's API has the same type, but also names its model.
        Some("message") => item["role"] == "assistant" && item.get("model").is_none(),
        Some(name) => matches!(name, "reasoning" | "compaction" | "mcp_list_tools") || name.ends_with("_call"),
        None => item["role"] == "assistant" && item["phase"].is_string(),
    }
}

fn append_reply_blocks(mut item: Value, blocks: &mut Vec<Value>) {
    if item["role"] != "assistant" {
        return blocks.push(item);
    }
    for part in into_list(item["content"].take()) {
        let mut block = if part.is_string() { json!({"type": "text", "text": part}) } else { part };
        if block.is_object() && item["phase"].is_string() {
            block["phase"] = item["phase"].clone();
        }
        blocks.push(block);
    }
}

/// Returns one tool message for each result in `item`, followed by the rest of `item` if there is any.
fn split_tool_results(mut item: Value) -> Vec<Value> {
    if item["type"].as_str().is_some_and(|name| name.ends_with("_call_output")) {
        return vec![json!({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})];
    }
    let content = item.get_mut("content").and_then(Value::as_array_mut);
    let Some(blocks) = content.filter(|blocks| !blocks.is_empty()) else { return vec![item] };
    let convert_result = |result: Value| {
        json!({
            "role": "tool", "tool_call_id": result["tool_use_id"], "content": result["content"],
            "is_error": result["is_error"],
        })
    };
    let mut messages: Vec<_> =
        blocks.extract_if(.., |block| block["type"] == "tool_result").map(convert_result).collect();
    if !blocks.is_empty() {
        messages.push(item);
    }
    messages
}
