//! The names that LangChain uses for providers.

/// Each provider whose name differs: its name in [`Origin`](super::Origin), and LangChain's `model_provider`.
const PROVIDER_NAMES: [(&str, &str); 5] = [
    ("gcp.gemini", "google_genai"),
    ("gcp.gemini", "google"),
    ("gcp.vertex_ai", "google_vertexai"),
    ("aws.bedrock", "bedrock"),
    ("aws.bedrock", "bedrock_converse"),
];

/// The key in `additional_kwargs` for Gemini's thought signatures, which are keyed by tool call id.
pub(super) const CALL_SIGNATURES_KEY: &str = "__gemini_function_call_thought_signatures__";

pub(super) fn import_provider_name(langchain_name: &str) -> &str {
    // LangChain for JavaScript uses hyphens.
    let normalized_name = langchain_name.replace('-', "_");
    PROVIDER_NAMES.iter().find(|(_, name)| *name == normalized_name).map_or(langchain_name, |(name, _)| name)
}

pub(super) fn export_provider_name(provider: &str) -> &str {
    PROVIDER_NAMES.iter().find(|(name, _)| *name == provider).map_or(provider, |(_, name)| name)
}
