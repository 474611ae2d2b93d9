//! `piflowctl serve` and `piflowctl mcp`.

mod api;
mod approvals;
mod chat;
mod crashes;
mod events;
mod guards;
mod mcp;
mod resuming;
mod schedules;
mod webhooks;

use std::fs::{self, File};
use std::ops::{Deref, DerefMut};

use piflow_testkit::served::{Client, Response, SERVER_TOKEN, Served};
use piflow_testkit::telegram::{BOT_TOKEN, BotServer};
use serde_json::Value;

use crate::flows::Flows;
use crate::project::wait_until;

/// The one allowed user, and the id of the private chat with them.
const OWNER: i64 = 7;
const REVIEW_CHAT: i64 = 8;
/// A flow whose first step goes on until it is released.
const HANGING: &str = "
        steps:
          - {id: a, tool: skill.note, args: {n: hang}}
          - {id: b, tool: skill.note, args: {n: second}}";
/// A flow that notes its one context key.
const NOTING: &str = "
  context_schema: [{name: n, type: string, required: true}]
  steps: [{id: note, tool: skill.note, args: {n: '{{ctx.n}}'}}]";

/// A project, its server, and a clock that the test can set.
struct Site {
    /// First, so that it is gone before its folders are.
    server: Option<Served>,
    flows: Flows,
}

impl Site {
    fn new() -> Self {
        let mut site = Self { server: None, flows: Flows::new() };
        let shift = site.home.with_file_name("shift");
        site.set("PIFLOW_TOKEN", SERVER_TOKEN).set("PIFLOW_CLOCK_SHIFT_FILE", shift.display());
        site
    }

    fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.env.push((name.into(), value.to_string()));
        self
    }

    /// The token is only ever set together with the address on loopback.
    fn bot(&mut self) -> BotServer {
        let bot = BotServer::start();
        self.set("TELEGRAM_API_URL", bot.url()).set("TELEGRAM_BOT_TOKEN", BOT_TOKEN);
        self.set("TELEGRAM_ALLOWED_USERS", OWNER).set("REVIEW_CHAT_ID", REVIEW_CHAT);
        bot
    }

    /// Kills the server, if there is one, and starts another.
    fn boot(&mut self, flags: &[&str]) {
        self.server = None;
        let log = File::options().append(true).create(true).open(self.home.with_file_name("log"));
        let mut command = self.command(&[&["serve"], flags].concat());
        let served = Served::start(command.stderr(log.unwrap()));
        self.server = Some(served.unwrap_or_else(|error| panic!("{error}: {}", self.log())));
    }

    /// Asks the server to stop, as a service manager would.
    fn terminate(&self) {
        let pid = rustix::process::Pid::from_child(&self.server.as_ref().unwrap().child);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        wait_until("it is stopping", || self.log().contains("stopping"));
    }

    fn wait_for_exit(&mut self) {
        let child = &mut self.server.as_mut().unwrap().child;
        wait_until("the server has ended", || child.try_wait().unwrap().is_some());
        assert!(child.wait().unwrap().success());
    }

    fn log(&self) -> String {
        fs::read_to_string(self.home.with_file_name("log")).unwrap_or_default()
    }

    fn shift_clock(&self, by: jiff::SignedDuration) {
        let draft = self.home.with_file_name("next-shift");
        fs::write(&draft, by.as_millis().to_string()).unwrap();
        fs::rename(draft, self.home.with_file_name("shift")).unwrap();
    }

    /// The clock runs on from there.
    fn set_clock(&self, time: &str) {
        let time: jiff::Timestamp = time.parse().unwrap();
        let slack = jiff::SignedDuration::from_millis(2);
        self.shift_clock(time.duration_since(jiff::Timestamp::now()) + slack);
    }

    fn address(&self) -> &str {
        &self.server.as_ref().unwrap().address
    }

    fn client(&self) -> Client {
        Client::connect(self.address()).unwrap()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.client().call(&format!("GET {path}"), &[], "").unwrap().is(200)
    }

    fn post(&self, path: &str, body: Value) -> Response {
        self.client().call(&format!("POST {path}"), &[], &body.to_string()).unwrap()
    }

    /// Starts a run of `flows/NAME` or `workflows/NAME`, and returns its address.
    #[track_caller]
    fn trigger(&self, source: &str, input: Value) -> String {
        self.post(&format!("/api/{source}/run"), input).is(202)["run"].as_str().unwrap().into()
    }

    /// Returns the run once `holds` is true of it.
    #[track_caller]
    fn run_when(&self, run: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut report = Value::Null;
        wait_until(&format!("{run} {what}"), || {
            report = self.get(&format!("/api/runs/{run}"));
            holds(&report)
        });
        report
    }

    #[track_caller]
    fn reaches(&self, run: &str, status: &str) -> Value {
        self.run_when(run, &format!("is {status}"), |report| report["status"] == status)
    }

    fn runs(&self) -> Vec<Value> {
        self.get("/api/runs?limit=1000")["runs"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn listed(&self, name: &str) -> Value {
        let mut flows = self.get("/api/flows")["flows"].as_array().unwrap().clone();
        flows.retain(|flow| flow["name"] == name);
        flows.pop().unwrap_or_default()
    }

    /// Waits until `note` has been called with these, and every run has ended.
    #[track_caller]
    fn notes_become(&self, notes: Value) {
        let count = |notes: &Value| notes.as_array().unwrap().len();
        wait_until(&format!("the notes are {notes}"), || count(&self.notes()) >= count(&notes));
        let is_busy = |run: &Value| run["status"] == "queued" || run["status"] == "running";
        wait_until("no run is at work", || !self.runs().iter().any(is_busy));
        assert_eq!(self.notes(), notes);
    }
}

impl Deref for Site {
    type Target = Flows;

    fn deref(&self) -> &Flows {
        &self.flows
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Flows {
        &mut self.flows
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The server's log:\n{}", self.log());
        }
    }
}

/// Waits for a message to `chat` that holds `text`, and returns the latest.
#[track_caller]
fn message(bot: &BotServer, chat: i64, text: &str) -> Value {
    let find = || bot.sent_to(chat).into_iter().rfind(|it| text_of(it).contains(text));
    wait_until(&format!("chat {chat} is told {text:?}"), || find().is_some());
    find().unwrap()
}

fn text_of(message: &Value) -> &str {
    message["text"].as_str().unwrap()
}

/// Presses a button, and returns what the presser is told.
#[track_caller]
fn press(bot: &BotServer, user: i64, message: &Value, label: &str) -> String {
    let press = bot.press(user, message, label);
    wait_until("the press is answered", || bot.notice(&press).is_some());
    bot.notice(&press).unwrap()
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in {text}");
}
