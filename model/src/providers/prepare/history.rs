//! Converts stored messages to turns in an order that every provider accepts.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    identifier::{make_unique, sanitize_identifier},
    media::{convert_media, create_omission_note},
    reduction::{MediaScope, Reductions},
    replay::select_blocks,
    target::Target,
    tools::Toolset,
};
use crate::{Block, Message, Messages, ModelError, Part, Protocol, Role, ToolCall};

/// The user turn that is inserted where a provider requires one.
const FILLER_TEXT: &str = "Continue.";
const MISSING_RESULT_TEXT: &str = "Error: this tool call has no result.";
/// OpenAI's limit, which is the lowest.
const MAX_CALL_ID_BYTES: usize = 40;
/// The context window that determines which texts are long, if the model's own is unknown.
const ASSUMED_CONTEXT_WINDOW: u64 = 128_000;

pub(super) struct History {
    /// The system messages that precede all turns.
    pub(super) instructions: Vec<String>,
    pub(super) turns: Vec<Turn>,
}

#[derive(Clone)]
pub(in crate::providers) enum Turn {
    System(String),
    User(Vec<Part>),
    /// The arguments of each tool call are a JSON object.
    Assistant(Vec<Block>),
    /// One result for each call of the preceding turn, in the order of the calls.
    ToolResults(Vec<ToolResult>),
}

#[derive(Clone)]
pub(in crate::providers) struct ToolResult {
    pub(in crate::providers) call_id: String,
    pub(in crate::providers) tool_name: String,
    /// Contains media only if the protocol accepts it in a result.
    pub(in crate::providers) parts: Vec<Part>,
    pub(in crate::providers) is_error: bool,
}

impl ToolResult {
    pub(in crate::providers) fn join_text(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None })
            .collect()
    }

    /// Returns the text for a protocol that has no error flag, where the text must state the failure.
    pub(in crate::providers) fn format_with_status(&self) -> String {
        let text = self.join_text();
        let has_error_prefix = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error"));
        if self.is_error && !has_error_prefix { format!("Error: {text}") } else { text }
    }
}

pub(super) fn convert_history(
    messages: &Messages,
    target: &Target<'_>,
    toolset: &Toolset,
    reductions: Reductions,
) -> Result<History, ModelError> {
    let messages: Vec<&Message> = messages.iter().collect();
    for message in &messages {
        message.role().validate().map_err(ModelError::invalid_request)?;
    }
    let mut converter = Converter {
        target,
        toolset,
        reductions,
        final_user_message: messages.last().copied().filter(|message| *message.role() == Role::User),
        omits_media: false,
        used_call_ids: HashSet::new(),
        history: History { instructions: Vec::new(), turns: Vec::new() },
    };
    // Each group is an assistant message with the messages up to the next one, or the messages before the first.
    let mut groups = messages.chunk_by(|_, next| *next.role() != Role::Assistant).peekable();
    while let Some(group) = groups.next() {
        converter.omits_media = match reductions.omitted_media {
            MediaScope::None => false,
            MediaScope::BeforeLastReply => groups.peek().is_some(),
            MediaScope::All => true,
        };
        converter.add_group(group);
    }
    converter.ensure_user_turn();
    Ok(converter.history)
}

struct Converter<'a> {
    target: &'a Target<'a>,
    toolset: &'a Toolset,
    reductions: Reductions,
    final_user_message: Option<&'a Message>,
    /// Whether `reductions` applies to the media of the current group.
    omits_media: bool,
    used_call_ids: HashSet<String>,
    history: History,
}

