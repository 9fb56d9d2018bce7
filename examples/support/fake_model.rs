//! A rule-based fake model, so that the example runs without an API key or a server.

use serde_json::{Value, json};
use superstep::model::{Message, Role, ScriptedModel, ToolCall};

pub(crate) fn create_model() -> ScriptedModel {
    ScriptedModel::from_fn(|request| match request.messages.last() {
        Some(message) if *message.role() == Role::Tool => Message::assistant(describe_tool_result(message)),
        last_message => reply_to_user(&last_message.map_or("", Message::text).to_lowercase()),
    })
}

fn reply_to_user(text: &str) -> Message {
    let order = text.split(|character: char| !character.is_ascii_digit()).find_map(|digits| digits.parse::<u32>().ok());
    match order {
        Some(order) if text.contains("refund") => ToolCall::new("refund", json!({"order": order})).into(),
        Some(order) => ToolCall::new("look_up_order", json!({"order": order})).into(),
        None if text.contains("refund") => Message::assistant("Which order? For example: \"refund order 1042\"."),
        None if text.contains("order") => ToolCall::new("list_orders", json!({})).into(),
        None => Message::assistant("I can list your orders, look one up by its number, or refund one."),
    }
}

fn describe_tool_result(result: &Message) -> String {
    let text = result.text();
    if let Some(error_message) = text.strip_prefix("Error: ") {
        return format!("Sorry, {error_message}.");
    }
    // An error result without the prefix means that the approval was rejected.
    if result.is_error() {
        return "All right, I have left the order as it is.".into();
    }

    let json = serde_json::from_str::<Value>(text).unwrap_or_default();
    match result.name() {
        Some("list_orders") => format!("Your orders: {json}."),
        Some("look_up_order") => {
            let [number, item, euros, status] =
                ["number", "item", "euros", "status"].map(|field| json[field].to_string().replace('"', ""));
            format!("Order {number}, a {item} for {euros} EUR, is {status}.")
        }
        _ => text.into(),
    }
}
