//! A `run` op: one program in the node's jail, with its output kept in the record.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;

use piflow_core::plan::{Command, Consequence, Program};
use piflow_core::record::{FailureClass, StepResult};
use piflow_core::shell;
use piflow_core::text::shorten;

use super::Trial;
use crate::error::{At, Result};
use crate::files::names::to_path;
use crate::folder::in_folder;
use crate::process::{Exit, Flow, Launch, Stream};

/// How much of a failed command's output the next attempt is shown.
const EVIDENCE_BYTES: usize = 12 * 1024;
/// Of a longer output the record keeps this much and the end, so that no loop fills the disk.
const LARGEST_LOG: usize = 64 << 20;
const REASON_LINES: usize = 3;
const REASON_CHARS: usize = 400;

/// The end of a stream.
#[derive(Default)]
struct Tail(VecDeque<u8>);

impl Trial<'_> {
    pub(super) fn run_command(
        &mut self,
        position: usize,
        command: &Command,
        on_failure: Consequence,
        result: &mut StepResult,
    ) -> Result<()> {
        let (secrets, stop, record) = (&self.bound.run.secrets, self.stop, self.record());
        let launch = match self.launch(command) {
            Ok(launch) => launch,
            Err(issue) => {
                self.break_off(FailureClass::Setup, format!("{}: {issue}", result.name));
                return Ok(());
            }
        };
        let (cwd, shown) = (launch.cwd.clone(), shown(&launch));
        let log_name = format!("op-{}.log", position + 1);
        let log_path = record.join(&log_name);
        let (mut log, mut written, mut printed) = (None, Ok(()), 0);
        let (mut output, mut errors) = (Tail::default(), Tail::default());

        let Some(cell) = self.cell()? else { return Ok(()) };
        let exit = cell.run(launch, stop, &mut |stream, bytes| {
            output.push(bytes);
            if stream == Stream::Stderr {
                errors.push(bytes);
            }
            let mut append = || {
                if log.is_none() {
                    log = Some(secrets.writer(in_folder(&record, || File::create(&log_path))?));
                }
                log.iter_mut().try_for_each(|log| log.write_all(bytes))
            };
            if written.is_ok() && printed < LARGEST_LOG {
                written = append();
            }
            printed += bytes.len();
            if written.is_ok() { Flow::Continue } else { Flow::Stop }
        })?;
        written.at("write", &log_path)?;
        let (output, errors) = (output.text(), errors.text());
        if let Some(log) = log.as_mut().filter(|_| printed > LARGEST_LOG) {
            write!(log, "…\n[Cut, as it printed {printed} bytes. They ended with:]\n…{output}")
                .at("write", &log_path)?;
        }
        result.log = log.is_some().then_some(log_name);

        let is_bare_name = matches!(&command.program, Program::Named(it) if !it.contains('/'));
        let lacks_program = is_bare_name && matches!(exit, Exit::NotStarted(_));
        let is_late = matches!(exit, Exit::TimedOut | Exit::Stalled);
        let ending = match exit {
            Exit::Code(0) => {
                result.exit = Some(0);
                return Ok(());
            }
            Exit::Code(code) => {
                result.exit = Some(code);
                format!("exited with {code}")
            }
            Exit::Signal(signal) => format!("was killed by signal {signal}"),
            Exit::NotStarted(why) => format!("did not start: {why}"),
            Exit::TimedOut | Exit::Stalled => "did not finish".into(),
            Exit::Cancelled | Exit::Stopped => {
                self.cancel();
                return Ok(());
            }
        };
        let (output, errors) = (secrets.mask(&output), secrets.mask(&errors));
        let denial = crate::jail::explain_denial(&output, cell.confinement(), &cwd);
        if !output.trim().is_empty() {
            self.findings.details.push(format!("The end of the output of `{shown}`:\n\n{output}"));
        }
        if is_late {
            self.time_out(&format!("{}: `{shown}`", result.name));
            return Ok(());
        }
        let said = if errors.trim().is_empty() { &output } else { &errors };
        let reason = self.result_file_reason(command).unwrap_or_else(|| last_lines(said));
        let parts = [format!("`{shown}` {ending}"), reason];
        result.problem =
            Some(parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": "));
        self.attempt.issues.extend(denial);
        self.findings.lacks_program |= lacks_program && on_failure == Consequence::Block;
        Ok(())
    }

    fn launch(&self, command: &Command) -> Result<Launch, String> {
        let bound = self.bound;
        let mut args: Vec<OsString> =
            command.args.iter().map(|arg| bound.text(arg).into()).collect();
        let mut env = Vec::new();
        let words: Vec<&str> = command.args.iter().map(|arg| &**arg).collect();
        if let Program::Named(name) = &command.program
            && let Some(position) = shell::script_position(&bound.text(name), &words)
        {
            let script = shell::resolve(words[position], &bound.bindings())?;
            args[position] = script.text.into();
            env.extend(
                script.variables.into_iter().map(|(name, value)| (name.into(), value.into())),
            );
        }
        let program = match &command.program {
            Program::Named(name) => match bound.text(name) {
                name if name.contains('/') => bound.absolute(&name).into(),
                name => name.into(),
            },
            Program::Script(script) => {
                let script = bound.node.origin.template.join(script);
                match interpreter(&script) {
                    Some(interpreter) => {
                        args.insert(0, script.into());
                        interpreter.into()
                    }
                    None => script.into(),
                }
            }
        };
        let cwd =
            bound.absolute(&command.cwd.as_ref().map(|it| bound.text(it)).unwrap_or_default());
        Ok(Launch {
            program,
            args,
            env,
            cwd: to_path(&cwd).into_owned(),
            deadline: Some(self.deadline),
            ..Launch::default()
        })
    }

    fn result_file_reason(&mut self, command: &Command) -> Option<String> {
        let verdict = self.reach.read_json(&self.bound.path(command.result_file.as_ref()?)).ok()?;
        let whole = verdict.to_string();
        self.findings
            .details
            .push(format!("Its result file:\n\n{}", shorten(&whole, EVIDENCE_BYTES)));
        let stated =
            ["reason", "error", "message", "summary"].iter().find_map(|key| verdict[key].as_str());
        Some(shorten(stated.unwrap_or(&whole), REASON_CHARS).into_owned())
    }
}

