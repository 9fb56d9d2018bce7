//! The random decisions of one run: latencies, iteration orders and faults.

use std::time::Duration;

use fastrand::Rng;

use crate::statistics::Event;

/// The faults of a run are limited, so that a valid program must finish.
const MAX_CRASH_COUNT: u32 = 3;
const MAX_OTHER_FAULT_COUNT: u32 = 6;

const FAULTS: [Event; 10] = [
    Event::CrashBeforeStorageCall,
    Event::CrashAfterStorageCall,
    Event::LostStorageRequest,
    Event::LostStorageReply,
    Event::CrashAfterEffect,
    Event::LostServiceRequest,
    Event::LostServiceReply,
    Event::ColdCache,
    Event::MiddlewareDeploy,
    Event::AmountDeploy,
];

pub(crate) struct Schedule {
    /// `None` in the undisturbed run, which has no latency, no reordering and no faults.
    rng: Option<Rng>,
    /// The faults that are enabled, each with its probability at every opportunity.
    fault_probabilities: Vec<(Event, f32)>,
    max_storage_latency_ms: u64,
    remaining_crash_count: u32,
    remaining_other_fault_count: u32,
}

impl Schedule {
    pub(crate) fn undisturbed() -> Self {
        Self {
            rng: None,
            fault_probabilities: Vec::new(),
            max_storage_latency_ms: 0,
            remaining_crash_count: 0,
            remaining_other_fault_count: 0,
        }
    }

    pub(crate) fn generate(mut rng: Rng) -> Self {
        let mut fault_probabilities = Vec::new();
        for fault in FAULTS {
            // A run has many storage calls, fewer side effects, and even fewer pauses.
            let max_probability = match fault {
                Event::ColdCache | Event::MiddlewareDeploy | Event::AmountDeploy => 1.0,
                Event::CrashAfterEffect | Event::LostServiceRequest | Event::LostServiceReply => 0.4,
                _ => 0.15,
            };
            if rng.bool() {
                fault_probabilities.push((fault, rng.f32() * max_probability));
            }
        }
        Self {
            fault_probabilities,
            max_storage_latency_ms: rng.u64(..4),
            remaining_crash_count: MAX_CRASH_COUNT,
            remaining_other_fault_count: MAX_OTHER_FAULT_COUNT,
            rng: Some(rng),
        }
    }

    /// Returns at most one of the faults in `candidates`.
    pub(super) fn choose_fault(&mut self, candidates: &[Event]) -> Option<Event> {
        let rng = self.rng.as_mut()?;
        for &(fault, probability) in &self.fault_probabilities {
            let remaining_count =
                if is_crash(fault) { &mut self.remaining_crash_count } else { &mut self.remaining_other_fault_count };
            if candidates.contains(&fault) && *remaining_count > 0 && rng.f32() < probability {
                *remaining_count -= 1;
                return Some(fault);
            }
        }
        None
    }

    pub(crate) fn choose_service_latency(&mut self) -> Duration {
        self.choose_latency(4)
    }

    pub(super) fn choose_storage_latency(&mut self) -> Duration {
        self.choose_latency(self.max_storage_latency_ms)
    }

    /// A timeout is never zero, so a result that is available immediately always precedes it.
    pub(crate) fn choose_timeout(&mut self) -> Duration {
        Duration::from_millis(1) + self.choose_latency(8)
    }

    fn choose_latency(&mut self, max_ms: u64) -> Duration {
        Duration::from_millis(self.rng.as_mut().map_or(0, |rng| rng.u64(..=max_ms)))
    }

    /// Returns `false` in the undisturbed run.
    pub(crate) fn choose_bool(&mut self) -> bool {
        self.rng.as_mut().is_some_and(Rng::bool)
    }

    pub(crate) fn shuffle_items<T>(&mut self, items: &mut [T]) {
        if let Some(rng) = &mut self.rng {
            rng.shuffle(items);
        }
    }
}

pub(super) fn is_crash(fault: Event) -> bool {
    matches!(fault, Event::CrashBeforeStorageCall | Event::CrashAfterStorageCall | Event::CrashAfterEffect)
}