impl Converter<'_> {
    fn add_group(&mut self, group: &[&Message]) {
        let mut remaining = group.to_vec();
        if *group[0].role() == Role::Assistant {
            let reply = remaining.remove(0);
            self.add_reply(reply, &mut remaining);
        }
        for message in remaining {
            let mut parts = self.convert_content(message);
            match message.role() {
                Role::System => {
                    self.add_system_text(message.text());
                    parts.retain(|part| matches!(part, Part::Media(_)));
                }
                // No call matches this result, but the model may still need its content.
                Role::Tool => parts.insert(0, "Result of an earlier tool call:\n".into()),
                _ => {}
            }
            self.add_user_turn(parts);
        }
    }

    /// Adds `reply`, and then the result of each of its calls. Removes those results from `following`.
    fn add_reply(&mut self, reply: &Message, following: &mut Vec<&Message>) {
        let mut blocks = select_blocks(reply, self.target, self.reductions);
        let mut results = Vec::new();
        let mut attachments = Vec::new();
        for block in &mut blocks {
            let Block::ToolCall(call) = block else { continue };
            let position = following
                .iter()
                .position(|message| *message.role() == Role::Tool && message.tool_call_id() == Some(&call.id));
            let result = position.map(|position| following.remove(position));
            self.convert_call(call, reply);
            results.push(self.convert_result(call, result, &mut attachments));
        }
        if !blocks.is_empty() {
            self.ensure_user_turn();
            self.history.turns.push(Turn::Assistant(blocks));
        }
        if !results.is_empty() {
            self.history.turns.push(Turn::ToolResults(results));
        }
        // Providers accept no media in an assistant turn.
        if reply.content().media().next().is_some() {
            attachments.push("Attached to your last reply:".into());
            attachments.extend(reply.content().media().map(|media| self.convert_part(&media.clone().into(), reply)));
        }
        self.add_user_turn(attachments);
    }

    fn convert_call(&mut self, call: &mut ToolCall, reply: &Message) {
        // Some open models depend on the form of their own ids, such as `functions.add:0`.
        let keeps_characters =
            self.target.protocol == Protocol::ChatCompletions && self.target.is_model_of(reply) && !call.id.is_empty();
        let id = if keeps_characters { call.id.clone() } else { sanitize_identifier(&call.id) };
        call.id = make_unique(&id, MAX_CALL_ID_BYTES, &mut self.used_call_ids);
        self.toolset.encode_call(call);
        // Servers reject arguments that are not a JSON object. Wrapping them lets the model see its mistake.
        if !matches!(call.parse(), Ok(Value::Object(_))) {
            call.arguments = json!({"invalid_arguments": call.arguments}).to_string();
        }
    }

    /// Converts the result of `call`. Media that the protocol accepts only in a user turn is added to `attachments`.
    fn convert_result(&self, call: &ToolCall, message: Option<&Message>, attachments: &mut Vec<Part>) -> ToolResult {
        let is_error = message.is_none_or(Message::is_error);
        let mut parts =
            message.map_or_else(|| vec![MISSING_RESULT_TEXT.into()], |message| self.convert_content(message));
        if self.target.protocol != Protocol::AnthropicMessages || is_error {
            for media in parts.extract_if(.., |part| matches!(part, Part::Media(_))) {
                attachments.extend([Part::Text(format!("From tool call {}:", call.id)), media]);
            }
        }
        ToolResult { call_id: call.id.clone(), tool_name: call.name.clone(), parts, is_error }
    }

    fn convert_content(&self, message: &Message) -> Vec<Part> {
        message.content().parts().iter().map(|part| self.convert_part(part, message)).collect()
    }

    fn convert_part(&self, part: &Part, message: &Message) -> Part {
        let is_reducible = self.final_user_message.is_none_or(|last| last.id() != message.id());
        let mut converted = match part {
            Part::Media(media) if self.omits_media && is_reducible => {
                create_omission_note(media, "the provider rejected the request with it")
            }
            Part::Media(media) => convert_media(media, self.target),
            Part::Text(_) => part.clone(),
        };
        if let Part::Text(text) = &mut converted
            && self.reductions.truncates_long_texts
            && is_reducible
        {
            truncate_long_text(text, self.target.capabilities.context_window.unwrap_or(ASSUMED_CONTEXT_WINDOW));
        }
        converted
    }

    /// Adds a later system message where it occurred, because moving it to the system prompt would change the prefix.
    fn add_system_text(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        if self.history.turns.is_empty() {
            self.history.instructions.push(text.to_owned());
        } else if self.target.protocol.is_openai() && self.target.capabilities.accepts_late_system_messages {
            self.history.turns.push(Turn::System(text.to_owned()));
        } else {
            self.add_user_turn(vec![format!("<system>\n{text}\n</system>").into()]);
        }
    }

    fn add_user_turn(&mut self, parts: Vec<Part>) {
        if parts.iter().any(|part| !matches!(part, Part::Text(text) if text.trim().is_empty())) {
            self.history.turns.push(Turn::User(parts));
        }
    }

    /// Inserts a user turn if the model would otherwise speak first or twice in a row. The same turn precedes the reply
    /// when it is generated and when it is replayed.
    fn ensure_user_turn(&mut self) {
        let last_turn = self.history.turns.iter().rfind(|turn| !matches!(turn, Turn::System(_)));
        if matches!(last_turn, None | Some(Turn::Assistant(_))) {
            self.history.turns.push(Turn::User(vec![FILLER_TEXT.into()]));
        }
    }
}

/// Truncates `text` if it has more than two bytes for each token of `context_window`, which is about half the window.
fn truncate_long_text(text: &mut String, context_window: u64) {
    let token_count = usize::try_from(context_window).unwrap_or(usize::MAX);
    if text.len() / 2 > token_count {
        let retained_bytes = text.floor_char_boundary(token_count / 2);
        let omitted_bytes = text.len() - retained_bytes;
        text.truncate(retained_bytes);
        text.push_str(&format!("\n[{omitted_bytes} more bytes were omitted, because they exceed the context window.]"));
    }
}
