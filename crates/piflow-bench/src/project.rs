//! A generated project with an empty home folder, and the commands that run in it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use piflow_testkit::install_stub_pi;
use serde_json::{Value, json};

use crate::Result;

pub const TEMPLATE: &str = ".piflow/bench/template";
/// As many at once as ninja is given.
pub const JOBS: &str = "8";

pub struct Project {
    binary: PathBuf,
    /// Holds the workspace, `home` and `tmp`.
    pub base: PathBuf,
    pub root: PathBuf,
    pub path: OsString,
}

impl Project {
    /// `folder` must not exist yet.
    pub fn new(binary: &Path, folder: &Path) -> Result<Self> {
        if folder.exists() {
            return Err(format!("{} exists already", folder.display()).into());
        }
        for name in ["project", "home", "tmp"] {
            fs::create_dir_all(folder.join(name))?;
        }
        let base = folder.canonicalize()?;
        let path = env::var_os("PATH").unwrap_or_default();
        Ok(Self { binary: binary.to_owned(), root: base.join("project"), base, path })
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        Ok(fs::write(path, content)?)
    }

    /// Writes the template from whole `node.json` values.
    pub fn template(&self, schedule: &str, nodes: impl IntoIterator<Item = Value>) -> Result {
        let meta = json!({"id": "bench", "name": "bench", "description": "", "schedule": schedule});
        self.write(format!("{TEMPLATE}/meta.json"), format!("{meta:#}\n"))?;
        for node in nodes {
            let id = node["id"].as_str().ok_or("a node has no id")?;
            self.write(format!("{TEMPLATE}/nodes/{id}/node.json"), format!("{node:#}\n"))?;
        }
        Ok(())
    }

    /// Writes a template of one agent node. The agent is `script`, and has to write `out.txt`.
    pub fn stub_agent(&mut self, script: &str) -> Result {
        self.path = install_stub_pi(&self.base.join("stub"), script).into();
        let node = json!({
            "id": "agent", "phase": "work", "deps": [], "executor": "pi", "prompt": {"file": "prompt.md"},
            "contract": {"artifacts": ["out.txt"], "owns": ["out.txt"], "readScope": []},
        });
        self.template("stages", [node])?;
        self.write(format!("{TEMPLATE}/nodes/agent/prompt.md"), "Do it.\n")
    }

    /// Any program, in the same surroundings as `piflowctl`.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("PATH", &self.path).env("HOME", self.base.join("home"));
        command.env("TMPDIR", self.base.join("tmp"));
        command
    }

    pub fn piflowctl(&self, args: &[&str]) -> Command {
        self.command(&self.binary, args)
    }

    /// Starts or continues a run of the template, with the jail and the journal on.
    pub fn run(&self, id: &str) -> Command {
        self.piflowctl(&["run", TEMPLATE, "--run", id, "--max-concurrent", JOBS])
    }

    pub fn run_folder(&self, id: &str) -> PathBuf {
        self.root.join(".piflow/bench/runs").join(id)
    }

    /// Fails unless all of the run's `nodes` have this status, so that no shortcut gets timed.
    pub fn expect_nodes(&self, id: &str, nodes: usize, status: &str) -> Result {
        // Parsing it would raise this process's peak memory, which its children inherit.
        let mut grep = self.command("grep", &["-oE", &format!(r#""status": ?"{status}""#)]);
        let found = grep.arg(self.run_folder(id).join(".pi/run.json")).output()?;
        let found = found.stdout.iter().filter(|byte| **byte == b'\n').count();
        if found != nodes {
            return Err(format!("run {id} has {found} {status} nodes, not {nodes}").into());
        }
        Ok(())
    }
}
