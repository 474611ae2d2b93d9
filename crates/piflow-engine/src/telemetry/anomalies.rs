//! What is worth a look in a node's figures.

use std::sync::Arc;

use serde::Serialize;

use super::NodeTelemetry;

const LOOP_CALLS: f64 = 3.0;
const FULL_CONTEXT: f64 = 0.85;
const SLOW_RATIO: f64 = 2.0;
/// A shorter delay says more about the machine than about the node.
const LEAST_DELAY_MS: u64 = 250;
const MANY_RETRIES: f64 = 2.0;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Anomaly {
    pub kind: AnomalyKind,
    pub node_id: Arc<str>,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
}

/// The most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AnomalyKind {
    Failed,
    Truncated,
    ToolLoop,
    ContextPressure,
    Slow,
    Retries,
}

pub(super) fn of(node: &NodeTelemetry, has_failed: bool) -> Vec<Anomaly> {
    use AnomalyKind::{ContextPressure, Failed, Retries, Slow, ToolLoop, Truncated};
    let fact = |kind, detail| Anomaly {
        kind,
        node_id: node.id.clone(),
        detail,
        value: None,
        threshold: None,
    };
    let measure = |kind, value: Option<f64>, threshold, detail: &dyn Fn(f64) -> String| {
        let value = value.filter(|value| *value >= threshold)?;
        Some(Anomaly {
            value: Some(value),
            threshold: Some(threshold),
            ..fact(kind, detail(value))
        })
    };
    let is_late = node.duration_ms >= node.expected_ms.map(|usual| usual + LEAST_DELAY_MS);
    let tool = node.repeated_tool.as_deref().unwrap_or_default();
    [
        has_failed.then(|| fact(Failed, node.issues.first().cloned().unwrap_or_default())),
        node.truncated.then(|| fact(Truncated, "the last reply ran into the token limit".into())),
        measure(ToolLoop, Some(node.max_tool_repeat.into()), LOOP_CALLS, &|times| {
            format!("`{tool}` was called {times} times with the same arguments")
        }),
        measure(ContextPressure, node.context_pct, FULL_CONTEXT, &|share| {
            format!("{:.0}% of the context window was in use", share * 100.0)
        }),
        measure(Slow, node.slow_ratio.filter(|_| is_late), SLOW_RATIO, &|ratio| {
            format!("it took {ratio:.1} times as long as in earlier runs")
        }),
        measure(Retries, Some(node.retries.into()), MANY_RETRIES, &|retries| {
            format!("{retries} model calls failed and were made again")
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}
