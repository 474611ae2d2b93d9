//! Who may ask, and how much.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use piflow_testkit::served::SERVER_TOKEN;
use serde_json::json;

use super::{NOTING, Site, assert_has};
use crate::project::{Output, wait_until};

#[test]
fn no_route_but_the_two_public_ones_answers_without_the_token() {
    let mut site = Site::new();
    site.flow(
        "main",
        &format!("\n  trigger: webhook\n  trigger_config: {{webhook_path: main}}{NOTING}"),
    );
    site.boot(&[]);
    let run = site.trigger("flows/main", json!({"n": "once"}));
    let document = site.client().send("GET /openapi.json", &[], "").unwrap().is(200);
    let mut paths: Vec<_> = document["paths"].as_object().unwrap().keys().cloned().collect();
    paths.retain(|path| path != "/healthz" && path != "/openapi.json");
    assert!(paths.len() >= 14, "{paths:?}");
    paths.extend(
        ["/api", "/api/none", "/webhooks/none", "//api/flows", "/healthz/../api/flows"]
            .map(Into::into),
    );

    let (shorter, longer) =
        (format!("Bearer {}", &SERVER_TOKEN[1..]), format!("Bearer {SERVER_TOKEN}x"));
    let offers = ["", "Bearer", &shorter, &longer, SERVER_TOKEN];
    for path in paths {
        let path = path.replace("{run}", &run).replace("{version}", "1");
        let path = path.replace("{name}", "main").replace("{path}", "main");
        for method in ["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"] {
            for offer in offers {
                let headers = [("Authorization", offer)];
                let route = format!("{method} {path}?token={SERVER_TOKEN}");
                let answer = site.client().send(&route, &headers[..offer.len().min(1)], "");
                assert_eq!(answer.unwrap().status, 401, "{route} with {offer:?}");
            }
        }
    }
    site.client().send("GET /healthz", &[], "").unwrap().is(200);
    site.notes_become(json!(["once"]));
}

#[test]
fn a_generated_token_is_private_and_outlasts_a_restart() {
    let mut site = Site::new();
    site.env.retain(|(name, _)| name != "PIFLOW_TOKEN");
    site.boot(&[]);
    let file = site.home.join(".piflow/server/token");
    let bearer = format!("Bearer {}", site.read(&file).trim());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    site.boot(&[]);
    site.client().send("GET /api/flows", &[("Authorization", &bearer)], "").unwrap().is(200);
    site.client().call("GET /api/flows", &[], "").unwrap().is(401);
}

#[test]
fn bodies_the_queue_and_the_rate_are_bounded() {
    let mut site = Site::new();
    site.flow("main", NOTING);
    site.boot(&["--max-body", "100", "--max-runs", "1", "--max-queued", "1"]);
    let start = |n: &str| site.post("/api/flows/main/run", json!({"n": n}));
    assert_has(start(&"x".repeat(100)).is(413), "--max-body");
    site.client().call("POST /api/flows/main/run", &[], "{").unwrap().is(400);
    start("hang").is(202);
    wait_until("it is at work", || site.notes() == json!(["hang"]));
    let waiting = start("next").is(202);
    site.reaches(waiting["run"].as_str().unwrap(), "queued");
    let refused = start("too many");
    assert_eq!(
        (refused.is(429)["code"].as_str(), refused.header("retry-after").is_some()),
        (Some("queue-full"), true)
    );
    site.mend();
    site.notes_become(json!(["hang", "next"]));

    site.boot(&["--rate-limit", "1"]);
    let status = || site.client().call("GET /api/flows", &[], "").unwrap().status;
    wait_until("the limit is reached", || status() == 429);
    wait_until("it lets go again", || status() == 200);
}

#[test]
fn a_second_server_and_a_newer_database_are_refused() {
    let mut site = Site::new();
    site.boot(&[]);
    site.piflowctl(&["serve", "--port", "0"]).exits(1).says("another `piflowctl serve`");
    site.server = None;
    // The header of an SQLite file has `user_version` at byte 60. The log would overrule it.
    let mut database = std::fs::read(site.root.join(".harness/server.db")).unwrap();
    database[60..64].copy_from_slice(&99_u32.to_be_bytes());
    site.write(".harness/server.db", database);
    let _ = std::fs::remove_file(site.root.join(".harness/server.db-wal"));
    site.piflowctl(&["serve", "--port", "0"]).exits(1).says("version 99").says("newer piflowctl");
}

