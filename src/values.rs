//! The values of flags that several commands take.

use std::time::Duration;

use piflow_core::record::Budget;
use piflow_core::usage::to_nano_usd;

#[derive(Clone, Copy, PartialEq)]
pub enum Sandbox {
    Local,
    FullAccess,
}

/// Absent for `none`.
#[derive(Clone, Copy)]
pub struct Cap(Option<f64>);

impl Cap {
    pub fn nano_usd(self) -> Option<u64> {
        self.0.map(to_nano_usd)
    }

    pub fn tokens(self) -> Option<u64> {
        self.0.map(|it| it as u64)
    }
}

// The budget of each run that a server starts.
#[derive(clap::Args)]
pub struct BudgetFlags {
    /// Start no agent in a run that has cost this much
    #[arg(long, value_name = "DOLLARS", value_parser = parse_cap)]
    budget_usd: Option<Cap>,
    /// The same in tokens
    #[arg(long, value_name = "TOKENS", value_parser = parse_cap)]
    budget_tokens: Option<Cap>,
}

impl From<BudgetFlags> for Budget {
    fn from(flags: BudgetFlags) -> Self {
        Self {
            nano_usd: flags.budget_usd.and_then(Cap::nano_usd),
            tokens: flags.budget_tokens.and_then(Cap::tokens),
        }
    }
}

pub fn parse_word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.to_lowercase().into()).map_err(|error| {
        // Only the list of words is kept, as the caller quotes the text already.
        let message = error.to_string();
        message[message.rfind("expected").unwrap_or(0)..].into()
    })
}

pub fn parse_sandbox(text: &str) -> Result<Sandbox, String> {
    match text.to_lowercase().as_str() {
        "local" | "inmemory" => Ok(Sandbox::Local),
        "danger-full-access" => Ok(Sandbox::FullAccess),
        "docker" | "daytona" | "e2b" => Err(format!(
            "the `{text}` sandbox is not supported; `local` jails each node on this machine"
        )),
        _ => Err("expected `local` or `danger-full-access`".into()),
    }
}

pub fn parse_positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|it: &f64| *it > 0.0 && *it < 1e9)
        .ok_or_else(|| "expected a number above 0".into())
}

pub fn parse_cap(text: &str) -> Result<Cap, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Cap(None));
    }
    let amount =
        text.trim_start_matches('$').parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    amount.map(|amount| Cap(Some(amount))).ok_or_else(|| "expected an amount, or `none`".into())
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.filter(|it| !it.is_zero()).ok_or_else(|| "expected a number of seconds above 0".into())
}
