//! The external service that performs the side effects.

use std::future::pending;

use superstep::NodeError;
use tokio::time::Instant;

use super::{EffectRequest, Process, Schedule, format_receipt};
use crate::{
    program::{EffectId, FailureMode},
    statistics::Event,
};

const CRASHED: &str = "the process has crashed";
const DECLINED: &str = "the service declined the request";
const UNAVAILABLE: &str = "the service is unavailable";

impl Process {
    /// Performs the side effect of `request`, and returns its receipt. The call can fail or be dropped both before and
    /// after the side effect.
    pub(crate) async fn perform_effect(&self, request: EffectRequest) -> Result<String, NodeError> {
        self.sleep_for(Schedule::choose_service_latency).await;
        self.handle_request(request)?;
        self.sleep_for(Schedule::choose_service_latency).await;
        let mut state = self.lock_world().ok_or(CRASHED)?;
        // Tokio aborts nested spawned tasks one scheduler tick at a time, so a task that was cancelled at this instant
        // can still receive a receipt. Like any cancelled task, it may repeat its request.
        if state.last_cancellation_time != Some(Instant::now()) {
            state.effect_log.mark_delivered(request.effect);
        }
        state.write_trace(format_args!("effect {}: receipt delivered", request.effect));
        Ok(format_receipt(request.effect))
    }

    fn handle_request(&self, request: EffectRequest) -> Result<(), NodeError> {
        let EffectRequest { effect, branch, amount, .. } = request;
        let mut state = self.lock_world().ok_or(CRASHED)?;
        state.write_trace(format_args!("effect {effect}: request from branch {branch} with amount {amount}"));
        if state.inject_fault(&[Event::LostServiceRequest]).is_some() {
            return Err(format!("effect {effect}: {UNAVAILABLE}").into());
        }
        let event = if state.effect_log.has_happened(effect) { Event::RepeatedEffect } else { Event::Effect };
        state.statistics.count_event(event);
        let result = state.effect_log.record_effect(request);
        state.record_check(result);
        match state.inject_fault(&[Event::CrashAfterEffect, Event::LostServiceReply]) {
            Some(_) => Err(format!("effect {effect}: {UNAVAILABLE}").into()),
            None => Ok(()),
        }
    }

    /// Records that the application has dropped unfinished branches.
    pub(crate) fn record_cancellation(&self) {
        self.with_world(|state| state.last_cancellation_time = Some(Instant::now()));
    }

    /// Attempts the operation whose fallback is `effect`. It fails or never completes, as `mode` says.
    pub(crate) async fn attempt_primary(&self, effect: EffectId, mode: FailureMode) -> Result<(), NodeError> {
        self.with_world(|state| {
            state.write_trace(format_args!("effect {effect}: primary task runs"));
            state.record_check(state.effect_log.check_primary_attempt(effect));
        });
        if mode == FailureMode::Timeout {
            pending::<()>().await;
        }
        self.sleep_for(Schedule::choose_service_latency).await;
        Err(format!("effect {effect}: {DECLINED}").into())
    }
}

/// Whether `error` comes from a primary task, so that its fallback should run.
pub(crate) fn is_declined(error: &NodeError) -> bool {
    has_message(error, DECLINED)
}

/// Whether `error` comes from an injected fault of the service, so that a retry can succeed.
pub(crate) fn is_transient(error: &NodeError) -> bool {
    has_message(error, UNAVAILABLE)
}

/// Compares messages, because a replayed error has the message of the original error but not its type.
fn has_message(error: &NodeError, message: &str) -> bool {
    error.chain().any(|cause| cause.to_string().ends_with(message))
}
