//! The model that a request is prepared for.

use crate::{Capabilities, Message, Protocol, providers::provider::Provider};

pub(in crate::providers) struct Target<'a> {
    pub(in crate::providers) provider: Provider,
    pub(in crate::providers) protocol: Protocol,
    pub(in crate::providers) model: &'a str,
    pub(in crate::providers) capabilities: Capabilities,
    /// Whether the server is the provider's own, as opposed to a proxy or a compatible server.
    pub(in crate::providers) is_official_api: bool,
    pub(in crate::providers) uses_strict_tools: bool,
    pub(in crate::providers) uses_prompt_caching: bool,
}

impl Target<'_> {
    pub(super) fn is_provider_of(&self, message: &Message) -> bool {
        message.origin().is_some_and(|origin| origin.provider == self.provider.spec().name)
    }

    pub(super) fn is_model_of(&self, message: &Message) -> bool {
        self.is_provider_of(message) && message.origin().is_some_and(|origin| origin.model == self.model)
    }
}
