//! `--fix`: measure the node as it is, have an edit proposed, measure that, and keep the better.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

use piflow_core::plan::{Executor, Node, Thinking};
use piflow_core::record::Settings;
use piflow_core::scheduler::Phase;

use super::edit::fix::{Place, Status};
use super::edit::fixer::{Fixer, Proposal};
use super::edit::guard::{Edit, Target};
use super::lineage::{Lineage, affected};
use super::trial::compare::{self, Goal, Pair, Score};
use super::trial::{Bench, Trial};
use super::{Fix, Launcher, Past, Subject, Survey};
use crate::error::{CommandError, CommandResult};
use crate::render::format::{count, spending};
use crate::terminal::{Style, plain, say};
use crate::values::parse_word;

#[derive(clap::Args)]
#[group(requires = "fix", multiple = true)]
pub struct SearchArgs {
    /// The node to improve; for one that never fails, its cost [default: the one that fails most]
    #[arg(long, value_name = "ID")]
    node: Option<String>,
    /// Try up to this many edits, until one is staged
    #[arg(long, value_name = "N", default_value = "1")]
    rounds: NonZeroUsize,
    /// Use up to this many failing runs, and as many passing ones
    #[arg(long, value_name = "N", default_value = "3")]
    cases: NonZeroUsize,
    /// Try each version this often on each case, since agents vary
    #[arg(long, value_name = "N", default_value = "2")]
    repeat: NonZeroUsize,
    /// Let trials run this node, although it may act beyond its files
    #[arg(long, value_name = "ID")]
    allow: Vec<String>,
    /// Give trials this path of the workspace too, although git ignores it
    #[arg(long, value_name = "PATH", value_parser = parse_below)]
    copy: Vec<PathBuf>,
    /// The fixing agent's program [default, like the next three: as in the latest case]
    #[arg(long, value_name = "NAME", value_parser = parse_word::<Executor>)]
    executor: Option<Executor>,
    /// The fixing agent's provider
    #[arg(long)]
    provider: Option<String>,
    /// The fixing agent's model
    #[arg(long)]
    model: Option<String>,
    /// How hard the fixing agent thinks
    #[arg(long, value_name = "LEVEL", value_parser = parse_word::<Thinking>)]
    thinking: Option<Thinking>,
}

pub struct Search<'a> {
    pub subject: &'a Subject,
    pub runs: &'a [Past],
    pub survey: &'a Survey,
    pub args: &'a SearchArgs,
    pub launcher: &'a Launcher,
}

struct Case<'a> {
    run: &'a Past,
    had_failed: bool,
}

/// How one version did on one case.
struct Measure {
    score: Score,
    /// The trial that went worst, which has the most to teach.
    worst: Past,
}

impl<'a> Search<'a> {
    /// Returns the fix that was staged, if one was.
    pub fn run(&self) -> CommandResult<Option<Fix>> {
        let (subject, launcher, template) =
            (self.subject, self.launcher, &self.subject.plan.folder);
        let target = self.target()?;
        let bench = self.bench(&target)?;
        let (goal, cases) = self.cases(&bench)?;
        let id = &target.node.id;

        let mut place = Place::reserve(template)?;
        say!("Trying `{id}` as it is, on {}:", count(cases.len(), "case"));
        let mut controls = Vec::new();
        for (case, number) in cases.iter().zip(1..) {
            let folder = place.folder.join(format!("before-{number}"));
            controls.push(
                self.measure(&bench, case, &Edit::new(), &folder)?.map_err(CommandError::failed)?,
            );
        }
        let mut failing = Score::default();
        for (_, control) in cases.iter().zip(&controls).filter(|(case, _)| case.had_failed) {
            failing.add(&control.score);
        }
        if goal == Goal::FewerFailures && !failing.has_measurable_flaw() {
            let why = match failing.admissions {
                0 => "The failure does not come back",
                _ => "Only the agent's own word tells of the failure",
            };
            say!("{why}, so no edit could be shown to mend it.");
            return Ok(None);
        }

        let trials = controls.iter().map(|control| &control.worst).collect();
        let agent = self.agent(&cases[0].run.run.pass().settings);
        let fixer = Fixer { subject, target: &target, launcher, goal, agent, trials };
        for round in 0..self.args.rounds.get() {
            if round > 0 {
                place = Place::reserve(template)?;
            }
            say!("Fix {}: an agent edits a copy of `{id}`.", place.number);
            let Proposal { summary, edit, objection } =
                fixer.propose(&place.folder.join("fixer"))?;
            say!("  {summary}");
            let profiles = cases.iter().map(|it| it.run.profile());
            let profiles: BTreeSet<_> = profiles.chain([subject.plan.profile.as_deref()]).collect();
            let objection = match objection {
                Some(objection) => Some(objection),
                None => target.objection(subject, &profiles, &edit)?,
            };
            let verdict = match objection {
                Some(objection) => Err(objection),
                None => self.weigh(&bench, goal, cases.iter().zip(&controls), &edit, &place)?,
            };
            let status = if verdict.is_ok() { Status::Staged } else { Status::Rejected };
            let (Ok(finding) | Err(finding)) = verdict;
            let fix =
                Fix { node: id.clone(), status, summary, finding, edit, place: place.clone() };
            fix.save(template, &target)?;
            if status == Status::Staged {
                return Ok(Some(fix));
            }
            let rejected = Style::Bad.on_stdout("rejected");
            say!("Fix {} is {rejected}: {}.", place.number, plain(&fix.finding));
        }
        Ok(None)
    }

