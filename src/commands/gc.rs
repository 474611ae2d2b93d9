//! `piflowctl gc`: remove old runs that have ended.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use piflow_engine::clock;
use piflow_engine::error::EngineError;
use piflow_engine::folder::RunStatus;

use crate::error::{CommandResult, Exit};
use crate::render::format::count;
use crate::runs;
use crate::terminal::{plain, say};

const DAY_MS: f64 = 86_400_000.0;

/// Say which old runs could go, and remove them with --apply; an unfinished run always stays
#[derive(clap::Args)]
pub struct GcArgs {
    /// A project, a template, or a folder of runs [default: this project]
    place: Option<PathBuf>,
    /// Keep this many of each workflow's latest finished runs
    #[arg(long, value_name = "N", default_value = "5")]
    keep: usize,
    /// Also keep those that were active within this many days
    #[arg(long, value_name = "DAYS", default_value = "0", value_parser = parse_days)]
    older_than: f64,
    /// Remove them, with their artifacts and worktrees; their branches stay
    #[arg(long)]
    apply: bool,
}

pub fn gc(args: GcArgs) -> CommandResult {
    let place = runs::place(args.place.as_deref())?;
    let latest = clock::now().saturating_sub((args.older_than * DAY_MS) as u64);
    let mut seen: HashMap<(String, bool), usize> = HashMap::new();
    let (mut removed, mut freed) = (0, 0);
    for folder in runs::all_in(&place) {
        let name = runs::typed(folder.root());
        let run = match folder.read() {
            Ok(run) if run.is_partial() => {
                say!("keep          {name} (stopped by --until)");
                continue;
            }
            Ok(run) if !run.is_driven && run.status().is_finished() => run,
            Ok(run) => {
                say!("keep          {name} ({})", run.status().name());
                continue;
            }
            Err(error) => {
                say!("keep          {name} ({})", plain(&error.to_string()));
                continue;
            }
        };
        // What cost nothing must not push out what was paid for.
        let is_real = run.status() != RunStatus::Dry && run.pass().settings.replay.is_none();
        let newer = seen.entry((run.pass().settings.source.clone(), is_real)).or_default();
        *newer += 1;
        if *newer <= args.keep || run.pass().updated_at > latest {
            continue;
        }
        let worktree = run.pass().settings.worktree.as_ref().map(|it| size(it.folder.as_ref()));
        let bytes = size(folder.root()) + worktree.unwrap_or(0);
        match args.apply.then(|| folder.remove_if_finished()) {
            None => say!("would remove  {name} ({}, {})", run.status().name(), megabytes(bytes)),
            Some(Ok(true)) => say!("removed       {name} ({})", megabytes(bytes)),
            Some(Ok(false) | Err(EngineError::Driven(_))) => continue,
            Some(Err(error @ EngineError::Git { .. })) => {
                let cause = plain(&error.to_string()).into_owned();
                say!("keep          {name} (its worktree's work cannot reach its branch: {cause})");
                continue;
            }
            Some(Err(error)) => return Err(error.into()),
        }
        (removed, freed) = (removed + 1, freed + bytes);
    }
    let total = format!("{}, {}", count(removed, "run"), megabytes(freed));
    match (removed, args.apply) {
        (0, _) => say!(
            "Nothing to remove: each workflow keeps its latest {} (`--keep`).",
            count(args.keep, "finished run")
        ),
        (_, true) => say!("Removed {total}."),
        (_, false) => say!("Nothing was removed. Add `--apply` to remove {total}."),
    }
    Ok(Exit::Ok)
}

fn parse_days(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it: &f64| *it >= 0.0).ok_or("expected a number of days, such as 7")
}

fn size(folder: &Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let of = |entry: std::fs::DirEntry| {
        entry.metadata().map_or(0, |it| if it.is_dir() { size(&entry.path()) } else { it.len() })
    };
    entries.map(of).sum()
}

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
