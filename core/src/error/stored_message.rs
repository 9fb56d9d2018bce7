//! The text that a thread stores for an error.

use std::error::Error as StdError;

use super::{Error, iter_causes};

/// The maximum length of a stored error message, in bytes.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// Bounds the chain of an error whose `source` is cyclic.
const MAX_CAUSE_COUNT: usize = 64;

const TRUNCATION_MARKER: &str = " [truncated] ";

impl Error {
    /// Returns the error's message, followed by those of its causes, within [`MAX_MESSAGE_BYTES`].
    pub(crate) fn to_stored_message(&self) -> String {
        truncate_middle(join_causes(self))
    }
}

fn join_causes(error: &(dyn StdError + 'static)) -> String {
    let mut message = error.to_string();
    for cause in iter_causes(error).skip(1).take(MAX_CAUSE_COUNT) {
        let cause_message = cause.to_string();
        // Many errors include their source in their own message.
        if !message.contains(&cause_message) {
            message.push_str(": ");
            message.push_str(&cause_message);
        }
    }
    message
}

/// Retains both ends of a long `message`, because it starts with the failed node and ends with the root cause.
fn truncate_middle(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        let retained_len = (MAX_MESSAGE_BYTES - TRUNCATION_MARKER.len()) / 2;
        let start = message.floor_char_boundary(retained_len);
        let end = message.ceil_char_boundary(message.len() - retained_len);
        message.replace_range(start..end, TRUNCATION_MARKER);
        message.shrink_to_fit();
    }
    message
}