#[test]
#[ignore = "needs schemathesis"]
fn schemathesis_finds_no_server_error_and_no_answer_outside_the_document() {
    let mut site = Site::new();
    site.flow("main", "
        trigger: webhook
        trigger_config: {webhook_path: main}
        context_schema: [{name: n, type: string, default: text}]
        steps: [{id: draft, tool: skill.telegram-draft-for-review, args: {draft_text: 'a {{ctx.n}}'}}]");
    site.node("ask", json!({"checkpoint": {"kind": "input", "prompt": "Well?"}}));
    site.boot(&[]);
    let ended = site.trigger("flows/main", json!({}));
    site.post(&format!("/api/runs/{ended}/cancel"), json!({})).is(200);
    let asking = site.trigger("workflows/demo", json!({}));
    site.reaches(&asking, "awaiting-input");
    let naming = |name: &str, run: &str| {
        format!(
            "[parameters]\n'path.name' = '{name}'\n'path.path' = 'main'\n'path.run' = '{run}'\n"
        )
    };
    // Random names stop at 404, so most rounds name things that exist. Only a run that stays ended
    // has events that end.
    let (only, all_but) = ("--include-operation-id", "--exclude-operation-id");
    let rounds = [
        (naming("main", &ended), only),
        (naming("main", &ended), all_but),
        (naming("demo", &asking), all_but),
        (String::new(), all_but),
    ];
    for (config, choice) in rounds {
        site.write("schemathesis.toml", config);
        let mut command = Command::new("schemathesis");
        command.current_dir(&site.root).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.args(["run", &format!("http://{}/openapi.json", site.address())]);
        command.args(["--header", &format!("Authorization: Bearer {SERVER_TOKEN}")]);
        command.args([
            "--checks",
            "not_a_server_error,content_type_conformance,response_schema_conformance",
        ]);
        command.args(["--phases", "coverage,fuzzing", "--max-examples", "25", "--seed", "1"]);
        command.args([choice, "followRun", "--suppress-health-check", "all"]);
        Output::from(command.args(["--request-timeout", "60"]).output().unwrap()).exits(0);
    }
    let started = |source: &str| {
        site.get(&format!("/api/runs?source={source}"))["runs"].as_array().unwrap().len()
    };
    assert!(
        started("main") > 1 && started("demo") > 1,
        "the rounds with real names started nothing"
    );
}

#[test]
fn a_request_that_never_ends_is_cut_off_but_a_slow_answer_is_not() {
    let mut site = Site::new();
    site.flow("main", "\n  steps: [{id: a, tool: skill.note, args: {n: hang}}]");
    site.boot(&[]);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| site.post("/api/flows/main/run?wait=true", json!({})));
        wait_until("the step has begun", || site.notes() == json!(["hang"]));
        let connections = ["", "GET /healthz HTTP/1.1\r\n"].map(|sent| {
            let mut connection = TcpStream::connect(site.address()).unwrap();
            connection.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
            connection.write_all(sent.as_bytes()).map(|()| connection).unwrap()
        });
        let ends = connections.map(|mut it| it.read_to_end(&mut Vec::new()).is_ok());
        site.mend();
        assert_eq!(ends, [true; 2]);
        assert_eq!(waiting.join().unwrap().is(200)["status"], "completed");
    });
}

#[test]
fn only_the_first_mistakes_in_a_context_are_listed() {
    let mut site = Site::new();
    site.flow("main", NOTING);
    site.boot(&[]);
    let body = (0..1000).map(|key| (key.to_string(), 1)).chain([("n".into(), 1)]).collect();
    let refusal = site.post("/api/flows/main/run", body).is(422);
    assert_eq!(refusal["mistakes"].as_array().unwrap().len(), 20);
}
