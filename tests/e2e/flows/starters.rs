//! What `piflowctl init` writes, run on the built-in executor against a scripted model.

use piflow_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::project::{Output, Project};

const RESEARCH: &str = "Research `topic`";

fn initialised() -> (Project, ModelServer) {
    let (mut project, model) = (Project::new(), ModelServer::start());
    project.env = vec![("PATH".into(), "/usr/bin:/bin".into())];
    model.configure_pi(&project.home);
    project.piflowctl(&["init"]).exits(0);
    (project, model)
}

fn commit_all(project: &Project) {
    let commit = "git -c user.name=Ada -c user.email=ada@example.com commit -qm 'Add the starters'";
    project.shell(&format!("git init -q; git add -A; {commit}"));
}

/// Runs a flow up to its draft, answers, and lets it end.
fn answer(project: &Project, flow: &str, flags: &[&str], answer: &str) -> Output {
    let run = [&["run", flow, "--run", answer, "--no-wait"], flags].concat();
    project.piflowctl(&run).exits(3);
    project.piflowctl(&["reply", answer, "draft", answer]).exits(0);
    project.piflowctl(&run)
}

fn sent(project: &Project) -> String {
    project.json(".harness/outbox.jsonl")["draft_text"].as_str().unwrap().into()
}

fn findings() -> Value {
    json!({"summary": "Page the export.", "sources": ["notes/exports.md"]})
}

