//! How a run ended: what failed, why, and what to type next.

use piflow_core::json;
use piflow_core::record::{Checkout, NodeIx, Outcome, Parked, RunErrorKind};
use piflow_core::scheduler::{Pass, Phase, State, Status};
use piflow_engine::clock;
use piflow_engine::flow::{KILL_SWITCH, is_switched_off};
use piflow_engine::folder::questions::Marker;
use piflow_engine::worktree::Published;
use piflow_engine::{LARGEST_SETTINGS, read_at_most};

use super::format::{self, count, duration};
use crate::error::Exit;
use crate::runs::typed;
use crate::terminal::{Style, complain, plain, say, shell_word};

/// More failures than this usually have one cause; `status` lists them all.
const MOST_FAILURES_SHOWN: usize = 10;

pub fn exit_of(outcome: Outcome) -> Exit {
    match outcome {
        Outcome::Ok | Outcome::Dry => Exit::Ok,
        Outcome::Failed | Outcome::TimedOut => Exit::Failed,
        Outcome::Parked(_) => Exit::Parked,
        Outcome::Interrupted | Outcome::Cancelled | Outcome::Superseded => Exit::Interrupted,
    }
}

/// `again` is the command that continues the run.
pub fn report(state: &State, again: &str) -> Exit {
    let pass = state.pass();
    let outcome = pass.closed.filter(|_| pass.error.is_none()).unwrap_or(Outcome::Failed);
    let folder = typed(pass.settings.roots.run.as_ref());
    let summary = summary(state);
    let unfinished = |word: &str, style: Style| complain!("\n{} {summary}", style.on_stderr(word));
    match outcome {
        Outcome::Ok | Outcome::Dry => {
            say!("\n{} {summary}", Style::Good.on_stdout("Done:"));
            // A flow may complete past failed steps.
            failures(state, &folder);
            say!(
                "{}",
                results(state)
                    .unwrap_or_else(|| format!("See each node: piflowctl status {folder}"))
            );
            let left_out = pass.graph.0.len() - pass.selected().count();
            if left_out > 0 {
                say!("`--until` left out {}. Go on from there: {again}", count(left_out, "node"));
            }
        }
        Outcome::Failed => {
            unfinished("Failed:", Style::Bad);
            failures(state, &folder);
            match pass.error.as_ref().map(|error| error.kind) {
                Some(RunErrorKind::Storage) => {
                    complain!("Make room or mend the permissions, then go on: {again}")
                }
                _ => complain!("Mend it, then go on from there: {again}"),
            }
        }
        Outcome::TimedOut => {
            unfinished("Timeout:", Style::Bad);
            failures(state, &folder);
            complain!(
                "The flow used up its `max_runtime_minutes`. To give it as long again: {again}"
            );
        }
        Outcome::Parked(parked) => {
            unfinished("Parked:", Style::Notice);
            why_parked(state, parked, &folder, again);
        }
        Outcome::Interrupted | Outcome::Cancelled | Outcome::Superseded => {
            unfinished(
                if outcome == Outcome::Cancelled { "Cancelled:" } else { "Interrupted:" },
                Style::Notice,
            );
            complain!("Go on from there: {again}");
        }
    }
    exit_of(outcome)
}

/// Where a worktree's work is now.
pub fn branch(checkout: &Checkout, Published { branch, diff_size }: &Published) {
    if *branch != checkout.branch {
        say!("{} was checked out or had other commits, so it stays as it is.", checkout.branch);
    }
    if diff_size.is_empty() {
        return say!("Branch {branch}: no changes");
    }
    let base = checkout.base.get(..12).unwrap_or_default();
    let is_inside =
        std::env::current_dir().is_ok_and(|here| here.starts_with(&checkout.repository));
    let place = (!is_inside).then(|| format!(" -C {}", typed(checkout.repository.as_ref())));
    say!("Branch {branch}: {diff_size}");
    say!("See them: git{} diff {base} {}", place.unwrap_or_default(), shell_word(branch));
}

/// The question, and the files to look at first.
pub fn question(marker: &Marker) -> String {
    let files = marker.files.iter().map(|file| format!("\n    see {}", typed(file.as_ref())));
    let asks = Style::Notice.on_stdout(&format!("{} asks:", marker.node_id));
    format!(
        "  {asks} {}{}",
        plain(&marker.prompt).replace('\n', "\n    "),
        files.collect::<String>()
    )
}

pub fn reply_command(marker: &Marker, folder: &str) -> String {
    let (id, expected) = (shell_word(&marker.node_id), marker.expected());
    format!("piflowctl reply {folder} {id} ANSWER  # {}", plain(&expected))
}

fn summary(state: &State) -> String {
    let pass = state.pass();
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for progress in pass.selected().map(|node| pass.node(node)) {
        let word = match progress.phase {
            Phase::Rerouted => "rerouted",
            Phase::Skipped => "skipped",
            _ => progress.status().name(),
        };
        match counts.iter_mut().find(|(counted, _)| *counted == word) {
            Some((_, number)) => *number += 1,
            None => counts.push((word, 1)),
        }
    }
    let counts: Vec<_> = counts.iter().map(|(word, number)| format!("{number} {word}")).collect();
    let took = duration(pass.updated_at.saturating_sub(pass.opened_at));
    let spent =
        format::spending(&state.history.usage).map(|it| format!("; {it}")).unwrap_or_default();
    let replayed = if pass.settings.replay.is_some() { "; replayed, at no cost" } else { "" };
    format!("{} in {took}{spent}{replayed}", counts.join(", "))
}

