//! Reconciles the usage that messages report with the usage that was metered.

use superstep_core::TaskContext;
use superstep_model::{Cost, Usage, UsageMeter};

/// Adds the part of `reported_usage` that `meter`, the meter of `context`, has not counted.
///
/// A tool can report the tokens of a service that is not a `ChatModel`, and a step that was stored in format 1
/// has replies but no metered total. A second call with the same usage adds nothing, so a replay can repeat it.
pub(crate) fn record_reported_usage(meter: &UsageMeter, context: &TaskContext, reported_usage: Usage) {
    if reported_usage != Usage::default() {
        UsageMeter::record_usage(context, compute_excess(reported_usage, meter.get_total()));
    }
}

fn compute_excess(reported: Usage, metered: Usage) -> Usage {
    if metered == Usage::default() {
        return reported;
    }
    let excess = Usage::new(
        reported.input_tokens.saturating_sub(metered.input_tokens),
        reported.output_tokens.saturating_sub(metered.output_tokens),
    );
    match (reported.cost, metered.cost) {
        (Some(reported_cost), Some(metered_cost)) if reported_cost > metered_cost || excess.total_tokens() > 0 => {
            let nano_usd = reported_cost.as_nano_usd().saturating_sub(metered_cost.as_nano_usd());
            excess.with_cost(Cost::from_nano_usd(nano_usd))
        }
        _ => excess,
    }
}
