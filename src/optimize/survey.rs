//! What goes wrong again and again across runs, and where the money goes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use piflow_core::plan::Node;
use piflow_core::record::{Attempt, AttemptKind, FailureClass, Verdict};
use piflow_core::scheduler::{NodeHistory, Phase};
use piflow_core::usage::Usage;
use piflow_engine::secrets::Secrets;
use piflow_engine::telemetry::{AnomalyKind, Background, Telemetry};
use serde::Serialize;

use super::lineage::Lineage;
use super::{Past, Subject};

#[derive(Serialize)]
pub struct Survey {
    pub workflow: String,
    /// Their ids, latest first.
    pub runs: Vec<String>,
    /// Those in the most runs first.
    pub findings: Vec<Finding>,
    /// The dearest first.
    pub nodes: Vec<Spending>,
}

/// One way in which one node fails.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// Whose work was at fault.
    pub node: String,
    pub kind: Kind,
    pub runs: usize,
    /// In how many of them nothing mended it.
    pub stopped_runs: usize,
    /// Latest run first, and never empty.
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// An agent falls short in this way in several runs.
    Skill,
    /// A command fails, or the node cannot be set up.
    Functionality,
    /// The agent lacks something from the nodes before it.
    Arch,
    /// A person said no.
    Refusal,
    /// An agent fell short in this way in one run.
    Lapse,
    /// The provider, the network or the agent's program failed.
    Infra,
}

#[derive(Serialize)]
pub struct Evidence {
    pub run: String,
    pub folder: PathBuf,
    /// The node that failed, which may be a judge or a later round.
    pub node: String,
    pub attempt: u32,
    pub issue: String,
    /// Nothing mended it.
    pub stopped: bool,
}

/// Of one authored node, with its rounds and its judge, over all runs.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    pub node: String,
    pub runs: usize,
    pub attempts: usize,
    pub failed_attempts: usize,
    pub duration_ms: u64,
    pub tokens: u64,
    /// In US dollars; absent if a response had no price.
    pub cost: Option<f64>,
    /// In how many runs each was seen.
    pub anomalies: BTreeMap<AnomalyKind, usize>,
    #[serde(skip)]
    pub usage: Usage,
}

/// The node at fault, the node that failed, and the part of the issue that stays the same.
type Signature = (String, String, Kind, String);

impl Survey {
    /// Nodes that have left the template are left out.
    pub fn of(subject: &Subject, runs: &[Past]) -> Self {
        let (plan, secrets) = (&subject.plan, Secrets::from_environment());
        // A profile adds judges and rounds, whose failures and costs count too.
        let profiles: BTreeSet<_> = runs.iter().map(Past::profile).collect();
        let plans: Vec<_> =
            profiles.into_iter().filter_map(|it| Some((it, subject.under(it?)?))).collect();
        let lineages: BTreeMap<_, _> =
            plans.iter().map(|(it, plan)| (*it, Lineage::of(plan))).collect();
        let usual = Lineage::of(plan);
        let mut failures: BTreeMap<Signature, Vec<Evidence>> = BTreeMap::new();
        let mut spendings: BTreeMap<&str, Spending> = BTreeMap::new();
        for past in runs {
            let lineage = lineages.get(&past.profile()).unwrap_or(&usual);
            let (mut worked, mut anomalies) = (BTreeSet::new(), BTreeSet::new());
            for seen in Telemetry::of(&past.run, &Background::default(), &secrets).nodes {
                let Some(node) = lineage.node(&seen.id) else { continue };
                let history = past.run.state.history.node(&seen.id);
                let (owner, attempts) =
                    (lineage.owner(node).id.as_str(), own_attempts(past, history));
                if attempts.is_empty() {
                    continue;
                }
                worked.insert(owner);
                let kinds = seen.anomalies.into_iter().filter(|it| *it != AnomalyKind::Failed);
                anomalies.extend(kinds.map(|kind| (owner, kind)));
                spendings.entry(owner).or_default().add(&attempts, history.usage);

                let has_failed = past.run.pass().node(seen.index).phase == Phase::Failed;
                for attempt in attempts {
                    let Some((kind, issue)) = shortfall(node, history, attempt) else { continue };
                    let issue = secrets.mask(&issue).into_owned();
                    let blamed = lineage.blame(node, attempt);
                    let kind = match kind {
                        Kind::Functionality if blamed.id != owner => Kind::Skill,
                        kind => kind,
                    };
                    let failed = lineage.first_round(node).id.clone();
                    let signature = (blamed.id.clone(), failed, kind, gist(&issue));
                    failures.entry(signature).or_default().push(Evidence {
                        run: past.id().into(),
                        folder: past.folder.root().into(),
                        node: node.id.clone(),
                        attempt: attempt.number,
                        issue,
                        stopped: has_failed && attempt.number + 1 == history.next_number(),
                    });
                }
            }
            worked.into_iter().for_each(|owner| spendings.entry(owner).or_default().runs += 1);
            for (owner, kind) in anomalies {
                *spendings.entry(owner).or_default().anomalies.entry(kind).or_default() += 1;
            }
        }
        let mut findings: Vec<_> = failures.into_iter().map(Finding::new).collect();
        findings
            .sort_by_key(|it| (Reverse((it.runs, it.stopped_runs, it.evidence.len())), it.kind));
        let named = |(node, spending): (&str, _)| Spending { node: node.into(), ..spending };
        let mut nodes: Vec<_> = spendings.into_iter().map(named).collect();
        nodes.sort_by_key(|it| Reverse((it.usage.nano_usd, it.tokens, it.duration_ms)));
        let runs = runs.iter().map(|past| past.id().into()).collect();
        Self { workflow: plan.name.clone(), runs, findings, nodes }
    }
}

