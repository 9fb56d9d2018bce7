//! The values that the application stores in its thread.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use superstep::State;

use crate::program::{BlockId, EffectId};

pub(crate) type Receipts = Vec<String>;

/// The names of a subgraph's nodes, in the order in which they run.
pub(super) const SUBGRAPH_NODES: [&str; 2] = ["first", "second"];

/// The state of the root graph and of the subgraphs.
#[derive(State, Clone, Default)]
pub(crate) struct GraphState {
    /// The input of a subgraph: the block that each of its nodes runs.
    pub(crate) blocks: UnorderedMap,
    #[reduce(append)]
    pub(crate) receipts: Vec<String>,
}

/// The payload of an interrupt.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Question {
    /// The first effect of the `Approval` statement.
    pub(crate) effect: EffectId,
    pub(crate) amount: u32,
    pub(crate) timestamp: Option<u64>,
}

/// The answer to a [`Question`]. It names what the client decided on, so that a wrong delivery is detected.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) effect: EffectId,
    pub(crate) amount: u32,
    pub(crate) is_approved: bool,
}

/// A map that is serialized in the order of its entries. It stands for a `HashMap`, whose order no seed can control.
#[derive(Clone, Debug, Default)]
pub(crate) struct UnorderedMap(pub(super) Vec<(String, usize)>);

impl UnorderedMap {
    pub(super) fn from_blocks(blocks: [BlockId; 2]) -> Self {
        Self(SUBGRAPH_NODES.into_iter().map(String::from).zip(blocks).collect())
    }

    pub(super) fn get_value(&self, key: &str) -> Option<usize> {
        self.0.iter().find(|(entry_key, _)| entry_key == key).map(|&(_, value)| value)
    }
}

impl Serialize for UnorderedMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for UnorderedMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(BTreeMap::deserialize(deserializer)?.into_iter().collect()))
    }
}
