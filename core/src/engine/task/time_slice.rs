//! Makes a loop of tasks that never wait yield to the Tokio scheduler, so that other work runs and deadlines fire.

use std::time::{Duration, Instant};

/// The time between two yields. Tokio's cooperative budget would yield after every 128 tasks however short they are, and
/// one yield costs about as much as 50 trivial tasks.
const SLICE_DURATION: Duration = Duration::from_micros(500);

/// Reading the clock costs a large fraction of a trivial task, so it is read only once for this many tasks.
const TASKS_PER_CLOCK_READ: u32 = 16;

pub(crate) struct TimeSlice {
    tasks_per_clock_read: u32,
    tasks_until_clock_read: u32,
    start_time: Option<Instant>,
}

impl TimeSlice {
    /// A run with a deadline reads the clock after every task, because several slow tasks could overshoot the deadline.
    pub(crate) fn new(has_deadline: bool) -> Self {
        let tasks_per_clock_read = if has_deadline { 1 } else { TASKS_PER_CLOCK_READ };
        let start_time = has_deadline.then(Instant::now);
        Self { tasks_per_clock_read, tasks_until_clock_read: tasks_per_clock_read, start_time }
    }

    /// Counts one task, and returns `true` if the caller must yield. The next slice then starts.
    #[inline]
    pub(crate) fn should_yield(&mut self) -> bool {
        self.tasks_until_clock_read -= 1;
        if self.tasks_until_clock_read > 0 {
            return false;
        }
        self.tasks_until_clock_read = self.tasks_per_clock_read;
        let now = Instant::now();
        let is_expired = now - *self.start_time.get_or_insert(now) >= SLICE_DURATION;
        if is_expired {
            self.start_time = Some(now);
        }
        is_expired
    }
}
