//! The templates in `examples/`, run on scratch repositories.

use std::path::{Path, PathBuf};

use piflow_testkit::{API_KEY, ModelServer, Reply, install_stub_pi};
use serde_json::json;

use crate::project::{Project, RUN, TEMPLATE};

fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")
}

/// A repository without commits, with a copy of the example as its template.
pub fn repository(example: &str) -> Project {
    let project = Project::new();
    project
        .write(project.home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n");
    project.shell(&format!(
            "git init -q; echo .piflow > .git/info/exclude; mkdir -p .piflow/demo; cp -R '{}' {TEMPLATE}",
 examples().join(example).join("template").display()
        ),
    );
    project
}

pub fn commit(project: &Project, author: &str, date: &str) {
    project.shell(&format!(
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
fn every_starter_passes_its_cases() {
    let project = Project::new();
    project.piflowctl(&["init"]).exits(0);
    project.piflowctl(&["test"]).exits(0).says("ok   flows/").says("ok   .piflow/");
}

#[test]
fn repo_report_describes_a_repository_with_odd_names() {
    let project = repository("repo-report");
    project.write("src/main.rs", "// TODO: one\n// FIXME\nTODOS\n").write("gone.txt", "x");
    project.write("a|b <i>.MD", "12345").write("new\nline.md", "1").write("-é: 1.md", "TODO");
    commit(&project, "First *Author*", "2020-01-15");
    project.write("src/main.rs", "// TODO: one\n// FIXME\n");
    project.shell("rm gone.txt");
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
    project.shell("git tag v1");
    commit(project.write("new", ""), "A", "2020-01-02");
    project.run(&[]).exits(0);
    let commits = project.read(format!("{RUN}/commits.txt"));
    assert!(commits.contains("A\tnew") && !commits.contains("A\told"), "{commits}");
    assert!(project.read(format!("{RUN}/notes.md")).starts_with("true "));
}

/// The built-in executor, with a key and a scripted model.
pub fn with_key(project: &mut Project) -> ModelServer {
    let server = ModelServer::start();
    project.env = vec![
        ("PATH".into(), "/usr/bin:/bin".into()),
        ("ANTHROPIC_API_KEY".into(), API_KEY.into()),
        ("ANTHROPIC_BASE_URL".into(), server.origin()),
    ];
    server
}

#[test]
fn release_notes_need_only_a_key() {
    let mut project = repository("release-notes");
    commit(&project, "A", "2020-01-01");
    let server = with_key(&mut project);
    let writing = |path, text| [Reply::write(path, text), Reply::text("Done.")];
    server.on("Write release notes", writing("notes.md", "Nothing new (1a2b3c4)"));
    server.on("The notes fail if", writing("verdict.json", r#"{"verdict": "pass"}"#));
    project.run(&[]).exits(0).says("builtin").says(&format!("Result: {RUN}/notes.md\n"));
    assert_eq!(project.read(format!("{RUN}/notes.md")), "Nothing new (1a2b3c4)");
}

#[test]
fn release_notes_are_replayed_without_a_key() {
    let project = repository("release-notes");
    commit(&project, "A", "2020-01-01");
    let recording = examples().join("release-notes/tests/recorded.json");
    project.run(&["--replay", recording.to_str().unwrap()]).exits(0).says("/notes.md\n");
    assert_eq!(project.record("fact-check")["status"], "blocked");
    assert!(project.read(format!("{RUN}/notes.md")).contains("## Fixed"));
}

#[test]
fn fix_tests_leaves_a_branch_that_merges() {
    let mut project = repository("fix-tests");
    let leap = |rule: &str| format!("int is_leap(int year) {{ return {rule}; }}\n");
    let test = "#include <assert.h>\n#include \"../src/leap.c\"\n\
                int main(void) { assert(!is_leap(1900)); assert(is_leap(2000)); }\n";
    project.write("src/leap.c", leap("year % 4 == 0")).write("tests/leap.c", test);
    commit(&project, "A", "2020-01-01");
    let command = r#"cc tests/leap.c -o "${TMPDIR:-$HOME}/leap" && "${TMPDIR:-$HOME}/leap""#;
    project.shell(&format!("! ({command})"));

    let server = with_key(&mut project);
    let mut fixes = vec![
        ("year % (year % 100 ? 4 : 400) == 0", "Keep every fourth century"),
        ("year % 4 == 0 && year % 100", "Skip centuries"),
    ];
    server.answer("Make the tests pass in ", move |request| {
        if request.turn() > 0 {
            return Some(Reply::text("Done."));
        }
        let (prompt, (rule, subject)) = (request.prompt(), fixes.pop()?);
        let workspace = prompt.split_once("tests pass in ")?.1.split_once(". They run")?.0;
        Some(Reply::bash(format!(
            "echo '{subject}' > notes.md; cd '{workspace}'
             printf %s '{}' > src/leap.c; git commit -qam '{subject}'",
            leap(rule)
        )))
    });
    let flags = ["--worktree", "--arg", &format!("test={command}")];
    project.run(&flags).exits(0).says("Branch piflow/one: 1 file changed");
    assert_eq!(project.record("verify")["status"], "blocked");
    assert!(!server.requests("is_leap(2000)").is_empty());
    assert_eq!(project.read("src/leap.c"), leap("year % 4 == 0"));
    let subjects = project.shell("git log --format=%s ..piflow/one");
    assert_eq!(subjects, "Keep every fourth century\nSkip centuries\n");
    project.shell(&format!("git merge -q piflow/one; {command}"));
}

pub const SHIP_CHANGE_AGENT: &str = r#"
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

#[test]
fn ship_change_touches_the_repository_only_after_tests_judge_and_person() {
    let project = with_agent(repository("ship-change"), SHIP_CHANGE_AGENT);
    commit(project.write("src/answer", "0\n").write("README", "r"), "A", "2020-01-01");
    project.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    let flags = ["--no-wait", "--arg", "task=Answer 42", "--arg", "test=sh tests/t.sh"];
    project.run(&flags).exits(3).says("Apply it");
    assert_eq!(project.read("src/answer"), "0\n");
    project.piflowctl(&["reply", RUN, "approve", "yes"]).exits(0);
    project.run(&flags).exits(0).says(&format!("Result: {RUN}/verify/change.patch\n"));
    assert_eq!(project.read("src/answer"), "42\n");
    project.shell("sh tests/t.sh");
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
    project.shell("test -z \"$(git status --porcelain)\"");
}
