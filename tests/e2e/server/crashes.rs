//! What a server that is killed or stopped leaves, and what the next one makes of it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use jiff::SignedDuration;
use piflow_testkit::served::Client;
use serde_json::{Value, json};

use super::{HANGING, NOTING, Site};
use crate::project::wait_until;
use crate::steering::WAIT;

const KILLS: usize = 12;
const SENDERS: usize = 4;
const MOST_PER_SENDER: usize = 200;

#[test]
fn kills_under_load_lose_no_accepted_trigger_and_start_none_twice() {
    let mut site = Site::new();
    site.flow("main", NOTING);
    site.boot(&[]);
    let (address, is_over) = (Mutex::new(site.address().to_owned()), AtomicBool::new(false));
    let accepted = Mutex::new(BTreeMap::new());
    // Like a real sender, it repeats a request with the same key until it has an answer.
    let send = |key: &str| {
        let (body, mut answer) = (json!({"n": key}).to_string(), None);
        wait_until("a server answers", || {
            let client = Client::connect(&address.lock().unwrap());
            let headers = [("Idempotency-Key", key)];
            answer =
                client.and_then(|mut it| it.call("POST /api/flows/main/run", &headers, &body)).ok();
            answer.is_some()
        });
        answer.unwrap().is(202)["run"].as_str().unwrap().to_owned()
    };
    thread::scope(|scope| {
        for sender in 0..SENDERS {
            let (send, accepted, is_over) = (&send, &accepted, &is_over);
            scope.spawn(move || {
                let keys = (0..MOST_PER_SENDER).map(|count| format!("{sender}-{count}"));
                for key in keys.take_while(|_| !is_over.load(Ordering::Relaxed)) {
                    let run = send(&key);
                    accepted.lock().unwrap().insert(key, run);
                }
            });
        }
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..KILLS {
            let count = || accepted.lock().unwrap().len();
            let goal = (count() + random.usize(1..16)).min(SENDERS * MOST_PER_SENDER);
            wait_until("more are accepted", || count() >= goal);
            thread::sleep(Duration::from_micros(random.u64(..10_000)));
            // Held meanwhile, since the old port may pass to another test.
            let mut address = address.lock().unwrap();
            site.boot(&[]);
            *address = site.address().into();
        }
        is_over.store(true, Ordering::Relaxed);
    });

    let accepted = accepted.into_inner().unwrap();
    assert_eq!(site.runs().len(), accepted.len());
    let rests = |it: &Value| it["status"] == "completed" || it["status"] == "awaiting-input";
    for (key, run) in &accepted {
        let report = site.run_when(run, "rests", rests);
        assert_eq!((&report["context"]["n"], &send(key)), (&json!(key), run));
        let calls = site.notes().as_array().unwrap().iter().filter(|it| *it == key).count();
        // A call that a kill cut short may or may not have happened, and a person is asked.
        assert!(
            calls == 1 || (calls == 0 && report["status"] == "awaiting-input"),
            "{calls}: {report}"
        );
    }
    assert_eq!(accepted.values().collect::<HashSet<_>>().len(), accepted.len());
    site.piflowctl(&["audit", "verify"]).exits(0);
}

#[test]
fn a_stop_lets_the_step_finish_and_the_next_server_goes_on() {
    let mut site = Site::new();
    site.flow("main", HANGING);
    site.boot(&["--grace", "600"]);
    let run = site.trigger("flows/main", json!({}));
    wait_until("it is at work", || site.notes() == json!(["hang"]));
    site.terminate();
    assert_eq!(site.post("/api/flows/main/run", json!({})).is(503)["code"], "stopping");
    site.mend();
    site.wait_for_exit();
    assert_eq!(site.notes(), json!(["hang"]));
    site.boot(&[]);
    site.reaches(&run, "completed");
    assert_eq!(site.notes(), json!(["hang", "second"]));
}

#[test]
fn a_call_that_outlasts_the_grace_is_not_repeated_unasked() {
    let mut site = Site::new();
    site.flow("main", NOTING);
    site.boot(&["--grace", "0"]);
    let run = site.trigger("flows/main", json!({"n": "hang"}));
    wait_until("it is at work", || site.notes() == json!(["hang"]));
    site.terminate();
    site.wait_for_exit();
    site.boot(&[]);
    site.reaches(&run, "awaiting-input");
    site.post(&format!("/api/runs/{run}/reply"), json!({"value": "skip"})).is(200);
    site.reaches(&run, "completed");
    assert_eq!(site.notes(), json!(["hang"]));
}

#[test]
fn a_run_from_the_command_line_is_visible_and_left_alone() {
    let mut site = Site::new();
    site.task("slow", &[], &format!("{WAIT}; echo > slow.txt"));
    let driver = site.start_run(&[]);
    site.wait_for("slow", "running");
    site.boot(&[]);
    site.reaches("demo:one", "running");
    site.post("/api/runs/one/resume", json!({})).is(409);
    site.boot(&[]);
    assert_eq!(
        (site.runs()[0]["status"].as_str(), &site.record("slow")["attempt"]),
        (Some("running"), &json!(1))
    );
    drop(driver);
    site.boot(&[]);
    site.reaches("demo:one", "interrupted");
    site.release();
    assert_eq!(
        site.post("/api/runs/one/resume?wait=true", json!({})).is(200)["status"],
        "completed"
    );
}

#[test]
fn a_run_that_met_a_usage_limit_wakes_once_after_a_restart() {
    let mut site = Site::new();
    let agent = "if mkdir tally/tried; then fail '429: You have hit your usage limit. Try again in 2 hours.'
        else echo > a.txt; say Done; fi";
    site.stub_agent(agent);
    site.agent_task("a", &[], json!({"contract": {"scratch": ["tally/"]}}));
    site.boot(&[]);
    let run = site.trigger("workflows/demo", json!({}));
    assert!(site.reaches(&run, "paused")["nodes"]["a"]["wakesAt"].is_string());
    site.boot(&[]);
    site.reaches(&run, "paused");
    site.shift_clock(SignedDuration::from_hours(3));
    assert_eq!(site.reaches(&run, "completed")["nodes"]["a"]["attempt"], 2);
}

#[test]
fn a_parked_run_holds_no_thread_process_or_open_file() {
    const PARKED: usize = 100;
    let mut site = Site::new();
    site.flow(
        "main",
        "\n  steps: [{id: a, tool: skill.telegram-draft-for-review, args: {draft_text: hi}}]",
    );
    site.boot(&["--max-runs", "2"]);
    let mut client = site.client();
    for _ in 0..PARKED {
        let report = client.call("POST /api/flows/main/run?wait=true", &[], "").unwrap().is(200);
        assert_eq!(report["status"], "awaiting-input");
    }
    let server = site.server.as_ref().unwrap().child.id();
    let count = |what| std::fs::read_dir(format!("/proc/{server}/{what}")).unwrap().count();
    wait_until("little is held", || count("task") < PARKED / 4 && count("fd") < PARKED / 4);
    assert_eq!(piflow_testkit::processes_in(&site.root), [server]);
}
