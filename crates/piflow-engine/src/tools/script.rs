//! A tool that is a folder with a `tool.json`: one jailed process for each call.

use std::path::{Path, PathBuf};
use std::time::Duration;

use piflow_core::json_schema::Schema;
use piflow_core::{json, token};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::call::{Limit, MAX_RESULT_BYTES, Outcome, Output, named_arguments};
use super::{Host, Tail};
use crate::files::{LARGEST_SETTINGS, read_at_most};
use crate::process::{Exit, Flow, Launch, Stream};
use crate::{examiner, jail};

const MANIFEST: &str = "tool.json";
const FOLDER_TOKEN: &str = "{{toolDir}}";
const PROJECT_TOKEN: &str = "{{WORKSPACE}}";
const DEFAULT_TIMEOUT_MS: u64 = 10_000;
/// The argument that is passed as a bare word, before the flags.
const SUBCOMMAND: &str = "subcommand";

pub struct Script {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    schema: Schema,
    program: String,
    leading_args: Vec<String>,
    /// The tool's folder, and its script in case that lies elsewhere.
    reads: Vec<PathBuf>,
    input: Input,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Manifest {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Option<Map<String, Value>>,
    exec: Exec,
    input: Option<Input>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exec {
    cmd: String,
    #[serde(default)]
    argv: Vec<String>,
    input: Option<Input>,
    timeout_ms: Option<Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Input {
    /// `--key value` for each argument.
    Flags,
    /// One object on stdin.
    Json,
}

impl Script {
    /// Reads the tool in the absolute `folder`, which must call itself `name`.
    pub fn load(folder: &Path, name: &str) -> Result<Self, String> {
        let file = folder.join(MANIFEST);
        let read = || {
            // The jail grants nothing through a link.
            let folder = &folder.canonicalize().map_err(|error| error.to_string())?;
            let content =
                read_at_most(&file, LARGEST_SETTINGS).map_err(|error| error.to_string())?;
            let manifest = json::parse(&content).map_err(|error| error.to_string())?;
            let manifest = serde_path_to_error::deserialize(manifest);
            Self::new(manifest.map_err(|error| error.to_string())?, folder, name)
        };
        read().map_err(|cause| format!("{}: {cause}", file.display()))
    }

    fn new(manifest: Manifest, folder: &Path, wanted: &str) -> Result<Self, String> {
        let Manifest { name, description, parameters, exec, input } = manifest;
        if name != wanted {
            return Err(format!("`name` is {name:?}, but the tool is used as {wanted:?}"));
        }
        let mut parameters = parameters.unwrap_or_default();
        // Model providers refuse a tool whose schema does not say so.
        parameters.entry("type").or_insert(json!("object"));
        parameters.entry("properties").or_insert(json!({}));
        let parameters = Value::Object(parameters);
        let schema = Schema::new(&parameters).map_err(|cause| format!("parameters: {cause}"))?;

        let located = |text: &String| text.replace(FOLDER_TOKEN, &folder.to_string_lossy());
        let in_folder = |path: &str| folder.join(path).to_string_lossy().into_owned();
        let program = located(&exec.cmd);
        let program = if program.contains('/') { in_folder(&program) } else { program };
        let mut leading_args: Vec<String> = exec.argv.iter().map(located).collect();
        let mut reads = vec![folder.to_owned()];
        if let Some(script) = leading_args.first_mut().filter(|first| !first.starts_with('-')) {
            *script = in_folder(script);
            if !Path::new(script).exists() {
                return Err(format!("exec.argv[0] is {script}, which does not exist"));
            }
            reads.extend(Some(PathBuf::from(&script)).filter(|path| path.is_file()));
        }
        let input = exec.input.or(input).unwrap_or(Input::Flags);
        let timeout = exec.timeout_ms.as_ref().map_or(Some(DEFAULT_TIMEOUT_MS), json::whole);
        let timeout =
            Duration::from_millis(timeout.ok_or("exec.timeoutMs must be a whole number")?);
        Ok(Self {
            name,
            description,
            parameters,
            schema,
            program,
            leading_args,
            reads,
            input,
            timeout,
        })
    }

    /// A skill may lie anywhere and starts in the run's folder, so its `argv` can ask for the project.
    pub fn for_project(mut self, workspace: &Path) -> Self {
        for word in &mut self.leading_args {
            *word = word.replace(PROJECT_TOKEN, &workspace.to_string_lossy());
        }
        self
    }

    pub fn call(&self, arguments: Value, host: &Host, limit: Limit) -> Outcome {
        let limit = limit.at_most(self.timeout);
        let ran = self.launch(arguments, host, limit).and_then(|it| self.run(it, host, limit));
        ran.unwrap_or_else(Outcome::NotExecuted).masked(&host.secrets)
    }

    fn launch(&self, arguments: Value, host: &Host, limit: Limit) -> Result<Launch, String> {
        let arguments = named_arguments(arguments)?;
        let mut args = self.leading_args.clone();
        if let Input::Flags = self.input {
            if arguments.get(SUBCOMMAND).is_some_and(|word| token::render(word).starts_with('-')) {
                return Err(format!("the `{SUBCOMMAND}` of {} cannot start with `-`", self.name));
            }
            args.extend(flags(&arguments, self.parameters["properties"].get(SUBCOMMAND).is_some()));
        }
        let arguments = Value::Object(arguments);
        let violations = examiner::violations(&self.schema, &arguments, Some(limit.deadline));
        if !violations.is_empty() {
            return Err(format!("wrong arguments for {}: {}", self.name, violations.join("; ")));
        }
        Ok(Launch {
            program: self.program.clone().into(),
            args: args.into_iter().map(Into::into).collect(),
            cwd: host.cwd.clone(),
            stdin: match self.input {
                Input::Flags => Vec::new(),
                Input::Json => format!("{arguments}\n").into_bytes(),
            },
            extra_reads: self.reads.clone(),
            deadline: Some(limit.deadline),
            ..Launch::default()
        })
    }

    /// `Err` means that the script did not start.
    fn run(&self, launch: Launch, host: &Host, limit: Limit) -> Result<Outcome, String> {
        let name = &self.name;
        if let Some(interrupted) = limit.reached() {
            return Err(format!("{name} was not started: {interrupted}"));
        }
        let cell = host.launcher.cell(host.confinement.clone());
        let mut cell = cell.map_err(|error| format!("{name} was not started: {error}"))?;
        let (mut stdout, mut stderr) = (Vec::new(), Tail::default());
        let exit = cell.run(launch, limit.stop, &mut |stream, bytes| {
            match stream {
                Stream::Stdout if stdout.len() > MAX_RESULT_BYTES => {}
                Stream::Stdout => stdout.extend_from_slice(bytes),
                Stream::Stderr => stderr.push(bytes),
            }
            if stdout.len() > MAX_RESULT_BYTES { Flow::Stop } else { Flow::Continue }
        });
        let explain = |what: String| {
            let mut said = Tail::default();
            said.push(&stdout);
            let (said, complained) = (said.shown(&host.secrets), stderr.shown(&host.secrets));
            let denial = jail::explain_denial(&complained, &host.confinement, &host.cwd);
            let parts = [format!("{name} {what}"), said, complained, denial.unwrap_or_default()];
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
        };
        let too_much =
            || Outcome::Unknown(format!("{name} printed more than {} MiB", MAX_RESULT_BYTES >> 20));
        Ok(match exit {
            Ok(Exit::Stopped) => too_much(),
            Ok(_) if stdout.len() > MAX_RESULT_BYTES => too_much(),
            Ok(Exit::Code(0)) => {
                let text = String::from_utf8_lossy(&stdout).trim_end_matches(['\r', '\n']).into();
                Outcome::Done(Output { text, structured: None })
            }
            Ok(Exit::Code(code)) => Outcome::Failed(explain(format!("exited with code {code}"))),
            Ok(Exit::NotStarted(why)) => return Err(format!("{name} was not started: {why}")),
            Ok(Exit::Signal(signal)) => {
                Outcome::Unknown(explain(format!("died of signal {signal}")))
            }
            Ok(Exit::TimedOut | Exit::Stalled) => Outcome::Unknown(explain(format!(
                "timed out (its exec.timeoutMs is {})",
                self.timeout.as_millis()
            ))),
            Ok(Exit::Cancelled) => Outcome::Unknown(explain("was cancelled".into())),
            Err(error) => Outcome::Unknown(explain(format!("was lost: {error}"))),
        })
    }
}

fn flags(arguments: &Map<String, Value>, takes_subcommand: bool) -> Vec<String> {
    let subcommand = arguments.get(SUBCOMMAND).filter(|_| takes_subcommand);
    let mut words: Vec<String> =
        subcommand.map(|it| token::render(it).into()).into_iter().collect();
    for (key, value) in arguments.iter().filter(|(key, _)| !takes_subcommand || *key != SUBCOMMAND)
    {
        words.extend([format!("--{key}"), token::render(value).into()]);
    }
    words
}
