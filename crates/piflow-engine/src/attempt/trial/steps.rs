//! The ops that follow the work: transforms and commands.

use std::fs;
use std::time::Instant;

use piflow_core::digest::{Digest, Hasher};
use piflow_core::plan::{Consequence, Step, StepBody, Transform, When};
use piflow_core::record::{AttemptKind, Files, Folded, StepResult, Version, in_run};
use piflow_core::reuse::{is_forced, surroundings};
use piflow_core::transform;
use serde_json::Value;

use super::Trial;
use crate::attempt::place;
use crate::attempt::reach::Access;
use crate::attempt::watch::survey;
use crate::clock;
use crate::error::{At, EngineError, Result};
use crate::files::names::{parent, to_path, to_text};
use crate::folder::in_folder;

impl Trial<'_> {
    pub(super) fn take_step(&mut self, position: usize, step: &Step) -> Result<()> {
        let is_gate = step.is_gate();
        let is_copied_in = self.bound.node.stage < self.bound.run.settings.first_stage;
        let is_due = match (self.footing.kind, &step.body) {
            (AttemptKind::Worked, _) | (_, StepBody::Transform(_)) => true,
            (AttemptKind::Adopted, StepBody::Run(command)) if is_copied_in => {
                command.is_declared_gate
            }
            (AttemptKind::Edited | AttemptKind::Adopted, StepBody::Run(_)) => is_gate,
            (AttemptKind::Skipped, StepBody::Run(_)) => false,
        };
        if !is_due {
            return Ok(());
        }
        if self.leaves_out(step) {
            self.attempt.issues.push(format!("{} was not run in a replay", step.name));
            return Ok(());
        }
        let started = Instant::now();
        let mut result = StepResult { name: step.name.clone(), is_gate, ..StepResult::default() };
        let acts = step.may_repeat == Some(false) && step.when == When::Success && !is_gate;
        let failed = self.attempt.steps.iter().find(|it| it.blocks).map(|it| it.name.clone());
        match &step.body {
            // Other commands follow a failure, since they may tidy up or have more to report.
            StepBody::Run(_) if acts && failed.is_some() => {
                result.problem = failed.map(|name| format!("was not run, because {name} failed"));
                result.blocks = true;
            }
            StepBody::Transform(transform) => result.problem = self.derive(transform)?.err(),
            StepBody::Run(command) => {
                let given = step.idempotent.then(|| self.given_to(step));
                if self.repeat(given)? {
                    let note =
                        format!("skipped {}: its `reads` and `writes` are unchanged", step.name);
                    self.attempt.issues.push(note);
                } else {
                    self.run_command(position, command, step.on_failure, &mut result)?;
                }
                let has_passed = result.problem.is_none() && self.findings.broken.is_none();
                result.has_acted = acts && has_passed;
                result.memo =
                    given.filter(|_| has_passed).map(|given| (given, self.look_at(&step.writes)));
            }
        }
        result.blocks |= result.problem.is_some() && step.on_failure == Consequence::Block;
        result.duration_ms = clock::millis(started.elapsed());
        self.attempt.steps.push(result);
        self.note_effects_part(step)
    }

    fn derive(&mut self, authored: &Transform) -> Result<Result<(), String>> {
        let transform = self.bound.transform(authored);
        let named = transform.targets().into_iter().map(|path| self.bound.absolute(path)).collect();
        let mut files = Desk { trial: self, named, fault: None };
        let outcome = transform::apply(&transform, &mut files);
        if let Some(fault) = files.fault {
            return Err(fault);
        }
        Ok(outcome.map(|skipped| self.attempt.issues.extend(skipped)))
    }

    /// What an idempotent step's result depends on. Besides its `reads`, that is every input of
    /// the node, so that an edited script is never hidden by a short list.
    fn given_to(&self, step: &Step) -> Digest {
        let mut hasher = Hasher::default();
        let tokens = self.attempt.key.iter().filter(|(name, _)| name.starts_with("arg:"));
        hasher.add(Digest::of_json(&(&step.body, &step.writes, &self.bound.state)).0);
        hasher
            .add(Digest::of_json(&(surroundings(&self.attempt.key), tokens.collect::<Vec<_>>())).0);
        for (key, version) in self.look_at(&step.reads) {
            hasher.add_file(&key, version.as_ref());
        }
        hasher.finish().expect("bug: nothing was hashed")
    }

    pub(super) fn look_at(&self, paths: &[piflow_core::token::Text]) -> Files {
        let run = self.bound.run;
        let roots: Vec<_> = paths.iter().map(|text| run.key(&self.bound.base(text))).collect();
        survey(run, &roots, &[]).into_iter().map(|(key, seen)| (key, Some(seen.version))).collect()
    }

    /// Puts back what a step wrote when it was last given the same. False if it has to run.
    fn repeat(&mut self, given: Option<Digest>) -> Result<bool> {
        let Some(given) = given else { return Ok(false) };
        let (run, bound) = (self.bound.run, self.bound);
        let left = run.book.read(|state| {
            let attempts = state.history.node(&bound.node.id).attempts.iter().rev();
            let steps =
                attempts.filter(|it| !is_forced(state, bound.index, it)).flat_map(|it| &it.steps);
            steps
                .filter_map(|step| step.memo.as_ref())
                .find(|memo| memo.0 == given)
                .map(|it| it.1.clone())
        });
        let mut drafts = Vec::new();
        for (key, version) in left.iter().flatten().filter(|(_, it)| **it != Some(Version::Folder))
        {
            let target =
                self.reach.target(&run.settings.roots.path(key)).ok().filter(|_| in_run(key));
            let draft =
                version.as_ref().map(|it| run.store.fetch(it, &run.store)).transpose()?.flatten();
            let Some(pair) = draft.zip(target) else { return Ok(false) };
            drafts.push(pair);
        }
        for (draft, target) in &drafts {
            in_folder(&to_path(parent(target)), || fs::rename(draft, to_path(target)))
                .at("write", target)?;
        }
        Ok(!drafts.is_empty())
    }
}

