use superstep_checkpoint::value;

use super::{CallFailures, Failure, FailureRecord, FailureResolution, RecordStatus};
use crate::NodeError;

fn create_error(message: &str) -> Failure {
    Failure::Error { messages: vec![message.to_owned()], attempt_count: 1 }
}

/// Adds a call that fails with the message `declined`, and returns its error.
fn fail_call(failures: &mut CallFailures, call_key: &str, status: RecordStatus) -> NodeError {
    let mut error = NodeError::from("declined");
    let number = failures.add_call(call_key.into());
    failures.add_failure(number, create_error("declined"), status, Some(error.attach_tracker()));
    error
}

fn expect_cleared(call_keys: &[&str]) -> FailureResolution {
    FailureResolution::Clear(call_keys.iter().map(|&key| key.into()).collect())
}

/// The bytes that format 2 stores. They are never regenerated.
fn get_golden_bytes(failure: &Failure) -> &'static [u8] {
    match failure {
        Failure::Error { .. } => {
            b"\x82\xa7failure\x81\xa5Error\x82\xa8messages\x91\xa1m\xa8attempts\x01\xa9successor\xa1k"
        }
        Failure::Cancelled { .. } => b"\x82\xa7failure\x81\xa9Cancelled\x81\xaaelapsed_ms\x05\xa9successor\xa1k",
    }
}

#[test]
fn records_match_their_golden_bytes() {
    for failure in [create_error("m"), Failure::Cancelled { elapsed_ms: 5 }] {
        let expected = get_golden_bytes(&failure);
        let record = FailureRecord { failure, successor: "k".into() };
        assert_eq!(value::encode(&record).unwrap(), expected);
        assert_eq!(value::decode::<FailureRecord>(expected).unwrap(), record);
    }
}

#[test]
fn failure_is_recorded_once_when_a_later_call_starts() {
    let mut failures = CallFailures::default();
    let concurrent = failures.add_call("concurrent".into());
    let _error = fail_call(&mut failures, "card", RecordStatus::Unrecorded);
    assert_eq!(failures.start_call(concurrent), []);

    let fallback = failures.add_call("invoice".into());
    let expected = FailureRecord { failure: create_error("declined"), successor: "invoice".into() };
    assert_eq!(failures.start_call(fallback), [("card".into(), expected)]);
    assert_eq!(failures.start_call(fallback), []);
}

#[test]
fn earlier_call_is_a_successor_once_the_error_is_dropped() {
    let mut failures = CallFailures::default();
    let fallback = failures.add_call("invoice".into());
    drop(fail_call(&mut failures, "card", RecordStatus::Unrecorded));
    assert_eq!(failures.start_call(fallback).len(), 1);
}

#[test]
fn record_is_cleared_if_it_is_the_cause_or_has_no_dependents() {
    type ErrorHandler = fn(NodeError) -> NodeError;
    // Whether the fallback had an effect, how the final error is made from the card's, and the expected cleared keys.
    let cases: [(bool, ErrorHandler, &[&str]); 6] = [
        (true, |_| "out of stock".into(), &[]),
        (true, |_| "shipping: declined".into(), &[]),
        (true, |error| format!("payment failed: {error}").into(), &["card"]),
        (true, |error| error.to_string().into(), &["card"]),
        (true, |error| error, &["card"]),
        (false, |_| "out of stock".into(), &["card"]),
    ];
    for (has_effect, handle_error, expected) in cases {
        let mut failures = CallFailures::default();
        let card_error = fail_call(&mut failures, "card", RecordStatus::Unrecorded);
        let fallback = failures.add_call("invoice".into());
        failures.start_call(fallback);
        if has_effect {
            failures.mark_effect(fallback);
        }
        let error = handle_error(card_error);
        assert_eq!(failures.resolve(&error.to_string()), expect_cleared(expected), "{error}");
    }
}

#[test]
fn record_stays_if_the_fallback_failed_unless_all_calls_are_retried() {
    let mut failures = CallFailures::default();
    drop(fail_call(&mut failures, "card", RecordStatus::Recorded { successor: 1 }));
    let _error = fail_call(&mut failures, "invoice", RecordStatus::Unrecorded);
    assert_eq!(failures.resolve("declined"), expect_cleared(&[]));

    failures.retry_all();
    assert_eq!(failures.resolve("declined"), expect_cleared(&["card"]));
}

#[test]
fn replayed_error_is_cleared_only_after_its_successor() {
    let mut failures = CallFailures::default();
    let _error = fail_call(&mut failures, "card", RecordStatus::Replayed { successor: "notify".into() });
    assert_eq!(failures.resolve("declined"), FailureResolution::Diverged);

    failures.add_call("notify".into());
    assert_eq!(failures.resolve("declined"), expect_cleared(&["card"]));
}

#[test]
fn interrupt_with_a_changed_payload_counts_as_the_successor() {
    let format_key = |digit: &str| format!("Q0001.32:{}", digit.repeat(32)).into();
    let mut failures = CallFailures::default();
    let _error = fail_call(&mut failures, "card", RecordStatus::Replayed { successor: format_key("a") });
    failures.add_call(format_key("b"));
    assert_eq!(failures.resolve("declined"), expect_cleared(&["card"]));
}

#[test]
fn replayed_error_stays_recorded_if_another_failure_precedes_its_successor() {
    let mut failures = CallFailures::default();
    let _error = fail_call(&mut failures, "card", RecordStatus::Replayed { successor: "notify".into() });
    drop(fail_call(&mut failures, "sibling", RecordStatus::Unrecorded));
    assert_eq!(failures.resolve("declined"), expect_cleared(&[]));
}
