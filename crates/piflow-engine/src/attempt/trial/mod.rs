//! The one lifecycle of an attempt, whatever the kind of node: prepare, work, verify, commit.

mod command;
pub(super) mod converse;
mod prompt;
mod publish;
pub(super) mod seed;
mod stand_in;
mod steps;
mod verify;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use piflow_core::plan::{Step, When};
use piflow_core::record::{Attempt, AttemptKind, FailureClass, Files, Key, Kill, Version, in_run};
use piflow_core::verdict::{Findings, settle};

pub(super) use self::stand_in::is_stood_in_for;
use super::reach::Reach;
use super::watch::Watch;
use super::{Bound, Footing, place};
use crate::clock;
use crate::error::{At, Result};
use crate::files::{make_placeholder, remove_placeholder};
use crate::process::{Cell, StopSignal};

/// What clean-up commands get when the attempt has used up its own time.
const CLEAN_UP_TIME: Duration = Duration::from_secs(60);
/// Keeps a deadline within what a clock can hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(super) struct Trial<'a> {
    pub bound: &'a Bound<'a>,
    pub reach: &'a Reach<'a>,
    pub footing: Footing,
    pub stop: &'a StopSignal,
    pub watch: Watch<'a>,
    pub deadline: Instant,
    pub attempt: Attempt,
    pub findings: Findings,
    /// What seeds put in place for an agent to fill in.
    pub skeletons: Files,
    /// Tool errors of the agent that may be the jail's doing.
    pub denials: String,
    /// Readable besides the contract's paths; complete before the first process starts.
    pub extra_reads: Vec<PathBuf>,
    pub cell: Option<Cell>,
    has_only_gates_left: bool,
}

impl<'a> Trial<'a> {
    pub fn begin(
        bound: &'a Bound<'a>,
        reach: &'a Reach<'a>,
        key: Key,
        mut footing: Footing,
        stop: &'a StopSignal,
    ) -> Result<Self> {
        let number = bound.run.book.read(|state| state.history.node(&bound.node.id).next_number());
        let previous = footing.previous.as_deref();
        let mut attempt = Attempt {
            number,
            kind: footing.kind,
            tries: footing.retry.tries,
            key,
            started_at: previous
                .filter(|_| footing.reason.is_none())
                .map_or_else(clock::now, |it| it.started_at),
            ..Attempt::default()
        };
        if let Some(previous) = previous.filter(|_| footing.kind != AttemptKind::Worked) {
            (attempt.returned, attempt.agent) = (previous.returned.clone(), previous.agent.clone());
        }
        Ok(Self {
            watch: Watch::begin(bound, reach, number, &attempt.key, footing.reason.take())?,
            deadline: Instant::now()
                + Duration::from_millis(bound.node.timeout_ms).min(LONGEST_TIMEOUT),
            findings: Findings::default(),
            skeletons: Files::new(),
            denials: String::new(),
            extra_reads: Vec::new(),
            cell: None,
            has_only_gates_left: false,
            bound,
            reach,
            footing,
            stop,
            attempt,
        })
    }

    pub fn conduct(mut self) -> Result<Attempt> {
        if self.bound.node.has_effects() {
            // Whoever takes the run up after a loss has to know that this attempt began.
            self.bound.run.book.flush()?;
        }
        let steps = &self.bound.node.ops.steps;
        let mut unrun: Vec<_> = steps.iter().enumerate().collect();
        let is_prepared = self.footing.kind != AttemptKind::Worked || self.prepare()?;
        if is_prepared && self.footing.kind == AttemptKind::Worked {
            self.take_turn()?;
        }
        while is_prepared && self.findings.broken.is_none() && !self.is_unbound() {
            let Some(next) = unrun.iter().position(|(_, step)| step.when != When::Failure) else {
                break;
            };
            let (position, step) = unrun.remove(next);
            let mut rest = unrun.iter().map(|it| it.1).filter(|it| it.when != When::Failure);
            self.has_only_gates_left = self.bound.node.ops.has_separable_gates()
                && step.is_gate()
                && rest.all(Step::is_gate);
            self.take_step(position, step)?;
        }
        let mut changes = self.collect()?;
        let is_verifiable = is_prepared && self.findings.broken.is_none() && !self.is_unbound();
        self.verify(&changes, is_verifiable);

        unrun.retain(|(_, step)| step.when != When::Success);
        if !unrun.is_empty() && self.footing.kind == AttemptKind::Worked && self.has_failed() {
            self.deadline = self.deadline.max(Instant::now() + CLEAN_UP_TIME);
            unrun.into_iter().try_for_each(|(position, step)| self.take_step(position, step))?;
            changes = self.collect()?;
        }
        self.commit(changes)
    }

