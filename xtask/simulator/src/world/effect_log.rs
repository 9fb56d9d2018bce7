//! The log of side effects, and the checks on it.

use std::collections::BTreeSet;

use crate::{
    program::{EffectId, EffectRule},
    violation::{Check, Violation},
};

pub(crate) struct EffectLog {
    rules: Vec<EffectRule>,
    /// One element for each effect, which is `None` until the effect happens.
    records: Vec<Option<EffectRecord>>,
    /// The pairs of an effect and an amount that the client has decided on.
    decisions: BTreeSet<(EffectId, u32)>,
}

struct EffectRecord {
    request: EffectRequest,
    receipt: String,
    status: ReceiptStatus,
}

/// A request to the external service.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EffectRequest {
    pub(crate) effect: EffectId,
    /// The index of the `select!` branch that makes the request, or 0 outside a race.
    pub(crate) branch: u8,
    pub(crate) amount: u32,
    pub(crate) idempotency_key: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ReceiptStatus {
    /// The application does not have the receipt, so it may repeat the request.
    Missing,
    /// The running process has the receipt.
    Delivered,
    /// The database has the receipt, or Superstep has reported that it does.
    Saved,
}

/// Returns the result of `effect`. The delimiters keep one receipt from being a prefix of another.
pub(crate) fn format_receipt(effect: EffectId) -> String {
    format!("receipt[{effect}]")
}

impl EffectLog {
    pub(crate) fn new(rules: Vec<EffectRule>) -> Self {
        Self { records: rules.iter().map(|_| None).collect(), rules, decisions: BTreeSet::new() }
    }

    pub(crate) fn has_happened(&self, effect: EffectId) -> bool {
        self.records[effect].is_some()
    }

    pub(crate) fn list_effects(&self) -> Vec<EffectId> {
        self.records.iter().flatten().map(|record| record.request.effect).collect()
    }

    pub(crate) fn record_decision(&mut self, effect: EffectId, amount: u32) {
        self.decisions.insert((effect, amount));
    }

    /// Checks that `request` is allowed, and records that its side effect happened.
    pub(crate) fn record_effect(&mut self, request: EffectRequest) -> Result<(), Violation> {
        self.check_approval(request)?;
        for record in self.records.iter().flatten() {
            record.check_later_request(request)?;
        }
        let record = EffectRecord { request, receipt: format_receipt(request.effect), status: ReceiptStatus::Missing };
        self.records[request.effect] = Some(record);
        Ok(())
    }

    fn check_approval(&self, EffectRequest { effect, amount, .. }: EffectRequest) -> Result<(), Violation> {
        let problem = match self.rules[effect] {
            EffectRule::Unconditional => return Ok(()),
            _ if !self.decisions.contains(&(effect, amount)) => "has no approval",
            EffectRule::Rejected => "was rejected",
            EffectRule::Approved => return Ok(()),
        };
        Err(Violation::new(Check::OwnApproval, format!("effect {effect} ran with amount {amount}, which {problem}")))
    }

    /// Checks that the task whose fallback is `effect` may run. It could succeed this time, so it must not run after
    /// the fallback has happened or the client has decided on it.
    pub(crate) fn check_primary_attempt(&self, effect: EffectId) -> Result<(), Violation> {
        if self.has_happened(effect) || self.decisions.contains(&(effect, 0)) {
            let message = format!("the primary task of effect {effect} ran again after its fallback");
            return Err(Violation::new(Check::ExclusiveBranches, message));
        }
        Ok(())
    }

    pub(crate) fn mark_delivered(&mut self, effect: EffectId) {
        if let Some(record) = &mut self.records[effect]
            && record.status == ReceiptStatus::Missing
        {
            record.status = ReceiptStatus::Delivered;
        }
    }

    /// Checks the `receipt` that the durable task of `effect` returned. A durable task saves its result before it
    /// returns.
    pub(crate) fn record_task_result(&mut self, effect: EffectId, receipt: &str) -> Result<(), Violation> {
        match &mut self.records[effect] {
            Some(record) if record.receipt == receipt => {
                record.status = ReceiptStatus::Saved;
                Ok(())
            }
            _ => Err(Violation::new(Check::OwnResult, format!("the task of effect {effect} returned `{receipt}`"))),
        }
    }

    /// Marks the receipts that occur in `bytes` as saved. This also covers a commit whose reply never arrives.
    pub(crate) fn record_stored_bytes(&mut self, bytes: &[u8]) {
        for record in self.records.iter_mut().flatten() {
            let receipt = record.receipt.as_bytes();
            if record.status == ReceiptStatus::Delivered && bytes.windows(receipt.len()).any(|window| window == receipt)
            {
                record.status = ReceiptStatus::Saved;
            }
        }
    }