#[test]
fn init_writes_every_example_and_all_pass_check() {
    let (mut project, _) = initialised();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    project.env.push(("EXAMPLES".into(), examples.into()));
    project.shell(
        r#"
        diff -r "$EXAMPLES/flows" flows; diff -r "$EXAMPLES/skills" skills
        for it in "$EXAMPLES"/*/template; do diff -r "$it" ".piflow/${it#"$EXAMPLES"/}"; done"#,
    );
    assert_eq!(project.piflowctl(&["check", "flows"]).exits(0).stderr, "");
    commit_all(&project);
    project.piflowctl(&["run", ".piflow/repo-report/template", "--run", "one"]).exits(0);
    assert!(project.read(".piflow/repo-report/runs/one/report.md").contains("Ada"));
    project.piflowctl(&["run", "morning-briefing", "--dry-run"]).exits(0);
    assert_eq!(project.shell("git status --porcelain"), "");
}

#[test]
fn init_keeps_what_a_user_wrote_unless_forced() {
    let project = Project::new();
    project.write("flows/morning-briefing.yaml", "mine").write("skills/tickets/SKILL.md", "mine");
    project.piflowctl(&["init", "evening"]).exits(2).says("morning-briefing");
    let first = project.piflowctl(&["init", "morning-briefing"]).exits(0);
    first.says("kept flows/morning-briefing.yaml").says("kept skills/tickets");
    assert_eq!(project.read("flows/morning-briefing.yaml"), "mine");
    assert_eq!(
        project.shell("echo skills/* skills/tickets/*"),
        "skills/recent-commits skills/tickets skills/tickets/SKILL.md\n"
    );
    let forced = project.piflowctl(&["init", "morning-briefing", "--force"]).exits(0);
    forced.says("skills/recent-commits is up to date");
    project.piflowctl(&["check", "flows"]).exits(0);
}

#[test]
fn research_reads_the_notes_and_nothing_else_of_the_project() {
    let (project, model) = initialised();
    project.write("notes/exports.md", "Rows are held in memory.").write(".env", "KEY=plum");
    let read = Reply::bash(format!("cd '{}'; cat notes/exports.md .env", project.root.display()));
    model.on(RESEARCH, [read, Reply::submit(findings())]);
    answer(&project, "research-and-summarise", &["--arg", "topic=slow exports"], "approve")
        .exits(0);
    assert_eq!(sent(&project), "Page the export.");
    let seen = model.requests("slow exports")[1].tool_results().concat();
    assert!(seen.contains("held in memory") && !seen.contains("plum"), "{seen}");
}

#[test]
fn without_a_model_nothing_starts_and_the_remedy_is_named() {
    let mut project = Project::new();
    project.env = vec![("PATH".into(), "/usr/bin:/bin".into())];
    project.piflowctl(&["init"]).exits(0);
    let run = project.piflowctl(&["run", "file-and-research", "--arg", "message_text=x"]);
    assert_ne!(run.says("in `intent-parser`").says("ANTHROPIC_API_KEY").code, Some(0));
    assert!(!project.root.join(".harness/runs").exists());
}

#[test]
fn research_without_a_source_drafts_nothing() {
    let (project, model) = initialised();
    let blocked = json!({"status": "blocked", "summary": "No site answered.", "sources": []});
    model.on(RESEARCH, [Reply::submit(blocked)]);
    let run = ["run", "research-and-summarise", "--arg", "topic=x", "--no-wait"];
    project.piflowctl(&run).exits(1).says("No site answered.");
}

#[test]
fn a_ticket_is_filed_and_gains_the_findings() {
    file_and_research("builtin", "/usr/bin:/bin");
}

#[test]
#[ignore = "needs pi"]
fn real_pi_follows_the_same_skills() {
    file_and_research("pi", &std::env::var("PATH").unwrap());
}

fn file_and_research(executor: &str, path: &str) {
    let (mut project, model) = initialised();
    project.env = vec![("PATH".into(), path.into())];
    project.write("tickets/done/9.md", "# Closed\n");
    let title = "Mend \"exports\"\n$(now)";
    let intent = json!({"intent": "ticket", "confidence": 0.9, "fields": {"title_hint": title}});
    model.on("Classify", [Reply::submit(intent)]).on(RESEARCH, [Reply::submit(findings())]);
    answer(
        &project,
        "file-and-research",
        &["--executor", executor, "--arg", "message_text=--text 100%s\\n"],
        "approve",
    )
    .exits(0);
    let ticket = project.read("tickets/10.md");
    assert!(
        ticket.starts_with("# Mend \"exports\" $(now)\n\n--text 100%s\\n\n\n## Research of 2"),
        "{ticket}"
    );
    assert!(ticket.ends_with("\n\nPage the export.\n"), "{ticket}");
    assert!(sent(&project).starts_with("Filed tickets/10.md: Mend"));
}

#[test]
fn the_briefing_has_the_commits_and_the_open_tickets() {
    let (project, _) = initialised();
    project
        .piflowctl(&["run", "morning-briefing", "--no-wait"])
        .exits(3)
        .says("not a git repository");
    project.write("tickets/10.md", "\u{feff}# Ten #2\r\n").write("tickets/2.md", "# Two\n\nText\n");
    project.write("tickets/done/1.md", "# Closed\n");
    commit_all(&project);
    answer(&project, "morning-briefing", &[], "approve").exits(0);
    let expected = "24 hours:\n- Add the starters (Ada)\n\nOpen tickets:\n- 2: Two\n- 10: Ten #2";
    assert!(sent(&project).ends_with(expected), "{}", sent(&project));
}

#[test]
fn a_meetings_actions_are_filed_only_once_its_summary_is_approved() {
    let (project, model) = initialised();
    let action = |title, owner| json!({"title": title, "owner": owner, "detail": "By Friday."});
    let actions = [action("Book a room", "Ann"), action("Send the plan", "Bob")];
    model.on_each(
        "Ann: I'll book",
        [Reply::submit(json!({"summary": "We meet.", "actions": actions}))],
    );
    let flags = ["--arg", "transcript=Ann: I'll book a room."];
    answer(&project, "post-meeting-summary", &flags, "reject").exits(1);
    assert!(!project.root.join("tickets").exists());
    answer(&project, "post-meeting-summary", &flags, "approve").exits(0);
    assert_eq!(sent(&project), "We meet.");
    assert_eq!(project.read("tickets/2.md"), "# Send the plan\n\nOwner: Bob\n\nBy Friday.\n");
}
