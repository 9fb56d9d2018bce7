//! The tree that stores a list's items. Each subtree records its item count, which allows lookup by index.

use std::sync::Arc;

/// The maximum number of items in a leaf, and of children in a branch.
const NODE_CAPACITY: usize = 32;

/// A subtree and the number of items in it. All leaves are at the same depth.
pub(super) struct Tree<T> {
    pub(super) len: usize,
    node: Arc<Node<T>>,
}

enum Node<T> {
    /// Each item has its own pointer, so that copying a shared leaf copies no item.
    Leaf(Vec<Arc<T>>),
    Branch(Vec<Tree<T>>),
}

impl<T> Tree<T> {
    pub(super) fn new_leaf(item: Arc<T>) -> Self {
        Self { len: 1, node: Arc::new(Node::Leaf(vec![item])) }
    }

    pub(super) fn new_branch(children: Vec<Self>) -> Self {
        Self { len: children.iter().map(|subtree| subtree.len).sum(), node: Arc::new(Node::Branch(children)) }
    }

    /// Returns the leaf that contains the item at `index`, and the item's index in that leaf.
    pub(super) fn find_leaf(&self, index: usize) -> (&[Arc<T>], usize) {
        match &*self.node {
            Node::Leaf(items) => (items, index),
            Node::Branch(children) => {
                let (child_index, index) = find_child(children, self.len, index);
                children[child_index].find_leaf(index)
            }
        }
    }

    /// Appends `item`. If the rightmost path of this tree is full, this returns a new sibling that contains the item.
    pub(super) fn push(&mut self, item: Arc<T>) -> Option<Self> {
        match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) if items.len() == NODE_CAPACITY => return Some(Self::new_leaf(item)),
            Node::Leaf(items) => items.push(item),
            Node::Branch(children) => {
                let last_index = children.len() - 1;
                match children[last_index].push(item) {
                    Some(sibling) if children.len() == NODE_CAPACITY => return Some(Self::new_branch(vec![sibling])),
                    sibling => children.extend(sibling),
                }
            }
        }
        self.len += 1;
        None
    }

    pub(super) fn get_item_mut(&mut self, index: usize) -> &mut Arc<T> {
        match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) => &mut items[index],
            Node::Branch(children) => {
                let (child_index, index) = find_child(children, self.len, index);
                children[child_index].get_item_mut(index)
            }
        }
    }

    /// Removes the item at `index`. Empty nodes are removed, and underfull nodes are not merged, so the height is
    /// logarithmic in the number of pushes.
    pub(super) fn remove(&mut self, index: usize) -> Arc<T> {
        let item = match Arc::make_mut(&mut self.node) {
            Node::Leaf(items) => items.remove(index),
            Node::Branch(children) => {
                let (child_index, index) = find_child(children, self.len, index);
                let item = children[child_index].remove(index);
                if children[child_index].len == 0 {
                    children.remove(child_index);
                }
                item
            }
        };
        self.len -= 1;
        item
    }

    /// Removes the top branches that have only one child. Returns `None` if the tree is empty.
    pub(super) fn collapse_root(self) -> Option<Self> {
        match &*self.node {
            Node::Branch(children) if children.len() == 1 => children[0].clone().collapse_root(),
            _ if self.len == 0 => None,
            _ => Some(self),
        }
    }
}

/// Returns the index of the child that contains the item at `index`, and the item's index in that child. `len` is the
/// total number of items in `children`.
fn find_child<T>(children: &[Tree<T>], len: usize, index: usize) -> (usize, usize) {
    // The search starts at the back, because most reads and edits of a message history are near its end.
    let mut child_index = children.len();
    let mut child_start = len;
    while child_start > index {
        child_index -= 1;
        child_start -= children[child_index].len;
    }
    (child_index, index - child_start)
}

impl<T> Clone for Tree<T> {
    fn clone(&self) -> Self {
        Self { len: self.len, node: Arc::clone(&self.node) }
    }
}

impl<T> Clone for Node<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Leaf(items) => Self::Leaf(items.clone()),
            Self::Branch(children) => Self::Branch(children.clone()),
        }
    }
}
