//! Node names, and the path from the root graph to a subgraph.

use std::{fmt, ops::Deref, sync::Arc};

use serde::{Serialize, Serializer};

/// The name of a node. It is cheap to clone, dereferences to `str`, and can be compared with one.
pub type NodeName = smol_str::SmolStr;

/// The virtual node at which a run starts. Edges and routes from it select the first nodes.
pub const START: &str = "__start__";

/// The virtual node that ends a branch. A node without outgoing edges or routes also ends its branch.
pub const END: &str = "__end__";

/// The maximum nesting depth of subgraphs.
pub const MAX_NESTING: usize = 32;

/// The nodes that lead from the root graph to a subgraph. It is empty for the root graph.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct GraphPath(Option<Arc<[NodeName]>>);

impl GraphPath {
    /// Returns this path with `node` appended.
    pub(crate) fn with(&self, node: &NodeName) -> Self {
        self.iter().chain([node]).cloned().collect()
    }
}

impl FromIterator<NodeName> for GraphPath {
    fn from_iter<I: IntoIterator<Item = NodeName>>(nodes: I) -> Self {
        let nodes: Arc<[NodeName]> = nodes.into_iter().collect();
        if nodes.is_empty() { Self(None) } else { Self(Some(nodes)) }
    }
}

impl Deref for GraphPath {
    type Target = [NodeName];

    fn deref(&self) -> &[NodeName] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl<const N: usize> PartialEq<[&str; N]> for GraphPath {
    fn eq(&self, other: &[&str; N]) -> bool {
        **self == *other
    }
}

impl fmt::Display for GraphPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.join("/"))
    }
}

impl fmt::Debug for GraphPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl Serialize for GraphPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
