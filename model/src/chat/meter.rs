//! Totals the usage of the model calls that are made inside a task.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use superstep_core::{NodeError, TaskContext};

use crate::{Usage, UsageByModel};

/// The name of the saved value that holds a meter's total. It is part of the stored format.
const TOTAL_NAME: &str = "usage";

/// Totals the usage of every model call that is made in a task or a durable task, including the calls of the graphs
/// that it invokes and calls that fail after the provider has reported their usage.
///
/// The total is saved with the task, so it includes the executions before an interrupt, a failure or a retry. A result
/// that is replayed makes no model call, and is therefore not counted again.
///
/// ```
/// use superstep_core::{Runtime, block_on};
/// use superstep_model::{ChatModel, Message, ScriptedModel, Usage, UsageMeter};
///
/// let model = ScriptedModel::from_fn(|_| Message::assistant("Hello!").with_usage(Usage::new(8, 2)));
/// let rt = Runtime::builder(()).build();
/// let meter = UsageMeter::start(&rt).unwrap();
/// block_on(rt.scope(async { (model.invoke("hi").await, model.invoke("hi").await) }));
/// assert_eq!(meter.get_total().total_tokens(), 20);
/// ```
#[derive(Debug)]
pub struct UsageMeter {
    totals: Mutex<Totals>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Totals {
    #[serde(rename = "total")]
    total: Usage,
    /// The part of `total` that belongs to known models.
    #[serde(rename = "by_model")]
    by_model: UsageByModel,
}

impl UsageMeter {
    /// Starts to meter `context`. Call it at most once in each execution of a task, before the first model call.
    ///
    /// # Errors
    ///
    /// Returns an error if the saved total cannot be read.
    pub fn start(context: &TaskContext) -> Result<Arc<Self>, NodeError> {
        let meter = Arc::new(Self { totals: Mutex::new(context.load_value(TOTAL_NAME)?.unwrap_or_default()) });
        context.attach(meter.clone());
        Ok(meter)
    }

    /// Returns the usage so far.
    pub fn get_total(&self) -> Usage {
        self.totals.lock().total
    }

    /// Returns the usage so far of each model. It excludes what was passed to [`record_usage`](Self::record_usage).
    pub fn get_usage_by_model(&self) -> UsageByModel {
        self.totals.lock().by_model.clone()
    }

    /// Adds `usage` to each meter that encloses `context`. [`ChatModel`](crate::ChatModel) calls this for its replies,
    /// so call it only for tokens that were used in another way.
    pub fn record_usage(context: &TaskContext, usage: Usage) {
        Self::record_model_usage(context, None, usage);
    }

    pub(super) fn record_model_usage(context: &TaskContext, model_name: Option<&str>, usage: Usage) {
        if usage == Usage::default() {
            return;
        }
        for (metered_context, meter) in context.find_attachments::<Self>() {
            // The lock is held while saving, so that the last saved total is the highest.
            let mut totals = meter.totals.lock();
            totals.total += usage;
            if let Some(model_name) = model_name {
                totals.by_model.add_usage(model_name, usage);
            }
            // Saving fails only if the step or the run has ended, and nothing reads the total after that.
            let _ = metered_context.save_value(TOTAL_NAME, &*totals);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Stored threads contain these names, so never edit the expected value.
    #[test]
    fn totals_match_golden_json() {
        let mut totals = Totals { total: Usage::new(8, 2), ..Totals::default() };
        totals.by_model.add_usage("m", totals.total);
        let usage = json!({"input_tokens": 8, "output_tokens": 2});
        assert_eq!(json!(totals), json!({"total": usage, "by_model": {"m": usage}}));
    }
}
