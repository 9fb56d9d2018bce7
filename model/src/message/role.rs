//! Message roles and their aliases.

use std::fmt;

use serde::{Serialize, Serializer, ser::Error};

/// The role of a message's author. Conversion from a string ignores case.
///
/// ```
/// use superstep_model::Role;
///
/// assert_eq!(Role::from("human"), Role::User);
/// assert_eq!(Role::from("AI"), Role::Assistant);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Instructions for the model. Also parsed from `developer`.
    System,
    /// Input from the user. Also parsed from `human`.
    User,
    /// Output from the model. Also parsed from `ai` and `model`.
    Assistant,
    /// The result of a tool call. Also parsed from `function`.
    Tool,
    /// An unrecognized role name, usually a typo. Serializing the message or sending it to a provider fails with an
    /// error that includes the name, so this role is never stored in a thread.
    Unknown(Box<str>),
}

impl Role {
    /// Returns `system`, `user`, `assistant`, `tool`, or the name in [`Unknown`](Self::Unknown).
    pub fn as_str(&self) -> &str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
            Self::Unknown(name) => name,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        match self {
            Self::Unknown(name) => Err(format!("unknown message role `{name}`; use system, user, assistant or tool")),
            _ => Ok(()),
        }
    }
}

impl From<&str> for Role {
    fn from(name: &str) -> Self {
        const ALIASES: [(&str, Role); 9] = [
            ("user", Role::User),
            ("assistant", Role::Assistant),
            ("tool", Role::Tool),
            ("system", Role::System),
            ("human", Role::User),
            ("ai", Role::Assistant),
            ("model", Role::Assistant),
            ("function", Role::Tool),
            ("developer", Role::System),
        ];
        // LangChain also uses class names as roles, such as `HumanMessage` and `AIMessageChunk`.
        let stripped_name = name.trim().trim_end_matches("Chunk").trim_end_matches("Message");
        match ALIASES.into_iter().find(|(alias, _)| stripped_name.eq_ignore_ascii_case(alias)) {
            Some((_, role)) => role,
            None => Self::Unknown(name.into()),
        }
    }
}

impl From<String> for Role {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.validate().map_err(S::Error::custom)?;
        serializer.serialize_str(self.as_str())
    }
}
