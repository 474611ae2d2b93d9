//! `--dry-run` for a template: what would run, and why.

use piflow_engine::driver::{self, Forecast, Request};
use piflow_engine::folder::RunFolder;

use crate::driving;
use crate::error::{CommandResult, Exit};
use crate::render::format::table;
use crate::terminal::{Style, plain, say};

pub(super) fn show(request: &Request) -> CommandResult {
    let folder = RunFolder::at(&request.settings.roots.run);
    let predictions = driver::predict(request).map_err(|error| driving::explain(error, &folder))?;
    say!(
        "Dry run of {} as {}: nothing is started.",
        plain(&request.plan.name),
        request.settings.run
    );
    let row = |prediction: &driver::Prediction| {
        let (word, style, why) = match &prediction.forecast {
            Forecast::Reused => ("reuse", Style::Faint, String::new()),
            Forecast::ReusedUnless(id) => {
                ("reuse", Style::Notice, format!("unless the output of `{id}` changes"))
            }
            Forecast::Rechecked => ("check", Style::Notice, "only its gates run".into()),
            Forecast::Runs(reason) => ("run", Style::Good, reason.clone().unwrap_or_default()),
            Forecast::RunsAfterFailure(id) => {
                ("run", Style::Notice, format!("only if `{id}` fails"))
            }
            Forecast::Refused(cause) => ("refuse", Style::Bad, cause.clone()),
        };
        vec![(prediction.id.clone(), None), (word.into(), Some(style)), (plain(&why).into(), None)]
    };
    table(&["NODE", "WOULD", "WHY"], &predictions.iter().map(row).collect::<Vec<_>>());
    for prediction in predictions.iter().filter(|it| it.forecast != Forecast::Reused) {
        prediction
            .command
            .iter()
            .for_each(|command| say!("[{}] {}", prediction.id, plain(command)));
    }
    let is_refused = predictions.iter().any(|it| matches!(it.forecast, Forecast::Refused(_)));
    Ok(if is_refused { Exit::Failed } else { Exit::Ok })
}
