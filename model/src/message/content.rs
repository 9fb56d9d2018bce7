//! Message content: text, images and files.

use std::{borrow::Cow, fmt, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Serialize, Serializer};

/// The content of a message: text, optionally interleaved with images and files.
///
/// ```
/// use superstep_model::{Media, Message, Part};
///
/// let photo = Media::bytes("image/png", b"\x89PNG");
/// let message = Message::user([Part::from("What is this?"), photo.into()]);
///
/// assert_eq!(message.text(), "What is this?");
/// assert_eq!(message.content().media().count(), 1);
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Content {
    /// The concatenation of all text parts.
    text: String,
    /// All parts in order, or empty if the content is at most one text part.
    parts: Box<[Part]>,
}

impl Content {
    /// Returns the concatenation of all text parts.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the images and files, in order.
    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts.iter().filter_map(|part| match part {
            Part::Media(media) => Some(media),
            Part::Text(_) => None,
        })
    }

    /// Returns all parts in order. Empty text parts are never included.
    pub fn parts(&self) -> Cow<'_, [Part]> {
        if self.parts.is_empty() && !self.text.is_empty() {
            Cow::Owned(vec![Part::Text(self.text.clone())])
        } else {
            Cow::Borrowed(&self.parts)
        }
    }

    /// Returns `true` if the content has neither text nor media.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.parts.is_empty()
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, parts: Box::default() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Content {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<Media> for Content {
    fn from(media: Media) -> Self {
        [Part::Media(media)].into()
    }
}

impl From<Vec<Part>> for Content {
    fn from(mut parts: Vec<Part>) -> Self {
        let mut text = String::new();
        parts.retain(|part| match part {
            Part::Text(part_text) => {
                text.push_str(part_text);
                !part_text.is_empty()
            }
            Part::Media(_) => true,
        });
        if let [Part::Text(_)] = parts[..] {
            parts.clear();
        }
        Self { text, parts: parts.into() }
    }
}

impl<const N: usize> From<[Part; N]> for Content {
    fn from(parts: [Part; N]) -> Self {
        Vec::from(parts).into()
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.parts.is_empty() { self.text.fmt(f) } else { self.parts.fmt(f) }
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.parts.is_empty() { serializer.serialize_str(&self.text) } else { self.parts.serialize(serializer) }
    }
}

/// One part of a message's [`Content`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Text.
    Text(String),
    /// An image or a file.
    Media(Media),
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Media> for Part {
    fn from(media: Media) -> Self {
        Self::Media(media)
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.collect_map([("type", "text"), ("text", text)]),
            Self::Media(media) => {
                let kind = if media.is_image() { "image" } else { "file" };
                let source = match &media.source {
                    MediaSource::Url(url) => ("url", &**url),
                    MediaSource::Base64(data) => ("base64", &**data),
                };
                let name = media.name.as_deref().map(|name| ("filename", name));
                serializer
                    .collect_map([("type", kind), ("mime_type", &media.media_type), source].into_iter().chain(name))
            }
        }
    }
}

/// An image or a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Media {
    /// The MIME type, such as `image/png` or `application/pdf`. It is `image/*` for an image of unknown format.
    pub media_type: String,
    /// The inline data, or its URL.
    pub source: MediaSource,
    /// The file name, which some providers pass to the model.
    pub name: Option<String>,
}

impl Media {
    pub(crate) const ANY_IMAGE: &str = "image/*";

    /// Creates inline media from raw `bytes`.
    pub fn bytes(media_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::base64(media_type, STANDARD.encode(bytes))
    }

    /// Creates inline media from `data` that is already Base64-encoded.
    pub fn base64(media_type: impl Into<String>, data: impl Into<Arc<str>>) -> Self {
        Self { media_type: media_type.into(), source: MediaSource::Base64(data.into()), name: None }
    }

    /// Creates media that the provider downloads from `url`. A Base64 `data:` URL becomes inline media instead, and the
    /// MIME type in the URL overrides `media_type`.
    pub fn url(media_type: impl Into<String>, url: impl AsRef<str>) -> Self {
        let url = url.as_ref();
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((embedded_type, data)) => Self::base64(embedded_type, data),
            None => Self { media_type: media_type.into(), source: MediaSource::Url(url.into()), name: None },
        }
    }

    /// Creates an image of unknown format that the provider downloads from `url`.
    pub fn image_url(url: impl AsRef<str>) -> Self {
        Self::url(Self::ANY_IMAGE, url)
    }

    /// Sets the file name.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Returns `true` if `media_type` starts with `image/`.
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }
}

/// The location of the data of a [`Media`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum MediaSource {
    /// A URL that the provider can access.
    Url(Arc<str>),
    /// Inline data, encoded as standard Base64.
    Base64(Arc<str>),
}

impl fmt::Debug for MediaSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => write!(f, "Url({url:?})"),
            Self::Base64(data) => write!(f, "Base64({} characters)", data.len()),
        }
    }
}