/// The artifacts of the last nodes that have any. Verdicts count only where there is nothing else.
fn results(state: &State) -> Option<String> {
    let pass = state.pass();
    if state.history.pinned.as_ref().is_some_and(|pinned| pinned.plan.flow.is_some()) {
        return Some(format!(
            "See each step's output: piflowctl logs {}",
            typed(pass.settings.roots.run.as_ref())
        ));
    }
    let artifacts = |node| {
        pass.node(node).attempt.iter().flat_map(|it| &it.artifacts).map(move |it| (node, &it.path))
    };
    let all: Vec<_> = pass.selected().flat_map(artifacts).collect();
    let products: Vec<_> = all.iter().copied().filter(|it| !is_verdict(pass, it.0, it.1)).collect();
    let produced = if products.is_empty() { all } else { products };
    let last_stage = pass.graph[produced.last()?.0].stage;
    let last = produced.iter().filter(|(node, _)| pass.graph[*node].stage == last_stage);
    let paths: Vec<_> =
        last.map(|(_, key)| typed(pass.settings.roots.path(key).as_ref())).collect();
    (paths.len() <= 4).then(|| format!("Result: {}", paths.join(", ")))
}

/// A node that reroutes may also make the product, as one that builds a patch and tests it does.
fn is_verdict(pass: &Pass, node: NodeIx, artifact: &str) -> bool {
    let verifies = pass.graph.replaced_by(node).chain([node]).any(|it| pass.graph[it].reroutes);
    let gives_verdict = || {
        let path = pass.settings.roots.path(artifact);
        let is_json = artifact.ends_with(".json") && std::path::Path::new(&path).is_file();
        let text = is_json.then(|| read_at_most(path.as_ref(), LARGEST_SETTINGS).ok()).flatten();
        let written = text.and_then(|text| json::parse(&text).ok());
        let returned = pass.node(node).attempt.as_ref().and_then(|it| it.returned.as_ref());
        written.iter().chain(returned).any(|value| value.get("verdict").is_some())
    };
    matches!(pass.graph[node].config.agent_type.as_deref(), Some("judge" | "verify"))
        || (verifies && gives_verdict())
}

fn failures(state: &State, folder: &str) {
    let pass = state.pass();
    if let Some(error) = &pass.error {
        complain!("  {}: {}", Style::Bad.on_stderr("error"), plain(&error.message));
    }
    let failed: Vec<_> =
        pass.selected().filter(|&node| pass.node(node).phase == Phase::Failed).collect();
    for &node in failed.iter().take(MOST_FAILURES_SHOWN) {
        let (vertex, progress) = (&pass.graph[node], pass.node(node));
        let ending =
            if progress.status() == Status::Blocked { "is blocked" } else { "ended in an error" };
        let rounds = vertex.round.map(|round| format!(", and round {} was the last", round.number));
        let rounds = rounds.filter(|_| progress.status() == Status::Blocked && !vertex.reroutes);
        complain!("  {} {ending}{}:", Style::Bad.on_stderr(&vertex.id), rounds.unwrap_or_default());
        for issue in progress.issues() {
            complain!("    - {}", plain(&issue).replace('\n', "\n      "));
        }
        let again = format!("piflowctl node {folder} {} --rerun", vertex.id);
        let Some(attempt) = &progress.attempt else { continue };
        if attempt.vetoed {
            complain!("    This verdict stands until the work changes. To ask again: {again}");
        } else if vertex.retry.is_unrepeatable && attempt.failure.is_some_and(|it| it.mendable) {
            complain!("    Its command is not idempotent. To repeat it: {again}");
        }
    }
    if failed.len() > MOST_FAILURES_SHOWN {
        complain!("  and {}", count(failed.len() - MOST_FAILURES_SHOWN, "more failure"));
    }
    if let Some(&first) = failed.first() {
        complain!("See what happened: piflowctl logs {folder} --node {}", pass.graph[first].id);
    }
}

fn why_parked(state: &State, parked: Parked, folder: &str, again: &str) {
    let pass = state.pass();
    let budget = pass.settings.budget;
    match parked {
        Parked::Question => {
            for marker in Marker::open_anywhere(state) {
                complain!("Answer `{}`: {}", marker.node_id, reply_command(&marker, folder));
            }
            complain!("Then go on: {again}");
        }
        Parked::Budget => {
            let in_dollars = budget.nano_usd.filter(|cap| state.history.usage.nano_usd >= *cap);
            let (cap, flag) = match in_dollars {
                Some(cap) => (format::dollars(cap), "--budget-usd"),
                None => {
                    (format!("{} tokens", budget.tokens.unwrap_or_default()), "--budget-tokens")
                }
            };
            complain!("The budget of {cap} is spent. Raise it to go on: {again} {flag} AMOUNT");
        }
        Parked::UnknownCost => complain!(
            "A model has no price, so its cost is unknown and `--budget-usd` cannot be kept.\n\
             Give it a price, or cap tokens instead: {again} --budget-tokens AMOUNT"
        ),
        Parked::Paused => {
            let undo = if is_switched_off() {
                format!("Unset {KILL_SWITCH}")
            } else {
                "Run `piflowctl unpause`".into()
            };
            complain!("The project is paused. {undo}, then go on: {again}");
        }
        Parked::UsageLimit(until) => {
            complain!("A usage limit lasts until {}. Go on then: {again}", clock::iso(until));
        }
    }
}