    /// The folder for this attempt's prompt, events and logs. It may not exist yet.
    pub fn record(&self) -> PathBuf {
        self.bound.run.folder.attempt(&self.bound.node.id, self.attempt.number)
    }

    /// The jail for the attempt's processes; absent if it cannot be had, which breaks the attempt.
    pub fn cell(&mut self) -> Result<Option<&mut Cell>> {
        if self.cell.is_none() {
            let mut confinement = match self.reach.confinement() {
                Ok(confinement) => confinement,
                Err(issue) => {
                    self.break_off(FailureClass::Setup, issue);
                    return Ok(None);
                }
            };
            confinement.read.append(&mut self.extra_reads);
            self.cell = Some(self.bound.run.launcher().cell(confinement)?);
        }
        let cell = self.cell.as_mut().expect("bug: the cell was just made");
        if !cell.confinement().full_access {
            self.reach
                .lone_files()
                .try_for_each(|path| make_placeholder(path).at("create", path))?;
        }
        Ok(Some(cell))
    }

    /// Ends the attempt without verifying it. The first cause is the one reported.
    pub fn break_off(&mut self, class: FailureClass, issue: String) {
        self.findings.broken.get_or_insert((class, issue));
    }

    pub fn time_out(&mut self, what: &str) {
        self.attempt.killed = Some(Kill::Timeout);
        let limit = self.bound.node.timeout_ms;
        let issue = format!("{what} timed out: the node has {limit} ms (`timeoutMs`)");
        self.break_off(FailureClass::QualityGap, issue);
    }

    pub fn cancel(&mut self) {
        match self.bound.run.book.was_singled_out(self.bound.index) {
            true => self.break_off(FailureClass::Stopped, "stopped on request".into()),
            false => self.break_off(FailureClass::Interrupted, "interrupted".into()),
        }
    }

    /// Returns whether the work may begin.
    fn prepare(&mut self) -> Result<bool> {
        let node = self.bound.node;
        for seed in &node.ops.seeds {
            if let Err(issue) = self.plant(seed)? {
                self.break_off(FailureClass::Setup, issue);
                return Ok(false);
            }
        }
        if node.agent().is_some() && !node.ops.seeds.is_empty() {
            self.skeletons = self.watch.changes();
        }
        self.attempt.pre_checks = node.ops.pre_checks.iter().map(|it| self.check(it)).collect();
        Ok(!self.attempt.pre_checks.iter().any(|check| check.blocks))
    }

    fn take_turn(&mut self) -> Result<()> {
        let node = self.bound.node;
        match (node.agent(), &self.bound.run.script) {
            (Some(agent), None) => self.converse(agent)?,
            (Some(_), Some(script)) => self.stand_in_for_agent(script)?,
            (None, Some(script)) if is_stood_in_for(node) => {
                return self.stand_in_for_commands(script);
            }
            (None, _) => return Ok(()),
        }
        self.note_agents_part()
    }

    fn is_unbound(&self) -> bool {
        self.findings.unbound.is_some()
    }

    fn has_failed(&self) -> bool {
        let mut probe = self.attempt.clone();
        settle(&mut probe, self.findings.clone());
        !probe.passed() && !probe.was_cut_short()
    }

