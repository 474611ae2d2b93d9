//! `run --worktree`.

use serde_json::json;

use crate::project::{Project, RUN, TEMPLATE, sh};

const FLAG: &[&str] = &["--worktree"];

fn repository() -> Project {
    let project = Project::new();
    project.write("src/a.txt", "one\n").write(".gitignore", ".piflow\n*.log\n");
    project.shell(
        "git init -q -b main; git config user.name Test; git config user.email test@example.com
         git add -A; git commit -qm Start",
    );
    project
}

/// Its one node may write the whole workspace, and runs `script` there.
fn editing(project: &Project, script: &str) {
    let contract = json!({"owns": ["{{WORKSPACE}}/**"], "readScope": ["{{WORKSPACE}}"]});
    let op = sh(&format!("set -e; cd '{{{{WORKSPACE}}}}'; {script}"));
    project.node("edit", json!({"contract": contract, "op": [op]}));
}

#[test]
fn commits_and_loose_edits_reach_the_branch_and_the_checkout_stays() {
    let project = repository();
    editing(
        &project,
        "echo two >> src/a.txt; git commit -qam Two; echo n > new.txt; echo x > a.log",
    );
    project.write("src/a.txt", "mine\n");
    project
        .run(FLAG)
        .exits(0)
        .says("without your uncommitted changes")
        .says("Branch piflow/one: 2 files changed, 2 insertions(+)");
    assert_eq!(project.shell("git status --porcelain; cat src/a.txt"), " M src/a.txt\nmine\n");
    assert_eq!(
        project.shell("git log --format='%an: %s' piflow/one"),
        "Test: Keep the work on piflow/one\nTest: Two\nTest: Start\n"
    );
    project.shell("git checkout -q .; git merge -q piflow/one; git fsck --strict");
    assert_eq!(project.shell("cat src/a.txt new.txt; test ! -e a.log"), "one\ntwo\nn\n");
}

#[test]
fn other_branches_hooks_config_and_the_checkout_are_not_writable() {
    let project = repository();
    let root = project.root.display();
    let refused = [
        "git branch -f main HEAD".to_owned(),
        "git branch other".into(),
        "git tag v1".into(),
        "git config user.name Other".into(),
        "mkdir \"$(git rev-parse --git-common-dir)/hooks\"".into(),
        format!("touch '{root}/.git/hooks/pre-commit'"),
        format!("touch '{root}/src/b.txt'"),
    ];
    let tries = refused.map(|command| format!("if {command}; then exit 9; fi")).join("; ");
    editing(
        &project,
        &format!("git commit -q --allow-empty -m Mine; {tries}; git branch piflow/x"),
    );
    let before = project.shell("git rev-parse main; cat .git/config");
    project.run(FLAG).exits(0).says("Branch piflow/one: no changes");
    assert_eq!(project.shell("git rev-parse main; cat .git/config"), before);
    assert_eq!(project.shell("git for-each-ref --format='%(refname:short)'"), "main\npiflow/one\n");
}

#[test]
fn a_run_keeps_its_worktree_without_the_flag_and_publishes_a_failure_too() {
    let project = repository();
    editing(&project, "echo two >> src/a.txt; exit 1");
    project.run(FLAG).exits(1).says("Branch piflow/one: 1 file changed");
    editing(&project, "echo three >> src/a.txt");
    project.run(&[]).exits(0);
    assert_eq!(project.shell("git show piflow/one:src/a.txt"), "one\ntwo\nthree\n");
    let tip = project.shell("git rev-parse piflow/one");
    project.run(&[]).exits(0);
    assert_eq!(project.record("edit")["status"], "reused");
    assert_eq!(project.shell("git rev-parse piflow/one"), tip);
    project.piflowctl(&["node", RUN, "edit", "--rerun"]).exits(0).says("3 insertions");
    assert_eq!(project.read("src/a.txt"), "one\n");
}

#[test]
fn a_branch_of_the_users_is_never_moved() {
    let project = repository();
    editing(&project, "echo two >> src/a.txt");
    project.shell("git branch piflow/one");
    project.run(FLAG).exits(0).says("Branch piflow/one-2: 1 file changed");
    project.shell("git checkout -q piflow/one-2; git commit -q --allow-empty -m Mine");
    editing(&project, "echo three >> src/a.txt");
    project.run(FLAG).exits(0).says("it stays as it is").says("Branch piflow/one-2-");
    assert_eq!(project.shell("git log -1 --format=%s; git status --porcelain"), "Mine\n");
}

#[test]
fn a_deleted_worktree_comes_back_and_gc_leaves_the_branch() {
    let project = repository();
    editing(&project, "echo two >> src/a.txt");
    project.run(FLAG).exits(0);
    let worktrees = project.home.join(".piflow/worktrees");
    std::fs::remove_dir_all(&worktrees).unwrap();
    project.run(FLAG).exits(0).says("1 file changed, 1 insertion");
    project.piflowctl(&["gc", "--keep", "0", "--apply"]).exits(0);
    assert_eq!(worktrees.read_dir().unwrap().count(), 0);
    assert_eq!(project.shell("git fsck --strict; git show piflow/one:src/a.txt"), "one\ntwo\n");
}

#[test]
fn a_workspace_may_be_a_folder_of_the_repository() {
    let project = repository();
    editing(&project, "echo two >> a.txt; git commit -qm Two a.txt");
    project.run(&["--worktree", "--workspace", "src"]).exits(0);
    assert_eq!(project.shell("git show piflow/one:src/a.txt"), "one\ntwo\n");
}

#[test]
fn nothing_is_made_where_no_worktree_can_be() {
    let project = Project::new();
    editing(&project, "true");
    project.run(FLAG).exits(1).says("a repository with a commit");
    assert!(!project.root.join(RUN).exists());

    let project = repository();
    editing(&project, "true");
    project.piflowctl(&["run", TEMPLATE, "--worktree", "--dry-run"]).exits(0);
    project.run(&[]).exits(0);
    project.run(FLAG).exits(2).says("began without a worktree");
    assert_eq!(project.shell("git branch --list 'piflow/*'"), "");
}

#[test]
fn a_new_file_that_the_worktree_lacks_is_named() {
    let project = repository();
    editing(&project, "true");
    project.shell("git rm -q .gitignore; git commit -qm Bare");
    assert_eq!(project.run(FLAG).exits(0).stderr, "");
    project.write("src/new_test.txt", "");
    let output = project.piflowctl(&["run", TEMPLATE, "--worktree"]).exits(0);
    output.says("uncommitted changes: src/new_test.txt\n");
}
