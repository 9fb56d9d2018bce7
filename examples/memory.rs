//! Long-term memory: a preference saved in one thread is used in another, and another user cannot see it.
//!
//! Run it with `cargo run --example memory`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use superstep::{
    MemoryCheckpointer, NodeError, RunnableConfig, Runtime, START, State, StateGraph,
    store::{MemoryStore, StoreHandle},
};

#[derive(State, Clone, Default)]
struct Chat {
    message: String,
    reply: String,
}

/// The caller's identity. Your authentication code passes it as each call's context, so a message cannot forge it.
struct User {
    id: &'static str,
}

#[derive(Serialize, Deserialize)]
struct Preference {
    likes: String,
}

async fn reply_to_message(chat: Arc<Chat>, rt: Runtime<User>) -> Result<ChatUpdate, NodeError> {
    // This handle can neither read nor write outside the user's own namespace.
    let user_store: StoreHandle = rt.store()?.scoped(["users", rt.context().id]);

    if let Some(food) = chat.message.strip_prefix("I love ") {
        user_store.put(["preferences"], "food", Preference { likes: food.into() }).await?;
        return Ok(Chat::update().reply("I have saved that."));
    }
    let reply = match user_store.get::<Preference>(["preferences"], "food").await? {
        Some(preference) => format!("How about {}?", preference.likes),
        None => "What do you like to eat?".into(),
    };
    Ok(Chat::update().reply(reply))
}

async fn run_demo(print_line: &mut impl FnMut(String)) -> anyhow::Result<()> {
    let graph = StateGraph::new()
        .node("respond", reply_to_message)
        .edge(START, "respond")
        .checkpointer(MemoryCheckpointer::new())
        .store(MemoryStore::new())
        .compile()?;

    for (id, thread, message) in [
        ("user-1", "monday", "I love pizza"),
        ("user-1", "friday", "Suggest a dinner"),
        ("user-2", "saturday", "Suggest a dinner"),
    ] {
        let config = RunnableConfig::thread(thread).with_context(User { id });
        let chat = graph.invoke(Chat::update().message(message), config).await?.finished()?;
        print_line(format!("{id} on {thread}: {message} -> {}", chat.reply));
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    run_demo(&mut |line| println!("{line}")).await
}

#[tokio::test]
async fn preference_is_shared_across_threads_but_not_across_users() -> anyhow::Result<()> {
    let mut lines = Vec::new();
    run_demo(&mut |line| lines.push(line)).await?;
    assert_eq!(
        lines,
        [
            "user-1 on monday: I love pizza -> I have saved that.",
            "user-1 on friday: Suggest a dinner -> How about pizza?",
            "user-2 on saturday: Suggest a dinner -> What do you like to eat?",
        ]
    );
    Ok(())
}
