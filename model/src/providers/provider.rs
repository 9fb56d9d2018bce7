//! The supported providers, their constants, and how a model name selects one.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Provider {
    OpenAi,
    DeepSeek,
    Anthropic,
    Gemini,
    Ollama,
    Azure,
    Bedrock,
    Vertex,
}

pub(super) struct ProviderSpec {
    /// The value of the OpenTelemetry attribute `gen_ai.provider.name`.
    pub(super) name: &'static str,
    /// The provider's id in a `PriceList`.
    pub(super) price_list_id: Option<&'static str>,
    /// The origin of the provider's own API, unless it depends on the account or the region.
    pub(super) official_url: Option<&'static str>,
    /// The path segment that is appended to a base URL without a path.
    pub(super) api_version: &'static str,
    /// The environment variables that override `official_url`, in order of precedence.
    pub(super) base_url_variables: &'static [&'static str],
    /// The environment variables that contain the API key, in order of precedence.
    pub(super) key_variables: &'static [&'static str],
}

impl Provider {
    /// Splits a `name` such as `openai:gpt-4o-mini` into provider and model. Without a prefix, the provider is inferred
    /// from the model family, if possible.
    pub(super) fn parse_model_name(name: &str) -> (Option<Self>, &str) {
        const FAMILIES: [(&str, Provider); 9] = [
            ("gpt-", Provider::OpenAi),
            ("chatgpt-", Provider::OpenAi),
            ("o1", Provider::OpenAi),
            ("o3", Provider::OpenAi),
            ("o4", Provider::OpenAi),
            ("text-embedding-", Provider::OpenAi),
            ("deepseek-", Provider::DeepSeek),
            ("claude-", Provider::Anthropic),
            ("gemini-", Provider::Gemini),
        ];
        let name = name.trim();
        let Some((prefix, model)) = name.split_once(':') else {
            let family = FAMILIES.iter().find(|(family_prefix, _)| name.starts_with(family_prefix));
            return (family.map(|(_, provider)| *provider), name);
        };
        let provider = match prefix.trim().to_ascii_lowercase().as_str() {
            "openai" => Self::OpenAi,
            "deepseek" => Self::DeepSeek,
            "anthropic" => Self::Anthropic,
            "gemini" | "google" | "google_genai" => Self::Gemini,
            "ollama" => Self::Ollama,
            "azure" | "azure_openai" => Self::Azure,
            "bedrock" => Self::Bedrock,
            "vertex" | "google_vertexai" => Self::Vertex,
            // The colon starts a tag, as in `deepseek-r1:8b`. Such a model runs locally, so the family does not
            // identify the provider.
            _ => return (None, name),
        };
        (Some(provider), model.trim_start_matches([':', ' ']))
    }

    pub(super) fn spec(self) -> &'static ProviderSpec {
        match self {
            Self::OpenAi => &ProviderSpec {
                name: "openai",
                price_list_id: Some("openai"),
                official_url: Some("https://api.openai.com"),
                api_version: "v1",
                base_url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
                key_variables: &["OPENAI_API_KEY"],
            },
            Self::DeepSeek => &ProviderSpec {
                name: "deepseek",
                price_list_id: Some("deepseek"),
                official_url: Some("https://api.deepseek.com"),
                api_version: "v1",
                base_url_variables: &["DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"],
                key_variables: &["DEEPSEEK_API_KEY"],
            },
            Self::Anthropic => &ProviderSpec {
                name: "anthropic",
                price_list_id: Some("anthropic"),
                official_url: Some("https://api.anthropic.com"),
                api_version: "v1",
                base_url_variables: &["ANTHROPIC_BASE_URL"],
                key_variables: &["ANTHROPIC_API_KEY"],
            },
            Self::Gemini => &ProviderSpec {
                name: "gcp.gemini",
                price_list_id: Some("google"),
                official_url: Some("https://generativelanguage.googleapis.com"),
                api_version: "v1beta",
                base_url_variables: &["GOOGLE_GEMINI_BASE_URL"],
                key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            },
            Self::Ollama => &ProviderSpec {
                name: "ollama",
                price_list_id: None,
                official_url: Some("http://localhost:11434"),
                api_version: "v1",
                base_url_variables: &["OLLAMA_HOST"],
                key_variables: &[],
            },
            Self::Azure => &ProviderSpec {
                name: "azure.ai.openai",
                price_list_id: Some("azure"),
                official_url: None,
                api_version: "openai/v1",
                base_url_variables: &["AZURE_OPENAI_ENDPOINT"],
                key_variables: &["AZURE_OPENAI_API_KEY"],
            },
            Self::Bedrock => &ProviderSpec {
                name: "aws.bedrock",
                price_list_id: Some("aws"),
                official_url: None,
                api_version: "",
                base_url_variables: &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"],
                key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
            },
            Self::Vertex => &ProviderSpec {
                name: "gcp.vertex_ai",
                price_list_id: Some("google"),
                official_url: None,
                api_version: "v1",
                base_url_variables: &["GOOGLE_VERTEX_BASE_URL"],
                key_variables: &[],
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn model_name_selects_the_provider_by_prefix_or_family() {
        let cases = [
            ("gpt-4o", Some(Provider::OpenAi), "gpt-4o"),
            ("claude-x", Some(Provider::Anthropic), "claude-x"),
            (" Google: gemini-x ", Some(Provider::Gemini), "gemini-x"),
            ("ollama:llama3.2:3b", Some(Provider::Ollama), "llama3.2:3b"),
            ("deepseek-r1:8b", None, "deepseek-r1:8b"),
            ("qwen3", None, "qwen3"),
        ];
        for (name, expected_provider, expected_model) in cases {
            assert_eq!(Provider::parse_model_name(name), (expected_provider, expected_model));
        }
    }
}
