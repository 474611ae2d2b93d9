//! `piflowctl optimize`: what a template's runs say about it, and tried edits to it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use piflow_core::json;
use piflow_core::record::Budget;
use piflow_core::usage::to_nano_usd;
use piflow_engine::folder::RunFolder;

use crate::error::{CommandError, CommandResult, Exit};
use crate::load::{Loaded, TemplateArgs};
use crate::optimize::{
    Finding, Fix, Launcher, Past, Search, SearchArgs, Spending, Subject, Survey,
};
use crate::render::format::{self, count, one_line, table, word};
use crate::runs::{self, typed};
use crate::scaffold::next;
use crate::terminal::{Style, plain, say};
use crate::values::{Sandbox, parse_positive, parse_sandbox};

/// The rest is in `--json`.
const MOST_FINDINGS: usize = 10;
const MOST_EVIDENCE: usize = 3;
const MOST_NODES: usize = 20;

/// Rank a template's recurring failures and costs, and have a fix tried on its earlier runs
#[derive(clap::Args)]
pub struct OptimizeArgs {
    /// The template's folder, or one of its runs [default: that of the latest run]
    #[arg(value_name = "TEMPLATE|RUN")]
    subject: Option<PathBuf>,
    /// The folder that {{WORKSPACE}} stands for [default: as for `run`]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Look at this many of the latest runs
    #[arg(long, value_name = "N", default_value = "50")]
    last: NonZeroUsize,
    /// Print the ranking as JSON, with all its evidence
    #[arg(long, conflicts_with_all = ["fix", "adopt"])]
    json: bool,
    /// Have an agent edit a copy, and stage the edit if it does strictly better on earlier runs
    #[arg(long)]
    fix: bool,
    /// Apply a staged fix, after a backup [default: the only one]
    #[arg(long, value_name = "NUMBER", conflicts_with = "fix")]
    adopt: Option<Option<u32>>,
    #[command(flatten, next_help_heading = "With --fix")]
    search: SearchArgs,
    /// Stop once the agent and the trials together have cost this much
    #[arg(long, value_name = "DOLLARS", requires = "fix", value_parser = parse_positive)]
    budget_usd: Option<f64>,
    /// The same in tokens
    #[arg(long, value_name = "TOKENS", requires = "fix")]
    budget_tokens: Option<u64>,
    /// `local` jails the agent and the trials; `danger-full-access` gives them all your rights
    #[arg(long, value_name = "KIND", requires = "fix", value_parser = parse_sandbox)]
    sandbox: Option<Sandbox>,
}

pub fn optimize(args: OptimizeArgs) -> CommandResult {
    let (subject, named) = args.subject()?;
    if let Some(number) = args.adopt {
        return adopt(&subject, number);
    }
    let runs = subject.runs(named.as_ref(), args.last.get());
    if runs.is_empty() {
        let template = typed(&subject.plan.folder);
        return Err(CommandError::failed(format!("{template} has no finished run to learn from"))
            .hint(format!("start one with `piflowctl run {template}`, or name a run folder")));
    }
    let survey = Survey::of(&subject, &runs);
    if args.fix {
        return args.search_fix(&subject, &runs, &survey);
    }
    if args.json {
        say!("{}", json::pretty(&survey).trim_end());
    } else {
        show(&subject, &survey);
    }
    Ok(Exit::Ok)
}

impl OptimizeArgs {
    /// Also returns the run that was named in place of the template.
    fn subject(&self) -> CommandResult<(Subject, Option<RunFolder>)> {
        let name = self.subject.as_deref();
        let is_template =
            |path: &Path| path.join("meta.json").is_file() && !RunFolder::at(path).exists();
        let (mut folder, mut workspace, mut named) = (name.map(PathBuf::from), None, None);
        if !name.is_some_and(|path| is_template(path) || path.is_file()) {
            let run = runs::find(name)?;
            let settings = run.read()?.pass().settings.clone();
            let beside =
                run.root().canonicalize()?.ancestors().nth(2).map(|it| it.join("template"));
            // A project that was moved or copied has its own template beside its runs.
            let own = beside.filter(|it| settings.source.ends_with("/template") && is_template(it));
            if own.as_ref().is_none_or(|own| *own == *settings.source) {
                workspace = Some(PathBuf::from(settings.project()));
            }
            (folder, named) = (own.or(Some(settings.source.clone().into())), Some(run));
        }
        let folder = folder.unwrap_or_default();
        if folder.is_file() {
            let message = format!("{} is a file, and `optimize` is for templates", typed(&folder));
            return Err(CommandError::usage(message).hint("for a flow, see `piflowctl telemetry`"));
        }
        let folder = folder.canonicalize().unwrap_or(folder);
        let workspace = self.workspace.clone().or(workspace);
        let Loaded { plan, workspace } =
            TemplateArgs { folder, workspace, profile: None }.load()?;
        Ok((Subject { plan, workspace }, named))
    }