impl Finding {
    fn new(((node, _, kind, _), evidence): (Signature, Vec<Evidence>)) -> Self {
        let runs = evidence.chunk_by(|a, b| a.folder == b.folder);
        let stopped_runs = runs.clone().filter(|run| run.iter().any(|it| it.stopped)).count();
        let runs = runs.count();
        let kind = if kind == Kind::Skill && runs == 1 { Kind::Lapse } else { kind };
        Self { node, kind, runs, stopped_runs, evidence }
    }

    /// Whether asking an agent differently could mend it, and a trial could show that.
    pub fn is_about_work(&self) -> bool {
        !matches!(self.kind, Kind::Refusal | Kind::Infra)
    }
}

impl Spending {
    fn add(&mut self, attempts: &[&Attempt], usage: Usage) {
        // An attempt's start is that of its chain of retries.
        let mut counted_until = 0;
        for attempt in attempts {
            let start = attempt.started_at.max(counted_until);
            self.duration_ms += attempt.ended_at.saturating_sub(start);
            counted_until = attempt.ended_at;
        }
        self.attempts += attempts.len();
        self.failed_attempts += attempts.iter().filter(|it| !it.passed()).count();
        self.usage += usage;
        (self.tokens, self.cost) = (self.usage.tokens(), self.usage.cost());
    }
}

/// The work done in this run, which leaves out what a baseline brought along.
pub fn own_attempts<'a>(past: &Past, history: &'a NodeHistory) -> Vec<&'a Attempt> {
    let began = past.run.state.history.started_at.unwrap_or(0);
    let attempts = history.attempts.iter().map(|attempt| &**attempt);
    attempts.filter(|it| it.kind == AttemptKind::Worked && it.ended_at >= began).collect()
}

/// What was wrong with an attempt, unless it was good or somebody stopped it.
pub fn shortfall(node: &Node, history: &NodeHistory, attempt: &Attempt) -> Option<(Kind, String)> {
    use FailureClass as Class;
    let of_work = if node.agent().is_some() { Kind::Skill } else { Kind::Functionality };
    let issue = || attempt.issues.first().cloned().unwrap_or_default();
    let refusal = (history.answers.iter())
        .find(|(number, it)| *number == attempt.number && it.value.is_some() && !it.accepted);
    match (attempt.class(), refusal) {
        (Some(Class::Stopped | Class::Interrupted | Class::OverBudget), _) => None,
        (Some(Class::Infra | Class::UsageLimit(_)), _) => Some((Kind::Infra, issue())),
        // The provider refused a call, or the agent's program crashed.
        (Some(Class::QualityGap), _)
            if attempt.verdict == Verdict::Error
                && attempt.killed.is_none()
                && node.agent().is_some() =>
        {
            Some((Kind::Infra, issue()))
        }
        (Some(Class::Setup), _) => Some((Kind::Functionality, issue())),
        (Some(Class::Halt), _) => Some((Kind::Arch, issue())),
        (Some(Class::Schema | Class::Contract | Class::QualityGap | Class::Degenerate), _) => {
            Some((of_work, issue()))
        }
        (None, Some((_, answer))) => {
            let reason = answer.reason.as_deref().unwrap_or("no reason given");
            Some((Kind::Refusal, format!("a person said no: {reason}")))
        }
        (None, None) if attempt.verdict == Verdict::Gap => {
            let summary = attempt.summary.clone().unwrap_or_else(issue);
            Some((of_work, format!("the agent reports a gap: {summary}")))
        }
        (None, None) => attempt.has_warnings().then(|| (of_work, issue())),
    }
}

/// An issue names what failed, then after a colon says how, which differs from run to run.
fn gist(issue: &str) -> String {
    let issue = issue.trim_start_matches("warning: ");
    issue.split_once(": ").map_or(issue, |(what, _)| what).into()
}
