//! What model calls consumed.

use serde::{Deserialize, Serialize};

/// The consumption of one model response, or a sum of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// Without the cached ones.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read: u64,
    pub cache_creation: u64,
    /// The known cost in billionths of a US dollar, so that sums are exact.
    pub nano_usd: u64,
    pub responses: u32,
    /// How many of the responses came without a price.
    pub unpriced: u32,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        [self.output_tokens, self.cache_read, self.cache_creation]
            .into_iter()
            .fold(self.input_tokens, u64::saturating_add)
    }

    /// What has been added to a sum that was `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cache_read: self.cache_read.saturating_sub(earlier.cache_read),
            cache_creation: self.cache_creation.saturating_sub(earlier.cache_creation),
            nano_usd: self.nano_usd.saturating_sub(earlier.nano_usd),
            responses: self.responses.saturating_sub(earlier.responses),
            unpriced: self.unpriced.saturating_sub(earlier.unpriced),
        }
    }

    /// In US dollars; unknown as soon as one response had no price.
    pub fn cost(&self) -> Option<f64> {
        (self.unpriced == 0).then(|| to_usd(self.nano_usd))
    }
}

pub fn to_nano_usd(usd: f64) -> u64 {
    (usd * 1e9).round() as u64
}

pub fn to_usd(nano_usd: u64) -> f64 {
    nano_usd as f64 / 1e9
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_creation = self.cache_creation.saturating_add(other.cache_creation);
        self.nano_usd = self.nano_usd.saturating_add(other.nano_usd);
        self.responses = self.responses.saturating_add(other.responses);
        self.unpriced = self.unpriced.saturating_add(other.unpriced);
    }
}
