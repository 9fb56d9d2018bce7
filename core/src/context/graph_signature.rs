//! Distinguishes subgraphs that have no name, by the names of their nodes.

use std::fmt;

use uuid::Uuid;

/// The number of node hashes in the text of a signature.
const SAMPLE_SIZE: usize = 6;

/// The hexadecimal digits of one node hash.
const HASH_LENGTH: usize = 5;

/// Pads the sample of a graph that has fewer than [`SAMPLE_SIZE`] nodes.
const PADDING: char = '-';

/// Hashes of a graph's node names. Its text, a sample of the lowest hashes, is part of the stored format.
pub(crate) struct GraphSignature {
    /// Sorted.
    node_hashes: Vec<u32>,
    alias_hashes: Vec<u32>,
}

impl GraphSignature {
    pub(super) const TEXT_LENGTH: usize = SAMPLE_SIZE * HASH_LENGTH;

    pub(crate) fn new<'a>(node_names: impl Iterator<Item = &'a str>, aliases: impl Iterator<Item = &'a str>) -> Self {
        let mut node_hashes: Vec<u32> = node_names.map(hash_name).collect();
        node_hashes.sort_unstable();
        Self { node_hashes, alias_hashes: aliases.map(hash_name).collect() }
    }

    /// Returns `true` if this graph has more than half of the nodes in the signature `stored_text`.
    pub(super) fn shares_most_nodes_with(&self, stored_text: &str) -> bool {
        let digit_groups = stored_text.trim_end_matches(PADDING).as_bytes().chunks(HASH_LENGTH);
        let stored_count = digit_groups.len();
        let stored_hashes =
            digit_groups.filter_map(|digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        let shared = stored_hashes.filter(|hash| self.node_hashes.contains(hash) || self.alias_hashes.contains(hash));
        shared.count() * 2 > stored_count
    }
}

impl fmt::Display for GraphSignature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for index in 0..SAMPLE_SIZE {
            match self.node_hashes.get(index) {
                Some(hash) => write!(f, "{hash:0HASH_LENGTH$x}")?,
                None => (0..HASH_LENGTH).try_for_each(|_| write!(f, "{PADDING}"))?,
            }
        }
        Ok(())
    }
}

fn hash_name(name: &str) -> u32 {
    Uuid::new_v5(&Uuid::nil(), name.as_bytes()).as_fields().0 >> (32 - 4 * HASH_LENGTH)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_signature(nodes: &[&str], aliases: &[&str]) -> GraphSignature {
        GraphSignature::new(nodes.iter().copied(), aliases.iter().copied())
    }

    #[test]
    fn signature_has_its_stored_text() {
        assert_eq!(create_signature(&["a", "b"], &[]).to_string(), "19e1935b65--------------------");
    }

    #[test]
    fn release_shares_most_nodes() {
        let stored_text = create_signature(&["a", "b", "c"], &[]).to_string();
        let cases: [(&[&str], &[&str], bool); 5] = [
            (&["a", "b", "c", "d", "e", "f", "g", "h"], &[], true),
            (&["a", "b"], &[], true),
            (&["a", "x", "y"], &["b"], true),
            (&["a", "x", "y"], &[], false),
            (&["x"], &[], false),
        ];
        for (nodes, aliases, expected) in cases {
            assert_eq!(create_signature(nodes, aliases).shares_most_nodes_with(&stored_text), expected, "{nodes:?}");
        }
    }
}
