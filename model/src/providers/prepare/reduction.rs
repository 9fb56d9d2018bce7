//! What to leave out of a request after the provider has rejected it.
//!
//! Some defects are visible only to the provider, such as a corrupt image or another account's signature. Because the
//! message stays in the thread, it would make every later turn fail. The final user message is never reduced: the caller
//! gets that error, and can correct the input.

use crate::{ModelError, ModelErrorKind};

const REASONING_KEYWORDS: [&str; 5] = ["signature", "encrypted", "thinking", "reasoning", "srvtoolu"];
const MEDIA_KEYWORDS: [&str; 10] =
    ["image", "pdf", "document", "media", "mime", "file", "audio", "video", "multimodal", "url"];

#[derive(Clone, Copy, Default)]
pub(in crate::providers) struct Reductions {
    /// Whether to omit reasoning, signatures and opaque blocks.
    pub(super) omits_reasoning: bool,
    pub(super) omitted_media: MediaScope,
    /// Whether to truncate each text that alone takes a large part of the context window.
    pub(super) truncates_long_texts: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum MediaScope {
    #[default]
    None,
    BeforeLastReply,
    All,
}

impl Reductions {
    /// Returns these reductions with the next one that may avoid `error`, or `None` if there is none.
    pub(in crate::providers) fn escalate(self, error: &ModelError) -> Option<Self> {
        let text = error.message().to_ascii_lowercase();
        let mentions = |keywords: &[&str]| keywords.iter().any(|keyword| text.contains(keyword));
        let is_invalid = error.kind() == ModelErrorKind::InvalidRequest;
        // llama.cpp reports an image for a text-only model with status 500.
        let is_unsupported = error.status() == Some(500) && text.contains("not supported");

        if is_invalid && !self.omits_reasoning && mentions(&REASONING_KEYWORDS) {
            return Some(Self { omits_reasoning: true, ..self });
        }
        if error.kind() == ModelErrorKind::ContextOverflow && !self.truncates_long_texts {
            return Some(Self { truncates_long_texts: true, ..self });
        }
        if error.status() == Some(413) || (is_invalid || is_unsupported) && mentions(&MEDIA_KEYWORDS) {
            return match self.omitted_media {
                MediaScope::None => Some(Self { omitted_media: MediaScope::BeforeLastReply, ..self }),
                MediaScope::BeforeLastReply => Some(Self { omitted_media: MediaScope::All, ..self }),
                MediaScope::All => None,
            };
        }
        None
    }
}
