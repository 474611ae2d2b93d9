//! A scratch project with an empty home folder, and the binary run inside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use piflow_testkit::template::write_node;
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_piflowctl");
/// Where [`Project::node`] writes, relative to the project.
pub const TEMPLATE: &str = ".piflow/demo/template";
/// The folder of the run that [`Project::run`] starts.
pub const RUN: &str = ".piflow/demo/runs/one";

pub struct Project {
    _scratch: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    /// All that the binary finds in its environment, besides `HOME`.
    pub env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let (root, home) = (base.join("project"), base.join("home"));
        fs::create_dir(&root).unwrap();
        fs::create_dir(&home).unwrap();
        let env = vec![("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into())];
        Self { _scratch: scratch, root, home, env }
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.root.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    #[track_caller]
    pub fn json(&self, path: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    /// Writes a node of the template, with whatever `fields` leaves out.
    pub fn node(&self, id: &str, fields: Value) -> &Self {
        write_node(&self.root.join(TEMPLATE), id, fields);
        self
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    /// Any program, set to start in the project with only the project's environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("HOME", &self.home).envs(self.env.iter().cloned());
        command
    }

    pub fn piflowctl(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap().into()
    }

    /// Runs a script that has to succeed, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Output::from(self.program("sh").args(["-ec", script]).output().unwrap()).exits(0).stdout
    }

    /// Runs the template as the run in [`RUN`].
    pub fn run(&self, flags: &[&str]) -> Output {
        self.piflowctl(&[&["run", TEMPLATE, "--run", "one"], flags].concat())
    }

    /// The record of a node in that run's `run.json`.
    #[track_caller]
    pub fn record(&self, id: &str) -> Value {
        self.json(format!("{RUN}/.pi/run.json"))["nodes"][id].clone()
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "no {text:?} in stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// A `run` op for a shell script.
pub fn sh(script: &str) -> Value {
    json!({"run": {"cmd": "sh", "args": ["-c", script]}})
}

/// Waits for something that another process brings about. The limit only ends a hung test.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