    fn target(&self) -> CommandResult<Target<'a>> {
        let plan = &self.subject.plan;
        if let Some(name) = &self.args.node {
            let node = self.named(name)?;
            let node = Lineage::of(plan).first_round(node);
            return Target::of(plan, node).map_err(|why| {
                CommandError::failed(why).hint("`--fix` changes only how a working agent is asked")
            });
        }
        let blamed = self.survey.findings.iter().filter(|finding| finding.is_about_work());
        let targets = blamed.filter_map(|it| Some(Target::of(plan, plan.node(&it.node)?)));
        let (fixable, others): (Vec<_>, Vec<_>) = targets.partition(Result::is_ok);
        match fixable.into_iter().chain(others).next() {
            Some(target) => target.map_err(|why| {
                CommandError::failed(format!("no failure is one that `--fix` may mend: {why}"))
                    .hint("if an agent before it is at fault, name that with `--node`")
            }),
            None => Err(CommandError::failed("no run shows a failure that a trial could repeat")
                .hint("to lower the cost of a node, name it with `--node`")),
        }
    }

    fn named(&self, name: &str) -> CommandResult<&'a Node> {
        let plan = &self.subject.plan;
        let has_name = |node: &&Node| {
            node.label.eq_ignore_ascii_case(name) || node.origin.folder.ends_with(name)
        };
        plan.node(name).or_else(|| plan.nodes.iter().find(has_name)).ok_or_else(|| {
            CommandError::usage(format!("the template has no node `{name}`"))
                .suggest(name, plan.nodes.iter().map(|it| &*it.id))
        })
    }

    fn bench<'t>(&'t self, target: &'t Target) -> CommandResult<Bench<'t>> {
        let (subject, extras) = (self.subject, &self.args.copy);
        if let Some(path) = extras.iter().find(|path| !subject.workspace.join(path).exists()) {
            return Err(CommandError::usage(format!("the workspace has no {}", path.display())));
        }
        let allowed = self.args.allow.iter().map(|name| Ok(self.named(name)?.id.clone()));
        let allowed = allowed.collect::<CommandResult<_>>()?;
        Ok(Bench { subject, runs: self.runs, target, launcher: self.launcher, allowed, extras })
    }

    /// The failing ones come first, and there is at least one case.
    fn cases(&self, bench: &Bench) -> CommandResult<(Goal, Vec<Case<'a>>)> {
        let node = bench.target.node;
        let affected = affected(&self.subject.plan, &node.origin.folder);
        let findings = self.survey.findings.iter().filter(|finding| finding.is_about_work());
        let failed_at = |is_wanted: &dyn Fn(&str) -> bool| -> BTreeSet<&Path> {
            let findings = findings.clone().filter(|finding| is_wanted(&finding.node));
            findings.flat_map(|it| &it.evidence).map(|it| it.folder.as_path()).collect()
        };
        // A node that never fails may still be why later ones do.
        let mut failed = failed_at(&|id| id == node.id);
        if failed.is_empty() {
            failed = failed_at(&|id| affected.contains(id));
        }
        let has_passed = |run: &Past| {
            let pass = run.run.pass();
            pass.graph.find(&node.id).is_some_and(|at| pass.node(at).phase == Phase::Passed)
        };
        let (mut cases, mut notes) = (Vec::new(), BTreeSet::new());
        for had_failed in [true, false] {
            let limit = cases.len() + self.args.cases.get();
            let fits = |run: &&Past| {
                failed.contains(run.folder.root()) == had_failed && (had_failed || has_passed(run))
            };
            for run in self.runs.iter().filter(fits) {
                let unused = self.subject.plan.folder.join(".pi/optimize/next");
                match bench.prepare(run, &Edit::new(), &unused)? {
                    Ok(prepared) => {
                        let left_out = prepared.left_out.iter();
                        notes.extend(left_out.map(|(id, why)| format!("Not tried: `{id}` {why}.")));
                        cases.push(Case { run, had_failed });
                    }
                    Err(why) => drop(notes.insert(format!("`{}` is no case: {why}.", run.id()))),
                }
                if cases.len() == limit {
                    break;
                }
            }
        }
        notes.iter().for_each(|note| say!("{}", Style::Notice.on_stdout(&plain(note))));
        match cases.first().map(|case| case.had_failed) {
            Some(true) => Ok((Goal::FewerFailures, cases)),
            Some(false) if failed.is_empty() => Ok((Goal::LowerCost, cases)),
            Some(false) | None => {
                Err(CommandError::failed(format!("there is no run to try `{}` on", node.id)))
            }
        }
    }

    /// The flags, on top of the choices of a run unless they are for another program.
    fn agent(&self, earlier: &Settings) -> Settings {
        let SearchArgs { executor, provider, model, thinking, .. } = self.args;
        let is_same = executor.is_none() || *executor == earlier.executor;
        let keeps_model = is_same && provider.is_none() && model.is_none();
        let named = |own: &Option<String>, theirs: &Option<String>| {
            if keeps_model { theirs.clone() } else { own.clone() }
        };
        Settings {
            executor: executor.or(earlier.executor),
            provider: named(provider, &earlier.provider),
            model: named(model, &earlier.model),
            thinking: thinking.or(earlier.thinking),
            ..Settings::default()
        }
    }

    /// The inner result says in what way the edit is better, or why it is not.
    fn weigh<'c>(
        &self,
        bench: &Bench,
        goal: Goal,
        controls: impl Iterator<Item = (&'c Case<'c>, &'c Measure)>,
        edit: &Edit,
        place: &Place,
    ) -> CommandResult<Result<String, String>> {
        say!("Trying the edit:");
        let mut pairs = Vec::new();
        for ((case, control), number) in controls.zip(1..) {
            let folder = place.folder.join(format!("after-{number}"));
            let after = match self.measure(bench, case, edit, &folder)? {
                Ok(measure) => measure.score,
                Err(why) => return Ok(Err(format!("it cannot run: {why}"))),
            };
            let (run, had_failed) = (case.run.id(), case.had_failed);
            let pair = Pair { run, had_failed, before: &control.score, after };
            if let Some(regression) = pair.regression() {
                return Ok(Err(regression));
            }
            pairs.push(pair);
        }
        Ok(compare::judge(goal, &pairs))
    }

    /// The trials' folders are `stem` with a number. The inner error says why none can start.
    fn measure(
        &self,
        bench: &Bench,
        case: &Case,
        edit: &Edit,
        stem: &Path,
    ) -> CommandResult<Result<Measure, String>> {
        let (mut score, mut trials) = (Score::default(), Vec::new());
        for number in 1..=self.args.repeat.get() {
            let trial =
                match bench.prepare(case.run, edit, &stem.with_extension(number.to_string()))? {
                    Ok(prepared) => bench.conduct(case.run, prepared)?,
                    Err(why) => return Ok(Err(why)),
                };
            score.add(&trial.score);
            trials.push(trial);
        }
        let spent = spending(&score.usage).map(|it| format!("; {it}")).unwrap_or_default();
        say!(
            "  {} ({}): {} of {} pass, {} short{spent}",
            plain(case.run.id()),
            if case.had_failed { "failing" } else { "passing" },
            score.clean,
            score.trials,
            count(score.shortfalls(), "attempt"),
        );
        let badness = |trial: &Trial| (trial.score.clean == 0, trial.score.shortfalls());
        let worst = trials.into_iter().max_by_key(badness).expect("bug: `--repeat` is 0").run;
        Ok(Ok(Measure { score, worst }))
    }
}

fn parse_below(text: &str) -> Result<PathBuf, String> {
    let path: PathBuf =
        Path::new(text).components().filter(|it| *it != Component::CurDir).collect();
    let is_below = path.components().all(|part| matches!(part, Component::Normal(_)));
    if is_below && path.file_name().is_some() {
        return Ok(path);
    }
    Err("name a path below the workspace, such as node_modules".into())
}