    /// Records that the receipts that were only in the memory of the process are lost.
    pub(crate) fn record_crash(&mut self) {
        for record in self.records.iter_mut().flatten() {
            if record.status == ReceiptStatus::Delivered {
                record.status = ReceiptStatus::Missing;
            }
        }
    }
}

impl EffectRecord {
    fn check_later_request(&self, request: EffectRequest) -> Result<(), Violation> {
        let (effect, earlier_effect) = (request.effect, self.request.effect);
        let has_same_key = request.idempotency_key == self.request.idempotency_key;
        let (check, message) = if effect != earlier_effect {
            if !has_same_key {
                return Ok(());
            }
            (Check::OwnIdempotencyKey, format!("effects {earlier_effect} and {effect} have the same idempotency key"))
        } else if request.branch != self.request.branch {
            (Check::ExclusiveBranches, format!("both branches of the `select!` performed effect {effect}"))
        } else if self.status == ReceiptStatus::Saved {
            (Check::NoRepeatedEffect, format!("effect {effect} repeated after its result was saved"))
        } else if self.status == ReceiptStatus::Delivered {
            (Check::NoRepeatedEffect, format!("effect {effect} repeated after it had finished, without a crash"))
        } else if !has_same_key {
            (Check::OwnIdempotencyKey, format!("effect {effect} repeated with a different idempotency key"))
        } else {
            return Ok(());
        };
        Err(Violation::new(check, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: EffectRequest = EffectRequest { effect: 0, branch: 0, amount: 0, idempotency_key: 7 };

    /// Returns a log in which `REQUEST` has happened.
    fn create_log() -> EffectLog {
        let rules = [EffectRule::Unconditional, EffectRule::Unconditional, EffectRule::Approved, EffectRule::Rejected];
        let mut log = EffectLog::new(rules.into());
        log.record_effect(REQUEST).unwrap();
        log
    }

    fn get_failed_check(result: Result<(), Violation>) -> Option<Check> {
        result.err().map(|violation| violation.check)
    }

    #[test]
    fn second_request_is_checked_against_the_first() {
        let cases = [
            (REQUEST, None),
            (EffectRequest { idempotency_key: 8, ..REQUEST }, Some(Check::OwnIdempotencyKey)),
            (EffectRequest { effect: 1, ..REQUEST }, Some(Check::OwnIdempotencyKey)),
            (EffectRequest { effect: 1, idempotency_key: 8, ..REQUEST }, None),
            (EffectRequest { branch: 1, idempotency_key: 8, ..REQUEST }, Some(Check::ExclusiveBranches)),
        ];
        for (request, expected) in cases {
            assert_eq!(get_failed_check(create_log().record_effect(request)), expected, "{request:?}");
        }
    }

    #[test]
    fn delivered_effect_repeats_only_after_a_crash_that_lost_its_receipt() {
        for (stored_bytes, expected) in [("receipt[1]", None), ("..receipt[0]..", Some(Check::NoRepeatedEffect))] {
            let mut log = create_log();
            log.mark_delivered(0);
            assert_eq!(get_failed_check(log.record_effect(REQUEST)), Some(Check::NoRepeatedEffect));
            log.record_stored_bytes(stored_bytes.as_bytes());
            log.record_crash();
            assert_eq!(get_failed_check(log.record_effect(REQUEST)), expected, "{stored_bytes}");
        }
    }

    #[test]
    fn task_must_return_the_receipt_of_its_own_effect() {
        let mut log = create_log();
        assert_eq!(get_failed_check(log.record_task_result(0, "receipt[1]")), Some(Check::OwnResult));
        assert_eq!(get_failed_check(log.record_task_result(1, "receipt[1]")), Some(Check::OwnResult));
        assert_eq!(get_failed_check(log.record_task_result(0, "receipt[0]")), None);
        log.record_crash();
        assert_eq!(get_failed_check(log.record_effect(REQUEST)), Some(Check::NoRepeatedEffect));
    }

    #[test]
    fn guarded_effect_needs_an_approval_of_its_amount() {
        for (effect, amount, expected) in
            [(2, 40, None), (2, 41, Some(Check::OwnApproval)), (3, 40, Some(Check::OwnApproval))]
        {
            let mut log = create_log();
            log.record_decision(effect, 40);
            let request = EffectRequest { effect, amount, idempotency_key: 8, ..REQUEST };
            assert_eq!(get_failed_check(log.record_effect(request)), expected, "{request:?}");
        }
    }

    #[test]
    fn primary_task_must_not_run_after_its_fallback() {
        let mut log = create_log();
        log.record_decision(2, 0);
        for (effect, expected) in [(0, Some(Check::ExclusiveBranches)), (1, None), (2, Some(Check::ExclusiveBranches))]
        {
            assert_eq!(get_failed_check(log.check_primary_attempt(effect)), expected, "effect {effect}");
        }
    }
}
