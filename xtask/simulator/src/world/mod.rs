//! Everything outside the application: the clock, the database, an external service, and their faults.

mod effect_log;
mod schedule;
mod service;
mod storage;

use std::{
    fmt::{self, Write},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use superstep::MemoryCheckpointer;
use tokio::time::Instant;

use self::effect_log::EffectLog;
pub(crate) use self::{
    effect_log::{EffectRequest, format_receipt},
    schedule::Schedule,
    service::{is_declined, is_transient},
    storage::FaultyCheckpointer,
};
use crate::{
    program::Program,
    statistics::{Event, Statistics},
    violation::Violation,
};

/// The environment of one run of a program, which outlives the application's processes.
pub(crate) struct World {
    pub(crate) program: Arc<Program>,
    pub(crate) database: MemoryCheckpointer,
    state: Mutex<WorldState>,
}

pub(crate) struct WorldState {
    pub(crate) schedule: Schedule,
    pub(crate) effect_log: EffectLog,
    pub(crate) statistics: Statistics,
    pub(crate) trace: Trace,
    /// The first check that failed.
    pub(crate) violation: Option<Violation>,
    /// The id of the only process that can reach the database and the service.
    live_process_id: u32,
    start_time: Instant,
    last_cancellation_time: Option<Instant>,
}

/// The access of one process to the world.
///
/// After a crash, the futures of the process run until they fail, but nothing that they do has any effect.
#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) world: Arc<World>,
    id: u32,
}

/// The log that `--seed` prints. It contains no random ids and no real times, so it depends only on the seed.
#[derive(Default)]
pub(crate) struct Trace(Option<String>);

impl World {
    /// Must be called in the Tokio runtime of the run.
    pub(crate) fn new(program: Arc<Program>, schedule: Schedule, trace: Trace) -> Arc<Self> {
        let state = WorldState {
            schedule,
            effect_log: EffectLog::new(program.effects.clone()),
            statistics: Statistics::default(),
            trace,
            violation: None,
            live_process_id: 0,
            start_time: Instant::now(),
            last_cancellation_time: None,
        };
        Arc::new(Self { program, database: MemoryCheckpointer::new(), state: Mutex::new(state) })
    }

    pub(crate) fn lock_state(&self) -> MutexGuard<'_, WorldState> {
        self.state.lock()
    }

    /// Starts a process, which replaces the previous one.
    pub(crate) fn start_process(self: &Arc<Self>) -> Process {
        let mut state = self.lock_state();
        state.live_process_id += 1;
        Process { world: self.clone(), id: state.live_process_id }
    }
}

impl WorldState {
    pub(crate) fn write_trace(&mut self, message: fmt::Arguments<'_>) {
        if self.trace.0.is_some() {
            self.trace.write_line(format_args!("{:>6} ms  {message}", self.start_time.elapsed().as_millis()));
        }
    }

    /// Keeps the violation in `result`, unless an earlier check has failed.
    pub(crate) fn record_check(&mut self, result: Result<(), Violation>) {
        if let Err(violation) = result {
            self.write_trace(format_args!("VIOLATION {violation}"));
            self.violation.get_or_insert(violation);
        }
    }

    /// Chooses at most one of the faults in `candidates`, and counts it. If it is a crash, the live process ends.
    pub(crate) fn inject_fault(&mut self, candidates: &[Event]) -> Option<Event> {
        let fault = self.schedule.choose_fault(candidates)?;
        self.statistics.count_event(fault);
        self.write_trace(format_args!("{fault}"));
        if schedule::is_crash(fault) {
            self.live_process_id += 1;
            self.effect_log.record_crash();
        }
        Some(fault)
    }
}

impl Process {
    /// Returns `None` if the process has crashed or was replaced.
    pub(crate) fn lock_world(&self) -> Option<MutexGuard<'_, WorldState>> {
        Some(self.world.lock_state()).filter(|state| state.live_process_id == self.id)
    }

    /// Calls `access` if the process is live, and otherwise returns the default value.
    pub(crate) fn with_world<T: Default>(&self, access: impl FnOnce(&mut WorldState) -> T) -> T {
        self.lock_world().map(|mut state| access(&mut state)).unwrap_or_default()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.lock_world().is_some()
    }

    pub(crate) fn count_event(&self, event: Event) {
        self.with_world(|state| state.statistics.count_event(event));
    }

    pub(crate) fn write_trace(&self, message: fmt::Arguments<'_>) {
        self.with_world(|state| state.write_trace(message));
    }

    /// Sleeps in virtual time, for the duration that `choose` returns. It does not yield if that is zero.
    pub(crate) async fn sleep_for(&self, choose: fn(&mut Schedule) -> Duration) {
        let duration = self.with_world(|state| choose(&mut state.schedule));
        if !duration.is_zero() {
            tokio::time::sleep(duration).await;
        }
    }
}

impl Trace {
    pub(crate) fn enabled() -> Self {
        Self(Some(String::new()))
    }

    pub(crate) fn disabled() -> Self {
        Self(None)
    }

    pub(crate) fn write_line(&mut self, line: fmt::Arguments<'_>) {
        if let Some(text) = &mut self.0 {
            writeln!(text, "{line}").expect("writing to a `String` cannot fail");
        }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_deref().unwrap_or_default())
    }
}
