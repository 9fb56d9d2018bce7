//! Tests of the public API.

mod chat;
#[cfg(feature = "providers")]
mod clouds;
mod graph;
mod message_formats;
mod messages;
#[cfg(feature = "providers")]
mod providers;
mod saved_conversations;
mod support;
