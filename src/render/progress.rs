//! A run as it happens: a line for each start and end, and on a terminal a live line for each node
//! that is running.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use piflow_core::record::{AttemptKind, FailureClass, Graph, NodeIx, Settings};
use piflow_core::scheduler::{Phase, Progress, Status};
use piflow_engine::clock;

use super::format::{self, one_line, status_style};
use crate::terminal::{Style, complain, plain, say};

const DETAIL_WIDTH: usize = 160;
/// A wider fan would not fit on a screen; the last line counts them all.
const MOST_LIVE_LINES: usize = 16;

#[derive(Default)]
pub struct Display {
    graph: Arc<Graph>,
    id_width: usize,
    finished: u64,
    running: HashMap<NodeIx, Option<ProgressBar>>,
    live: Option<(MultiProgress, ProgressBar)>,
}

impl Display {
    pub fn open(&mut self, graph: Arc<Graph>, settings: &Settings, is_resumed: bool) {
        self.go_plain();
        let id_width = graph.0.iter().map(|vertex| vertex.id.len()).max().unwrap_or(0).min(32);
        *self = Self { graph, id_width, ..Self::default() };
        let verb = if is_resumed { "Resuming" } else { "Running" };
        let nodes = super::format::count(self.graph.0.len(), "node");
        let folder = crate::runs::typed(settings.roots.run.as_ref());
        say!("{verb} {} as {} ({nodes}) in {folder}", plain(&settings.name), settings.run);
        if let Some(replay) = &settings.replay {
            let source = crate::runs::typed(replay.source.as_ref());
            let lead = Style::Notice.on_stdout("Replay:");
            say!("{lead} no agent or tool is called; their results come from {}", plain(&source));
            if !piflow_spec::flow::is_flow_file(settings.source.as_ref()) {
                say!(
                    "The template's own commands and gates really run, except those with effects."
                );
            }
        }
        if let Some(checkout) = &settings.worktree {
            say!("Working on the branch {} in {}", checkout.branch, plain(&checkout.tree()));
        }
        let unjailed = self.graph.0.iter().filter(|it| it.config.full_access).map(|it| &*it.id);
        let unjailed = if settings.unjailed {
            "every node".into()
        } else {
            unjailed.collect::<Vec<_>>().join(", ")
        };
        if !unjailed.is_empty() {
            complain!(
                "{}: no jail (full access) for {unjailed}",
                Style::Notice.on_stderr("warning")
            );
        }
        self.go_live();
    }

    pub fn go_live(&mut self) {
        let can_redraw = std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        if can_redraw && self.live.is_none() {
            let lines = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
            let total = ProgressBar::new(self.graph.0.len() as u64).with_position(self.finished);
            let total = lines.add(total.with_style(style("{bar:24} {pos}/{len} nodes")));
            self.live = Some((lines, total));
        }
    }

    /// Takes the live lines off the screen, so that a question or the summary can follow.
    pub fn go_plain(&mut self) {
        self.running.values_mut().filter_map(Option::take).for_each(|line| line.finish_and_clear());
        if let Some((_, total)) = self.live.take() {
            total.finish_and_clear();
        }
    }

    pub fn activity(&self, node: NodeIx, text: &str) {
        if let Some(Some(line)) = self.running.get(&node) {
            line.set_message(one_line(text, DETAIL_WIDTH));
        }
    }

    pub fn note(&self, text: &str) {
        self.above_live_lines(|| complain!("{}", plain(text)));
    }

    pub fn changed(&mut self, node: NodeIx, progress: &Progress) {
        if progress.running.is_some() {
            return self.started(node, progress);
        }
        let has_run = self
            .running
            .remove(&node)
            .map(|line| line.inspect(ProgressBar::finish_and_clear))
            .is_some();
        let attempt = progress.attempt.as_deref();
        let issue = progress.issues().into_iter().next().unwrap_or_default();
        let status = progress.status();
        let (word, style, detail) = match progress.phase {
            Phase::Skipped => ("skipped", Style::Faint, "this round is not needed".into()),
            Phase::Held => ("held", Style::Notice, "by the budget".into()),
            Phase::Rerouted => ("reroute", Style::Notice, issue),
            Phase::Sleeping(until) => {
                let wait = format::duration(until.saturating_sub(clock::now()));
                match attempt.and_then(|attempt| attempt.class()) {
                    Some(FailureClass::UsageLimit(_)) => (
                        "waiting",
                        Style::Notice,
                        format!("for a usage limit to end at {}, in {wait}", clock::iso(until)),
                    ),
                    _ => ("retry", Style::Notice, format!("in {wait}: {issue}")),
                }
            }
            Phase::Ready | Phase::Dispatched if has_run || progress.answer.is_some() => {
                ("retry", Style::Notice, issue)
            }
            Phase::Passed | Phase::Failed => {
                self.finished += 1;
                let took = attempt
                    .filter(|_| has_run)
                    .map(|it| format::duration(it.ended_at.saturating_sub(it.started_at)));
                let said = match status {
                    Status::Reused => None,
                    Status::Ok if attempt.is_some_and(|it| it.kind == AttemptKind::Edited) => {
                        progress.reason.clone().map(|reason| format!("{reason}, and stands"))
                    }
                    Status::Ok | Status::Skipped if issue.is_empty() => {
                        attempt.and_then(|attempt| attempt.summary.clone())
                    }
                    _ => Some(issue),
                };
                (
                    status.name(),
                    status_style(status),
                    took.into_iter().chain(said).collect::<Vec<_>>().join("  "),
                )
            }
            Phase::Asking
            | Phase::Waiting
            | Phase::Ready
            | Phase::Dispatched
            | Phase::Abandoned
            | Phase::LeftOut => return,
        };
        self.finished += u64::from(matches!(progress.phase, Phase::Skipped | Phase::Rerouted));
        self.line(node, word, style, &detail);
    }

    fn started(&mut self, node: NodeIx, progress: &Progress) {
        if self.running.contains_key(&node) {
            return;
        }
        let reason = progress
            .reason
            .as_deref()
            .filter(|_| progress.retry.is_none_or(|it| it == Default::default()));
        if self.live.is_none() || reason.is_some() {
            self.line(node, "start", Style::Faint, reason.unwrap_or_default());
        }
        let has_room = self.running.values().flatten().count() < MOST_LIVE_LINES;
        let line = self.live.as_ref().filter(|_| has_room).map(|(lines, total)| {
            let line = ProgressBar::new_spinner()
                .with_style(style("  {spinner:.yellow}       {prefix}  {elapsed:>3}  {wide_msg}"));
            let line = lines.insert_before(total, line.with_prefix(self.padded(node)));
            line.enable_steady_tick(Duration::from_millis(120));
            line
        });
        self.running.insert(node, line);
    }

    fn line(&self, node: NodeIx, word: &str, style: Style, detail: &str) {
        let word = style.on_stdout(&format!("{word:<7}"));
        let detail =
            piflow_core::text::shorten(detail.lines().next().unwrap_or_default(), DETAIL_WIDTH);
        let line = format!("  {word} {}  {}", self.padded(node), plain(&detail));
        self.above_live_lines(|| say!("{}", line.trim_end()));
    }

    fn above_live_lines(&self, print: impl FnOnce()) {
        match &self.live {
            Some((lines, total)) => {
                total.set_position(self.finished);
                lines.suspend(print);
            }
            None => print(),
        }
    }

    fn padded(&self, node: NodeIx) -> String {
        format!("{:<1$}", self.graph[node].id, self.id_width)
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("bug: a progress template is malformed")
}
