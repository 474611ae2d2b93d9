//! What an agent is told: why it runs again, its task, its inputs, and what "done" means.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use piflow_core::plan::{
    Agent, Check, Consequence, Program, ReturnMode, StepBody, Test, VerdictRule,
};
use piflow_core::token::Text;
use serde::Serialize;
use serde_json::json;

use super::Trial;
use crate::attempt::reach::Access;
use crate::files::names::to_path;
use crate::files::stat;
use crate::tools::Toolbox;

/// The most of one file, and of all of them, that is embedded. The agent can read the rest.
const LARGEST_EMBEDDED: u64 = 128 * 1024;
const ALL_EMBEDDED: u64 = 512 * 1024;

impl Trial<'_> {
    pub(super) fn prompt(&mut self, agent: &Agent, tools: &Toolbox) -> String {
        let (bound, node) = (self.bound, self.bound.node);
        let mut room = ALL_EMBEDDED;
        let mut parts = Vec::new();
        if let Some(round) = node.round.as_ref().filter(|round| round.briefed) {
            let evidence = bound.run.book.read(|state| {
                let links = state.pass().graph[bound.index].round;
                links.map(|links| state.pass().node(links.after).evidence()).unwrap_or_default()
            });
            parts.push(format!(
                "## Round {}: the work failed verification\n\nThe files of the last round are in \
                 place. Mend what `{}` found:\n\n{evidence}",
                round.number, round.after
            ));
            parts.extend(round.evidence.iter().map(|path| self.embed(path, &mut room)));
        }
        if self.footing.retry.feedback.is_some() {
            parts.push(self.follow_up());
            let escalation = node.recovery.escalate.iter().filter(|_| self.attempt.tries.escalated);
            let evidence: Vec<_> = escalation.flat_map(|escalation| &escalation.evidence).collect();
            parts.extend(evidence.into_iter().map(|path| self.embed(path, &mut room)));
        }
        parts.push(bound.text(&agent.prompt).trim_end().to_owned());
        parts.extend(node.ops.inject.iter().map(|path| self.embed(path, &mut room)));
        parts.extend([self.definition_of_done(), self.how_to_return(tools), self.markers(tools)]);
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n") + "\n"
    }

    /// The failure of the attempt before. A warm retry sends nothing else.
    pub(super) fn follow_up(&self) -> String {
        let bound = self.bound;
        if let Some(message) = &self.footing.message {
            return format!(
                "## A message about your earlier work\n\n{message}\n\nThen report as before."
            );
        }
        let evidence = bound.run.book.read(|state| state.pass().node(bound.index).evidence());
        let files = match self.footing.retry.keep_files {
            true => "Its files are still in place. Mend them, then report as before.",
            false => "Its files were set aside, so start again.",
        };
        format!("## Your last attempt failed\n\n{evidence}\n\n{files}")
    }

    fn embed(&mut self, text: &Text, room: &mut u64) -> String {
        let path = self.bound.base(text);
        let body = self.excerpt(&path, room).unwrap_or_else(|problem| {
            self.attempt
                .issues
                .push(format!("the injected file `{}` {problem}", self.bound.run.key(&path)));
            format!("This file {problem}.")
        });
        // The content must not be able to close the block and go on as if it were the task.
        let body = body.replace("</system-reminder", "<\\/system-reminder");
        format!("<system-reminder>\nContents of {path}:\n{body}\n</system-reminder>")
    }

    fn excerpt(&self, path: &str, room: &mut u64) -> Result<String, String> {
        let unreadable = |cause: &dyn std::fmt::Display| format!("cannot be read: {cause}");
        let real = self.reach.follow(path, Access::Read).map_err(|cause| unreadable(&cause))?;
        let stat = stat(&real).ok_or("is missing")?;
        if stat.is_folder() {
            return Ok("This is a folder. List it and read what you need.".into());
        }
        let mut bytes = Vec::new();
        let read = File::open(to_path(&real))
            .and_then(|file| file.take(LARGEST_EMBEDDED.min(*room)).read_to_end(&mut bytes));
        *room -= read.map_err(|cause| unreadable(&cause))? as u64;
        let content = piflow_core::text::decode(&bytes).map_err(|cause| unreadable(&cause))?;
        if content.contains('\0') {
            return Ok(format!("This is a binary file of {} bytes.", stat.bytes));
        }
        let mut lines: Vec<_> =
            content.lines().zip(1..).map(|(line, at)| format!("{at:>6}\t{line}")).collect();
        if stat.bytes > bytes.len() as u64 {
            lines.push(format!(
                "[Cut after {} of {} bytes. Read the file for the rest.]",
                bytes.len(),
                stat.bytes
            ));
        }
        Ok(lines.join("\n"))
    }

    fn definition_of_done(&self) -> String {
        let (bound, node) = (self.bound, self.bound.node);
        let mut text =
            String::from("## When you are done\n\nYour work is judged by what is on disk.\n");
        let mut state = |rule: String| {
            let _ = write!(text, "\n- {rule}");
        };
        for artifact in &node.contract.artifacts {
            state(format!("You have written {}.", bound.path(artifact)));
        }
        if let Some(schema) = &node.contract.schema {
            state(format!(
                "Each of those is JSON that fits the schema in {}.",
                bound.schema_path(schema)
            ));
        }
        if let Some(sentinel) = &node.contract.fill_sentinel {
            state(format!("No `{sentinel}` is left in them."));
        }
        for check in node.ops.checks.iter().filter(|check| check.on_failure == Consequence::Block) {
            let path = check.path.as_ref().map(|path| bound.path(path)).unwrap_or_default();
            let test = json!(check.test);
            let param = test.get("param").filter(|_| check.test != Test::NonEmpty(1));
            let param = param.map(|param| format!(" with {}", piflow_core::json::brief(param)));
            state(format!(
                "{path} passes the check `{}`{}.",
                check.test.kind(),
                param.unwrap_or_default()
            ));
        }
        for step in node.ops.steps.iter().filter(|step| step.on_failure == Consequence::Block) {
            if let StepBody::Run(command) = &step.body
                && let (true, Program::Named(name)) = (command.is_gate, &command.program)
                && step.when != piflow_core::plan::When::Failure
            {
                let words: Vec<_> =
                    [name].into_iter().chain(&command.args).map(|it| bound.text(it)).collect();
                state(format!(
                    "The command `{}` succeeds; it is run after you finish.",
                    words.join(" ")
                ));
            }
        }
        let writable: Vec<_> = self.reach.granted().map(|it| it.path.as_str()).collect();
        state(match node.contract.owns.is_empty() && writable.is_empty() {
            true => "You have changed no file.".into(),
            false => format!(
                "You have written only within: {}.",
                self.paths(node.write_scope().chain(&node.contract.scratch)).join(", ")
            ),
        });
        let lone: std::collections::BTreeSet<_> = self.reach.lone_files().collect();
        if !lone.is_empty() && !node.contract.full_access && !bound.run.settings.unjailed {
            let lone = lone.into_iter().collect::<Vec<_>>().join(", ");
            let _ = write!(
                text,
                "\n\nWrite these in place, as renaming or deleting them is refused: {lone}."
            );
        }
        text
    }

    fn how_to_return(&self, tools: &Toolbox) -> String {
        let node = self.bound.node;
        let need = if node.contract.requires_return() { "You must" } else { "Please" };
        let means = match tools.offers_submit() {
            true => "call `submit_result`, or else end your final reply with a fenced `json` block",
            false => "end your final reply with a fenced `json` block",
        };
        let shape = match &node.contract.return_schema {
            Some(schema) => format!("It has to fit this JSON Schema: {schema}"),
            None => {
                "It holds `status` (`ok`; `gap` if something fell short; `blocked` if you could \
                     not do the task), a one-line `summary`, and a list of `issues`."
                    .into()
            }
        };
        let verdict = match node.verdict {
            VerdictRule::Required => {
                " It also holds your `verdict`: `pass` or `fail`. With `fail`, say in `issues` what has to change."
            }
            VerdictRule::Ignored | VerdictRule::Honoured | VerdictRule::Judge(_) => "",
        };
        format!("{need} report at the end: {means}. {shape}{verdict}")
    }

    /// The same contract, in the lines that existing prompts and skills refer to.
    fn markers(&self, tools: &Toolbox) -> String {
        let (bound, node) = (self.bound, self.bound.node);
        let (contract, ops) = (&node.contract, &node.ops);
        let list = |texts: &[Text]| {
            texts.iter().map(|text| bound.text(text)).collect::<Vec<_>>().join(" ")
        };
        let check = |check: &Check| {
            let mut entry = json!(check.test);
            entry["path"] = json!(check.path.as_ref().map(|path| bound.text(path)));
            entry["severity"] = json!(check.severity);
            entry
        };
        let checks: Vec<_> = ops.checks.iter().map(check).collect();
        let mode = contract.return_mode.map(|mode| match mode {
            ReturnMode::Optional => "optional",
            ReturnMode::Required => "required",
        });
        let injected: Vec<_> =
            ops.inject.iter().map(|text| bound.run.key(&bound.path(text))).collect();

        let mut lines = vec![
            ("ARTIFACTS", list(&contract.artifacts)),
            ("OWNS", list(&contract.owns)),
            ("READ-SCOPE", list(&contract.read_scope)),
            ("TOOLS", tools.names().join(",")),
        ];
        if let Some(schema) = &contract.schema {
            let line = |artifact: &Text| {
                ("SCHEMA", format!("{} <= {}", bound.text(artifact), bound.text(schema)))
            };
            lines.extend(contract.artifacts.iter().map(line));
        }
        lines.extend([
            ("CHECKS", encoded((!checks.is_empty()).then_some(&checks))),
            ("RETURN", mode.unwrap_or_default().into()),
            ("RETURN-SCHEMA", encoded(contract.return_schema.as_ref())),
            ("FILL-SENTINEL", contract.fill_sentinel.clone().unwrap_or_default()),
            ("INJECT", injected.join(" ")),
        ]);
        lines.retain(|(_, value)| !value.is_empty());
        lines
            .iter()
            .map(|(name, value)| format!("DRIVER-{name}: {value}"))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Absolute, with globs kept and repeats dropped.
    fn paths<'t>(&self, entries: impl Iterator<Item = &'t Text>) -> Vec<String> {
        let paths: indexmap::IndexSet<_> = entries.map(|entry| self.bound.path(entry)).collect();
        paths.into_iter().collect()
    }
}

fn encoded(value: Option<&impl Serialize>) -> String {
    value.map(|value| BASE64_STANDARD.encode(json!(value).to_string())).unwrap_or_default()
}
