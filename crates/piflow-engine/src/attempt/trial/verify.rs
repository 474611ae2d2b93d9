//! Looking at what the work left: artifacts, schema, sentinel, checks, the return and its verdict.

use piflow_core::json_schema::Schema;
use piflow_core::plan::{Check, Consequence, Severity, StepBody, VerdictRule};
use piflow_core::record::{
    Artifact, AttemptKind, CheckResult, Files, SchemaViolation, entries_within,
};
use piflow_core::returned::{failing_verdict, passing_verdict};
use piflow_core::text::{decode, shorten};
use piflow_core::{check, json};
use serde_json::Value;

use super::Trial;
use crate::attempt::reach::Access;
use crate::examiner;
use crate::files::stat;

/// How much of a verdict the next round is shown.
const VERDICT_CHARS: usize = 16_000;

impl Trial<'_> {
    /// Lists the artifacts in any case, and judges the attempt only if its work came to an end.
    pub(super) fn verify(&mut self, changes: &Files, is_verifiable: bool) {
        let node = self.bound.node;
        let mut present = Vec::new();
        for text in &node.contract.artifacts {
            let path = self.bound.path(text);
            let found = self.find_artifact(&path, changes);
            let name = self.bound.run.key(&path);
            match &found {
                Ok(_) => present.push(path),
                Err(why) if is_verifiable => self.findings.missing.push(lacking(&name, why)),
                Err(_) => {}
            }
            self.attempt.artifacts.push(Artifact {
                path: name,
                exists: found.is_ok(),
                bytes: found.unwrap_or(0),
            });
        }
        if !is_verifiable {
            return;
        }
        self.apply_schema(&present);
        let sentinels = present.iter().filter_map(|path| self.check_sentinel(path));
        let checks = node.ops.expects.iter().chain(&node.ops.checks).map(|check| self.check(check));
        self.attempt.checks = sentinels.chain(checks).collect();
        // Files that were put in a node's place come without a return.
        if node.agent().is_some() && self.footing.kind != AttemptKind::Adopted {
            self.check_return();
        }
        self.apply_verdict_rule(&present);
    }

    /// What is wrong with each artifact that does not count yet, and that no later step writes.
    pub(super) fn missing_artifacts(&self) -> Vec<String> {
        let (bound, changes) = (self.bound, self.watch.changes());
        let mut later = Vec::new();
        for step in &bound.node.ops.steps {
            later.extend(step.writes.iter().map(|text| bound.path(text)));
            if let StepBody::Transform(transform) = &step.body {
                let transform = bound.transform(transform);
                later.extend(transform.targets().into_iter().map(|path| bound.absolute(path)));
            }
        }
        let paths = bound.node.contract.artifacts.iter().map(|text| bound.path(text));
        let own = paths.filter(|path| !later.contains(path));
        own.filter_map(|path| Some(lacking(&path, &self.find_artifact(&path, &changes).err()?)))
            .collect()
    }

    pub(super) fn check(&self, check: &Check) -> CheckResult {
        let path = check.path.as_ref().map(|text| self.bound.path(text));
        let problem = self.evaluate(check, path.as_deref()).err();
        CheckResult {
            kind: check.test.kind().into(),
            path: path.map(|path| self.bound.run.key(&path)),
            severity: check.severity,
            blocks: problem.is_some() && check.on_failure == Consequence::Block,
            problem,
        }
    }

    fn evaluate(&self, check: &Check, path: Option<&str>) -> Result<(), String> {
        let real = path.map(|path| self.reach.follow(path, Access::Read)).transpose()?;
        let size = real.as_deref().and_then(stat).filter(|it| !it.is_folder()).map(|it| it.bytes);
        let Some(path) =
            path.filter(|_| size.is_some_and(|it| check::needs_content(&check.test, it)))
        else {
            return check::evaluate_size(&check.test, size);
        };
        let schema =
            check.schema_path().map(|it| self.reach.read_json(&self.bound.schema_path(it)));
        let content = self.reach.read(path)?;
        examiner::check(&check.test, content.as_deref(), schema.transpose()?, self.deadline)
    }

    /// Its size, or why it does not count.
    fn find_artifact(&self, path: &str, changes: &Files) -> Result<u64, String> {
        let run = self.bound.run;
        let real = self
            .reach
            .follow(path, Access::Read)
            .map_err(|why| format!("does not count: {why}"))?;
        let stat = stat(&real).ok_or("is missing")?;
        let keys = [run.key(path), run.key(&real)];
        let mut written = keys.iter().flat_map(|key| entries_within(changes, key)).peekable();
        let is_touched = written.peek().is_some();
        let counts = written
            .any(|(key, now)| now.is_some() && self.skeletons.get(key) != Some(now))
            || self.attempt.folds.iter().any(|fold| keys.contains(&fold.to))
            || self.footing.kind == AttemptKind::Adopted
            || self.was_written_before(&keys[0]);
        match (counts, stat.is_folder()) {
            (true, true) => Ok(0),
            (true, false) => Ok(stat.bytes),
            (false, _) if is_touched && !self.skeletons.is_empty() => {
                Err("is still the seeded skeleton, untouched by the agent".into())
            }
            (false, true) => Err("is a folder in which this attempt wrote nothing".into()),
            (false, false) => Err("is a leftover that this attempt did not write".into()),
        }
    }

    /// Whether an earlier attempt that this one builds on wrote the artifact: the one whose files
    /// it kept, or the same node in the round before.
    fn was_written_before(&self, key: &str) -> bool {
        let wrote = |it: &piflow_core::record::Attempt| {
            it.artifacts.iter().any(|it| it.exists && it.path == key)
        };
        let kept = self.footing.previous.as_deref().filter(|_| self.footing.retry.keep_files);
        kept.is_some_and(wrote)
            || self.bound.run.book.read(|state| {
                let pass = state.pass();
                let mut earlier = pass.graph.replaced_by(self.bound.index);
                earlier.find_map(|node| pass.node(node).attempt.as_deref()).is_some_and(wrote)
            })
    }

    fn apply_schema(&mut self, artifacts: &[String]) {
        let Some(text) = &self.bound.node.contract.schema else { return };
        let schema =
            self.reach.read_json(&self.bound.schema_path(text)).and_then(|it| Schema::new(&it));
        for path in artifacts {
            let errors = match (&schema, self.reach.read_json(path)) {
                (Ok(schema), Ok(value)) => {
                    examiner::violations(schema, &value, Some(self.deadline))
                }
                (Err(cause), _) => vec![format!("the schema is unusable: {cause}")],
                (_, Err(cause)) => vec![cause],
            };
            self.attempt.schema_checked += 1;
            if !errors.is_empty() {
                self.attempt
                    .schema_invalid
                    .push(SchemaViolation { path: self.bound.run.key(path), errors });
            }
        }
    }

    fn check_sentinel(&self, path: &str) -> Option<CheckResult> {
        let sentinel =
            self.bound.node.contract.fill_sentinel.as_ref().filter(|it| !it.is_empty())?;
        let find = |content: Vec<u8>| match decode(&content)?.contains(sentinel) {
            true => Err(format!("`{sentinel}` is still there, so it is not filled in")),
            false => Ok(()),
        };
        let problem = self.reach.read(path).transpose()?.and_then(find).err();
        let (kind, path) = ("regex-absent".into(), Some(self.bound.run.key(path)));
        Some(CheckResult {
            kind,
            path,
            severity: Severity::Fail,
            blocks: problem.is_some(),
            problem,
        })
    }

    fn check_return(&mut self) {
        let node = self.bound.node;
        let Some(returned) = &self.attempt.returned else {
            // Where a verdict is asked for, its absence is the failure that gets reported.
            self.findings.lacks_return =
                node.contract.requires_return() && node.verdict != VerdictRule::Required;
            return;
        };
        if let Some(schema) = &node.contract.return_schema {
            self.attempt.return_schema_invalid = Schema::new(schema).map_or_else(
                |cause| vec![cause],
                |it| examiner::violations(&it, returned, Some(self.deadline)),
            );
        }
    }

    fn apply_verdict_rule(&mut self, artifacts: &[String]) {
        let rule = self.bound.node.verdict;
        if rule == VerdictRule::Ignored {
            return;
        }
        let returned = self.attempt.returned.clone().map(|value| ("its return".to_owned(), value));
        let (mut written, mut unreadable) = (Vec::new(), None);
        for path in artifacts {
            match self.reach.read_json(path) {
                Ok(value) => written.push((format!("`{}`", self.bound.run.key(path)), value)),
                // It may hold a "fail", which must not get lost for a stray comma.
                Err(why) if path.to_ascii_lowercase().ends_with(".json") => {
                    unreadable = Some(format!("its verdict cannot be read: {why}"));
                }
                Err(_) => {}
            }
        }
        let failing = |(place, value): &(String, Value)| {
            let words =
                ["critique", "reason", "summary"].iter().find_map(|key| value[key].as_str());
            let words = words.map(|words| format!(": {}", shorten(words, 400))).unwrap_or_default();
            Some(format!("{place} says {}{words}", failing_verdict(value)?))
        };
        let passes =
            |found: Option<&(String, Value)>| found.is_some_and(|it| passing_verdict(&it.1));
        let lacks_pass = match rule {
            VerdictRule::Required => !passes(returned.as_ref()),
            VerdictRule::Judge(_) => !artifacts.is_empty() && !passes(written.first()),
            VerdictRule::Ignored | VerdictRule::Honoured => false,
        };
        let stated = written.iter().chain(&returned).find_map(failing);
        let is_veto = stated.is_some() && self.bound.node.agent().is_some();
        let rejection = stated
            .or(unreadable)
            .or_else(|| lacks_pass.then(|| "it gave no `verdict` of `pass`".into()));
        for (place, value) in written.iter().chain(&returned) {
            self.findings.details.push(format!(
                "{place} holds:\n\n{}",
                shorten(&json::pretty(value), VERDICT_CHARS)
            ));
        }
        match (rejection, rule) {
            (Some(issue), VerdictRule::Judge(Consequence::Warn)) => {
                self.attempt.issues.push(format!("warning: {issue}"))
            }
            (rejection, _) => {
                (self.findings.rejection, self.findings.is_veto) = (rejection, is_veto)
            }
        }
    }
}

fn lacking(artifact: &str, why: &str) -> String {
    format!("the artifact `{artifact}` {why}")
}
