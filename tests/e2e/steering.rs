//! Shorthand for tests that run a template several times and watch what happens to its nodes.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::project::{Output, Project, RUN, TEMPLATE, sh, wait_until};

/// Blocks until [`Project::release`].
pub const WAIT: &str = "until [ -e go ]; do sleep 0.02; done";

/// A run that the test acts on while it is going. It does not outlive the test.
pub struct Driver(Option<Child>);

impl Project {
    /// A programmatic node that runs `script` and has to leave `<id>.txt`.
    pub fn task(&self, id: &str, deps: &[&str], script: &str) -> &Self {
        self.task_with(id, deps, script, json!({}))
    }

    /// `more` is laid over that node, its `contract` key by key; its `op` list comes second.
    pub fn task_with(&self, id: &str, deps: &[&str], script: &str, mut more: Value) -> &Self {
        let ops = more["op"].as_array().cloned().unwrap_or_default();
        more["op"] = [sh(script)].into_iter().chain(ops).collect();
        self.with_artifact(id, deps, more)
    }

    /// An agent node that has to leave `<id>.txt`. Its prompt is `Task <id>.`
    pub fn agent_task(&self, id: &str, deps: &[&str], mut more: Value) -> &Self {
        more["prompt"] = format!("Task {id}.").into();
        self.with_artifact(id, deps, more)
    }

    pub fn stub_agent(&mut self, script: &str) -> &mut Self {
        let path = piflow_testkit::install_stub_pi(&self.home.with_file_name("bin"), script);
        self.env.push(("PATH".into(), path));
        self
    }

    pub fn tiers(&self) -> &Self {
        let tiers = json!({"active": true, "tiers": {"fast": "small", "deep": "large"}});
        self.write(self.home.join(".piflow/model-tiers.json"), tiers.to_string())
    }

    /// `id:status` for each node, in order.
    pub fn statuses(&self) -> String {
        let run = self.json(format!("{RUN}/.pi/run.json"));
        let status = |(id, record): (&String, &Value)| {
            format!("{id}:{}", record["status"].as_str().unwrap())
        };
        run["nodes"].as_object().unwrap().iter().map(status).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn artifact(&self, path: &str) -> String {
        self.read(format!("{RUN}/{path}")).trim_end().into()
    }

    pub fn has_artifact(&self, path: &str) -> bool {
        self.root.join(RUN).join(path).exists()
    }

    #[track_caller]
    pub fn prompt_of(&self, id: &str, attempt: u32) -> String {
        self.read(format!("{RUN}/.pi/nodes/{id}/attempt-{attempt}/prompt.md"))
    }

    pub fn start_run(&self, flags: &[&str]) -> Driver {
        let mut command = self.command(&[&["run", TEMPLATE, "--run", "one"], flags].concat());
        Driver(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    #[track_caller]
    pub fn wait_for(&self, id: &str, status: &str) {
        let path = self.root.join(RUN).join(".pi/run.json");
        wait_until(&format!("{id} is {status}"), || {
            path.exists() && self.record(id)["status"] == status
        });
    }

    /// Lets nodes past [`WAIT`]. The file is where no node's reuse key looks.
    pub fn release(&self) {
        std::fs::create_dir_all(self.root.join(RUN).join("go")).unwrap();
    }

    fn with_artifact(&self, id: &str, deps: &[&str], mut fields: Value) -> &Self {
        fields["deps"] = json!(deps);
        if fields["contract"]["artifacts"].is_null() {
            fields["contract"]["artifacts"] = json!([format!("{id}.txt")]);
        }
        self.node(id, fields)
    }
}

impl Driver {
    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(self.0.as_ref().unwrap());
        rustix::process::kill_process(pid, signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Output {
        wait_until("the run ends", || self.has_ended());
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

#[test]
#[cfg(not(feature = "temporal"))]
fn a_build_without_temporal_says_so_and_runs_nothing() {
    let project = Project::new();
    project.node("one", json!({"op": [sh("true")]}));
    let flags = ["--temporal", "127.0.0.1:1", "--store", "file:///nowhere"];
    project.run(&flags).exits(2).says("--features temporal");
    project.piflowctl(&[&["worker"], &flags[..]].concat()).exits(2).says("without Temporal");
    assert!(!project.root.join(RUN).exists());
}
