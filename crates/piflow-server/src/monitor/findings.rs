//! The part of a run's telemetry that the page shows.

use piflow_engine::telemetry::{AnomalyKind, Background, Telemetry};
use serde_json::{Value, json};

use super::{Run, bounds};

pub fn of(run: &Run) -> Value {
    let mut background = Background::of(&run.folder, &run.snapshot);
    background.look_at_running(&run.folder, &run.snapshot);
    let digest = Telemetry::of(&run.snapshot, &background, &run.secrets);
    // The graph has the failures.
    let anomalies = digest.anomalies.iter().filter(|it| it.kind != AnomalyKind::Failed);
    let causes = digest.root_causes.iter();
    let causes =
        causes.map(|it| json!({"failed": it.failed, "earliestUpstream": it.earliest_upstream}));
    json!({
        "anomalies": bounds::value(json!(anomalies.collect::<Vec<_>>()), &run.secrets),
        "rootCauses": causes.collect::<Vec<_>>(),
        "criticalPath": digest.critical_path,
    })
}
