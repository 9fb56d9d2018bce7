//! The order of the blocks in a reply.
//!
//! A message stores its text, reasoning and tool calls in separate fields. Its layout records how they interleave, and
//! contains the blocks that fit none of those fields.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fields, Message, Part, Reasoning, ToolCall};

/// One block of a reply. Some providers reject a conversation whose blocks are not in their original order.
///
/// ```
/// use superstep_model::{Block, Message, Reasoning};
///
/// let blocks = [Block::text("One. "), Block::Reasoning(Reasoning::new("Next is two.")), Block::text("Two.")];
/// let reply = Message::assistant("").with_blocks(blocks.clone());
///
/// assert_eq!(reply.text(), "One. Two.");
/// assert_eq!(reply.blocks(), blocks);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Block {
    /// Part of the message's text.
    Text {
        /// The text.
        text: String,
        /// OpenAI's label for the text: `commentary` or `final_answer`.
        phase: Option<String>,
    },
    /// Reasoning.
    Reasoning(Reasoning),
    /// A tool call.
    ToolCall(ToolCall),
    /// A block that Superstep stores without interpreting it, such as the result of a provider's hosted tool. It is
    /// sent only to the provider in the message's [`origin`](Message::origin).
    Opaque {
        /// The format of `data`, such as `anthropic`.
        format: String,
        /// The block's JSON.
        data: Value,
    },
}

impl Block {
    /// Creates a text block without a `phase`.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), phase: None }
    }
}

/// The stored position of one block. Each entry other than `Opaque` refers to the next unused item of its field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub(super) enum LayoutEntry {
    #[serde(rename = "text")]
    Text {
        #[serde(rename = "bytes")]
        byte_count: usize,
        #[serde(rename = "phase", default, skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
    },
    #[serde(rename = "reasoning")]
    Reasoning,
    #[serde(rename = "tool_call")]
    ToolCall,
    #[serde(rename = "opaque")]
    Opaque {
        #[serde(rename = "format")]
        format: String,
        #[serde(rename = "data")]
        data: Value,
    },
}

impl Message {
    /// Returns the text, reasoning, tool calls and opaque blocks, in the order in which the model generated them. The
    /// default order is reasoning, text, tool calls.
    pub fn blocks(&self) -> Vec<Block> {
        let mut text = self.text();
        let mut reasoning = self.reasoning().iter().cloned().map(Block::Reasoning);
        let mut calls = self.tool_calls().iter().cloned().map(Block::ToolCall);
        let mut blocks = Vec::new();
        // The fields may have been replaced since the layout was recorded, so it can have too many or too few entries.
        let last_text_index = self.0.layout.iter().rposition(|entry| matches!(entry, LayoutEntry::Text { .. }));
        for (index, entry) in self.0.layout.iter().enumerate() {
            match entry {
                LayoutEntry::Text { byte_count, phase } => {
                    let is_last = Some(index) == last_text_index;
                    let (head, tail) = text.split_at_checked(*byte_count).filter(|_| !is_last).unwrap_or((text, ""));
                    if !head.is_empty() {
                        blocks.push(Block::Text { text: head.to_owned(), phase: phase.clone() });
                    }
                    text = tail;
                }
                LayoutEntry::Reasoning => blocks.extend(reasoning.next()),
                LayoutEntry::ToolCall => blocks.extend(calls.next()),
                LayoutEntry::Opaque { format, data } => {
                    blocks.push(Block::Opaque { format: format.clone(), data: data.clone() });
                }
            }
        }
        blocks.splice(..0, reasoning);
        if !text.is_empty() {
            let first_call_index = blocks.iter().position(|block| matches!(block, Block::ToolCall(_)));
            blocks.insert(first_call_index.unwrap_or(blocks.len()), Block::text(text));
        }
        blocks.extend(calls);
        blocks
    }

    /// Replaces the text, reasoning, tool calls and opaque blocks. Images and files are kept, after the text.
    #[must_use]
    pub fn with_blocks(self, blocks: impl IntoIterator<Item = Block>) -> Self {
        self.modify(|fields| fields.set_blocks(blocks))
    }
}

impl Fields {
    pub(super) fn set_blocks(&mut self, blocks: impl IntoIterator<Item = Block>) {
        let mut full_text = String::new();
        let mut layout = Vec::new();
        self.reasoning.clear();
        self.tool_calls.clear();
        for block in blocks {
            layout.push(match block {
                Block::Text { text, .. } if text.is_empty() => continue,
                Block::Text { text, phase } => {
                    full_text.push_str(&text);
                    LayoutEntry::Text { byte_count: text.len(), phase }
                }
                Block::Reasoning(reasoning) => {
                    self.reasoning.push(reasoning);
                    LayoutEntry::Reasoning
                }
                Block::ToolCall(call) => {
                    self.tool_calls.push(call);
                    LayoutEntry::ToolCall
                }
                Block::Opaque { format, data } => LayoutEntry::Opaque { format, data },
            });
        }
        let mut parts = vec![Part::Text(full_text)];
        parts.extend(self.content.media().cloned().map(Part::Media));
        self.content = parts.into();
        self.layout = if is_default_order(&layout) { Box::default() } else { layout.into() };
    }
}

/// Returns `true` if `layout` is reasoning, then at most one text without a phase, then tool calls.
fn is_default_order(layout: &[LayoutEntry]) -> bool {
    let mut entries = layout.iter().skip_while(|entry| **entry == LayoutEntry::Reasoning).peekable();
    entries.next_if(|entry| matches!(entry, LayoutEntry::Text { phase: None, .. }));
    entries.all(|entry| *entry == LayoutEntry::ToolCall)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_a_field_keeps_the_order_of_the_other_blocks() {
        let call = |id: &str| ToolCall::raw("add", "").with_id(id);
        let reasoning = Block::Reasoning(Reasoning::new("hm"));
        let blocks = [Block::text("a"), Block::ToolCall(call("1")), reasoning.clone(), Block::text("b")];
        let reply = Message::assistant("").with_blocks(blocks);

        let expected = [Block::text("é!"), Block::ToolCall(call("1")), reasoning.clone()];
        assert_eq!(reply.clone().with_content("é!").blocks(), expected);
        let expected = [Block::text("x"), reasoning, Block::text("yz")];
        assert_eq!(reply.with_tool_calls([]).with_content("xyz").blocks(), expected);
    }
}
