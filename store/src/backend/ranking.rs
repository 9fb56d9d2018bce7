//! Exact nearest-neighbour ranking, for backends whose database cannot rank vectors.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::types::{Hit, Probe};
use crate::error::{Result, StoreError};

/// Collects the highest-scoring hits of a scan, up to a limit.
#[derive(Debug)]
pub struct Ranking<'a> {
    after: Option<(f32, &'a str)>,
    limit: usize,
    /// A max-heap whose top is the lowest-ranked hit, which is the next one to evict.
    hits: BinaryHeap<RankedHit>,
}

impl<'a> Ranking<'a> {
    /// Creates an empty ranking that retains at most `limit` hits, all ranked after `probe.after`.
    pub fn new(probe: &'a Probe, limit: usize) -> Self {
        let after = probe.after.as_ref().map(|(score, path)| (*score, path.as_str()));
        Self { after, limit, hits: BinaryHeap::new() }
    }

    /// Returns `true` if a hit with `score` and `path` would enter the ranking. Call this first: most records do not
    /// qualify, and those need not be loaded or filtered.
    pub fn wants(&self, score: f32, path: &str) -> bool {
        let outranks = |worst: &RankedHit| compare_rank((score, path), worst.sort_key()).is_lt();
        (self.hits.len() < self.limit || self.hits.peek().is_some_and(outranks))
            && self.after.is_none_or(|previous_hit| compare_rank((score, path), previous_hit).is_gt())
    }

    /// Adds `hit`, for which [`wants`](Self::wants) returned `true`, and evicts the lowest-ranked hit if the ranking is
    /// full.
    pub fn add(&mut self, hit: Hit) {
        self.hits.push(RankedHit(hit));
        if self.hits.len() > self.limit {
            self.hits.pop();
        }
    }

    /// Returns the hits by descending score, then by path.
    pub fn finish(self) -> Vec<Hit> {
        self.hits.into_sorted_vec().into_iter().map(|RankedHit(hit)| hit).collect()
    }
}

impl Probe {
    /// Returns the dot product of the stored `vector` and the query vector.
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::Backend`] if the two vectors have different dimensions.
    pub fn score(&self, vector: &[f32]) -> Result<f32> {
        dot_product(&self.vector, vector, |component| component)
    }

    /// Like [`score`](Self::score), for a `vector` encoded by [`vector_bytes`].
    ///
    /// # Errors
    ///
    /// Returns [`StoreError::Backend`] if the two vectors have different dimensions.
    pub fn score_bytes(&self, vector: &[u8]) -> Result<f32> {
        dot_product(&self.vector, vector.as_chunks().0, f32::from_le_bytes)
    }
}

/// Encodes `vector` for storage, as consecutive little-endian `f32` values.
pub fn vector_bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|component| component.to_le_bytes()).collect()
}

/// Computes the dot product in independent lanes, which lets the compiler use SIMD instructions.
fn dot_product<C: Copy>(query: &[f32], stored: &[C], to_f32: impl Fn(C) -> f32) -> Result<f32> {
    const LANES: usize = 16;
    if query.len() != stored.len() {
        return Err(StoreError::damaged(format_args!(
            "a stored vector has {} dimensions, expected {}",
            stored.len(),
            query.len()
        )));
    }
    let (query, query_remainder) = query.as_chunks::<LANES>();
    let (stored, stored_remainder) = stored.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (query, stored) in query.iter().zip(stored) {
        for lane in 0..LANES {
            sums[lane] += query[lane] * to_f32(stored[lane]);
        }
    }
    let remainder = query_remainder.iter().zip(stored_remainder).map(|(query, &stored)| query * to_f32(stored));
    Ok(sums.into_iter().chain(remainder).sum())
}

/// Orders `(score, path)` pairs by descending score, then by ascending path. `Less` means that `left` ranks first.
fn compare_rank(left: (f32, &str), right: (f32, &str)) -> Ordering {
    right.0.total_cmp(&left.0).then_with(|| left.1.cmp(right.1))
}

#[derive(Debug)]
struct RankedHit(Hit);

impl RankedHit {
    fn sort_key(&self) -> (f32, &str) {
        (self.0.score, &self.0.path)
    }
}

impl Ord for RankedHit {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_rank(self.sort_key(), other.sort_key())
    }
}

impl PartialOrd for RankedHit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RankedHit {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RankedHit {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Version;
    use crate::backend::types::Record;

    #[test]
    fn ranking_orders_by_score_then_path_and_resumes_after_a_hit() {
        let cases = [(None, 3, "cab"), (None, 9, "cabd"), (Some((0.5, "a")), 9, "bd"), (Some((0.9, "c")), 1, "a")];
        for (after, limit, expected) in cases {
            let probe = Probe { vector: [1.0].into(), after: after.map(|(score, path)| (score, path.to_owned())) };
            let mut ranking = Ranking::new(&probe, limit);
            for (score, path) in [(-1.0, "d"), (0.5, "b"), (0.9, "c"), (0.5, "a")] {
                if ranking.wants(score, path) {
                    let version = Version::from_bits(0);
                    let record =
                        Record { json: "0".into(), version, created_at: 0, updated_at: 0, expires_at: None, ttl: None };
                    ranking.add(Hit { score, path: path.to_owned(), record });
                }
            }
            assert_eq!(String::from_iter(ranking.finish().into_iter().map(|hit| hit.path)), expected);
        }
    }

    #[test]
    fn score_covers_every_component_and_checks_dimensions() {
        for dimensions in [1_u8, 15, 16, 17, 40] {
            let probe = Probe { vector: vec![2.0; dimensions.into()].into(), after: None };
            let stored = Vec::from_iter((1..=dimensions).map(f32::from));
            let expected = f32::from(dimensions) * f32::from(dimensions + 1);
            assert_eq!(probe.score(&stored).unwrap(), expected);
            assert_eq!(probe.score_bytes(&vector_bytes(&stored)).unwrap(), expected);
            assert!(probe.score(&stored[1..]).is_err());
        }
    }
}
