//! Truncates message content that is too large for a model or for a checkpoint.

use std::iter;

use superstep_model::{Content, Media, MediaSource, Message, Messages, Part, Role};

use crate::turn::Turn;

/// Content is never truncated below this size to fit a context window. If the request still does not fit, the cause is
/// the number of messages and not their size.
const MIN_TRUNCATION_BYTES: usize = 4 << 10;

/// The ratio of consecutive truncation limits. It bounds the number of requests, at 7 for the largest storable message.
const TRUNCATION_RATIO: usize = 4;

/// Returns the decreasing limits to pass to [`truncate_messages`], until a request fits in the context window.
pub(crate) fn list_truncation_limits(messages: &Messages, turn: &Turn) -> impl Iterator<Item = usize> + use<> {
    let candidates = messages.iter().filter(|message| can_truncate(message, turn));
    let largest_size = candidates.map(|message| measure_content(message.content())).max();
    let compute_next_limit =
        |&size: &usize| (size > MIN_TRUNCATION_BYTES).then(|| (size / TRUNCATION_RATIO).max(MIN_TRUNCATION_BYTES));
    iter::successors(largest_size, compute_next_limit).skip(1)
}

/// Returns `messages` with the content of each truncated to `max_bytes`, except for the instructions of `turn`.
pub(crate) fn truncate_messages(messages: &Messages, turn: &Turn, max_bytes: usize) -> Messages {
    let truncate = |message: &Message| {
        if can_truncate(message, turn) { truncate_message(message.clone(), max_bytes) } else { message.clone() }
    };
    messages.iter().map(truncate).collect()
}

/// An answer to a part of the instructions would look like an answer to all of them, so those are never truncated.
fn can_truncate(message: &Message, turn: &Turn) -> bool {
    *message.role() != Role::System && turn.user_message_id.as_deref() != Some(message.id())
}

/// Retains at most `max_bytes` of the content of `message`, and appends a notice if anything was omitted.
pub(crate) fn truncate_message(message: Message, max_bytes: usize) -> Message {
    let total_bytes = measure_content(message.content());
    if total_bytes <= max_bytes {
        return message;
    }
    let text = message.text();
    let retained_text = &text[..text.floor_char_boundary(max_bytes)];
    let mut retained_bytes = retained_text.len();
    let mut parts = vec![Part::from(retained_text)];
    for media in message.content().media() {
        if retained_bytes + measure_media(media) <= max_bytes {
            retained_bytes += measure_media(media);
            parts.push(media.clone().into());
        }
    }
    let omitted_bytes = total_bytes - retained_bytes;
    parts.push(Part::Text(format!("\n[Truncated: {omitted_bytes} of {total_bytes} bytes are omitted.]")));
    message.with_content(parts)
}

/// Returns the size of the text and the media of `content` in bytes.
pub(crate) fn measure_content(content: &Content) -> usize {
    content.text().len() + content.media().map(measure_media).sum::<usize>()
}

fn measure_media(media: &Media) -> usize {
    /// An upper bound for the keys and markers of a stored media part and of the text part before it.
    const OVERHEAD_BYTES: usize = 80;

    let source_bytes = match &media.source {
        MediaSource::Url(url) => url.len(),
        MediaSource::Base64(data) => data.len(),
        _ => 0,
    };
    OVERHEAD_BYTES + source_bytes + media.media_type.len() + media.name.as_ref().map_or(0, String::len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_ends_at_a_character_boundary_and_omits_large_media() {
        let image = Part::from(Media::bytes("image/png", [0; 300]));
        for (content, expected_text) in [
            (Content::from("ééé"), "é\n[Truncated: 4 of 6 bytes are omitted.]"),
            (Content::from("abc"), "abc"),
            (vec!["a".into(), image].into(), "a\n[Truncated: 489 of 490 bytes are omitted.]"),
        ] {
            let message = truncate_message(Message::user(content), 3);
            assert_eq!((message.text(), message.content().media().count()), (expected_text, 0));
        }
    }

    #[test]
    fn limits_decrease_to_the_minimum() {
        for (size, expected) in [(4096, &[][..]), (4097, &[4096]), (100_000, &[25_000, 6250, 4096])] {
            let messages = [Message::user("x".repeat(size)), Message::system("x".repeat(200_000))].into();
            assert_eq!(Vec::from_iter(list_truncation_limits(&messages, &Turn::default())), expected);
        }
    }
}
