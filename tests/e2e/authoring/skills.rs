//! `skills install`, and that what the skills show is true.

use std::path::Path;
use std::process::Command;

use piflow_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::project::{BINARY, Output, Project};

/// In the order in which they build on each other.
const SKILLS: [&str; 5] =
    ["piflow-init", "piflow-start", "piflow-inspect", "piflow-maintenance", "piflow-enhance"];

fn file(skill: &str) -> String {
    format!(".claude/skills/{skill}/SKILL.md")
}

/// Every command in a skill's fenced blocks, with the exit code that it is said to have.
fn commands(skill: &str) -> Vec<(String, i32)> {
    let mut commands = Vec::new();
    for (index, part) in skill.split("```").enumerate() {
        if index % 2 == 0 {
            assert!(!part.contains("`piflowctl "), "a command outside a block is not run: {part}");
            continue;
        }
        let block = part.strip_prefix("sh\n").expect("every block is shell").replace("\\\n", "");
        for line in block.lines() {
            let code = line.rsplit_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap());
            commands.push((line.into(), code));
        }
    }
    commands
}

#[test]
fn every_command_that_a_skill_shows_works() {
    let (project, model) = (Project::new(), ModelServer::start());
    model.configure_pi(&project.home);
    let digest = |text| [Reply::write("digest.md", text), Reply::text("Done.")];
    let better = "Write a digest about {{arg.topic}} in digest.md. End with your sources.\n";
    let lesson = json!({"node": "fix", "status": "ok", "summary": "Sources were never asked for."});
    model
        .on(
            "Improve one node",
            [Reply::write("nodes/write/prompt.md", better), Reply::submit(lesson)],
        )
        .on_each("End with your sources", digest("Sources: one"))
        .on_each("about rust", digest("Sources: one"))
        .on_each("about tides", digest("They rise."));
    project.piflowctl(&["skills", "install"]).exits(0);

    let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
    for skill in SKILLS {
        let commands = commands(&project.read(file(skill)));
        assert!(commands.len() >= 5, "{skill} shows {commands:?}");
        for (command, code) in commands {
            let mut shell = Command::new("sh");
            shell.args(["-c", &command]).current_dir(&project.root).env_clear();
            let output =
                Output::from(shell.env("HOME", &project.home).env("PATH", &path).output().unwrap());
            assert_eq!(
                output.code,
                Some(code),
                "{skill}: {command}\n{}{}",
                output.stdout,
                output.stderr
            );
        }
    }
    assert_eq!(project.read(".piflow/digest/runs/tuesday/digest.md"), "Sources: one");
}

#[test]
fn each_skill_has_the_front_matter_that_agents_look_for() {
    let project = Project::new();
    project.write("app/README.md", "").piflowctl(&["skills", "install", "app"]).exits(0);
    assert_eq!(project.root.join("app/.claude/skills").read_dir().unwrap().count(), SKILLS.len());
    for skill in SKILLS {
        let text = project.read(format!("app/{}", file(skill)));
        let rest = text.strip_prefix(&format!("---\nname: {skill}\ndescription: ")).unwrap();
        let (description, _) = rest.split_once("\n---\n").unwrap();
        let is_plain_yaml = !description.contains('\n') && !description.contains(": ");
        assert!(is_plain_yaml && description.len() <= 1024, "{description}");
    }
    project.piflowctl(&["skills", "install", "nowhere"]).exits(2).says("nowhere is not a folder");
}

#[test]
fn an_edited_skill_is_replaced_only_by_force() {
    let project = Project::new();
    project.piflowctl(&["skills", "install"]).exits(0).says("wrote .claude/skills/piflow-init");
    project.piflowctl(&["skills", "install"]).exits(0).says("is up to date");
    project.write(file("piflow-start"), "Mine.");
    project.piflowctl(&["skills", "install"]).exits(1).says("piflow-start").says("--force");
    assert_eq!(project.read(file("piflow-start")), "Mine.");
    project.piflowctl(&["skills", "install", "--force"]).exits(0);
    assert!(project.read(file("piflow-start")).contains("# Run a workflow"));
}
