//! An order thread with a snapshot record, every kind of state change, and a step that is paused inside a subgraph.

use std::{assert_matches, collections::BTreeMap};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use superstep::{
    ConfigError, Edit, Error, Graph, Keyed, KeyedList, Resume, RunnableConfig, START, State, StateGraph, ThreadStatus,
    checkpoint::{Checkpointer, Encrypted},
    send,
};

use crate::scenarios::Release;

pub(crate) const PLAINTEXT_THREAD: &str = "order-7";
const ENCRYPTED_THREAD: &str = "order-8";
const ENCRYPTION_KEY: &[u8; 32] = &[7; 32];

#[derive(State, Clone, Debug, Default, PartialEq)]
struct Order {
    #[reduce(append)]
    log: Vec<String>,
    #[reduce(sum)]
    cents: u64,
    #[reduce(merge)]
    parcels: BTreeMap<u8, String>,
    #[reduce(by_id)]
    items: KeyedList<Item>,
    note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    id: String,
    count: u32,
}

impl Keyed for Item {
    fn key(&self) -> &str {
        &self.id
    }
}

impl Item {
    fn new(id: &str, count: u32) -> Self {
        Self { id: id.into(), count }
    }
}

/// Every effect is labelled with `release`, so the final state shows whether a finished effect ran again.
fn build_graph(release: Release, checkpointer: impl Checkpointer) -> Result<Graph<Order>> {
    let review = StateGraph::<Order>::new()
        .node("check", move |_, _| async move { Ok(Order::update().log([release.label_effect("check")])) })
        .node("approve", move |_, rt| async move {
            let charge = rt.task("charge", async { Ok(release.label_effect("charge")) }).await?;
            let approver: String = rt.interrupt("Who approves?")?;
            let carrier: String = rt.interrupt("How is it sent?")?;
            Ok(Order::update().log([charge, approver, carrier]))
        })
        .sequence([START, "check", "approve"]);
    Ok(StateGraph::<Order>::new()
        .node("plan", move |_, _| async move {
            let edits = [Edit::Put(Item::new("tea", 3)), Edit::remove("cup")];
            Ok(Order::update()
                .log([release.label_effect("plan")])
                .cents(450)
                .items(edits)
                .note(Some("a\0b 茶".to_owned())))
        })
        .subgraph("review", review.compile()?)
        .worker("pack", move |parcel: u8, _| async move {
            Ok(Order::update().parcels(BTreeMap::from([(parcel, release.label_effect("pack"))])))
        })
        .node("ship", move |_, _| async move { Ok(Order::update().log([release.label_effect("ship")])) })
        .sequence([START, "plan", "review"])
        .route("plan", |_, _| vec![send("pack", 1u8), send("pack", 2u8)])
        .join(["plan", "review"], "ship")
        .checkpointer(checkpointer)
        .compile()?)
}

fn build_config(thread: &str) -> RunnableConfig {
    RunnableConfig::thread(thread).with_value("region", "eu")
}

async fn submit_order(graph: &Graph<Order>, thread: &str) -> Result<superstep::Outcome<Order>> {
    let input = Order::update().cents(50).items([Item::new("tea", 1), Item::new("cup", 1), Item::new("pot", 1)]);
    let request =
        build_config(thread).with_idempotency_key("request-1").with_metadata("tenant", "acme").with_tag("web");
    Ok(graph.invoke(input.parcels(BTreeMap::from([(0, "gift".to_owned())])), request).await?)
}

pub(crate) async fn write_thread(checkpointer: impl Checkpointer, thread: &str) -> Result<()> {
    let graph = build_graph(Release::Old, checkpointer)?;
    submit_order(&graph, thread).await?.paused().context("the run did not pause")?;
    graph.threads()?.prune(thread, 2).await?;
    graph
        .resume(Resume::value("the shop"), build_config(thread))
        .await?
        .paused()
        .context("the run did not pause again")?;
    Ok(())
}

pub(crate) async fn resume_thread(checkpointer: impl Checkpointer, thread: &str) -> Result<()> {
    let graph = build_graph(Release::New, checkpointer)?;
    // The listing starts after the plaintext thread, whose metadata an `Encrypted` checkpointer would reject.
    let cursor = if thread == PLAINTEXT_THREAD { "" } else { PLAINTEXT_THREAD };
    let threads = graph.threads()?.list().status(ThreadStatus::Paused).after(cursor).limit(1).to_vec().await?;
    assert_eq!((threads[0].id.as_str(), &threads[0].metadata["tenant"]), (thread, &"acme".into()));
    let history = graph.get_state_history(thread).to_vec().await?;
    assert_eq!(Vec::from_iter(history.iter().map(|snapshot| snapshot.values.cents)), [500, 50]);

    // The thread has stored this idempotency key, so the repeated call adds no input.
    let paused = submit_order(&graph, thread).await?.paused().context("the thread is not paused")?;
    let [interrupt] = &paused.interrupts[..] else { panic!("expected one interrupt: {:?}", paused.interrupts) };
    assert_eq!((interrupt.value.as_str(), &interrupt.path[..]), (Some("How is it sent?"), &["review".into()][..]));

    let answer = Resume::answer(interrupt.id, "by post");
    let without_region = graph.resume(answer.clone(), thread).await;
    assert_matches!(without_region, Err(Error::Config(ConfigError::KeysNotRepeated(_))));
    let order = graph.resume(answer, build_config(thread)).await?.finished()?;

    assert_eq!(order.log, ["plan by old", "check by old", "charge by old", "the shop", "by post", "ship by new"]);
    assert_eq!(Vec::from_iter(order.parcels.values()), ["gift", "pack by old", "pack by old"]);
    assert_eq!(Vec::from_iter(order.items.iter().cloned()), [Item::new("tea", 3), Item::new("pot", 1)]);
    assert_eq!((order.cents, order.note.as_deref()), (500, Some("a\0b 茶")));
    // History is always read from the database, never from the cache, so this checks what was stored.
    assert_eq!(graph.get_state_history(thread).to_vec().await?[0].values, order);
    Ok(())
}

pub(crate) async fn write_threads(checkpointer: impl Checkpointer + Clone) -> Result<()> {
    write_thread(checkpointer.clone(), PLAINTEXT_THREAD).await?;
    write_thread(Encrypted::new(checkpointer, ENCRYPTION_KEY), ENCRYPTED_THREAD).await
}

/// Resumes both threads, and then creates a third, whose database key must not collide with the restored ones.
pub(crate) async fn resume_threads(checkpointer: impl Checkpointer + Clone) -> Result<()> {
    resume_thread(checkpointer.clone(), PLAINTEXT_THREAD).await?;
    resume_thread(Encrypted::new(checkpointer.clone(), ENCRYPTION_KEY), ENCRYPTED_THREAD).await?;
    write_thread(checkpointer, "order-9").await
}
