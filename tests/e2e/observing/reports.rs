//! `telemetry`, `watch`, `logs` and `status --every`.

use std::fs::File;
use std::process::Child;

use piflow_testkit::template::reroute_to;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::project::{Output, Project, RUN, TEMPLATE, sh, wait_until};
use crate::steering::WAIT;

/// A command that follows a run, with both its streams in one file.
struct Follower<'p> {
    project: &'p Project,
    name: &'static str,
    child: Child,
}

impl<'p> Follower<'p> {
    fn start(project: &'p Project, args: &[&'static str]) -> Self {
        let file = File::create(project.home.join(args[0])).unwrap();
        let mut command = project.command(args);
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { project, name: args[0], child }
    }

    fn printed(&self) -> String {
        self.project.read(self.project.home.join(self.name))
    }

    fn wait_for(&self, text: &str) {
        wait_until(text, || self.printed().contains(text));
    }

    fn finish(mut self) -> (Option<i32>, String) {
        wait_until("the follower ends", || self.child.try_wait().unwrap().is_some());
        (self.child.wait().unwrap().code(), self.printed())
    }
}

pub fn digest(project: &Project, run: &str) -> Value {
    serde_json::from_str(&project.piflowctl(&["telemetry", run, "--json"]).exits(0).stdout).unwrap()
}

