//! Map-reduce: a route sends each document to a worker, and reducers combine the workers' updates.
//!
//! Run it with `cargo run --example map_reduce`.

use serde::{Deserialize, Serialize};
use superstep::{CompileError, END, Graph, NodeError, RunnableConfig, Runtime, START, State, StateGraph, Target, send};

#[derive(State, Clone, Default)]
struct Digest {
    documents: Vec<Document>,
    /// Ordered like the sends, regardless of which worker finishes first.
    #[reduce(append)]
    summaries: Vec<String>,
    #[reduce(sum)]
    word_count: usize,
    report: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Document {
    title: String,
    text: String,
}

fn send_documents(digest: &Digest, _: &Runtime) -> Vec<Target> {
    digest.documents.iter().map(|document| send("summarize", document.clone())).collect()
}

/// A worker receives the payload of its send instead of the state.
async fn summarize_document(document: Document, _: Runtime) -> Result<DigestUpdate, NodeError> {
    let first_sentence = document.text.split_inclusive('.').next().unwrap_or_default();
    let word_count = document.text.split_whitespace().count();
    Ok(Digest::update().summaries([format!("{}: {first_sentence}", document.title)]).word_count(word_count))
}

fn build_graph() -> Result<Graph<Digest>, CompileError> {
    StateGraph::<Digest>::new()
        .worker("summarize", summarize_document)
        .node("report", |digest, _| async move {
            Ok(Digest::update().report(format!("{}\n({} words read)", digest.summaries.join("\n"), digest.word_count)))
        })
        .route_among(START, ["summarize"], send_documents)
        // All worker tasks run in the same step, so `report` runs once, after the last of them.
        .sequence(["summarize", "report", END])
        .compile()
}

async fn create_report() -> anyhow::Result<String> {
    let documents = [
        ("Owls", "Owls hunt at night. Their flight makes almost no sound."),
        ("Bees", "Bees dance to give directions. The angle points to the flowers."),
        ("Otters", "Otters use stones as tools. Some keep a favourite."),
    ];
    let documents = documents.map(|(title, text)| Document { title: title.into(), text: text.into() });

    let config = RunnableConfig::new().with_max_concurrency(2);
    let digest = build_graph()?.invoke(Digest::update().documents(documents), config).await?.finished()?;
    Ok(digest.report.clone())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("{}", create_report().await?);
    Ok(())
}

#[tokio::test]
async fn report_lists_summaries_in_send_order() -> anyhow::Result<()> {
    assert_eq!(
        create_report().await?.lines().collect::<Vec<_>>(),
        [
            "Owls: Owls hunt at night.",
            "Bees: Bees dance to give directions.",
            "Otters: Otters use stones as tools.",
            "(30 words read)"
        ]
    );
    Ok(())
}
