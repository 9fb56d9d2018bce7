//! The replayed form of an error that a node continued after.

use std::{error::Error as StdError, iter};

/// The maximum number of messages that are stored for one error, including its causes.
const MAX_MESSAGE_COUNT: usize = 16;

/// The maximum length of a stored message, in bytes.
const MAX_MESSAGE_LENGTH: usize = 64 << 10;

/// The error of a durable task, a retry scope or a subgraph call, as replay returns it.
///
/// It has the messages of the original error and of its causes, but not their types. If the code must branch on the kind
/// of a failure, return that failure inside the task's `Ok` value, which is stored in full.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct RecordedError {
    message: String,
    source: Option<Box<RecordedError>>,
}

impl RecordedError {
    /// Returns the message of `error`, followed by the messages of its causes.
    pub(crate) fn collect_messages(error: &(dyn StdError + 'static)) -> Vec<String> {
        let mut messages = Vec::new();
        for cause in iter::successors(Some(error), |&error| error.source()).take(MAX_MESSAGE_COUNT) {
            let mut message = cause.to_string();
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_LENGTH));
            messages.push(message);
        }
        messages
    }

    /// Builds the error from the result of [`collect_messages`](Self::collect_messages).
    pub(crate) fn from_messages(messages: &[String]) -> Self {
        let mut error = None;
        for message in messages.iter().take(MAX_MESSAGE_COUNT).rev() {
            error = Some(Self { message: message.clone(), source: error.map(Box::new) });
        }
        error.unwrap_or(Self { message: String::new(), source: None })
    }
}
