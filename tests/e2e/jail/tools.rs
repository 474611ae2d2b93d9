//! Everyday tools as `run` ops under a plain contract: the project is the op's `cwd`, and nothing
//! is writable.

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::project::{BINARY, Output, Project, TEMPLATE};

const NOBODY: u32 = 65534;
const TOOLCHAIN_VARIABLES: [&str; 4] = ["PATH", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"];
const LIST_FILES: &str = "find . -path ./.piflow -prune -o -type f -exec cksum {} + | sort";

/// Gives an ordinary user the tools that root has, which may be installed in root's home. They are
/// hard links where possible, so nothing may change their owner or mode. The repository stays
/// root's, which git takes for unsafe unless it is told otherwise.
const INSTALL_FOR_NOBODY: &str = r#"
    chmod 755 .. && chown -R 65534:65534 . ~ && chown -R 0:0 repo && cd
    place() { mkdir -p "${2%/*}"; cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$1" "$2"; }; }
    place "$1" ./piflowctl
    rust=$(rustc --print sysroot)
    place "$rust/bin" rust/bin && place "$rust/lib" rust/lib
    node=$(dirname "$(dirname "$(realpath "$(command -v node)")")")
    case $node in /usr | /usr/local) ;; *) place "$node" ./node ;; esac
    /usr/bin/python3 -m venv --without-pip venv
    python=$(sed -n '1s/^#!//p' "$(command -v pytest)")
    cp -r "$($python -c 'import pytest; print(pytest.__path__[0])')"/../. venv/lib/*/site-packages
    printf '#!%s\nimport pytest\nraise SystemExit(pytest.console_main())\n' ~/venv/bin/python > venv/bin/pytest
    chmod 755 venv/bin/pytest
"#;

#[test]
fn git_works_in_a_checkout_and_in_a_linked_worktree() {
    passes(&with_toolchains(git));
}

#[test]
fn cargo_test_works_with_downloaded_crates_and_no_lock_file() {
    // Building these tests has downloaded the crate.
    let project = with_toolchains(|project| cargo(project, "fastrand = \"2\""));
    passes(&project);
}

#[test]
fn cargo_builds_in_a_target_folder_that_is_scratch() {
    let project = with_toolchains(|project| cargo(project, ""));
    let op = json!({"run": {"cmd": "cargo", "args": ["build"], "cwd": "{{WORKSPACE}}/rust/app"}});
    let contract = json!({"scratch": ["{{WORKSPACE}}/rust/app/target/"]});
    project.node("cargo", json!({"contract": contract, "op": [op]}));
    project.run(&[]).exits(0);
    assert!(project.root.join("rust/app/target/debug/libapp.rlib").exists());
}

#[test]
#[ignore = "needs npm"]
fn npm_test_works() {
    passes(&with_toolchains(npm));
}

#[test]
#[ignore = "needs pytest"]
fn pytest_works() {
    passes(&with_toolchains(pytest));
}

#[test]
#[ignore = "needs npm, pytest and /usr/bin/python3"]
fn all_four_work_for_an_ordinary_user() {
    let project = with_toolchains(|project| {
        git(project);
        cargo(project, "");
        npm(project);
        pytest(project);
    });
    if !rustix::process::geteuid().is_root() {
        return passes(&project);
    }
    let install = project.program("sh").args(["-ec", INSTALL_FOR_NOBODY, "sh", BINARY]).output();
    Output::from(install.unwrap()).exits(0);
    let bins =
        ["rust", "node", "venv"].map(|tool| format!("{}/{tool}/bin:", project.home.display()));
    let mut run = Command::new(project.home.join("piflowctl"));
    run.args(["run", TEMPLATE, "--keep-going"]).current_dir(&project.root).uid(NOBODY).gid(NOBODY);
    run.env_clear().env("HOME", &project.home).env("TMPDIR", &project.home);
    run.env("PATH", bins.concat() + "/usr/local/bin:/usr/bin:/bin");
    Output::from(run.output().unwrap()).exits(0);
}

fn git(project: &Project) {
    project.write("repo/file", "one\n");
    let commit = "git -c user.name=test -c user.email=test@localhost commit -qm First";
    project.shell(&format!(
        "cd repo; git init -q; git add .; {commit}; git worktree add -q ../linked"
    ));
    let script = r#"echo "$(git log --format=%s)$(git status --porcelain)$(git show HEAD:file)""#;
    tool(project, "git", "repo", &["sh", "-c", script], "Firstone");
    tool(project, "worktree", "linked", &["sh", "-c", script], "Firstone");
}

fn cargo(project: &Project, dependencies: &str) {
    let manifest = "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
    project.write("rust/Cargo.toml", manifest.replace("app", "above")).write("rust/src/lib.rs", "");
    project.write("rust/.cargo/config.toml", "[net]\noffline = true\n");
    project.write("rust/app/Cargo.toml", format!("{manifest}[dependencies]\n{dependencies}\n"));
    project.write("rust/app/src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n");
    tool(project, "cargo", "rust/app", &["cargo", "test"], "test adds ... ok");
}

fn npm(project: &Project) {
    project.write("js/package.json", "{}");
    project.write("js/app/package.json", json!({"scripts": {"test": "node --test"}}).to_string());
    let test = "require('node:test')('counts cores', () => require('assert')(require('os').cpus().length))";
    project.write("js/app/app.test.js", test);
    tool(project, "npm", "js/app", &["npm", "test"], "pass 1");
}

fn pytest(project: &Project) {
    project.write("py/pyproject.toml", "[project]\nname = \"above\"\n");
    project
        .write("py/app/test_app.py", "def test_writes(tmp_path):\n    (tmp_path / 'a').touch()\n");
    tool(project, "pytest", "py/app", &["pytest", "-W", "error"], "1 passed");
}

/// A node that runs the command as it is, and again to see that it has printed `expected`.
fn tool(project: &Project, id: &str, folder: &str, command: &[&str], expected: &str) {
    let cwd = format!("{{{{WORKSPACE}}}}/{folder}");
    let check = [&["-c", r#""$@" | grep -F "$0""#, expected], command].concat();
    let ops = json!([
        {"run": {"cmd": command[0], "args": command[1..], "cwd": cwd}},
        {"run": {"cmd": "sh", "args": check, "cwd": cwd}},
    ]);
    project.node(id, json!({"contract": {"readScope": []}, "op": ops}));
}

fn with_toolchains(fill: impl FnOnce(&Project)) -> Project {
    let mut project = Project::new();
    let set = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
    project.env = TOOLCHAIN_VARIABLES.into_iter().filter_map(set).collect();
    fill(&project);
    project
}

/// The run passes, and leaves the workspace as it was.
#[track_caller]
fn passes(project: &Project) {
    let before = project.shell(LIST_FILES);
    project.run(&["--keep-going"]).exits(0);
    assert_eq!(project.shell(LIST_FILES), before);
}
