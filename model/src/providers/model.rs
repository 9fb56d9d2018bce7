//! The chat model that calls a provider.

use std::{fmt, sync::Arc};

use async_trait::async_trait;

use super::{
    call::Call,
    capabilities::find_capabilities,
    endpoint::{EndpointConfig, ResolvedEndpoint},
    prepare::Target,
    protocol::MIN_RESPONSES_OUTPUT_TOKENS,
    provider::Provider,
    reply::Reply,
    settings::impl_endpoint_settings,
};
use crate::{
    Capabilities, ChatCompletionsSupport, ChatModel, ChatRequest, ChunkWriter, Cost, Message, ModelError, PriceList,
    Protocol, ReasoningEffort, ReasoningLevel,
};

/// The body fields that Chat Completions has and the Responses API lacks.
const CHAT_COMPLETIONS_FIELDS: [&str; 17] = [
    "audio",
    "frequency_penalty",
    "logit_bias",
    "logprobs",
    "max_completion_tokens",
    "max_tokens",
    "messages",
    "modalities",
    "n",
    "prediction",
    "presence_penalty",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
    "verbosity",
    "web_search_options",
];

type CapabilityOverride = dyn Fn(&mut Capabilities) + Send + Sync;

/// A chat model served by OpenAI or a compatible server, DeepSeek, Anthropic, Gemini, Ollama, Azure OpenAI, Bedrock or
/// Vertex.
///
/// A `Model` contains only settings, and all models share a connection pool, so creating one for each call is cheap.
///
/// A transient failure is retried with exponential backoff, or after the delay that the server requests. It is not
/// retried once part of the reply has been streamed to a consumer, or if the requested delay exceeds one minute.
///
/// ```
/// use superstep_model::{ChatModel, Model};
///
/// let hosted = Model::named("deepseek-flash");
/// assert_eq!((hosted.provider(), hosted.name()), ("deepseek", "deepseek-flash"));
///
/// let local = Model::named("qwen3").base_url("http://localhost:8080/v1").checked()?;
/// assert_eq!(local.provider(), "openai");
/// # Ok::<(), superstep_model::ModelError>(())
/// ```
#[derive(Clone)]
pub struct Model {
    config: EndpointConfig,
    protocol: Option<Protocol>,
    overrides: Vec<Arc<CapabilityOverride>>,
    price_list: PriceList,
    uses_strict_tools: bool,
    uses_prompt_caching: bool,
}

impl Model {
    /// Selects a model by `name`, such as `openai:gpt-6-luna` or `ollama:llama3.2:3b`.
    ///
    /// The provider prefix is optional for names that start with `gpt-`, `o1`, `o3`, `o4`, `deepseek-`, `claude-` or
    /// `gemini-`. Any other name without a prefix requires a [`base_url`](Self::base_url), and uses Chat Completions.
    pub fn named(name: impl AsRef<str>) -> Self {
        Self {
            config: EndpointConfig::named(name.as_ref()),
            protocol: None,
            overrides: Vec::new(),
            price_list: PriceList::default(),
            uses_strict_tools: false,
            uses_prompt_caching: true,
        }
    }

    impl_endpoint_settings!();

    /// Sets the region on Bedrock or Vertex. The default is `AWS_REGION` or `AWS_DEFAULT_REGION` on Bedrock, and
    /// `GOOGLE_CLOUD_LOCATION` or else `global` on Vertex.
    #[must_use]
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.config.region = Some(region.into());
        self
    }

    /// Sets the Google Cloud project on Vertex. The default is `GOOGLE_CLOUD_PROJECT`.
    #[must_use]
    pub fn project(mut self, project: impl Into<String>) -> Self {
        self.config.project = Some(project.into());
        self
    }

    /// Uses `protocol` for every request.
    ///
    /// By default, OpenAI and Azure are called through the Responses API, and other servers with OpenAI's protocols
    /// through Chat Completions. A request uses the other of the two if only that one supports it.
    #[must_use]
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol: Some(protocol), ..self }
    }

    /// Applies `change` to the model's default [`Capabilities`], after any earlier overrides.
    #[must_use]
    pub fn override_capabilities(mut self, change: impl Fn(&mut Capabilities) + Send + Sync + 'static) -> Self {
        self.overrides.push(Arc::new(change));
        self
    }

    /// Looks up the price and the context window in `price_list` instead of the embedded list.
    #[must_use]
    pub fn price_list(self, price_list: PriceList) -> Self {
        Self { price_list, ..self }
    }

    /// Has OpenAI and Anthropic enforce the schema of each tool that their strict mode can express.
    #[must_use]
    pub fn strict_tools(self) -> Self {
        Self { uses_strict_tools: true, ..self }
    }

    /// Sends no `cache_control` in Anthropic's protocol, where a cache write costs more than other input. The other
    /// providers cache prompts regardless.
    #[must_use]
    pub fn without_prompt_caching(self) -> Self {
        Self { uses_prompt_caching: false, ..self }
    }

    /// Returns the model's capabilities, with the overrides applied.
    pub fn capabilities(&self) -> Capabilities {
        let mut capabilities = find_capabilities(self.config.provider.unwrap_or(Provider::OpenAi), &self.config.model);
        let listed_window =
            self.find_price_provider_id().and_then(|id| self.price_list.find_context_window(id, &self.config.model));
        capabilities.context_window = listed_window.or(capabilities.context_window);
        for change in &self.overrides {
            change(&mut capabilities);
        }
        capabilities
    }

    /// Returns the provider's id in the price list. A known `base_url`, such as OpenRouter's, takes precedence.
    fn find_price_provider_id(&self) -> Option<&str> {
        let by_url = self.config.find_base_url().and_then(|url| self.price_list.find_provider_id(&url));
        by_url.or_else(|| self.config.provider?.spec().price_list_id)
    }

    fn calculate_cost(&self, reply: &Reply, capabilities: &Capabilities) -> Option<Cost> {
        let usage = reply.usage.as_ref()?;
        if let Some(price) = capabilities.price {
            return Some(price.calculate_cost(usage));
        }
        let provider_id = self.find_price_provider_id()?;
        // An Azure deployment has an arbitrary name, so only the response identifies its model.
        let mut names = [Some(self.name()), reply.response_model.as_deref()];
        if self.config.provider == Some(Provider::Azure) {
            names.reverse();
        }
        names
            .into_iter()
            .flatten()
            .find_map(|name| self.price_list.calculate_cost(provider_id, name, usage, &reply.billing))
    }
}

