//! The messages of a conversation.

mod block;
mod content;
mod cost;
mod export;
#[cfg(test)]
mod golden;
mod id;
mod import;
mod langchain;
mod origin;
mod read;
mod reply;
mod role;
mod schema;
mod tool_call;
mod usage_by_model;

use std::{fmt, sync::Arc};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use smol_str::SmolStr;

use self::block::LayoutEntry;
pub(crate) use self::id::generate_id;
pub use self::{
    block::Block,
    content::{Content, Media, MediaSource, Part},
    cost::Cost,
    import::import_messages,
    origin::Origin,
    reply::{FinishReason, Reasoning, Usage},
    role::Role,
    tool_call::ToolCall,
    usage_by_model::UsageByModel,
};

/// One message of a conversation. It is reference-counted, so cloning is cheap.
///
/// A message deserializes from its own serialized form, and also from the formats of the OpenAI and LangChain
/// libraries.
///
/// ```
/// use superstep_model::{Message, Role};
///
/// let written = Message::from(("user", "hi"));
/// let read: Message = serde_json::from_str(r#"{"type": "human", "content": "hi"}"#)?;
///
/// assert_eq!((read.role(), read.text()), (&Role::User, written.text()));
/// assert_ne!(read.id(), written.id());
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Message(Arc<Fields>);

/// The serialized form of a message, which checkpoints store. Empty optional fields are omitted.
#[derive(Clone, PartialEq, Serialize)]
struct Fields {
    #[serde(rename = "id", serialize_with = "id::serialize_id")]
    id: SmolStr,
    #[serde(rename = "role")]
    role: Role,
    #[serde(rename = "content")]
    content: Content,
    #[serde(rename = "name", skip_serializing_if = "Option::is_none")]
    name: Option<SmolStr>,
    #[serde(rename = "reasoning", skip_serializing_if = "Vec::is_empty")]
    reasoning: Vec<Reasoning>,
    #[serde(rename = "tool_calls", skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall>,
    #[serde(
        rename = "tool_call_id",
        serialize_with = "id::serialize_optional_id",
        skip_serializing_if = "Option::is_none"
    )]
    tool_call_id: Option<SmolStr>,
    #[serde(rename = "is_error", skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
    /// Never `Some(Value::Null)`, because that would deserialize as `None`.
    #[serde(rename = "artifact", skip_serializing_if = "Option::is_none")]
    artifact: Option<Box<Value>>,
    #[serde(rename = "usage", skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(rename = "finish_reason", skip_serializing_if = "Option::is_none")]
    finish_reason: Option<FinishReason>,
    #[serde(rename = "metadata", skip_serializing_if = "Option::is_none")]
    metadata: Option<Box<Map<String, Value>>>,
    /// Empty if the blocks are in the default order.
    #[serde(rename = "layout", skip_serializing_if = "<[_]>::is_empty")]
    layout: Box<[LayoutEntry]>,
    #[serde(rename = "origin", skip_serializing_if = "Option::is_none")]
    origin: Option<Box<Origin>>,
}

impl Message {
    /// Creates a message with a new random id.
    pub fn new(role: impl Into<Role>, content: impl Into<Content>) -> Self {
        Self(Arc::new(Fields {
            id: generate_id(),
            role: role.into(),
            content: content.into(),
            name: None,
            reasoning: Vec::new(),
            tool_calls: Vec::new(),
            tool_call_id: None,
            is_error: false,
            artifact: None,
            usage: None,
            finish_reason: None,
            metadata: None,
            layout: Box::default(),
            origin: None,
        }))
    }

    /// Creates a system message, which contains instructions for the model.
    pub fn system(content: impl Into<Content>) -> Self {
        Self::new(Role::System, content)
    }

