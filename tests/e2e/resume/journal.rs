//! Journals that are torn, damaged, old or new.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::project::{Project, RUN};

fn finished() -> (Project, Vec<u8>) {
    let project = Project::new();
    project.task("a", &[], "echo 1 > a.txt").task("b", &["a"], "cp a.txt b.txt").run(&[]).exits(0);
    let journal = fs::read(project.root.join(RUN).join(".pi/journal")).unwrap();
    (project, journal)
}

fn resume_after_cuts(is_chosen: impl Fn(usize, &[u8]) -> bool) {
    let (project, journal) = finished();
    for length in (0..=journal.len()).filter(|&length| is_chosen(length, &journal)) {
        project.write(format!("{RUN}/.pi/journal"), &journal[..length]).run(&[]).exits(0);
        let whole = journal[..length]
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|line| line.ends_with(b"\n"));
        let committed =
            whole.filter(|line| String::from_utf8_lossy(line).contains(r#"{"ended":"#)).count();
        let expected = ["a:ok b:ok", "a:reused b:ok", "a:reused b:reused"][committed];
        assert_eq!(
            (project.statuses().as_str(), project.artifact("b.txt").as_str()),
            (expected, "1"),
            "cut at {length}"
        );
        piflow_engine::folder::RunFolder::at(project.root.join(RUN)).read().unwrap();
    }
}

#[test]
fn a_journal_cut_around_each_record_resumes() {
    resume_after_cuts(|length, journal| {
        length < 2 || journal[length - 2..].iter().take(3).any(|byte| *byte == b'\n')
    });
}

#[test]
#[ignore = "slow: one run for each byte of a journal"]
fn a_journal_cut_at_every_byte_resumes() {
    resume_after_cuts(|_, _| true);
}

#[test]
fn a_corrupt_record_in_the_middle_is_reported_and_left_alone() {
    let (project, journal) = finished();
    let damaged =
        String::from_utf8(journal).unwrap().replacen(r#""verdict":"ok""#, r#""verdict":"no""#, 1);
    project.write(format!("{RUN}/.pi/journal"), &damaged);
    project.run(&[]).exits(1).says("record 4 of").says("is corrupt");
    project.piflowctl(&["status", "one"]).exits(1).says("is corrupt");
    assert_eq!(project.read(format!("{RUN}/.pi/journal")), damaged);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (project, _) = finished();
    project.write(format!("{RUN}/.pi/journal"), "391aaf7e {\"format\":99}\n");
    project.run(&[]).exits(1).says("format 99").says("newer piflowctl");
}

/// The fixture was recorded by the release that introduced format 1, and is never regenerated.
#[test]
fn a_run_folder_of_format_1_opens_and_resumes() {
    let mut project = Project::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/.");
    let target = project.root.join(".piflow/demo");
    fs::create_dir_all(&target).unwrap();
    assert!(Command::new("cp").arg("-R").args([fixture, target]).status().unwrap().success());
    project
        .piflowctl(&["status", "one"])
        .exits(0)
        .says("demo one: awaiting-input; 240 tokens, cost $0.0020");
    project.piflowctl(&["logs", "one", "--node", "draft"]).exits(0).says("[draft] Drafted");
    project.piflowctl(&["node", "one", "draft", "--export", "first", "--attempt", "1"]).exits(0);
    assert_eq!(project.read("first/draft.txt"), "rough\n");

    project.piflowctl(&["reply", "one", "approve", "yes"]).exits(0);
    project.stub_agent("fail 'no agent has to run'").run(&[]).exits(0);
    assert_eq!(project.statuses(), "count:reused draft:reused approve:ok post:ok");
    assert_eq!(project.artifact("post.txt"), "3 fine");
}
