//! The default capabilities of each model family.

use super::{
    Capabilities, ChatCompletionsSupport,
    ReasoningLevel::{BetweenTools, High, Low, Medium, Minimal, Off},
    SamplingSupport, SchemaSupport,
};
use crate::providers::provider::Provider;

/// A major and a minor version number.
type Version = (u32, u32);

/// The version of a model whose name contains none, such as an alias for the latest model.
const NEWEST_VERSION: Version = (u32::MAX, 0);

/// Returns the default capabilities of `model` when `provider` serves it.
pub(in crate::providers) fn find_capabilities(provider: Provider, model: &str) -> Capabilities {
    let model = model.to_ascii_lowercase();
    // Gateways add a prefix such as `openai/`, and OpenAI adds `ft:` to a fine-tuned model.
    let name = model.rsplit('/').next().unwrap_or(&model).trim_start_matches("ft:");
    let is_openai_name = ["gpt-", "chatgpt-", "o1", "o3", "o4"].iter().any(|prefix| name.starts_with(prefix));
    match provider {
        Provider::Ollama => describe_unknown_model(),
        Provider::DeepSeek => describe_deepseek(name),
        _ if let Some((_, suffix)) = name.split_once("claude-") => describe_claude(suffix),
        _ if let Some(suffix) = name.strip_prefix("gemini-") => describe_gemini(suffix),
        _ if is_openai_name && !name.starts_with("gpt-oss") => {
            let mut capabilities = describe_openai(name);
            if model.contains('/') {
                // Such a gateway translates Chat Completions to the API that the model needs.
                capabilities.chat_completions = ChatCompletionsSupport::Full;
            }
            capabilities
        }
        // Bedrock's ARNs can hide the model's name.
        Provider::Bedrock => describe_claude(""),
        _ => describe_unknown_model(),
    }
}

fn describe_unknown_model() -> Capabilities {
    Capabilities {
        context_window: None,
        max_output_tokens: None,
        price: None,
        accepts_images: true,
        accepts_documents: true,
        accepts_audio_and_video: true,
        // The chat templates of many open models reject them.
        accepts_late_system_messages: false,
        accepts_forced_tool_choice: true,
        accepts_stop_sequences: true,
        sampling: SamplingSupport::Always,
        response_schema: SchemaSupport::Native,
        reasoning_levels: vec![Off, Low, Medium, High],
        reasons_by_default: false,
        uses_reasoning_budget: true,
        binds_reasoning_to_prefix: false,
        requires_call_signature: false,
        is_openai_reasoning_model: false,
        chat_completions: ChatCompletionsSupport::Full,
        requires_finish_reason: false,
    }
}

/// Returns the values that the known families share.
fn describe_hosted_model() -> Capabilities {
    Capabilities {
        accepts_audio_and_video: false,
        uses_reasoning_budget: false,
        requires_finish_reason: true,
        ..describe_unknown_model()
    }
}

fn describe_openai(name: &str) -> Capabilities {
    let is_o_series = name.starts_with('o');
    let version = match parse_version(name) {
        _ if is_o_series => (5, 0),
        // Azure writes 3.5 as `35`.
        (35, _) => (3, 5),
        version => version,
    };
    let is_audio = name.contains("audio");
    let is_text_only = version < (4, 0)
        || is_audio
        || name == "gpt-4"
        || ["gpt-4-0", "gpt-4-32k", "o1-mini", "o3-mini"].iter().any(|prefix| name.starts_with(prefix));
    let base = Capabilities {
        accepts_images: !is_text_only,
        accepts_documents: !is_text_only,
        accepts_audio_and_video: is_audio,
        accepts_late_system_messages: true,
        ..describe_hosted_model()
    };
    if version < (5, 0) || is_audio || name.starts_with("gpt-5-chat") {
        let has_schemas = version >= (4, 0) && name != "gpt-4" && !name.starts_with("gpt-4-");
        let response_schema = if has_schemas { SchemaSupport::Native } else { SchemaSupport::Tool };
        return Capabilities { reasoning_levels: Vec::new(), response_schema, ..base };
    }

    let is_pro = name.contains("-pro");
    let is_codex = name.contains("-codex");
    let has_optional_reasoning =
        ["gpt-6-sol", "gpt-6-luna", "gpt-6.1-terra"].iter().any(|prefix| name.starts_with(prefix));
    let reasoning_levels = match version {
        _ if is_o_series => vec![Low, Medium, High],
        (5, 0) if is_pro => vec![High],
        _ if is_pro => vec![Medium, High],
        _ if name.contains("-chat") => vec![Medium],
        _ if is_codex => vec![Low, Medium, High],
        (5, 0) => vec![Minimal, Low, Medium, High],
        (5, _) => vec![Off, Low, Medium, High],
        _ if has_optional_reasoning => vec![Off, Low, Medium, High],
        _ => vec![Low, Medium, High],
    };
    let chat_completions = match version {
        _ if is_pro || is_codex => ChatCompletionsSupport::Unsupported,
        (5, 0..=3 | 5) => ChatCompletionsSupport::Full,
        _ => ChatCompletionsSupport::ToolsOrReasoning,
    };
    Capabilities {
        context_window: (version >= (6, 0)).then_some(1_050_000),
        accepts_stop_sequences: false,
        sampling: SamplingSupport::WithoutReasoning,
        reasons_by_default: version >= (5, 5) || !reasoning_levels.contains(&Off),
        reasoning_levels,
        is_openai_reasoning_model: true,
        chat_completions,
        ..base
    }
}

