//! The agent that proposes an edit. It is the one node of an ordinary run, on a copy of the template.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use piflow_core::record::{Settings, WORKSPACE_KEY};
use piflow_core::{json, scope};
use piflow_engine::driver::{self, Request};
use piflow_engine::folder::{RunFolder, places};
use piflow_engine::replay::Stage;
use piflow_engine::secrets::Secrets;
use serde_json::json;

use super::guard::{Change, Edit, FREE_KEYS, Target};
use super::lessons;
use crate::error::{CommandError, CommandResult};
use crate::load::TemplateArgs;
use crate::optimize::survey::own_attempts;
use crate::optimize::trial::compare::Goal;
use crate::optimize::{Launcher, Past, Subject};
use crate::render::format;
use crate::runs::typed;

const NODE: &str = "fix";
const PROMPT: &str = include_str!("fixer.md");
/// The copy's place in the fixer's workspace.
const COPY: &str = "template";
/// Of one attempt's evidence in the brief. The rest is in its files.
const LONGEST_EVIDENCE: usize = 4_000;

pub struct Fixer<'a> {
    pub subject: &'a Subject,
    pub target: &'a Target<'a>,
    pub launcher: &'a Launcher,
    pub goal: Goal,
    /// Only its choice of executor, provider, model and thinking is used.
    pub agent: Settings,
    /// One trial of the unedited node on each case.
    pub trials: Vec<&'a Past>,
}

pub struct Proposal {
    /// In the agent's words.
    pub summary: String,
    pub edit: Edit,
    /// Why it is refused already.
    pub objection: Option<String>,
}

impl Fixer<'_> {
    /// `folder` becomes the run's.
    pub fn propose(&self, folder: &Path) -> CommandResult<Proposal> {
        let stage = Stage::new()?;
        stage.copy(&self.subject.plan.folder, Path::new(COPY))?;
        let copy = Path::new(&stage.roots.workspace).join(COPY);
        let read = |name: &String| fs::read_to_string(copy.join(name)).ok();
        let files = [&self.target.node_file, &self.target.prompt_file].map(|it| (it, read(it)));

        let request = self.request(&stage, &RunFolder::at(folder))?;
        driver::check_agents(&request)?;
        self.write_brief(folder)?;
        let run = self.launcher.drive(request, &mut |_, _| {})?;
        let attempt = run.run.state.history.node(NODE).standing();
        let Some(attempt) = attempt.filter(|attempt| attempt.passed()) else {
            let issue = attempt.and_then(|it| it.issues.first()).map_or("", String::as_str);
            return Err(CommandError::failed(format!("the fixing agent failed: {issue}"))
                .hint(format!("see `piflowctl logs {}`", typed(folder))));
        };

        let (base, notes) = (format!("{WORKSPACE_KEY}/{COPY}"), lessons::file(self.target));
        let written = attempt.outputs.keys().filter_map(|key| scope::below(&base, key));
        // The lessons are written here, from what the trials show.
        let mut written = written.filter(|name| *name != notes && !copy.join(name).is_dir());
        let mut objection = written.find_map(|name| self.target.objection_to_file(name));
        let mut edit = Edit::new();
        for (name, before) in files {
            let is_file = copy.join(name).symlink_metadata().is_ok_and(|it| it.is_file());
            match before.zip(is_file.then(|| read(name)).flatten()) {
                Some((before, after)) if before == after => {}
                Some((before, after)) => drop(edit.insert(name.clone(), Change { before, after })),
                None => objection = Some(format!("it leaves no text file at {name}")),
            }
        }
        let objection = objection.or(edit.is_empty().then(|| "it changes nothing".into()));
        let summary = attempt.summary.as_deref().unwrap_or("The agent gave no summary.");
        let summary = format::one_line(&Secrets::from_environment().mask(summary), 600);
        Ok(Proposal { summary, edit, objection })
    }

    fn request(&self, stage: &Stage, folder: &RunFolder) -> CommandResult<Request> {
        let copy = format!("{WORKSPACE_KEY}/{COPY}");
        let meta = json!({"id": "optimize", "name": "optimize", "description": ""});
        let node = json!({
            "id": NODE, "phase": NODE, "deps": [],
            "prompt": {"file": "prompt.md"},
            "inject": ["{{RUN}}/brief.md"],
            // Without a shell it has no way to the network.
            "tools": {"allow": ["read", "write", "edit", "grep", "find", "ls", "submit_result"]},
            "contract": {
                "artifacts": [],
                "owns": [format!("{copy}/{}/", self.target.folder)],
                "readScope": ["{{RUN}}", copy],
                "execCwd": copy,
                "returnMode": "optional",
            },
        });
        let workspace = Path::new(&stage.roots.workspace);
        let write =
            |name, text: &str| stage.write(&format!("{WORKSPACE_KEY}/fixer/{name}"), Some(text));
        write("meta.json", &json::pretty(&meta))?;
        write("nodes/fix/node.json", &json::pretty(&node))?;
        write("nodes/fix/prompt.md", PROMPT)?;
        let (template, place) = (workspace.join("fixer"), Some(workspace.into()));
        let plan = TemplateArgs { folder: template, workspace: place, profile: None }.load()?.plan;
        let Settings { executor, provider, model, thinking, .. } = self.agent.clone();
        let usual = driver::default_settings(&plan, workspace)?;
        let mut request =
            Request::new(plan, Settings { executor, provider, model, thinking, ..usual })?;
        request.place(folder)?;
        Ok(request)
    }

    /// A file rather than part of the prompt, so that no token in what it quotes is resolved.
    fn write_brief(&self, folder: &Path) -> CommandResult<()> {
        let Target { node, node_file, prompt_file, .. } = self.target;
        let goal = match self.goal {
            Goal::FewerFailures => "pass at its first attempt, on every case",
            Goal::LowerCost => "cost at least a fifth less, and still pass on every case",
        };
        let mut brief = format!(
            "# The node `{}`\n\nGoal: it should {goal}.\n\nYou may change `{prompt_file}`, and in \
             `{node_file}` the keys {}.\n",
            node.id,
            FREE_KEYS.map(|key| format!("`{key}`")).join(", ")
        );
        if let Some(notes) = lessons::latest(&self.subject.plan.folder, self.target) {
            write!(brief, "\n## Lessons so far\n\n{notes}\n")?;
        }
        let secrets = Secrets::from_environment();
        fs::create_dir_all(folder)?;
        for (trial, number) in self.trials.iter().zip(1..) {
            describe(trial, &format!("cases/{number}"), folder, &mut brief)?;
        }
        mask_files(folder, &secrets)?;
        Ok(fs::write(folder.join("brief.md"), &*secrets.mask(&brief))?)
    }
}

