//! Flow files through the command line.

mod budget;
mod children;
mod loading;
mod mcp;
mod review;
mod safety;
mod side_effects;
mod starters;
mod steps;

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::process::{Child, Stdio};

use piflow_testkit::mcp::StdioStub;
use serde_json::{Value, json};

use crate::project::{Output, Project};

/// Notes its arguments and returns them. With `"fail"` among them it fails unless the project has
/// `out/mended`, and with `"hang"` it waits for that file.
const NOTE: &str = r#"read -r line
out=$(dirname "$0")/../../out
printf '%s\n' "$line" >> "$out/notes"
case $line in
    *'"fail"'*) [ -e "$out/mended" ] || { echo "out of paper" >&2; exit 1; } ;;
    *'"hang"'*) until [ -e "$out/mended" ]; do sleep 0.02; done ;;
esac
printf '%s\n' "$line"
"#;

/// A project with the MCP server `stub` and the script skill `note`.
pub struct Flows {
    project: Project,
    pub stub: StdioStub,
}

impl Flows {
    pub fn new() -> Self {
        let project = Project::new();
        let flows = Self { stub: StdioStub::install(&project.root.join("stub")), project };
        flows.serve(flows.stub.definition("normal"));
        let manifest = json!({
            "name": "note", "input": "json", "access": {"write": ["out"]},
            "exec": {"cmd": "sh", "argv": ["note.sh"], "timeoutMs": 60_000},
        });
        flows.write("skills/note/tool.json", manifest.to_string());
        flows.write("skills/note/note.sh", NOTE).write("out/notes", "");
        flows
    }

    pub fn serve(&self, definition: Value) {
        self.write(".mcp.json", json!({"mcpServers": {"stub": definition}}).to_string());
    }

    /// Writes `flows/NAME.yaml` from what goes under `flow:`. It may call every tool that the
    /// project's flows have named so far.
    pub fn flow(&self, name: &str, body: &str) -> &Self {
        let earlier = std::fs::read_dir(self.root.join("flows")).into_iter().flatten();
        let texts: Vec<_> =
            earlier.map(|it| self.read(it.unwrap().path())).chain([body.into()]).collect();
        let named = texts.iter().flat_map(|text| text.split("tool: ").skip(1));
        let tools: BTreeSet<_> =
            named.filter_map(|it| it.split([',', '}', ' ', '\n']).next()).collect();
        let indent = body.lines().nth(1).map_or(0, |line| line.len() - line.trim_start().len());
        let allowlist = format!("{:indent$}tool_allowlist: {}", "", json!(tools));
        self.write(format!("flows/{name}.yaml"), format!("flow:\n{allowlist}{body}\n"));
        self
    }

    /// Starts or continues the run `one` of the flow `main`, and does not wait for answers.
    fn go(&self, flags: &[&str]) -> Output {
        self.piflowctl(&[&["run", "flows/main.yaml", "--run", "one", "--no-wait"], flags].concat())
    }

    /// The same in the background, waiting for answers.
    fn start(&self) -> Child {
        let mut command = self.command(&["run", "flows/main.yaml", "--run", "one"]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn reply(&self, question: &str, answer: &str) -> Output {
        self.piflowctl(&["reply", "one", question, answer])
    }

    pub fn mend(&self) {
        self.write("out/mended", "");
    }

    /// The run's entry in the state view.
    fn view(&self) -> Value {
        self.json(".harness/dispatcher_state.json")["one"].take()
    }

    fn step(&self, id: &str) -> Value {
        self.view()["step_state"][id].take()
    }

    pub fn lines(&self, path: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.root.join(path)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The argument `n` of each call of `note`.
    pub fn notes(&self) -> Value {
        self.lines("out/notes").into_iter().map(|mut it| it["n"].take()).collect()
    }

    fn calls_of(&self, tool: &str) -> usize {
        self.stub.log().iter().filter(|line| line.starts_with(tool)).count()
    }
}

impl Deref for Flows {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Flows {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

fn finish(child: Child) -> Output {
    child.wait_with_output().unwrap().into()
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}
