//! Usage that is totalled separately for each model.

use std::{
    collections::BTreeMap,
    ops::{AddAssign, Deref},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Usage;

/// The usage of each model, keyed by the model's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct UsageByModel(BTreeMap<String, Usage>);

impl UsageByModel {
    /// Adds `usage` to the usage of `model_name`.
    pub fn add_usage(&mut self, model_name: &str, usage: Usage) {
        *self.0.entry(model_name.to_owned()).or_default() += usage;
    }

    /// Returns the sum over all models. Its cost is unknown if the cost of any model is.
    pub fn get_total(&self) -> Usage {
        self.0.values().copied().sum()
    }

    /// Returns `true` if no model has reported any usage.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Deref for UsageByModel {
    type Target = BTreeMap<String, Usage>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl AddAssign<&Self> for UsageByModel {
    fn add_assign(&mut self, other: &Self) {
        for (model_name, usage) in &other.0 {
            self.add_usage(model_name, *usage);
        }
    }
}