/// The files that a transform works on, within the node's reach.
struct Desk<'t, 'a> {
    trial: &'t mut Trial<'a>,
    /// The targets that the author named. Others come from a registry, which is only data.
    named: Vec<String>,
    fault: Option<EngineError>,
}

impl Desk<'_, '_> {
    /// The real path and the key of a target.
    fn target(&self, path: &str) -> Result<(String, String), String> {
        let Trial { bound, reach, .. } = &*self.trial;
        let named = bound.absolute(path);
        let real = reach.target(&named)?;
        let key = bound.run.key(&real);
        let is_unclaimed = || {
            let is_own = |writer: &str| writer == bound.node.id;
            let is_free = bound.run.book.read(|state| {
                state.history.files.get(&key).and_then(|it| it.writer.as_deref()).is_none_or(is_own)
            });
            in_run(&key) && is_free && !bound.run.sources.is_artifact(&key)
        };
        if self.named.contains(&named) || reach.may_change(&real) || is_unclaimed() {
            return Ok((real, key));
        }
        Err(format!("`{key}` is not this node's to write: add it to its `owns`"))
    }

    fn engine<T>(&mut self, result: Result<T>) -> Result<T, String> {
        result.map_err(|error| self.fault.insert(error).to_string())
    }
}

impl transform::Files for Desk<'_, '_> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, String> {
        let content = self.trial.reach.read(&self.trial.bound.absolute(path))?;
        content.ok_or_else(|| "it does not exist".into())
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>, String> {
        let real = self.trial.reach.follow(&self.trial.bound.absolute(folder), Access::Read)?;
        let entries = fs::read_dir(to_path(&real)).map_err(|error| error.to_string())?.flatten();
        let is_file = |entry: &fs::DirEntry| {
            crate::files::stat(&to_text(&entry.path())).is_some_and(|stat| !stat.is_folder())
        };
        Ok(entries.filter(is_file).map(|entry| to_text(entry.file_name().as_ref())).collect())
    }

    fn write(&mut self, path: &str, content: Vec<u8>) -> Result<(), String> {
        let (real, key) = self.target(path)?;
        if self.trial.footing.edits.contains_key(&key) {
            return Ok(());
        }
        let admitted = self.trial.watch.admit(&key);
        self.engine(admitted)?;
        let write = || fs::write(to_path(&real), &content);
        in_folder(&to_path(parent(&real)), write)
            .map_err(|error| format!("cannot write `{key}`: {error}"))
    }

    fn make_parent(&mut self, path: &str) -> Result<(), String> {
        let (real, key) = self.target(path)?;
        let made = fs::create_dir_all(to_path(parent(&real)));
        made.map_err(|error| format!("cannot make the folder of `{key}`: {error}"))
    }

    fn fold(&mut self, to: &str, into: &str, value: Value) -> Result<(), String> {
        let (_, key) = self.target(to)?;
        let trial = &*self.trial;
        let kept = trial.footing.previous.as_ref().filter(|_| trial.footing.retry.keep_files);
        let is_own = kept.is_some_and(|previous| previous.outputs.contains_key(&key))
            || (trial.watch.covers(&key) && trial.watch.changes().contains_key(&key));
        if is_own {
            let content = transform::fold_into(&self.read(to)?, into, &value)?;
            return self.write(to, content);
        }
        piflow_core::json::check_recordable(&value)?;
        let folded = Folded { to: key, into: into.into(), value };
        let outcome = place::fold(trial.bound.run, trial.bound.index, &folded);
        self.engine(outcome)??;
        self.trial.attempt.folds.push(folded);
        Ok(())
    }
}