fn anomalies(digest: &Value) -> Vec<String> {
    let name = |it: &Value| format!("{} {}", it["kind"], it["nodeId"]).replace('"', "");
    digest["anomalies"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn telemetry_counts_every_attempt_and_ranks_anomalies() {
    let mut project = Project::new();
    project.stub_agent(
        r#"if prompt_has 'Task a'; then
            fail '503 overloaded'; fail '503 overloaded'
            for i in 1 2 3; do tool read '{"path":"x"}'; done
            tool write '{"path":"a.txt"}'; echo a > a.txt; say Done
        else respond '{"type":"text","text":"I wou"}' length; fi"#,
    );
    project.agent_task("a", &[], json!({})).agent_task("b", &["a"], json!({"retries": 1}));
    project.task("c", &["b"], "echo > c.txt");
    project.run(&[]).exits(1);

    let digest = digest(&project, RUN);
    assert_eq!(anomalies(&digest), ["failed b", "truncated b", "tool-loop a", "retries a"]);
    let (a, b) = (&digest["nodes"][0], &digest["nodes"][1]);
    assert_eq!(a["topTools"], json!({"read": 3, "write": 1}));
    assert_eq!((&a["repeatedTool"], &a["contextPeak"]), (&json!("read"), &json!(120)));
    assert_eq!((&b["attempts"], &b["modelCalls"]), (&json!(2), &json!(2)));
    assert_eq!(
        digest["totals"]["cost"],
        project.json(format!("{RUN}/.pi/run.json"))["usage"]["cost"]
    );
    assert_eq!(digest["totals"]["toolCalls"], 4);
    assert_eq!(digest["rootCauses"][0]["chain"], json!(["b"]));

    project.piflowctl(&["telemetry", RUN]).exits(0).says("Root causes").says("--node b");
    project.piflowctl(&["telemetry", RUN, "a"]).exits(0).says("tools: read 3, write 1");
    project.piflowctl(&["telemetry", RUN, "z"]).exits(1).says("no node `z`");
    let summary = project.piflowctl(&["logs", RUN, "--summary"]).exits(0);
    summary.says("[a]   tool-loop: `read` was called 3 times").says("[a]   last reply: Done");
}

#[test]
fn a_cost_that_nobody_named_is_unknown() {
    let mut project = Project::new();
    project.stub_agent("COST=0; echo > a.txt; say Done").agent_task("a", &[], json!({}));
    project.run(&[]).exits(0);
    let totals = &digest(&project, RUN)["totals"];
    assert_eq!((&totals["cost"], &totals["tokens"]), (&Value::Null, &json!(120)));
}

#[test]
fn the_root_cause_of_a_spent_loop_is_its_first_round() {
    let project = Project::new();
    let reroute = reroute_to("make", 2);
    project.task("make", &[], "echo > make.txt");
    project.task_with(
        "test",
        &["make"],
        "echo > test.txt; echo red >&2; exit 1",
        json!({"op": [reroute]}),
    );
    project.run(&[]).exits(1);
    let cause = &digest(&project, RUN)["rootCauses"][0];
    assert_eq!((&cause["earliestUpstream"], &cause["failed"]), (&json!("test"), &json!("test-r2")));
    assert!(cause["reason"].as_str().unwrap().contains("red"), "{cause}");
}

#[test]
fn the_critical_path_and_slow_nodes_follow_the_times() {
    let project = Project::new();
    project.task("first", &[], "echo > first.txt");
    project.task("left", &["first"], "sleep {{arg.nap}}; echo > left.txt");
    project.task("right", &["first"], "echo > right.txt");
    project.task("last", &["left", "right"], "echo > last.txt");
    project.piflowctl(&["run", TEMPLATE, "--run", "earlier", "--arg", "nap=0"]).exits(0);
    project.run(&["--arg", "nap=2"]).exits(0);

    let (earlier, digest) = (digest(&project, "earlier"), digest(&project, RUN));
    assert_eq!(earlier["nodes"][1]["expectedMs"], Value::Null);
    assert_eq!(digest["nodes"][1]["expectedMs"], earlier["nodes"][1]["durationMs"]);
    assert_eq!(digest["criticalPath"]["nodes"], json!(["first", "left", "last"]));
    assert!(anomalies(&digest).contains(&"slow left".into()), "{digest:#}");
}

#[test]
fn followers_see_a_run_as_it_goes_and_end_with_it() {
    let mut project = Project::new();
    project.stub_agent(&format!("say early; {WAIT}; echo > a.txt; say late"));
    project.agent_task("a", &[], json!({})).task("b", &["a"], "printf unended; echo > b.txt");
    let driver = project.start_run(&[]);
    project.wait_for("a", "running");
    let logs = Follower::start(&project, &["logs", RUN, "-f", "--poll", "20"]);
    let status = Follower::start(&project, &["status", RUN, "--every", "0.05"]);
    let telemetry = Follower::start(&project, &["telemetry", RUN, "-w", "--json"]);
    let watch = Follower::start(&project, &["watch", RUN, "--dead-stall", "0.1"]);
    logs.wait_for("[a] early");
    status.wait_for("demo one: running");
    telemetry.wait_for(r#""done":false"#);
    watch.wait_for("stalled");
    project.release();
    driver.finish().exits(0);

    let (code, printed) = logs.finish();
    let lines: Vec<_> = printed.lines().filter(|line| !line.contains('$')).collect();
    assert_eq!(
        lines,
        ["[a] early", "[a] late", "[a] attempt 1: ok", "[b] unended", "[b] attempt 1: ok"]
    );
    assert_eq!(code, Some(0));
    assert!(status.finish().1.contains("demo one: completed"));
    let last: Value = serde_json::from_str(telemetry.finish().1.lines().last().unwrap()).unwrap();
    assert_eq!(last["ok"], true);
    let (code, printed) = watch.finish();
    assert!(code == Some(0) && printed.contains("demo one: completed after"), "{printed}");
}

#[test]
fn a_follower_ends_when_its_reader_has_left() {
    let project = Project::new();
    project.task("a", &[], &format!("echo early; {WAIT}; echo > a.txt"));
    let driver = project.start_run(&[]);
    wait_until("it prints", || project.piflowctl(&["logs", RUN]).stdout.contains("[a] early"));
    for args in [&["logs", RUN, "-f"][..], &["status", RUN, "--every", "0.05"]] {
        let (_, unread) = std::io::pipe().unwrap();
        let mut child = project.command(args).stdout(unread).spawn().unwrap();
        wait_until("the follower ends", || child.try_wait().unwrap().is_some());
        assert!(child.wait().unwrap().success());
    }
    project.release();
    driver.finish().exits(0);
}

#[test]
fn output_that_was_lost_fails_a_report_and_not_a_run() {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt");
    let onto_full_disk = |args: &[&str]| -> Output {
        project.command(args).stdout(File::create("/dev/full").unwrap()).output().unwrap().into()
    };
    onto_full_disk(&["run", TEMPLATE]).exits(0);
    onto_full_disk(&["status", "--json"]).exits(1).says("cannot write to stdout: No space");
}

#[test]
fn watch_reports_a_failure_while_other_nodes_still_run() {
    let project = Project::new();
    project.task("slow", &[], WAIT).task("bad", &[], "echo > bad.txt; echo broken >&2; exit 1");
    let _driver = project.start_run(&["--keep-going"]);
    project.wait_for("slow", "running");
    let output = project.piflowctl(&["watch", RUN]).exits(1).says("failed at `bad`").says("broken");
    assert_eq!(output.stdout.lines().count(), 1);
    project.piflowctl(&["watch", "nowhere"]).exits(1).says("there is no run");
}

#[test]
fn watch_exits_as_a_parked_or_interrupted_run_did() {
    for signal in [Signal::KILL, Signal::INT] {
        let project = Project::new();
        project.node("ask", json!({"checkpoint": {"kind": "confirm", "prompt": "Go?"}}));
        project.task("slow", &["ask"], WAIT);
        project.run(&["--no-wait"]).exits(3);
        project.piflowctl(&["watch", RUN]).exits(3).says("awaiting-input");
        project.piflowctl(&["reply", RUN, "ask", "yes"]).exits(0);
        let driver = project.start_run(&[]);
        wait_until("it runs", || {
            let digest = digest(&project, RUN);
            digest["status"] == "running" && digest["nodes"][1]["outcome"] == "running"
        });
        let watch = Follower::start(&project, &["watch", RUN]);
        driver.signal(signal);
        driver.finish();
        let (code, printed) = watch.finish();
        assert!(code == Some(130) && printed.contains("interrupted"), "{printed}");
    }
}

#[test]
fn logs_show_each_attempt_with_its_gate_and_keep_text_harmless() {
    let mut project = Project::new();
    project.stub_agent("echo > a.txt; say 'odd \u{9b}\u{202e} text'");
    let gate = sh(r"printf 'gate says \033[31mno\n'; exit 1");
    project.agent_task("a", &[], json!({"retries": 1, "op": [gate]}));
    project.run(&[]).exits(1);

    let logs = |flags: &[&str]| project.piflowctl(&[&["logs", RUN, "--node", "a"], flags].concat());
    let all =
        logs(&["--all-attempts"]).exits(0).says("attempt 1: blocked").says("attempt 2: blocked");
    assert_eq!(all.stdout.matches(r"[a] gate says \u{1b}[31mno").count(), 2, "{}", all.stdout);
    assert!(!logs(&["--attempt", "1"]).says("attempt 1").stdout.contains("attempt 2"));
    logs(&["--attempt", "3"]).exits(1).says("no attempt 3");
    let raw = logs(&["--raw"]).exits(0).stdout;
    assert!(!raw.contains(['\u{9b}', '\u{202e}']));
    let events: Vec<Value> = raw.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(json!(events).to_string().contains("odd \u{9b}\u{202e} text"));
}

/// A project whose flow `main` has these steps. Their tool `skill.echo` returns its arguments,
/// fails if they hold `"fail"`, and with `"hang"` waits for the file `go`.
pub fn flow_project(steps: &[&str]) -> Project {
    let project = Project::new();
    let manifest = json!({
        "name": "echo", "input": "json", "access": {"read": ["signals"]},
        "exec": {"cmd": "sh", "argv": ["echo.sh"], "timeoutMs": 60_000},
    });
    let script = r#"read -r line
        case $line in
            *'"fail"'*) echo "out of paper" >&2; exit 1 ;;
            *'"hang"'*) until [ -e "$(dirname "$0")/../../signals/go" ]; do sleep 0.02; done ;;
        esac
        printf '%s\n' "$line""#;
    project.write("skills/echo/tool.json", manifest.to_string());
    project.write("skills/echo/echo.sh", script).write("signals/none", "");
    let steps: Vec<_> = steps.iter().map(|step| format!("{{tool: skill.echo, {step}}}")).collect();
    let flow = "name: main, tool_allowlist: [skill.echo]";
    project.write("flows/main.yaml", format!("flow: {{{flow}, steps: [{}]}}", steps.join(", ")));
    project
}

pub const RUN_FLOW: [&str; 4] = ["run", "flows/main.yaml", "--run", "one"];

#[test]
fn a_flow_is_followed_and_explained_like_a_template() {
    let project = flow_project(&[
        "id: aside, args: {n: fail}, on_error: log_and_continue",
        "id: fetch, args: {n: fail}, on_error: log_and_continue",
        "id: slow, args: {n: hang}",
        "id: fine, args: {n: 1}",
        "id: send, args: {n: '{{fetch.output.n}}'}",
    ]);
    let driver = Follower::start(&project, &RUN_FLOW);
    wait_until("it runs", || project.piflowctl(&["logs", "one"]).stdout.contains("[slow]"));
    let watch = Follower::start(&project, &["watch", "one", "--dead-stall", "0.1"]);
    let logs = Follower::start(&project, &["logs", "one", "-f"]);
    logs.wait_for(r#"[slow] > skill.echo {"n":"hang"}"#);
    watch.wait_for("stalled");
    project.write("signals/go", "");
    assert_eq!(driver.finish().0, Some(1));

    let (code, printed) = watch.finish();
    assert!(code == Some(1) && printed.contains("failed at `send`"), "{printed}");
    let followed = logs.finish().1;
    assert_eq!(followed, project.piflowctl(&["logs", "one"]).says("[fine] output: {").stdout);
    let digest = digest(&project, "one");
    let cause = &digest["rootCauses"][2];
    assert_eq!(cause["chain"], json!(["fetch", "send"]));
    assert!(cause["reason"].as_str().unwrap().contains("out of paper"), "{cause}");
    assert_eq!(digest["totals"]["toolCalls"], 4);
    project.piflowctl(&["telemetry"]).says("then send: it needs the output of `fetch`");
}

#[test]
fn no_view_passes_an_escape_through() {
    let mut project = Project::new();
    let odd = r"\u001b]0;title\u0007\u009b2J\u202e";
    project.stub_agent(&format!(
        r#"for i in 1 2 3; do tool 'x{odd}' '{{"path":"{odd}"}}'; done
        respond '{{"type":"text","text":"{odd}"}}' error '"errorMessage":"no {odd}",'"#
    ));
    project.agent_task("a", &[], json!({})).run(&[]).exits(1);
    for command in [
        "status",
        "status --json",
        "watch",
        "logs",
        "logs --raw",
        "logs --summary",
        "telemetry -v",
        "telemetry --json",
    ] {
        let printed = project.piflowctl(&Vec::from_iter(command.split(' '))).says("title").stdout;
        assert!(
            !printed.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']),
            "{command}: {printed:?}"
        );
    }
}

#[test]
fn a_nearly_full_context_window_is_an_anomaly() {
    let (project, model) = (Project::new(), piflow_testkit::ModelServer::start());
    model.configure_pi(&project.home);
    model.always("Say", piflow_testkit::Reply::returning(json!({"status": "ok"})));
    project.node("say", json!({"prompt": "Say it.", "executor": "builtin"}));
    let file = project.home.join(".pi/agent/models.json");
    // Each scripted exchange has 120 tokens, 40 of them cached.
    for (window, expected) in [(150, &[][..]), (130, &["context-pressure say"])] {
        let mut models = project.json(&file);
        models["providers"][piflow_testkit::PROVIDER]["models"][0]["contextWindow"] = json!(window);
        project.write(&file, models.to_string()).run(&["--no-resume"]).exits(0);
        assert_eq!(anomalies(&digest(&project, RUN)), expected);
    }
    project.piflowctl(&["telemetry", RUN]).says("92% of the context window was in use");
}
