//! A run sees the same values in the process that wrote them and in one that loads them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use superstep_checkpoint::MemoryCheckpointer;
use superstep_core::{END, Keyed, KeyedList, START, State, StateGraph, send};

use crate::fixtures::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Amount {
    Cents(u64),
    Euros(u64),
}

/// `Payment::default()` decodes to a different value, in two ways.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Payment {
    amount: Amount,
    #[serde(skip)]
    is_verified: bool,
}

const DECODED: Payment = Payment { amount: Amount::Cents(5), is_verified: false };

impl Default for Payment {
    fn default() -> Self {
        Self { amount: Amount::Euros(5), is_verified: true }
    }
}

impl Keyed for Payment {
    fn key(&self) -> &str {
        "payment"
    }
}

#[derive(State, Clone, Debug, Default, PartialEq)]
struct PaymentState {
    unwritten: Payment,
    last: Option<Payment>,
    #[reduce(append)]
    appended: Vec<Payment>,
    #[reduce(merge)]
    merged: BTreeMap<u8, Payment>,
    #[reduce(by_id)]
    keyed: KeyedList<Payment>,
    #[reduce(with = add_verified)]
    verified: Vec<Payment>,
    #[reduce(append)]
    observed: Vec<bool>,
}

fn add_verified(payments: &mut Vec<Payment>, input: Vec<Payment>) {
    payments.extend(input.into_iter().filter(|payment| payment.is_verified));
    payments.push(Payment::default());
}

fn write_every_field() -> PaymentStateUpdate {
    let payment = Payment::default;
    let update = PaymentState::update().last(Some(payment())).appended([payment()]).merged([(1, payment())]);
    update.keyed([payment()]).verified(vec![payment()])
}

#[tokio::test]
async fn every_kind_of_field_has_the_decoded_value() {
    let subgraph = StateGraph::<PaymentState>::new().node("write", |_, _| async { Ok(write_every_field()) });
    let builder = StateGraph::new().subgraph("inner", subgraph.edge(START, "write").compile().unwrap());
    let graph = builder.edge(START, "inner").compile_with(&MemoryCheckpointer::new());

    let expected = PaymentState {
        unwritten: DECODED,
        last: Some(DECODED),
        appended: vec![DECODED],
        merged: [(1, DECODED)].into(),
        keyed: [DECODED].into(),
        verified: vec![DECODED],
        observed: Vec::new(),
    };
    assert_eq!(*expect_finished(graph.invoke(PaymentState::update(), "t").await), expected);
}

#[tokio::test]
async fn worker_receives_the_decoded_payload() {
    let graph = StateGraph::<PaymentState>::new()
        .worker("pay", |payment: Payment, _| async move { Ok(PaymentState::update().observed([payment == DECODED])) })
        .route(START, |_, _| send("pay", Payment::default()))
        .compile_with(&MemoryCheckpointer::new());
    assert_eq!(expect_finished(graph.invoke(PaymentState::update(), "t").await).observed, [true]);
}

#[tokio::test]
async fn route_of_a_parallel_task_sees_the_decoded_value() {
    let graph = StateGraph::<PaymentState>::new()
        .node("write", |_, _| async { Ok(write_every_field()) })
        .node("sibling", |_, _| async { Ok(()) })
        .node("observe", |_, _| async { Ok(PaymentState::update().observed([true])) })
        .edge(START, "write")
        .edge(START, "sibling")
        .route("write", |state, _| if state.last == Some(DECODED) { "observe" } else { END })
        .compile_with(&MemoryCheckpointer::new());
    assert_eq!(expect_finished(graph.invoke(PaymentState::update(), "t").await).observed, [true]);
}

#[tokio::test]
async fn paused_outcome_has_the_decoded_writes_of_finished_tasks() {
    let graph = StateGraph::<PaymentState>::new()
        .node("write", |_, _| async { Ok(write_every_field()) })
        .node("ask", |_, rt| async move { rt.interrupt::<()>("Continue?") })
        .edge(START, "write")
        .edge(START, "ask")
        .compile_with(&MemoryCheckpointer::new());
    assert_eq!(graph.invoke(PaymentState::update(), "t").await.unwrap().paused().unwrap().state.last, Some(DECODED));
}
