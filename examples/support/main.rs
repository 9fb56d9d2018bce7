//! A support agent in the terminal. It looks up orders, and asks before it refunds one.
//!
//! The conversation is stored in a SQLite file, so you can quit at any point, even at the approval prompt, and continue
//! later:
//!
//! ```text
//! printf 'refund order 1042\n' | cargo run --example support -- --db support.db
//! printf 'y\n' | cargo run --example support -- --db support.db
//! ```

mod fake_model;
mod shop;
#[cfg(test)]
mod tests;

use std::{
    io::{IsTerminal, Write, stdin, stdout},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use clap::Parser;
use superstep::{
    Call, Event, Interrupt, Resume, Run, RunnableConfig, StreamMode, ThreadStatus,
    model::{ChatModel, Delta, MessageChunk, MessageEvent, Model},
    prebuilt::{
        Agent, AgentState, create_react_agent,
        middleware::{Approval, ApprovalRequest, Decision},
    },
    sqlite::Sqlite,
};

use crate::shop::{Customer, list_orders, look_up_order, refund};

const PROMPT: &str = "You are the support agent of a small shop. Use the tools for anything about orders. When asked \
    for a refund, call `refund` at once: a person approves it before it runs. Answer in one or two sentences.";

/// Chat with a support agent that looks up orders and asks before it refunds one.
#[derive(Parser)]
struct Options {
    /// The SQLite file that stores the conversation and the refunds.
    #[arg(long, value_name = "FILE", default_value = "support.db")]
    db: PathBuf,
    /// A real model, such as `deepseek-flash` or `openai:gpt-6-luna`.
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The address of the model's server, such as `http://localhost:8080/v1`.
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,
    /// The customer to chat as: `u1` or `u2`. Each customer has a separate conversation.
    #[arg(long, value_name = "ID", default_value = "u1")]
    user: String,
}

type SupportAgent = Agent<AgentState, Customer>;

#[tokio::main]
async fn main() -> Result<()> {
    run_chat(Options::parse()).await
}

async fn build_agent(options: &Options) -> Result<SupportAgent> {
    let sqlite = Sqlite::open(&options.db).await?;
    Ok(create_react_agent(create_model(options)?, [list_orders(), look_up_order(), refund()])
        .context::<Customer>()
        .system_prompt(PROMPT)
        .middleware(Approval::for_tools(["refund"]))
        .checkpointer(sqlite.checkpointer().await?)
        .store(sqlite.store().await?)
        .compile()?)
}

fn create_model(options: &Options) -> Result<Arc<dyn ChatModel>> {
    Ok(match (&options.model, &options.base_url) {
        (Some(name), Some(url)) => Arc::new(Model::named(name).base_url(url).checked()?),
        (Some(name), None) => Arc::new(Model::named(name).checked()?),
        (None, _) => {
            println!("(A rule-based fake model is answering. Pass --model NAME to use a real model.)");
            Arc::new(fake_model::create_model())
        }
    })
}

async fn run_chat(options: Options) -> Result<()> {
    let agent = build_agent(&options).await?;
    let config = RunnableConfig::thread(&options.user).with_context(Customer { id: options.user.clone() });
    let is_interactive = stdin().is_terminal();
    if is_interactive {
        println!("Try \"my orders\", \"where is order 1042?\" or \"refund order 1042\". Ctrl-D quits.");
    }

    let mut interrupts = recover_thread(&agent, &config).await?;
    loop {
        if let Some(interrupt) = interrupts.first() {
            println!("Approve {}? (y/n)", interrupt.question::<ApprovalRequest>()?);
        }
        if is_interactive {
            print!("> ");
            stdout().flush()?;
        }
        let Some(line) = stdin().lines().next().transpose()? else { return Ok(()) };
        // PowerShell may prefix piped input with a byte order mark.
        let line = line.trim_start_matches('\u{feff}').trim();
        let run = match (interrupts.first(), line.to_lowercase().as_str()) {
            (None, "") => continue,
            (None, _) => agent.invoke(line, &config),
            (Some(interrupt), "y" | "yes") => agent.resume(Resume::answer(interrupt.id, Decision::Approve), &config),
            (Some(interrupt), "n" | "no") => {
                agent.resume(Resume::answer(interrupt.id, Decision::reject("declined")), &config)
            }
            (Some(_), _) => {
                println!("Please answer y or n.");
                continue;
            }
        };
        interrupts = print_run_events(run).await?;
    }
}

/// Recovers the thread's run if its process was killed, and returns the thread's open interrupts.
async fn recover_thread(agent: &SupportAgent, config: &Call<Customer>) -> Result<Vec<Interrupt>> {
    let Some(snapshot) = agent.get_state(config).await? else { return Ok(Vec::new()) };
    // A killed process's thread stays `Running` until its lease expires; `recover` waits for that.
    if matches!(snapshot.status, Some(ThreadStatus::Running | ThreadStatus::Abandoned)) {
        return print_run_events(agent.recover(config)).await;
    }
    Ok(snapshot.interrupts)
}

/// Prints the model's tokens and the tools' custom events as they arrive, and returns the interrupts that paused `run`.
async fn print_run_events(run: Run<AgentState>) -> Result<Vec<Interrupt>> {
    let mut events = run.stream([StreamMode::Messages, StreamMode::Custom]);
    while let Some(event) = events.next().await.transpose()? {
        match (&event, event.message_chunk().map(MessageChunk::delta)) {
            (_, Some(Delta::Text(token))) => print!("{token}"),
            (_, Some(Delta::Done(reply))) if !reply.text().is_empty() => println!(),
            (Event::Custom { data, .. }, _) => println!("[{data}]"),
            (Event::Done(outcome), _) => return Ok(outcome.interrupts().to_vec()),
            _ => {}
        }
        stdout().flush()?;
    }
    Ok(Vec::new())
}
