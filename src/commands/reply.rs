//! `piflowctl reply`: answer a question that a run has asked.

use std::path::PathBuf;

use piflow_engine::folder::questions::{self, Marker, MarkerStatus, ReplyError, Typed};

use crate::error::{CommandError, CommandResult, Exit};
use crate::render::format::node_named;
use crate::terminal::{plain, say};
use crate::{driving, runs};

/// Answer a checkpoint or an approval
#[derive(clap::Args)]
pub struct ReplyArgs {
    /// A run folder or id
    run: PathBuf,
    /// The node that asks
    id: String,
    /// yes or no, one of the choices, or text
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// Why; after a refusal, the next attempt is told this
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Who answers [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Answer only if the open question is the one with this hash
    #[arg(long)]
    hash: Option<String>,
}

pub fn reply(args: ReplyArgs) -> CommandResult {
    let folder = runs::find(Some(&args.run))?;
    let run = folder.read()?;
    let graph = &run.pass().graph;
    let policy = node_named(graph, &args.id).ok().and_then(|node| graph[node].question.as_ref());
    // A flow's step stands for the question of its item or child run, if it has just one.
    let open = Marker::open_in(&run);
    let mut inner =
        (open.iter().map(|it| &it.node_id)).filter(|id| id.starts_with(&format!("{}.", args.id)));
    let only = inner.next().filter(|_| inner.next().is_none());
    let id = policy.map(|policy| &policy.asked_as).or(only).unwrap_or(&args.id);
    let by = args.by.or_else(|| std::env::var("USER").ok());
    let hash = args.hash.as_deref().or(Marker::hash_among(&open, id));
    let typed = Typed { id, text: &args.value, reason: args.reason, by, hash };
    let stored = questions::reply(&folder, typed).map_err(|error| {
        let open = Marker::all(&folder).into_iter().filter(|it| it.status == MarkerStatus::Pending);
        let open: Vec<_> = open.map(|marker| marker.node_id).collect();
        match error {
            ReplyError::NotAsked(id) if open.iter().any(|it| it.starts_with(&format!("{id}."))) => {
                CommandError::failed(format!("`{id}` is ambiguous: it has several questions"))
                    .hint(format!("name one of: {}", open.join(", ")))
            }
            ReplyError::NotAsked(_) if !open.is_empty() => {
                CommandError::failed(error).hint(format!("these are waiting: {}", open.join(", ")))
            }
            error => CommandError::failed(error),
        }
    })?;
    say!("Answered `{id}`: {}", plain(&stored.value.to_string()));
    if !run.is_driven {
        say!("Go on from there: {}", driving::again(&run.pass().settings));
    }
    Ok(Exit::Ok)
}
