//! The jail and the reapers, driven through the engine's `Launcher` with the real binary.

mod files;
mod processes;
mod runs;
mod tools;

use std::path::Path;

use piflow_engine::jail::{Confinement, Sandbox};
use piflow_engine::process::{Cell, Exit, Flow, Launch, Launcher, StopSignal};

use crate::project::{BINARY, Project};

#[derive(Debug)]
struct Ran {
    exit: Exit,
    /// Both streams.
    output: String,
}

impl Ran {
    #[track_caller]
    fn succeeds(self) -> String {
        assert_eq!(self.exit, Exit::Code(0), "{}", self.output);
        self.output
    }

    #[track_caller]
    fn gets_denied(self) {
        assert!(
            self.exit != Exit::Code(0) && self.output.contains("Permission denied"),
            "{self:?}"
        );
    }
}

fn launcher(sandbox: Sandbox) -> Launcher {
    Launcher::new(BINARY.into(), sandbox, None).unwrap()
}

/// A jailed cell with these paths of the project as its scopes.
fn cell(project: &Project, read: &[&str], write: &[&str]) -> Cell {
    launcher(Sandbox::Local).cell(scopes(project, read, write)).unwrap()
}

fn scopes(project: &Project, read: &[&str], write: &[&str]) -> Confinement {
    let paths = |names: &[&str]| names.iter().map(|name| project.root.join(name)).collect();
    Confinement { read: paths(read), write: paths(write), ..Confinement::default() }
}

fn script(cwd: &Path, text: &str) -> Launch {
    let (args, env) = (vec!["-c".into(), text.into()], vec![("LC_ALL".into(), "C".into())]);
    Launch { program: "sh".into(), args, env, cwd: cwd.into(), ..Launch::default() }
}

fn launch(cell: &mut Cell, launch: Launch) -> Ran {
    let mut output = Vec::new();
    let exit = cell.run(launch, &StopSignal::default(), &mut |_, bytes| {
        output.extend_from_slice(bytes);
        Flow::Continue
    });
    Ran { exit: exit.unwrap(), output: String::from_utf8(output).unwrap() }
}

fn run(cell: &mut Cell, project: &Project, text: &str) -> Ran {
    launch(cell, script(&project.root, text))
}

/// Leaves processes that ignore `SIGTERM`: a background job, one in a session of its own, and a
/// chain of them. Prints `ready` when all are there.
const LITTER: &str = r#"
    trap '' TERM
    sleep 600 &
    chain='if [ $1 = 0 ]; then echo ready; exec sleep 600; fi; setsid sh -c "$0" "$0" $(($1 - 1))'
    (setsid sh -c "$chain" "$chain" 5 &) | head -n 1
"#;
