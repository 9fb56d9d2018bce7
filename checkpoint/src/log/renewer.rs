//! Renews the leases of active claims, on the background runtime, which no node can block.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::retry::call_with_retry;
use crate::{
    backend::{Checkpointer, ClaimId, Renewal, background},
    error::CheckpointError,
    ids::ThreadId,
};

/// How many renewals are attempted within one lease, so that a claim survives a failed renewal.
const RENEWALS_PER_LEASE: u32 = 4;

/// Renews all registered claims with one backend call per interval. Clones share the claims.
#[derive(Clone)]
pub(super) struct Renewer(Arc<RenewerInner>);

struct RenewerInner {
    backend: Arc<dyn Checkpointer>,
    lease: Duration,
    registry: Mutex<ClaimRegistry>,
}

#[derive(Default)]
struct ClaimRegistry {
    claims: HashMap<ClaimId, ActiveClaim>,
    is_loop_running: bool,
}

struct ActiveClaim {
    thread: ThreadId,
    claim_lost: CancellationToken,
    /// The last time at which the claim is known to have been valid.
    confirmed_at: Instant,
}

impl Renewer {
    pub(super) fn new(backend: Arc<dyn Checkpointer>, lease: Duration) -> Self {
        // Starts the background runtime early, so that the first run does not wait for it. `register_claim` reports a
        // failure.
        _ = background();
        Self(Arc::new(RenewerInner { backend, lease, registry: Mutex::default() }))
    }

    /// Renews `claim` until it is [unregistered](Self::unregister_claim), and cancels `claim_lost` if it is lost.
    pub(super) fn register_claim(
        &self,
        claim: ClaimId,
        thread: ThreadId,
        claim_lost: CancellationToken,
    ) -> Result<(), CheckpointError> {
        let runtime = background()?;
        let mut registry = self.0.registry.lock();
        registry.claims.insert(claim, ActiveClaim { thread, claim_lost, confirmed_at: Instant::now() });
        if !registry.is_loop_running {
            registry.is_loop_running = true;
            // A Tokio interval panics on a zero period, and a huge period overflows `Instant`.
            let period = (self.0.lease / RENEWALS_PER_LEASE).clamp(Duration::from_millis(1), Duration::from_hours(1));
            runtime.spawn(run_renewal_loop(Arc::downgrade(&self.0), period));
        }
        Ok(())
    }

    pub(super) fn unregister_claim(&self, claim: ClaimId) {
        self.0.registry.lock().claims.remove(&claim);
    }

    /// Returns the last time at which `claim` is known to have been valid, or `None` if it is not registered.
    pub(super) fn get_confirmed_at(&self, claim: ClaimId) -> Option<Instant> {
        Some(self.0.registry.lock().claims.get(&claim)?.confirmed_at)
    }

    /// Checks that `claim`, which was valid at `confirmed_at`, is still valid.
    ///
    /// This calls the backend only if more than half of the lease has passed since `confirmed_at`, as happens when the
    /// process was suspended or the run was not polled.
    pub(super) async fn confirm_claim(
        &self,
        claim: ClaimId,
        thread: &ThreadId,
        mut confirmed_at: Instant,
    ) -> Result<(), CheckpointError> {
        if confirmed_at.elapsed() > self.0.lease / 2 {
            confirmed_at = Instant::now();
            let renewals = [Renewal { thread: thread.clone(), claim, lease: self.0.lease }];
            if Box::pin(call_with_retry(|| self.0.backend.renew(&renewals))).await? != [true] {
                return Err(CheckpointError::ClaimLost { thread: thread.clone() });
            }
        }
        if let Some(active) = self.0.registry.lock().claims.get_mut(&claim) {
            active.confirmed_at = active.confirmed_at.max(confirmed_at);
        }
        Ok(())
    }
}

/// Renews the registered claims every `period`, until none is left.
///
/// The loop holds a weak reference between renewals, so that dropping the last graph closes the database immediately.
async fn run_renewal_loop(renewer: Weak<RenewerInner>, period: Duration) {
    let mut interval = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
    interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        interval.tick().await;
        let Some(renewer) = renewer.upgrade() else { return };
        let renewals: Vec<_> = {
            let mut registry = renewer.registry.lock();
            if registry.claims.is_empty() {
                registry.is_loop_running = false;
                return;
            }
            let claims = registry.claims.iter();
            claims
                .map(|(&claim, active)| Renewal { thread: active.thread.clone(), claim, lease: renewer.lease })
                .collect()
        };
        renewer.renew_claims(&renewals).await;
    }
}

impl RenewerInner {
    async fn renew_claims(&self, renewals: &[Renewal]) {
        let sent_at = Instant::now();
        let timeout = self.lease / 2;
        let results = match tokio::time::timeout(timeout, self.backend.renew(renewals)).await {
            Ok(Ok(results)) => results,
            Ok(Err(error)) => {
                tracing::warn!(%error, "could not renew claims");
                Vec::new()
            }
            Err(_) => {
                tracing::warn!("renewing claims timed out after {timeout:?}");
                Vec::new()
            }
        };
        let mut registry = self.registry.lock();
        for (index, renewal) in renewals.iter().enumerate() {
            let Some(active) = registry.claims.get_mut(&renewal.claim) else { continue };
            match results.get(index) {
                Some(true) => active.confirmed_at = active.confirmed_at.max(sent_at),
                Some(false) => active.claim_lost.cancel(),
                // After a full lease without confirmation, another process may have taken over the thread.
                None if active.confirmed_at.elapsed() >= self.lease => active.claim_lost.cancel(),
                None => {}
            }
        }
    }
}
