//! Runs on a real Temporal server, with workers that share nothing with the submitter but a store.

mod losses;
mod parity;
mod scale;
mod setup;
mod steering;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use piflow_testkit::fleet::{Daemon, S3Server, TemporalServer};
use serde_json::{Value, json};

use crate::project::{Output, Project, TEMPLATE, sh, wait_until};

/// A server that is starved of the processor takes its workers for lost, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());

struct Fleet {
    workers: Vec<Daemon>,
    temporal: TemporalServer,
    s3: Option<S3Server>,
    store: String,
    /// The workers' home and environment, and the servers' folders.
    machine: Project,
    _turn: MutexGuard<'static, ()>,
}

impl Fleet {
    /// With a folder for its store. `settings` are the Temporal server's.
    fn start(settings: &[&str]) -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let machine = Project::new();
        fs::create_dir(machine.root.join("gates")).unwrap();
        Self {
            workers: Vec::new(),
            temporal: TemporalServer::start(&machine.root.join("temporal"), settings).unwrap(),
            s3: None,
            store: format!("file://{}/store", machine.root.display()),
            machine,
            _turn: turn,
        }
    }

    fn with_s3() -> Self {
        let mut fleet = Self::start(&[]);
        let s3 = S3Server::start(&fleet.machine.root.join("s3")).unwrap();
        (fleet.store, fleet.s3) = (s3.url(), Some(s3));
        fleet
    }

    fn with_workers(mut self, count: usize, flags: &[&str]) -> Self {
        (0..count).for_each(|_| self.add_worker(flags));
        self
    }

    fn add_worker(&mut self, flags: &[&str]) {
        let name = format!("worker-{}", self.workers.len());
        let mut command =
            self.command(&self.machine, &[&["worker", "--dir", &name], flags].concat());
        let log = self.machine.root.join(format!("{name}.log"));
        self.workers.push(Daemon::worker(&mut command, &log).unwrap());
    }

    fn command(&self, project: &Project, args: &[&str]) -> std::process::Command {
        let mut command = project.command(args);
        command.args(["--temporal", &self.temporal.address, "--store", &self.store]);
        command.envs(self.s3.iter().flat_map(S3Server::variables));
        command
    }

    fn piflowctl(&self, project: &Project, args: &[&str]) -> Output {
        self.submit(project, args).finish()
    }

    fn run(&self, project: &Project, flags: &[&str]) -> Output {
        self.begin(project, flags).finish()
    }

    /// Starts the run in [`RUN`], and does not wait for it.
    fn begin(&self, project: &Project, flags: &[&str]) -> Submitter {
        self.submit(project, &[&["run", TEMPLATE, "--run", "one"], flags].concat())
    }

    fn submit(&self, project: &Project, args: &[&str]) -> Submitter {
        let log = project.home.join("submitter.log");
        Submitter(Daemon::start(&mut self.command(project, args), &log).unwrap())
    }

    /// For each time that a worker took up this node, which worker it was.
    fn takers(&self, id: &str) -> Vec<usize> {
        let times = |worker: &Daemon| worker.log().matches(&format!(": `{id}`\n")).count();
        let workers = self.workers.iter().enumerate();
        workers.flat_map(|(at, worker)| std::iter::repeat_n(at, times(worker))).collect()
    }

    /// A node that prints a line, waits until its gate is opened, and then writes `ID.txt`.
    fn gated(&self, id: &str, deps: &[&str]) -> Value {
        let gates = self.machine.root.join("gates");
        let wait =
            format!("echo at the gate; until [ -e {}/{id} ]; do sleep 0.1; done", gates.display());
        let mut node = writing(id, deps, &format!("{wait}; echo {id}"));
        node["contract"]["readScope"] = json!([gates]);
        node
    }

    fn open(&self, id: &str) {
        self.machine.write(format!("gates/{id}"), "");
    }

    fn workflows(&self) -> Vec<Value> {
        let listed = self.temporal.ask(&["workflow", "list", "--output", "json"]).unwrap();
        serde_json::from_str(&listed).unwrap()
    }
}

struct Submitter(Daemon);

impl Submitter {
    #[track_caller]
    fn finish(mut self) -> Output {
        let mut status = None;
        wait_until("the submitter ends", || {
            status = self.0.child.try_wait().unwrap();
            status.is_some()
        });
        Output { code: status.unwrap().code(), stdout: self.0.log(), stderr: String::new() }
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        wait_until(&format!("the submitter says {text:?}"), || self.0.log().contains(text));
    }
}

fn terminate(daemon: &Daemon) {
    use rustix::process::{Pid, Signal, kill_process};
    kill_process(Pid::from_child(&daemon.child), Signal::TERM).unwrap();
}

/// A node whose `ID.txt` is the last line that `script` prints.
fn writing(id: &str, deps: &[&str], script: &str) -> Value {
    let file = format!("{id}.txt");
    let contract = json!({"artifacts": [file], "owns": [file]});
    json!({"deps": deps, "contract": contract, "op": [sh(&format!("{script} > {file}"))]})
}

/// Every file below a folder, but for the engine's records and git's.
fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut unvisited) = (BTreeMap::new(), vec![folder.to_path_buf()]);
    while let Some(path) = unvisited.pop() {
        if path.is_file() {
            let content = String::from_utf8_lossy(&fs::read(&path).unwrap()).into();
            files.insert(path.strip_prefix(folder).unwrap().into(), content);
        } else if path == folder || ![".pi", ".git", ".harness"].iter().any(|it| path.ends_with(it))
        {
            unvisited.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        }
    }
    files
}

fn write_flow(project: &Project, name: &str, steps: Value) {
    let tools: std::collections::BTreeSet<_> =
        steps.as_array().unwrap().iter().map(|step| step["tool"].as_str().unwrap()).collect();
    let flow =
        json!({"name": name, "description": "A test", "tool_allowlist": tools, "steps": steps});
    project.write(format!("flows/{name}.json"), json!({"flow": flow}).to_string());
}

/// `skill.NAME`, which runs `script` in the run's `.files/`.
fn write_skill(project: &Project, name: &str, script: &str) {
    let tool = json!({
        "name": name, "description": "A test", "parameters": {"type": "object"},
        "exec": {"cmd": "sh", "argv": ["run.sh"]},
    });
    project.write(format!("skills/{name}/tool.json"), tool.to_string());
    project.write(format!("skills/{name}/run.sh"), script);
}