/// The program for a script that cannot start by itself. Archives and Windows lose the executable
/// bit, so the usual extensions do not need it.
fn interpreter(script: &std::path::Path) -> Option<&'static str> {
    let is_executable = rustix::fs::access(script, rustix::fs::Access::EXEC_OK).is_ok();
    match script.extension()?.to_str()? {
        "mjs" => Some("node"),
        _ if is_executable => None,
        "js" | "cjs" => Some("node"),
        "py" => Some("python3"),
        "sh" | "bash" => Some("bash"),
        _ => None,
    }
}

fn shown(launch: &Launch) -> String {
    let words: Vec<_> =
        [&launch.program].into_iter().chain(&launch.args).map(|it| it.to_string_lossy()).collect();
    let line =
        shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_else(|_| words.join(" "));
    shorten(&line.replace('\n', " "), 80).into_owned()
}

fn last_lines(text: &str) -> String {
    let mut lines: Vec<_> =
        text.lines().filter(|it| !it.trim().is_empty()).rev().take(REASON_LINES).collect();
    lines.reverse();
    let joined = lines.join("\n");
    let excess = joined.chars().count().saturating_sub(REASON_CHARS);
    joined.chars().skip(excess).collect()
}

impl Tail {
    fn push(&mut self, bytes: &[u8]) {
        self.0.extend(&bytes[bytes.len().saturating_sub(EVIDENCE_BYTES)..]);
        self.0.drain(..self.0.len().saturating_sub(EVIDENCE_BYTES));
    }

    fn text(self) -> String {
        String::from_utf8_lossy(&Vec::from(self.0)).into_owned()
    }
}