fn select_protocol(request: &ChatRequest, endpoint: &ResolvedEndpoint<'_>, capabilities: &Capabilities) -> Protocol {
    match endpoint.provider {
        Provider::Anthropic | Provider::Bedrock => return Protocol::AnthropicMessages,
        Provider::Vertex if endpoint.model.starts_with("claude") => return Protocol::AnthropicMessages,
        Provider::Gemini | Provider::Vertex => return Protocol::Gemini,
        Provider::DeepSeek | Provider::Ollama => return Protocol::ChatCompletions,
        Provider::OpenAi | Provider::Azure => {}
    }
    let can_skip_reasoning = capabilities.reasoning_levels.contains(&ReasoningLevel::Off)
        && request.reasoning_effort.is_none_or(|effort| effort == ReasoningEffort::None);
    let needs_responses = match capabilities.chat_completions {
        ChatCompletionsSupport::Full => false,
        ChatCompletionsSupport::ToolsOrReasoning => !request.tools.is_empty() && !can_skip_reasoning,
        ChatCompletionsSupport::Unsupported => true,
    };
    let needs_chat_completions = !request.stop.is_empty() && capabilities.accepts_stop_sequences
        || request.max_tokens.is_some_and(|limit| limit < MIN_RESPONSES_OUTPUT_TOKENS)
        || request.extra.keys().any(|field| CHAT_COMPLETIONS_FIELDS.contains(&field.as_str()))
        || ["-audio", "-search"].iter().any(|variant| endpoint.model.contains(variant));
    let prefers_responses = endpoint.is_official_api || endpoint.provider == Provider::Azure;
    if needs_responses || prefers_responses && !needs_chat_completions {
        Protocol::Responses
    } else {
        Protocol::ChatCompletions
    }
}

#[async_trait]
impl ChatModel for Model {
    fn name(&self) -> &str {
        &self.config.model
    }

    fn provider(&self) -> &str {
        self.config.provider_name()
    }

    fn context_window(&self) -> Option<u64> {
        self.capabilities().context_window
    }

    async fn generate(&self, request: &ChatRequest, chunks: &mut ChunkWriter) -> Result<Message, ModelError> {
        let endpoint = self.config.resolve()?;
        let capabilities = self.capabilities();
        let target = Target {
            provider: endpoint.provider,
            protocol: self.protocol.unwrap_or_else(|| select_protocol(request, &endpoint, &capabilities)),
            model: endpoint.model,
            capabilities,
            is_official_api: endpoint.is_official_api,
            uses_strict_tools: self.uses_strict_tools,
            // The default breakpoints could conflict with the caller's: Anthropic requires longer lifetimes first.
            uses_prompt_caching: self.uses_prompt_caching && !request.extra.contains_key("cache_control"),
        };
        let calculate_cost = |reply: &Reply| self.calculate_cost(reply, &target.capabilities);
        Call { request, endpoint: &endpoint, target: &target, calculate_cost: &calculate_cost }.run(chunks).await
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("config", &self.config).field("protocol", &self.protocol).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ToolSpec;

    #[test]
    fn protocol_depends_on_the_server_and_the_request() {
        use Protocol::{ChatCompletions, Responses};
        let plain = ChatRequest::new("hi");
        let with_tools = plain.clone().tools([ToolSpec::new("add", "", json!({}))]);
        let official = |name| Model::named(name).base_url("https://api.openai.com");
        let proxied = |name| Model::named(name).base_url("https://proxy.test");
        let cases = [
            (official("gpt-4o"), plain.clone(), Responses),
            (official("gpt-4o"), plain.clone().stop(["END"]), ChatCompletions),
            (official("gpt-4o"), plain.clone().extra("seed", 1), ChatCompletions),
            (official("gpt-5.6"), with_tools.clone(), Responses),
            (proxied("gpt-5.6"), with_tools.clone(), ChatCompletions),
            (proxied("gpt-5.6"), with_tools.clone().reasoning_effort(ReasoningEffort::Low), Responses),
            (proxied("gpt-6-astra"), with_tools.clone(), Responses),
            (proxied("openai/gpt-6-astra"), with_tools, ChatCompletions),
            (proxied("gpt-5.5-pro"), plain, Responses),
        ];
        for (model, request, expected) in cases {
            let model = model.api_key("key");
            let protocol = select_protocol(&request, &model.config.resolve().unwrap(), &model.capabilities());
            assert_eq!(protocol, expected, "{model:?} {request:?}");
        }
    }
}
