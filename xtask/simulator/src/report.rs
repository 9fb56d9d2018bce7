//! The summary of a range of seeds.

use std::{collections::BTreeMap, fmt};

use crate::{
    simulation::SeedResult,
    statistics::Statistics,
    violation::{Check, Violation},
};

/// The number of failures that are printed for each check.
const PRINTED_FAILURE_COUNT: usize = 5;

#[derive(Default)]
pub(crate) struct Report {
    seed_count: u64,
    statistics: Statistics,
    failures: Vec<Failure>,
}

struct Failure {
    seed: u64,
    statement_count: usize,
    violation: Violation,
}

impl Report {
    pub(crate) fn add_result(&mut self, seed: u64, result: SeedResult) {
        self.seed_count += 1;
        self.statistics.merge(&result.statistics);
        if let Some(violation) = result.violation {
            self.failures.push(Failure { seed, statement_count: result.statement_count, violation });
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.seed_count += other.seed_count;
        self.statistics.merge(&other.statistics);
        self.failures.extend(other.failures);
    }

    pub(crate) fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.statistics)?;
        let mut failures_by_check = BTreeMap::<Check, Vec<&Failure>>::new();
        for failure in &self.failures {
            failures_by_check.entry(failure.violation.check).or_default().push(failure);
        }
        for (check, mut failures) in failures_by_check {
            writeln!(f, "{check:?}: {} failed", failures.len())?;
            failures.sort_by_key(|failure| (failure.statement_count, failure.seed));
            for Failure { seed, statement_count, violation } in failures.into_iter().take(PRINTED_FAILURE_COUNT) {
                writeln!(f, "  seed {seed} ({statement_count} statements): {}", violation.message)?;
            }
        }
        writeln!(f, "{} seeds, {} failed", self.seed_count, self.failures.len())?;
        if let Some(seed) = self.failures.iter().map(|failure| failure.seed).min() {
            writeln!(f, "to trace the first failure: cargo xtask simulate --seed {seed}")?;
        }
        Ok(())
    }
}