    fn search_fix(&self, subject: &Subject, runs: &[Past], survey: &Survey) -> CommandResult {
        let budget =
            Budget { nano_usd: self.budget_usd.map(to_nano_usd), tokens: self.budget_tokens };
        let launcher = Launcher::new(budget, self.sandbox == Some(Sandbox::FullAccess))?;
        let found = Search { subject, runs, survey, args: &self.search, launcher: &launcher }.run();
        if let Some(spent) = format::spending(&launcher.spent.get()) {
            say!("In all: {spent}.");
        }
        let Some(fix) = found? else { return Ok(Exit::Failed) };
        let staged = Style::Good.on_stdout("staged");
        say!(
            "Fix {} is {staged}: {}.\n\n{}",
            fix.place.number,
            plain(&fix.finding),
            plain(&fix.diff())
        );
        next(&format!("read it, then apply it with {}", adopt_command(subject, &fix)));
        Ok(Exit::Ok)
    }
}

fn adopt(subject: &Subject, number: Option<u32>) -> CommandResult {
    let template = &subject.plan.folder;
    let staged: Vec<_> = Fix::staged(template).iter().map(|fix| fix.place.number).collect();
    let mut fix = match (number, staged.as_slice()) {
        (Some(number), _) | (None, &[number]) => Fix::read(template, number)?,
        (None, []) => {
            return Err(
                CommandError::failed("no fix is staged").hint("pass `--fix` to look for one")
            );
        }
        (None, _) => {
            return Err(CommandError::usage(format!("several fixes are staged: {staged:?}"))
                .hint("name one, as in `--adopt NUMBER`"));
        }
    };
    let backup = fix.adopt(subject)?;
    say!("{}", plain(&fix.diff()));
    let adopted = Style::Good.on_stdout("adopted");
    say!("Fix {} is {adopted}. The earlier files are in {}.", fix.place.number, typed(&backup));
    Ok(Exit::Ok)
}

fn adopt_command(subject: &Subject, fix: &Fix) -> String {
    format!("piflowctl optimize {} --adopt {}", typed(&subject.plan.folder), fix.place.number)
}

fn show(subject: &Subject, survey: &Survey) {
    say!("{}, over {}\n", plain(&survey.workflow), count(survey.runs.len(), "run"));
    if survey.findings.is_empty() {
        say!("Nothing failed.\n");
    }
    for (finding, rank) in survey.findings.iter().take(MOST_FINDINGS).zip(1..) {
        show_finding(finding, rank);
    }
    let total = survey.nodes.iter().map(|it| it.usage.nano_usd).sum();
    let rows: Vec<_> = survey.nodes.iter().take(MOST_NODES).map(|it| row(it, total)).collect();
    table(
        &["NODE", "RUNS", "ATTEMPTS", "FAILED", "TIME/RUN", "TOKENS", "COST", "SHARE", "SEEN"],
        &rows,
    );
    if survey.findings.len() > MOST_FINDINGS || survey.nodes.len() > MOST_NODES {
        say!("`--json` has the rest.");
    }
    let staged = Fix::staged(&subject.plan.folder);
    for fix in &staged {
        let diff = typed(&fix.place.folder.join("fix.diff"));
        say!("\nA fix for `{}` is staged: {}.", plain(&fix.node), plain(&fix.finding));
        next(&format!("read {diff}, then apply it with {}", adopt_command(subject, fix)));
    }
    if staged.is_empty() && survey.findings.iter().any(Finding::is_about_work) {
        say!();
        next(&format!("piflowctl optimize {} --fix", typed(&subject.plan.folder)));
    }
}

fn show_finding(finding: &Finding, rank: usize) {
    let Finding { node, kind, runs, stopped_runs, evidence } = finding;
    let (node, runs) = (Style::Bad.on_stdout(node), count(*runs, "run"));
    say!("{rank}. {node} ({}): in {runs}, and stopped {stopped_runs}", word(kind));
    for run in evidence.chunk_by(|a, b| a.folder == b.folder).take(MOST_EVIDENCE) {
        let first = &run[0];
        let place = format!("{}, {} attempt {}:", plain(&first.run), first.node, first.attempt);
        say!("   {} {}", Style::Faint.on_stdout(&place), one_line(&first.issue, 160));
    }
    let (latest, folder) = (&evidence[0], typed(&evidence[0].folder));
    say!("   piflowctl logs {folder} --node {} --attempt {}\n", latest.node, latest.attempt);
}

fn row(node: &Spending, total_nano_usd: u64) -> Vec<(String, Option<Style>)> {
    let some = |number: u64| if number == 0 { String::new() } else { number.to_string() };
    let share = (node.usage.nano_usd > 0)
        .then(|| format!("{:.0}%", node.usage.nano_usd as f64 / total_nano_usd as f64 * 100.0));
    let seen = node.anomalies.iter().map(|(kind, runs)| format!("{} ×{runs}", word(kind)));
    let cells = [
        node.node.clone(),
        node.runs.to_string(),
        node.attempts.to_string(),
        some(node.failed_attempts as u64),
        format::duration(node.duration_ms / node.runs as u64),
        some(node.tokens),
        format::cost(&node.usage),
        share.unwrap_or_default(),
        seen.collect::<Vec<_>>().join(", "),
    ];
    cells.map(|text| (text, None)).into()
}
