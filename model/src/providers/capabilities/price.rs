//! Token prices and context windows.

use std::{fmt, sync::Arc};

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};

use crate::{Cost, ModelError, Usage};

/// The price of a model's tokens, in US dollars per million.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Price {
    /// Creates a price at which cache reads and writes cost the same as other `input` tokens.
    pub fn per_million_tokens(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    /// Sets the prices of the input tokens that are read from the cache, and written to it.
    #[must_use]
    pub fn with_cache(self, read: f64, write: f64) -> Self {
        Self { cache_read: read, cache_write: write, ..self }
    }

    /// Returns the cost of `usage` at this price.
    pub fn calculate_cost(&self, usage: &Usage) -> Cost {
        let uncached_tokens =
            usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
        let micro_usd = uncached_tokens as f64 * self.input
            + usage.cached_tokens as f64 * self.cache_read
            + usage.cache_write_tokens as f64 * self.cache_write
            + usage.output_tokens as f64 * self.output;
        Cost::from_usd(micro_usd / 1e6)
    }
}

/// What a response reports besides its [`Usage`] that affects the price.
#[derive(Default)]
pub(in crate::providers) struct BillingDetails {
    pub(in crate::providers) service_tier: Option<String>,
    pub(in crate::providers) one_hour_cache_write_tokens: u64,
}

/// The prices and context windows of many models. The default is the data embedded in the `genai-prices` crate. Cloning
/// is cheap.
#[derive(Clone, Default)]
pub struct PriceList(Option<Arc<Calculator>>);

impl PriceList {
    /// Parses a data file of the [genai-prices](https://github.com/pydantic/genai-prices) project.
    ///
    /// # Errors
    ///
    /// Fails if `json` is not in that format.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, ModelError> {
        Ok(Self(Some(Arc::new(Calculator::from_json(json).map_err(ModelError::other)?))))
    }

    /// Returns the list's id for the provider whose API is at `url`.
    pub(in crate::providers) fn find_provider_id(&self, url: &str) -> Option<&str> {
        Some(self.get_calculator().find_provider(None, Some(url)).ok()??.id())
    }

    pub(in crate::providers) fn find_context_window(&self, provider_id: &str, model: &str) -> Option<u64> {
        let model_id = self.calculate(provider_id, model, &Usage::default(), &BillingDetails::default())?.model_id;
        // A cloud's entry can refer to a model that is listed under the model's developer.
        let own_provider = self.get_calculator().find_provider(Some(provider_id), None).ok()?;
        let developers =
            self.get_calculator().providers().filter(|provider| matches!(provider.id(), "openai" | "anthropic"));
        let mut models = own_provider.into_iter().chain(developers).flat_map(|provider| provider.models());
        models.find(|model| model.id() == model_id)?.context_window()
    }

    pub(in crate::providers) fn calculate_cost(
        &self,
        provider_id: &str,
        model: &str,
        usage: &Usage,
        billing: &BillingDetails,
    ) -> Option<Cost> {
        // An entry can have a context window but no prices, which yields a total of zero.
        let total = self.calculate(provider_id, model, usage, billing)?.total_price;
        (total > 0.0).then(|| Cost::from_usd(total))
    }

    fn calculate(
        &self,
        provider_id: &str,
        model: &str,
        usage: &Usage,
        billing: &BillingDetails,
    ) -> Option<PriceCalculation> {
        let counts = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, usage.input_tokens as f64),
            (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
            (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens as f64),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens as f64),
            (UsageKey::CACHE_WRITE_1H_TOKENS, billing.one_hour_cache_write_tokens as f64),
        ]);
        let mut request = PriceRequest::new(model, &counts).with_provider_id(provider_id);
        if let Some(tier) = &billing.service_tier {
            request = request.with_price_context("service_tier", tier);
        }
        self.get_calculator().calculate(&request).ok()
    }

    fn get_calculator(&self) -> &Calculator {
        self.0.as_deref().unwrap_or_else(|| Calculator::bundled())
    }
}

impl fmt::Debug for PriceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PriceList").field("is_embedded", &self.0.is_none()).finish()
    }
}
