//! A state with a field of every kind, and helpers that convert a state to its stored form.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use superstep_core::state::{Changes, Document};
use superstep_core::{Keyed, KeyedList, List, Map, Reducer, State};

#[derive(State, Clone, Debug, Default, PartialEq)]
pub(crate) struct Project {
    pub(crate) title: String,
    pub(crate) owner: Option<String>,
    pub(crate) count: u64,
    #[reduce(sum)]
    pub(crate) total: i8,
    #[reduce(append)]
    pub(crate) notes: Vec<String>,
    #[reduce(append)]
    pub(crate) scores: List<u64>,
    #[reduce(append)]
    pub(crate) text: String,
    #[reduce(merge)]
    pub(crate) tags: HashMap<String, usize>,
    #[reduce(merge)]
    pub(crate) flags: BTreeMap<i32, Option<bool>>,
    #[reduce(merge)]
    pub(crate) stock: Map<u8, String>,
    #[reduce(by_id)]
    pub(crate) jobs: KeyedList<Job>,
    #[reduce(by_id)]
    pub(crate) queued_jobs: Vec<Job>,
    #[reduce(with = keep_highest)]
    pub(crate) peak: u32,
    #[reduce(custom = Queue)]
    pub(crate) queue: Vec<u8>,
}

fn keep_highest(value: &mut u32, input: u32) {
    *value = input.max(*value);
}

/// A custom reducer that retains the last three items, and records its own changes.
pub(crate) struct Queue;

type ReduceResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

impl Reducer<Vec<u8>> for Queue {
    type Input = u8;

    fn reduce(value: &mut Vec<u8>, input: u8) -> ReduceResult {
        if value.len() >= 3 {
            value.remove(0);
        }
        value.push(input);
        Ok(())
    }

    fn reduce_and_record(value: &mut Vec<u8>, input: u8, field: &str, changes: &mut Changes) -> ReduceResult {
        if value.len() >= 3 {
            changes.remove(field, 0)?;
        }
        changes.push(field, &input)?;
        Self::reduce(value, input)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) id: String,
    pub(crate) size: u8,
}

pub(crate) fn create_job(id: impl ToString, size: u8) -> Job {
    Job { id: id.to_string(), size }
}

impl Keyed for Job {
    fn key(&self) -> &str {
        &self.id
    }
}

impl From<(&str, u8)> for Job {
    fn from((id, size): (&str, u8)) -> Self {
        create_job(id, size)
    }
}

/// Returns the document that a checkpoint of `state` contains.
pub(crate) fn to_document(state: &impl State) -> Document {
    let mut changes = Changes::new();
    state.clone().write_all(&mut changes).unwrap();
    let mut document = Document::default();
    document.apply(&changes.into()).unwrap();
    document
}

/// Returns the default state with `update` applied.
pub(crate) fn apply_to_default<U: superstep_core::Update>(update: U) -> U::State {
    let mut state = U::State::default();
    state.apply(update, None).unwrap();
    state
}

pub(crate) fn create_proptest_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: 64, rng_seed, failure_persistence: None, ..Default::default() }
}