/// Describes the model `claude-{name}`.
fn describe_claude(name: &str) -> Capabilities {
    let version = parse_version(name);
    let [is_opus, is_sonnet, is_haiku] = ["opus", "sonnet", "haiku"].map(|tier| name.contains(tier));
    let is_older_tier = is_opus || is_sonnet || is_haiku;
    let has_newest_rules = version >= if is_older_tier { (5, 5) } else { (5, 1) };
    let reasoning_levels = match version {
        _ if version < (3, 7) => Vec::new(),
        (5, 5) if is_sonnet => vec![BetweenTools, Low, Medium, High],
        (5, 5) if is_haiku => vec![Off, Low, Medium, High],
        _ if has_newest_rules || !is_older_tier => vec![Low, Medium, High],
        _ => vec![Off, Low, Medium, High],
    };
    let max_output_tokens = match version {
        (3, 5) => 8192,
        _ if version < (3, 7) => 4096,
        (4, 0 | 1) if is_opus => 32_000,
        _ if version < (4, 6) => 64_000,
        _ => 128_000,
    };
    Capabilities {
        context_window: Some(if version < (4, 6) { 200_000 } else { 1_000_000 }),
        max_output_tokens: Some(max_output_tokens),
        accepts_forced_tool_choice: !has_newest_rules || is_haiku && version == (5, 5),
        sampling: if version < (4, 7) { SamplingSupport::WithoutReasoning } else { SamplingSupport::Never },
        response_schema: if version < (4, 1) { SchemaSupport::Tool } else { SchemaSupport::Native },
        reasoning_levels,
        reasons_by_default: version >= (5, 0),
        uses_reasoning_budget: version < (4, 6),
        binds_reasoning_to_prefix: has_newest_rules,
        ..describe_hosted_model()
    }
}

/// Describes the model `gemini-{name}`.
fn describe_gemini(name: &str) -> Capabilities {
    let version = parse_version(name);
    let is_pro = name.contains("pro");
    let is_current = version >= (3, 0);
    let reasoning_levels = match version {
        _ if version < (2, 5) || !is_current && name.contains("image") => Vec::new(),
        (2, _) if is_pro => vec![Minimal, Low, Medium, High],
        (2, _) => vec![Off, Low, Medium, High],
        _ if name.contains("image") && !is_pro => vec![Minimal, High],
        (3, 0) if is_pro => vec![Low, High],
        (3, 0..=6) if !is_pro => vec![Minimal, Low, Medium, High],
        _ if name.starts_with("helium") => vec![Minimal, Low, Medium, High],
        _ => vec![Low, Medium, High],
    };
    Capabilities {
        context_window: Some(1_048_576),
        accepts_audio_and_video: true,
        response_schema: if is_current { SchemaSupport::Native } else { SchemaSupport::NativeWithoutTools },
        reasons_by_default: !reasoning_levels.is_empty() && !name.contains("flash-lite"),
        reasoning_levels,
        uses_reasoning_budget: !is_current,
        requires_call_signature: is_current,
        ..describe_hosted_model()
    }
}

fn describe_deepseek(name: &str) -> Capabilities {
    Capabilities {
        context_window: Some(1_000_000),
        accepts_images: name.contains("vision"),
        accepts_documents: false,
        accepts_late_system_messages: true,
        response_schema: SchemaSupport::JsonMode,
        reasons_by_default: true,
        ..describe_hosted_model()
    }
}

/// Finds the version in a name such as `opus-4-5-20251101`, `3-7-sonnet` or `gpt-5.6-sol`.
fn parse_version(name: &str) -> Version {
    // A longer number is a date.
    let parse_number = |text: &str| text.trim_end_matches('o').parse::<u32>().ok().filter(|_| text.len() <= 2);
    let mut segments = name.split(['-', '.', '@', ':']);
    let Some(major) = segments.find_map(parse_number) else { return NEWEST_VERSION };
    (major, segments.next().and_then(parse_number).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_ignores_dates_and_suffixes() {
        let cases = [
            ("opus-4-20250514", (4, 0)),
            ("sonnet-4-5-20250929-v1:0", (4, 5)),
            ("3-7-sonnet@20250219", (3, 7)),
            ("gpt-4o-2024-08-06", (4, 0)),
            ("gpt-5.6-sol", (5, 6)),
            ("flash-latest", NEWEST_VERSION),
        ];
        for (name, expected) in cases {
            assert_eq!(parse_version(name), expected, "{name}");
        }
    }

    #[test]
    fn unknown_model_gets_the_newest_rules_of_its_family() {
        let cases = [
            (Provider::Anthropic, "claude-novel-9", "claude-opus-5-6"),
            (Provider::Bedrock, "us.anthropic.claude-sonnet-7-v1:0", "claude-sonnet-5-6"),
            (Provider::OpenAi, "gpt-9", "gpt-6.2-sol"),
            (Provider::Gemini, "gemini-flash-latest", "gemini-4-argon"),
        ];
        for (provider, unknown, newest) in cases {
            assert_eq!(find_capabilities(provider, unknown), find_capabilities(provider, newest), "{unknown}");
        }
    }
}
