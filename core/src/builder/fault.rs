//! The errors that `compile` reports.

use std::fmt;

use crate::{NodeName, suggest::format_suggestion};

/// The error of [`compile`](crate::StateGraph::compile). It lists every fault in the graph.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub struct CompileError(pub(super) Vec<Fault>);

impl CompileError {
    /// Returns the faults. There is at least one.
    pub fn faults(&self) -> &[Fault] {
        &self.0
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the graph cannot be compiled:")?;
        self.0.iter().try_for_each(|fault| write!(f, "\n  - {fault}"))
    }
}

/// Identical to `Display`, because `main` and `unwrap` print errors with `Debug`.
impl fmt::Debug for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One error in the definition of a graph.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// No edge, join or route starts at `START`.
    #[error("the graph has no entry point; add `.edge(START, first_node)`")]
    NoEntry,
    /// The graph refers to a node that does not exist.
    #[error("{place} names `{name}`, which is not a node{}", format_suggestion(nearest.as_deref()))]
    UnknownNode {
        /// The unknown name.
        name: NodeName,
        /// A description of where the name is used, such as "an edge".
        place: &'static str,
        /// The most similar node name.
        nearest: Option<NodeName>,
    },
    /// Two nodes have the same name, or an alias equals another name or alias.
    #[error("the name `{0}` is used twice")]
    DuplicateName(NodeName),
    /// A node's name is `START`, `END` or the empty string.
    #[error("a node cannot be named `{0}`")]
    ReservedName(NodeName),
    /// The node is not reachable from `START`.
    #[error("node `{0}` is unreachable; add an edge to it, or list it among the targets of a route or a node")]
    Unreachable(NodeName),
    /// A node is used in a way that its kind does not allow.
    #[error("`{node}` {problem}")]
    Misused {
        /// The node's name.
        node: NodeName,
        /// A description of the error and of how to fix it.
        problem: String,
    },
    /// A setting of the graph as a whole is invalid.
    #[error("{0}")]
    Setting(String),
}