    /// Creates a user message.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::new(Role::User, content)
    }

    /// Creates an assistant message, which represents model output.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::new(Role::Assistant, content)
    }

    /// Creates a tool message with the result of the call `tool_call_id`.
    pub fn tool(tool_call_id: impl AsRef<str>, content: impl Into<Content>) -> Self {
        Self::new(Role::Tool, content).modify(|fields| fields.tool_call_id = Some(SmolStr::new(tool_call_id)))
    }

    /// Creates a tool message that reports that the call `tool_call_id` failed.
    pub fn tool_error(tool_call_id: impl AsRef<str>, content: impl Into<Content>) -> Self {
        Self::tool(tool_call_id, content).modify(|fields| fields.is_error = true)
    }

    /// Returns the message's id. Adding a message to [`Messages`](crate::Messages) replaces the one with the same id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Returns the role of the message's author.
    pub fn role(&self) -> &Role {
        &self.0.role
    }

    /// Returns the concatenated text of the content. Reasoning is not included.
    pub fn text(&self) -> &str {
        self.0.content.text()
    }

    /// Returns the content: text, images and files.
    pub fn content(&self) -> &Content {
        &self.0.content
    }

    /// Returns the name of the author or, for a tool message, of the tool.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// Returns the reasoning that the model produced before its reply.
    pub fn reasoning(&self) -> &[Reasoning] {
        &self.0.reasoning
    }

    /// Returns the tool calls that the model requested, in the order in which it generated them.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.0.tool_calls
    }

    /// For a tool message, returns the id of the corresponding tool call.
    pub fn tool_call_id(&self) -> Option<&str> {
        self.0.tool_call_id.as_deref()
    }

    /// Returns `true` if this tool message reports a failure.
    pub fn is_error(&self) -> bool {
        self.0.is_error
    }

    /// Returns the data that a tool attached for the application. It is stored, but never sent to a model.
    pub fn artifact(&self) -> Option<&Value> {
        self.0.artifact.as_deref()
    }

    /// Returns the token usage of this reply, if the provider reported it.
    pub fn usage(&self) -> Option<Usage> {
        self.0.usage
    }

    /// Returns the reason that the model stopped generating this reply.
    pub fn finish_reason(&self) -> Option<&FinishReason> {
        self.0.finish_reason.as_ref()
    }

    /// Returns the provider and model that generated this reply, if they were recorded.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_deref()
    }

    /// Returns the application-defined metadata under `key`. Metadata is stored, but never sent to a model.
    pub fn metadata(&self, key: &str) -> Option<&Value> {
        self.0.metadata.as_ref()?.get(key)
    }

    /// Sets the id.
    #[must_use]
    pub fn with_id(self, id: impl AsRef<str>) -> Self {
        self.modify(|fields| fields.id = SmolStr::new(id))
    }

    /// Replaces the content.
    #[must_use]
    pub fn with_content(self, content: impl Into<Content>) -> Self {
        self.modify(|fields| fields.content = content.into())
    }

    /// Sets the name of the author or tool.
    #[must_use]
    pub fn with_name(self, name: impl AsRef<str>) -> Self {
        self.modify(|fields| fields.name = Some(SmolStr::new(name)))
    }

    /// Replaces the reasoning.
    #[must_use]
    pub fn with_reasoning(self, reasoning: impl IntoIterator<Item = Reasoning>) -> Self {
        self.modify(|fields| fields.reasoning = reasoning.into_iter().collect())
    }

    /// Replaces the tool calls.
    #[must_use]
    pub fn with_tool_calls(self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.modify(|fields| fields.tool_calls = calls.into_iter().collect())
    }

    /// Sets the artifact. A JSON `null` removes it.
    #[must_use]
    pub fn with_artifact(self, artifact: impl Into<Value>) -> Self {
        let artifact = artifact.into();
        self.modify(|fields| fields.artifact = if artifact.is_null() { None } else { Some(Box::new(artifact)) })
    }

    /// Sets the token usage.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        self.modify(|fields| fields.usage = Some(usage))
    }

    /// Sets the finish reason.
    #[must_use]
    pub fn with_finish_reason(self, reason: FinishReason) -> Self {
        self.modify(|fields| fields.finish_reason = Some(reason))
    }

    /// Sets the provider and model that generated this reply.
    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        self.modify(|fields| fields.origin = Some(Box::new(origin)))
    }

    /// Sets the application-defined metadata under `key` to `value`.
    #[must_use]
    pub fn with_metadata(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.modify(|fields| {
            fields.metadata.get_or_insert_default().insert(key.into(), value.into());
        })
    }

    /// Removes the metadata under `key`.
    #[must_use]
    pub fn without_metadata(self, key: &str) -> Self {
        if self.metadata(key).is_none() {
            return self;
        }
        self.modify(|fields| {
            fields.metadata.take_if(|metadata| {
                metadata.remove(key);
                metadata.is_empty()
            });
        })
    }

    /// Applies `change` to the fields, cloning them first if they are shared.
    fn modify(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

/// Converts a `(role, content)` pair, such as `("user", "hi")`. An unrecognized role becomes [`Role::Unknown`].
impl<R: Into<Role>, C: Into<Content>> From<(R, C)> for Message {
    fn from((role, content): (R, C)) -> Self {
        Self::new(role, content)
    }
}

/// Converts text to a user message.
impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

/// Converts text to a user message.
impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

/// Converts a tool call to an assistant message that contains only that call.
impl From<ToolCall> for Message {
    fn from(call: ToolCall) -> Self {
        Self::assistant("").with_tool_calls([call])
    }
}

impl From<&Message> for Message {
    fn from(message: &Message) -> Self {
        message.clone()
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

/// Formats the message as a transcript line: `assistant: Let me look. get_weather({"city":"Paris"})`.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.role())?;
        if !self.text().is_empty() {
            write!(f, " {}", self.text())?;
        }
        for media in self.content().media() {
            write!(f, " [{}]", media.media_type)?;
        }
        for call in self.tool_calls() {
            write!(f, " {}({})", call.name, call.arguments)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = &*self.0;
        let mut debug = f.debug_struct("Message");
        debug.field("id", &fields.id).field("role", &fields.role).field("content", &fields.content);
        let optional_fields: [(&str, Option<&dyn fmt::Debug>); 11] = [
            ("name", fields.name.as_ref().map(|name| name as _)),
            ("reasoning", (!fields.reasoning.is_empty()).then_some(&fields.reasoning)),
            ("tool_calls", (!fields.tool_calls.is_empty()).then_some(&fields.tool_calls)),
            ("tool_call_id", fields.tool_call_id.as_ref().map(|id| id as _)),
            ("is_error", fields.is_error.then_some(&true)),
            ("artifact", fields.artifact.as_ref().map(|artifact| artifact as _)),
            ("usage", fields.usage.as_ref().map(|usage| usage as _)),
            ("finish_reason", fields.finish_reason.as_ref().map(|reason| reason as _)),
            ("metadata", fields.metadata.as_ref().map(|metadata| metadata as _)),
            ("layout", (!fields.layout.is_empty()).then_some(&fields.layout)),
            ("origin", fields.origin.as_ref().map(|origin| origin as _)),
        ];
        for (name, value) in optional_fields {
            if let Some(value) = value {
                debug.field(name, value);
            }
        }
        debug.finish()
    }
}
