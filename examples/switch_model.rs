//! One compiled chatbot, whose model, temperature and system prompt are set in each call's config.
//!
//! By default a fake model answers and echoes its settings. With `--live`, the real models answer; set `OPENAI_API_KEY`
//! and `ANTHROPIC_API_KEY` first.

use std::{
    io::{Write, stdout},
    sync::Arc,
};

use anyhow::{Context, Result};
use clap::Parser;
use schemars::JsonSchema;
use serde::Deserialize;
use superstep::{
    Graph, MemoryCheckpointer, RunnableConfig, START, StateGraph,
    model::{ChatModel, ChatRequest, MessagesState, Model, ScriptedModel},
};

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    model: String,
    #[schemars(range(min = 0, max = 2))]
    temperature: f64,
    system_prompt: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { model: "openai:gpt-4o-mini".into(), temperature: 0.7, system_prompt: "Be helpful.".into() }
    }
}

/// Creates the model with the specified name.
type ModelFactory = fn(&str) -> Arc<dyn ChatModel>;

fn build_chatbot(create_model: ModelFactory) -> Result<Graph<MessagesState>> {
    let graph = StateGraph::<MessagesState>::new()
        .node("chat", move |chat, rt| async move {
            let Settings { model, temperature, system_prompt } = rt.settings()?;
            let request = ChatRequest::new(&chat.messages).system(system_prompt.as_str()).temperature(*temperature);
            Ok(MessagesState::update().messages([create_model(model).invoke(request).await?]))
        })
        .edge(START, "chat")
        .config_schema::<Settings>()
        .checkpointer(MemoryCheckpointer::new());
    Ok(graph.compile()?)
}

async fn run_demo(create_model: ModelFactory, output: &mut impl Write) -> Result<()> {
    let chatbot = build_chatbot(create_model)?;
    let custom_config = RunnableConfig::thread("1")
        .with_value("model", "anthropic:claude-haiku-4-5")
        .with_value("temperature", 0.2)
        .with_value("system_prompt", "Be brief.");
    let calls = [
        ("My favourite colour is green.", RunnableConfig::thread("1")),
        ("What is my favourite colour?", custom_config),
        ("What is my favourite colour?", RunnableConfig::thread("2").with_value("temperature", 1.0)),
    ];
    for (text, config) in calls {
        let chat = chatbot.invoke(MessagesState::update().messages([("user", text)]), config).await?.finished()?;
        writeln!(output, "> {text}\n{}", chat.messages.last().context("the chat has no messages")?.text())?;
    }
    Ok(())
}

fn create_fake_model(name: &str) -> Arc<dyn ChatModel> {
    let model = name.to_owned();
    let reply = move |request: &ChatRequest| {
        let colour = request.messages.iter().find_map(|message| message.text().strip_prefix("My favourite colour is "));
        let temperature = request.temperature.unwrap_or_default();
        let prompt = request.system.as_deref().unwrap_or("");
        format!("[{model}, {temperature}, {prompt:?}] Your colour is {}", colour.unwrap_or("unknown to me."))
    };
    Arc::new(ScriptedModel::from_fn(reply).with_name(name))
}

#[derive(Parser)]
struct Args {
    /// Call the real providers.
    #[arg(long)]
    live: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let create_model: ModelFactory =
        if Args::parse().live { |name| Arc::new(Model::named(name)) } else { create_fake_model };
    run_demo(create_model, &mut stdout()).await
}

#[tokio::test]
async fn settings_are_per_call_and_history_is_per_thread() -> Result<()> {
    let mut output = Vec::new();
    run_demo(create_fake_model, &mut output).await?;
    assert_eq!(
        String::from_utf8(output)?.lines().filter(|line| !line.starts_with('>')).collect::<Vec<_>>(),
        [
            r#"[openai:gpt-4o-mini, 0.7, "Be helpful."] Your colour is green."#,
            r#"[anthropic:claude-haiku-4-5, 0.2, "Be brief."] Your colour is green."#,
            r#"[openai:gpt-4o-mini, 1, "Be helpful."] Your colour is unknown to me."#,
        ]
    );
    Ok(())
}
