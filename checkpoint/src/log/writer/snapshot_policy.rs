//! Decides when a record should start with a snapshot.

/// A log that costs less than this to load, in bytes, never gets a snapshot.
const MIN_LOAD_COST: usize = 16 << 10;

/// A larger snapshot would exceed the value size limit of some databases.
const MAX_SNAPSHOT_SIZE: usize = 256 << 20;

/// Calls for a snapshot once loading the log costs twice as much as loading the snapshot would.
///
/// As a result, snapshots take no more space than the changes do, the load time stays linear in the size of the state,
/// and a log of large appends needs no snapshot.
#[derive(Debug)]
pub(super) struct SnapshotPolicy {
    /// The cost of loading the newest snapshot record and all records after it, in bytes.
    load_cost: usize,
    /// The `load_cost` at which to evaluate a snapshot next. Estimating the size traverses the state, so it is not done
    /// for every record.
    next_evaluation_cost: usize,
}

impl SnapshotPolicy {
    pub(super) fn new(load_cost: usize) -> Self {
        Self { load_cost, next_evaluation_cost: MIN_LOAD_COST }
    }

    pub(super) fn load_cost(&self) -> usize {
        self.load_cost
    }

    pub(super) fn add_load_cost(&mut self, cost: usize) {
        self.load_cost += cost;
    }

    /// Records that the next record starts with a snapshot, so that readers skip all earlier records.
    pub(super) fn reset_load_cost(&mut self) {
        self.load_cost = 0;
    }

    pub(super) fn is_evaluation_due(&self) -> bool {
        self.load_cost >= self.next_evaluation_cost
    }

    /// Whether a snapshot of `snapshot_size` bytes should be written at the current load cost.
    pub(super) fn should_snapshot(&self, snapshot_size: usize) -> bool {
        self.load_cost >= compute_threshold(snapshot_size) && snapshot_size <= MAX_SNAPSHOT_SIZE
    }

    /// Postpones the next evaluation until a snapshot of `snapshot_size` bytes would be written, and at least until the
    /// load cost has grown by an eighth.
    pub(super) fn schedule_evaluation(&mut self, snapshot_size: usize) {
        self.next_evaluation_cost = compute_threshold(snapshot_size).max(self.load_cost + self.load_cost / 8);
    }
}

/// Returns the load cost at which a snapshot of `snapshot_size` bytes should be written.
fn compute_threshold(snapshot_size: usize) -> usize {
    2 * snapshot_size + MIN_LOAD_COST
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshot_requires_twice_its_size_in_load_cost() {
        let cases = [
            (MIN_LOAD_COST - 1, 0, false),
            (MIN_LOAD_COST, 0, true),
            (MIN_LOAD_COST + 1999, 1000, false),
            (MIN_LOAD_COST + 2000, 1000, true),
            (usize::MAX, MAX_SNAPSHOT_SIZE, true),
            (usize::MAX, MAX_SNAPSHOT_SIZE + 1, false),
        ];
        for (load_cost, snapshot_size, expected) in cases {
            let actual = SnapshotPolicy::new(load_cost).should_snapshot(snapshot_size);
            assert_eq!(actual, expected, "load cost {load_cost}, snapshot size {snapshot_size}");
        }
    }

    #[test]
    fn first_evaluation_is_due_at_the_minimum_load_cost() {
        assert!(!SnapshotPolicy::new(MIN_LOAD_COST - 1).is_evaluation_due());
        assert!(SnapshotPolicy::new(MIN_LOAD_COST).is_evaluation_due());
    }

    #[test]
    fn next_evaluation_waits_for_the_threshold_and_for_growth() {
        // The load cost and snapshot size at one evaluation, and the load cost at which the next is due.
        let cases = [
            (0, 1000, MIN_LOAD_COST + 2000),
            (80_000, 50_000, MIN_LOAD_COST + 100_000),
            (80_000, 32_000, 90_000),
            (800 << 20, MAX_SNAPSHOT_SIZE + 1, 900 << 20),
        ];
        for (load_cost, snapshot_size, due_cost) in cases {
            let mut policy = SnapshotPolicy::new(load_cost);
            policy.schedule_evaluation(snapshot_size);
            policy.add_load_cost(due_cost - load_cost - 1);
            assert!(!policy.is_evaluation_due(), "{policy:?}");
            policy.add_load_cost(1);
            assert!(policy.is_evaluation_due(), "{policy:?}");
        }
    }
}
