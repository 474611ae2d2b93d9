//! The templates in `examples/`, run on scratch repositories.

use std::path::{Path, PathBuf};
use std::process::Command;

use piflow_testkit::{ModelServer, Reply, install_stub_pi};
use serde_json::json;

use crate::project::{Output, Project, RUN, TEMPLATE};

fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")
}

fn shell(project: &Project, script: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(&project.root).env_clear();
    command
        .envs(project.env.iter().cloned())
        .env("HOME", &project.home)
        .env("EXAMPLES", examples());
    Output::from(command.output().unwrap()).exits(0);
}

/// A repository without commits, with a copy of the example as its template.
fn repository(example: &str) -> Project {
    let project = Project::new();
    project
        .write(project.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    shell(
        &project,
        &format!(
            "git init -q; echo .piflow > .git/info/exclude; mkdir -p .piflow/demo; cp -R \"$EXAMPLES/{example}/template\" {TEMPLATE}"
        ),
    );
    project
}

fn commit(project: &Project, author: &str, date: &str) {
    shell(
        project,
        &format!(
            "git add -A; git commit -q --allow-empty -m Work --author '{author} <a@example.com>' --date {date}T12:00:00Z"
        ),
    );
}

fn with_agent(mut project: Project, script: &str) -> Project {
    project.env = vec![("PATH".into(), install_stub_pi(&project.home.join("bin"), script))];
    project
}

#[test]
fn every_example_passes_check_without_findings() {
    let folders = examples().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let templates: Vec<_> =
        folders.map(|it| it.join("template")).filter(|it| it.is_dir()).collect();
    assert!(!templates.is_empty());
    for template in templates {
        assert!(template.join("workflow.json").exists(), "{}", template.display());
        assert_eq!(
            Project::new().piflowctl(&["check", template.to_str().unwrap()]).exits(0).stderr,
            ""
        );
    }
}

#[test]
fn repo_report_describes_a_repository_with_odd_names() {
    let project = repository("repo-report");
    project.write("src/main.rs", "// TODO: one\n// FIXME\nTODOS\n").write("gone.txt", "x");
    project.write("a|b <i>.MD", "12345").write("new\nline.md", "1").write("-é: 1.md", "TODO");
    commit(&project, "First *Author*", "2020-01-15");
    project.write("src/main.rs", "// TODO: one\n// FIXME\n");
    shell(&project, "rm gone.txt");
    commit(&project, "Second", "2020-03-01");
    commit(&project, "Second", "2020-03-02");
    project.run(&[]).exits(0);
    let report = project.read(format!("{RUN}/report.md"));
    let head =
        project.json(format!("{RUN}/.pi/state.json"))["commit"].as_str().unwrap()[..12].to_owned();
    insta::assert_snapshot!(report.replace(&head, "COMMIT"));
}

#[test]
fn repo_report_needs_only_one_empty_commit() {
    let project = repository("repo-report");
    project.run(&[]).exits(1).says("a git repository with a commit");
    commit(&project, "Only", "2020-01-15");
    project.run(&[]).exits(0);
    assert!(project.read(format!("{RUN}/report.md")).contains("0 files, and 1 commit by 1 author"));
}

#[test]
fn release_notes_are_sent_back_until_they_are_true() {
    let agent = r#"
        if prompt_has 'Write release notes'; then
            if prompt_has overstated; then word=true; else word=false; fi
            echo "$word $(sed -n 's/^commit //p' commits.txt)" > notes.md
        elif grep -q true notes.md; then echo '{"verdict": "pass"}' > verdict.json
        else echo '{"verdict": "fail", "problems": ["overstated"]}' > verdict.json
        fi
        say Done"#;
    let project = with_agent(repository("release-notes"), agent);
    commit(project.write("old", ""), "A", "2020-01-01");
    shell(&project, "git tag v1");
    commit(project.write("new", ""), "A", "2020-01-02");
    project.run(&[]).exits(0);
    let commits = project.read(format!("{RUN}/commits.txt"));
    assert!(commits.contains("A\tnew") && !commits.contains("A\told"), "{commits}");
    assert!(project.read(format!("{RUN}/notes.md")).starts_with("true "));
}

#[test]
fn ship_change_touches_the_repository_only_after_tests_judge_and_person() {
    let agent = r#"
        if prompt_has 'Plan this change'; then printf '## Interface\n## Code\n## Tests\n' > plan.md
        elif prompt_has 'only `tree/src/`'; then
            if prompt_has 'wanted 42, got 41'; then n=42; else n=41; fi
            echo $n > tree/src/answer; echo Done > code/notes.md
        elif prompt_has 'only `tree/tests/`'; then
            echo 'grep -q 42 src/answer || { echo "wanted 42, got $(cat src/answer)"; exit 1; }' > tree/tests/t.sh
            echo Done > tests/notes.md
        else
            grep -q '^+42' verify/change.patch && echo '{"verdict": "pass"}' > _judge/verify/verdict.json
        fi
        returns '{"verdict": "pass"}'"#;
    let project = with_agent(repository("ship-change"), agent);
    commit(project.write("src/answer", "0\n").write("README", "r"), "A", "2020-01-01");
    project.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    let flags = ["--no-wait", "--arg", "task=Answer 42", "--arg", "test=sh tests/t.sh"];
    project.run(&flags).exits(3).says("Apply it");
    assert_eq!(project.read("src/answer"), "0\n");
    project.piflowctl(&["reply", RUN, "approve", "yes"]).exits(0);
    project.run(&flags).exits(0);
    assert_eq!(project.read("src/answer"), "42\n");
    shell(&project, "sh tests/t.sh");
    project.run(&flags).exits(0);
    assert_eq!(project.record("apply")["status"], "reused");
}

#[test]
#[ignore = "needs pi and npm"]
fn ship_change_goes_round_again_for_the_judge_with_real_pi_and_npm() {
    let mut project = repository("ship-change");
    project.env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
    project.write("package.json", r#"{"scripts": {"test": "node tests/answer.js"}}"#);
    commit(project.write("src/answer.js", "exports.n = 0;\n"), "A", "2020-01-01");
    let server = ModelServer::start();
    server.configure_pi(&project.home);
    let turn = |files: &[(&str, &str)], last: Reply| -> Vec<Reply> {
        files.iter().map(|(path, content)| Reply::write(*path, *content)).chain([last]).collect()
    };
    let done = || Reply::text("Done.");
    let test = "require('assert').equal(require('../src/answer').n, 42);\n";
    server
        .on("Plan this change", turn(&[("plan.md", "## Interface\n## Code\n## Tests\n")], done()));
    server.on(
        "You may edit only `tree/tests/`",
        turn(&[("tree/tests/answer.js", test), ("tests/notes.md", "One")], done()),
    );
    for code in ["exports.n = 6 * 7;\n", "exports.n = 42;\n"] {
        let files =
            [("tree/tests/answer.js", ""), ("tree/src/answer.js", code), ("code/notes.md", code)];
        server.on("You may edit only `tree/src/`", turn(&files, done()));
    }
    for verdict in
        [json!({"verdict": "fail", "critique": "Too clever"}), json!({"verdict": "pass"})]
    {
        let file = ("_judge/verify/verdict.json", &*verdict.to_string());
        server.on("The patch does all of this", turn(&[file], Reply::returning(verdict.clone())));
    }
    project.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    let flags = ["--no-wait", "--arg", "task=Answer 42", "--arg", "test=npm test"];
    project.run(&flags).exits(3);
    assert!(!server.requests("Too clever").is_empty());
    let patch = project.read(format!("{RUN}/verify/change.patch"));
    assert!(patch.contains("+exports.n = 42;") && patch.contains(test), "{patch}");

    project.piflowctl(&["reply", RUN, "approve", "no"]).exits(0);
    project.run(&flags).exits(1);
    assert_eq!(project.read("src/answer.js"), "exports.n = 0;\n");
    shell(&project, "test -z \"$(git status --porcelain)\"");
}