/// Adds a trial to the brief, and copies its attempts' files to `below` in `folder`.
fn describe(trial: &Past, below: &str, folder: &Path, brief: &mut String) -> CommandResult<()> {
    let pass = trial.run.pass();
    write!(brief, "\n## Case `{}`\n\nArguments: {}\n", trial.id(), json!(pass.settings.args))?;
    for vertex in &pass.graph.0 {
        for attempt in own_attempts(trial, trial.run.state.history.node(&vertex.id)) {
            let (id, number) = (&vertex.id, attempt.number);
            let name = format!("{below}/{id}-{number}");
            let to = folder.join(&name);
            fs::create_dir_all(&to)?;
            trial.folder.export(attempt, &to.join("output"))?;
            for log in places::children(&trial.folder.attempt(id, number)).filter(|it| it.is_file())
            {
                fs::copy(&log, to.join(log.file_name().unwrap_or_default()))?;
            }
            let spent = attempt.agent.as_ref().and_then(|agent| {
                let model = agent.model.as_deref().unwrap_or("the default model");
                Some(format!("On {model}: {}.", format::spending(&agent.usage)?))
            });
            write!(
                brief,
                "\n### `{id}`: {}\n\nFiles: `{name}/`. {}\n\n{}\n",
                crate::render::format::word(&attempt.verdict),
                spent.unwrap_or_default(),
                piflow_core::text::shorten(&attempt.evidence, LONGEST_EVIDENCE)
            )?;
        }
    }
    Ok(())
}

/// A store keeps outputs exactly, and these go to a model.
fn mask_files(folder: &Path, secrets: &Secrets) -> std::io::Result<()> {
    for path in places::children(folder) {
        if path.is_dir() {
            mask_files(&path, secrets)?;
        } else if let Ok(text) = fs::read_to_string(&path)
            && let std::borrow::Cow::Owned(masked) = secrets.mask(&text)
        {
            fs::write(&path, masked)?;
        }
    }
    Ok(())
}