    /// What the attempt has written, safe in the store. Changes that a glob does not cover are
    /// put back, and block the node.
    fn collect(&mut self) -> Result<Files> {
        let run = self.bound.run;
        if self.cell.is_some() {
            self.reach
                .lone_files()
                .try_for_each(|path| remove_placeholder(path).at("remove", path))?;
        }
        let mut changes = self.watch.changes();
        run.keep_all(&changes)?;
        let before = |key: &str| self.watch.before().get(key).map(|seen| seen.version.clone());
        let is_stray = |key: &String, now: &mut Option<Version>| {
            let is_folder = now.clone().or_else(|| before(key)) == Some(Version::Folder);
            !is_folder
                && !self.watch.was_admitted(key)
                && !self.reach.may_change(&run.settings.roots.path(key))
        };
        let mut strays: Files = changes.extract_if(.., is_stray).collect();
        strays.retain(|key, now| *now != before(key));
        if let Some(first) = strays.keys().next() {
            let others = if strays.len() > 1 {
                format!(" and {} more", strays.len() - 1)
            } else {
                String::new()
            };
            let undone = if in_run(first) { ", which was undone" } else { "" };
            self.findings
                .missing
                .push(format!("it changed `{first}`{others}, outside its `owns`{undone}"));
            run.store.export(&strays, &self.record().join("outside-owns"))?;
            changes.extend(strays.extract_if(.., |key, _| !in_run(key)));
            let earlier = strays.keys().map(|key| (key.clone(), before(key))).collect();
            place::put_back(run, Some(self.bound.index), earlier)?;
        }
        Ok(changes)
    }

    fn commit(mut self, changes: Files) -> Result<Attempt> {
        let run = self.bound.run;
        self.attempt.outputs = self.carried_over();
        self.attempt.outputs.extend(changes);
        settle(&mut self.attempt, std::mem::take(&mut self.findings));
        if self.attempt.passed() {
            self.publish();
        } else if let Some(cell) = &self.cell {
            let cwd = crate::files::names::to_path(&self.working_folder()).into_owned();
            self.attempt.issues.extend(crate::jail::explain_denial(
                &self.denials,
                cell.confinement(),
                &cwd,
            ));
        }
        let mut attempt = self.attempt;
        let is_work_done =
            self.has_only_gates_left && !attempt.steps.iter().any(|it| it.blocks && !it.is_gate);
        // `--done` has to know with which inputs.
        let may_have_acted = attempt.kind == AttemptKind::Worked && self.bound.node.has_effects();
        if attempt.was_cut_short() && is_work_done {
            attempt.failure.iter_mut().for_each(|failure| failure.mendable = true);
        } else if attempt.was_cut_short() && !may_have_acted {
            attempt.key.clear();
        }
        run.sources.void_moved(run, &mut attempt.key);
        if self.bound.is_unjailed() {
            attempt.committed = run.sources.commit_moved(run);
        }
        let texts =
            attempt.issues.iter_mut().chain(&mut attempt.summary).chain([&mut attempt.evidence]);
        let checks = attempt
            .pre_checks
            .iter_mut()
            .chain(&mut attempt.checks)
            .filter_map(|it| it.problem.as_mut());
        for text in
            texts.chain(checks).chain(attempt.steps.iter_mut().filter_map(|it| it.problem.as_mut()))
        {
            *text = run.secrets.mask(text).into_owned();
        }
        attempt.ended_at = clock::now();
        Ok(attempt)
    }

    /// Outputs that the attempt did not write but stands on: those of the attempt whose files it
    /// kept, and the node's earlier writes outside the run folder, which are never rolled back.
    fn carried_over(&self) -> Files {
        let run = self.bound.run;
        let kept = self.footing.previous.as_ref().filter(|_| self.footing.retry.keep_files);
        let mut files = kept.map(|previous| previous.outputs.clone()).unwrap_or_default();
        run.book.read(|state| {
            let ledger = &state.history.files;
            let elsewhere = ledger.written_by(&self.bound.node.id).filter(|key| !in_run(key));
            files.extend(elsewhere.map(|key| (key.clone(), ledger.current(key).cloned())));
        });
        if self.footing.kind == AttemptKind::Adopted {
            for artifact in &self.attempt.artifacts {
                let found =
                    piflow_core::record::entries_within(self.watch.before(), &artifact.path);
                files.extend(found.map(|(key, seen)| (key.clone(), Some(seen.version.clone()))));
            }
        }
        files
    }
}
