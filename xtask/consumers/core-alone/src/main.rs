//! Uses `superstep-core` with no direct dependency on the facade, serde or schemars.

use superstep_core::{MemoryCheckpointer, START, State, StateGraph};

#[derive(State, Clone, Default)]
struct WordCounter {
    #[reduce(append)]
    words: Vec<String>,
    letter_count: usize,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let graph = StateGraph::<WordCounter>::new()
        .node("count", |state, _| async move { Ok(WordCounter::update().letter_count(state.words.concat().len())) })
        .edge(START, "count")
        .checkpointer(MemoryCheckpointer::new())
        .compile()?;

    graph.invoke(WordCounter::update().words(["one"]), "thread").await?.finished()?;
    let state = graph.invoke(WordCounter::update().words(["three"]), "thread").await?.finished()?;
    assert_eq!(state.letter_count, 8);
    Ok(())
}
