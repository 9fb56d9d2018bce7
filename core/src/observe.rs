//! Reports the start and the end of a run, node, model call or tool call to the run's callbacks.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};

use crate::{Activity, CallbackEvent, NodeName, Origin, Phase, RunnableConfig};

/// An activity whose start was reported to the run's callbacks. Dropping it reports that the activity was cancelled.
#[must_use = "call `end`, `fail` or `pause` when the activity ends"]
pub struct Observation(Option<Box<ActiveObservation>>);

/// Allocated only if the run has callbacks.
struct ActiveObservation {
    activity: Activity,
    name: NodeName,
    origin: Option<Origin>,
    config: RunnableConfig,
    start_time: Instant,
}

impl Observation {
    pub(crate) fn start(
        config: &RunnableConfig,
        activity: Activity,
        name: &str,
        get_origin: impl FnOnce() -> Option<Origin>,
    ) -> Self {
        if config.callbacks().is_empty() {
            return Self(None);
        }
        let name = name.into();
        let config = config.clone();
        let active = ActiveObservation { activity, name, origin: get_origin(), config, start_time: Instant::now() };
        active.report(Phase::Start, None);
        Self(Some(Box::new(active)))
    }

    /// Reports that an attempt failed with `error`, and that another attempt follows.
    pub fn retry(&self, error: &dyn fmt::Display) {
        if let Some(active) = &self.0 {
            active.report(Phase::Retry, Some(error));
        }
    }

    /// Reports that the activity finished.
    pub fn end(mut self) {
        self.report_end(Phase::End, None);
    }

    /// Reports that the activity failed.
    pub fn fail(mut self, error: &dyn fmt::Display) {
        self.report_end(Phase::Error, Some(error));
    }

    /// Reports that the activity paused.
    pub fn pause(mut self) {
        self.report_end(Phase::Pause, None);
    }

    pub(crate) fn set_attempt(&mut self, attempt: u32) {
        if let Some(origin) = self.0.as_mut().and_then(|active| active.origin.as_mut()) {
            origin.attempt = attempt;
        }
    }

    fn report_end(&mut self, phase: Phase, error: Option<&dyn fmt::Display>) {
        if let Some(active) = self.0.take() {
            active.report(phase, error);
        }
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        self.report_end(Phase::Error, Some(&"cancelled"));
    }
}

impl ActiveObservation {
    fn report(&self, phase: Phase, error: Option<&dyn fmt::Display>) {
        let Self { activity, name, origin, config, start_time } = self;
        let elapsed = start_time.elapsed();
        let event = CallbackEvent { activity: *activity, phase, name, origin: origin.as_ref(), config, error, elapsed };
        for callback in config.callbacks() {
            if catch_unwind(AssertUnwindSafe(|| callback(&event))).is_err() {
                tracing::warn!(?activity, ?phase, %name, "a callback panicked; the run continues");
            }
        }
    }
}

impl fmt::Debug for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observation").finish_non_exhaustive()
    }
}
