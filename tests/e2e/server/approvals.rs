//! Questions to a person, answered over HTTP, the command line and Telegram.

use jiff::SignedDuration;
use piflow_testkit::telegram::BotServer;
use serde_json::{Value, json};

use super::{OWNER, REVIEW_CHAT, Site, assert_has, message, press, text_of};
use crate::project::{TEMPLATE, wait_until};

/// The chat that approved drafts go to.
const READERS: i64 = 9;

/// The flow `main` has a draft for each of its `texts`.
fn drafting() -> (Site, BotServer) {
    let mut site = Site::new();
    let bot = site.bot();
    site.flow(
        "main",
        "
        context_schema: [{name: texts, type: list, required: true}]
        steps:
          - id: draft
            tool: skill.telegram-draft-for-review
            for_each: '{{ctx.texts}}'
            max_concurrent: 3
            args: {draft_text: '{{item}}', destination_chat_id: 9}
            on_error: log_and_continue",
    );
    site.boot(&[]);
    (site, bot)
}

fn draft(site: &Site, texts: &[&str]) -> String {
    site.trigger("flows/main", json!({"texts": texts}))
}

fn published(bot: &BotServer) -> Vec<String> {
    bot.sent_to(READERS).iter().map(|it| text_of(it).into()).collect()
}

fn confirm() -> Value {
    json!({"kind": "confirm", "prompt": "Ship it?"})
}

#[test]
fn of_twenty_answers_over_http_and_the_command_line_one_is_stored() {
    let mut site = Site::new();
    site.node("ask", json!({"checkpoint": confirm()})).task("post", &["ask"], "echo >> post.txt");
    site.boot(&[]);
    let run = site.trigger("workflows/demo", json!({}));
    let folder = site.reaches(&run, "awaiting-input")["folder"].as_str().unwrap().to_owned();
    let answer = |turn: usize| {
        let word = ["yes", "no"][turn % 2];
        let (has_won, told) = if turn < 10 {
            let answer =
                site.post(&format!("/api/runs/{run}/reply"), json!({"id": "ask", "value": word}));
            (answer.status == 200, answer.body)
        } else {
            let output = site.piflowctl(&["reply", &folder, "ask", word]);
            (output.code == Some(0), output.stderr)
        };
        (has_won, word == "yes", told)
    };
    let answers: [_; 20] = std::thread::scope(|scope| {
        std::array::from_fn(|turn| scope.spawn(move || answer(turn))).map(|it| it.join().unwrap())
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(|it| it.0);
    let [(_, is_approved, _)] = won[..] else { panic!("{won:?}") };
    for (_, _, told) in lost {
        assert_has(&told, "answered already");
        assert_has(&told, &format!(": {is_approved}"));
    }
    site.reaches(&run, if is_approved { "completed" } else { "failed" });
    let posted = std::fs::read_to_string(format!("{folder}/post.txt")).ok();
    assert_eq!(posted.as_deref(), is_approved.then_some("\n"));
}

#[test]
fn after_a_rejection_the_old_button_is_refused_and_a_new_run_asks_for_itself() {
    let mut site = Site::new();
    let bot = site.bot();
    let again =
        json!({"when": "on-failure", "action": {"kind": "rerouteTo", "node": "draft", "max": 2}});
    site.task("draft", &[], "echo {{arg.text}} >> draft.txt");
    site.task("lint", &["draft"], "wc -l < draft.txt > lint.txt");
    site.node("ask", json!({"deps": ["lint"], "checkpoint": confirm(), "op": [again]}));
    site.task("post", &["ask"], "cp draft.txt post.txt");
    site.boot(&[]);
    let run = site.trigger("workflows/demo", json!({"text": "one"}));
    let first = message(&bot, REVIEW_CHAT, "Ship it?");
    press(&bot, OWNER, &first, "reject");
    wait_until("it asks again", || bot.sent_to(REVIEW_CHAT).len() == 2);
    let second = message(&bot, REVIEW_CHAT, "Ship it?");
    assert_has(press(&bot, OWNER, &first, "approve"), "Not taken");
    let report = site.reaches(&run, "awaiting-input");
    assert_eq!(site.read(format!("{}/lint.txt", report["folder"].as_str().unwrap())).trim(), "2");
    assert_eq!(report["nodes"]["post"]["status"], "pending");

    let other = site.trigger("workflows/demo", json!({"text": "two"}));
    message(&bot, REVIEW_CHAT, &other);
    press(&bot, OWNER, &second, "approve");
    site.reaches(&run, "completed");
    assert_eq!(site.reaches(&other, "awaiting-input")["nodes"]["post"]["status"], "pending");
}

#[test]
fn an_answer_that_cannot_be_stored_leaves_its_buttons() {
    let mut site = Site::new();
    let bot = site.bot();
    site.node("ask", json!({"checkpoint": confirm()}));
    site.boot(&[]);
    let run = site.trigger("workflows/demo", json!({}));
    let question = message(&bot, REVIEW_CHAT, "Ship it?");
    let folder = site.reaches(&run, "awaiting-input")["folder"].as_str().unwrap().to_owned();
    let obstacle = format!("{folder}/.pi/checkpoints/ask.reply.json");
    std::fs::create_dir(&obstacle).unwrap();
    assert_has(press(&bot, OWNER, &question, "approve"), "try again");
    std::fs::remove_dir(&obstacle).unwrap();
    assert_eq!(bot.times_stripped(&question), 0);
    assert_has(press(&bot, OWNER, &question, "approve"), "Answered");
    site.reaches(&run, "completed");
    wait_until("the buttons go, once", || bot.times_stripped(&question) == 1);
}

#[test]
fn after_a_restart_each_answer_reaches_its_own_item() {
    let (mut site, bot) = drafting();
    let run = draft(&site, &["red", "green", "blue"]);
    let [red, green, blue] =
        ["\nred", "\ngreen", "\nblue"].map(|it| message(&bot, REVIEW_CHAT, it));
    assert_has(press(&bot, 99, &green, "approve"), "not allowed");
    site.terminate();
    site.wait_for_exit();
    site.boot(&[]);
    let refusal = site.post(&format!("/api/runs/{run}/reply"), json!({"value": "approve"}));
    assert_has(refusal.is(422), "ambiguous");
    press(&bot, OWNER, &blue, "approve");
    message(&bot, READERS, "blue");
    bot.react(OWNER, &red, "👎");
    let is_green_left = |it: &Value| {
        it["questions"].as_array().unwrap().iter().map(|it| &it["nodeId"]).eq([&json!("draft.1")])
    };
    site.run_when(&run, "asks only about green", |it| {
        is_green_left(it) && it["status"] == "awaiting-input"
    });
    assert_eq!(published(&bot), ["blue"]);
}

#[test]
fn nothing_that_a_link_preview_does_decides() {
    let (site, bot) = drafting();
    let run = draft(&site, &["hello"]);
    let prompt = message(&bot, REVIEW_CHAT, "hello");
    assert!(!prompt.to_string().contains("http"), "{prompt}");
    assert_eq!(prompt["link_preview_options"]["is_disabled"], true);
    for method in ["GET", "HEAD"] {
        let route = format!("{method} /api/runs/{run}/reply?value=approve");
        assert_eq!(site.client().call(&route, &[], "").unwrap().status, 405);
    }
    bot.react(99, &prompt, "👍");
    bot.react(OWNER, &prompt, "🔥");
    wait_until("both are seen", || bot.unconfirmed() == 0);
    assert_eq!(site.reaches(&run, "awaiting-input")["questions"][0]["reply"], Value::Null);
    bot.react(OWNER, &prompt, "👍");
    let report = site.reaches(&run, "completed");
    assert_eq!(report["steps"]["draft"]["output"][0]["status"], "sent");
    assert_eq!(published(&bot), ["hello"]);
}

#[test]
fn a_long_draft_arrives_in_parts_with_one_set_of_buttons_and_is_sent_exactly() {
    let (site, bot) = drafting();
    let text = format!("one_two{}end", "🙂abcdefghi".repeat(900));
    let run = draft(&site, &[&text]);
    wait_until("the buttons come", || {
        bot.sent_to(REVIEW_CHAT).iter().any(|it| it["reply_markup"].is_object())
    });
    let parts = bot.sent_to(REVIEW_CHAT);
    let (last, earlier) = parts.split_last().unwrap();
    assert!(earlier.len() >= 2 && earlier.iter().all(|it| it["reply_markup"].is_null()));
    assert!(parts.iter().map(text_of).collect::<String>().ends_with(&text));
    press(&bot, OWNER, last, "approve");
    site.reaches(&run, "completed");
    assert_eq!((published(&bot).concat(), bot.violations()), (text, vec![]));
}

#[test]
fn a_question_that_cannot_be_posted_stays_open_says_why_and_is_posted_later() {
    let (site, bot) = drafting();
    bot.refuse(usize::MAX, 403, "Forbidden: bot was blocked by the user", json!({}));
    let run = draft(&site, &["hello"]);
    let report =
        site.run_when(&run, "says why", |it| it["questions"][0]["undelivered"].is_string());
    assert_has(&report["questions"][0]["undelivered"], "bot was blocked");
    site.reaches(&run, "awaiting-input");
    site.piflowctl(&["status", &run]).says("bot was blocked");

    bot.refuse(0, 403, "", json!({}));
    site.shift_clock(SignedDuration::from_mins(5));
    message(&bot, REVIEW_CHAT, "hello");
    site.run_when(&run, "has no complaint", |it| it["questions"][0]["undelivered"].is_null());
    assert!(published(&bot).is_empty());
}

#[test]
fn later_adds_a_day_and_silence_sends_nothing() {
    let (site, bot) = drafting();
    let (put_off, ignored) = (draft(&site, &["put off"]), draft(&site, &["ignored"]));
    message(&bot, REVIEW_CHAT, "ignored");
    press(&bot, OWNER, &message(&bot, REVIEW_CHAT, "put off"), "later");
    wait_until("it asks again", || bot.sent_to(REVIEW_CHAT).len() == 3);
    site.shift_clock(SignedDuration::from_hours(25));
    let report = site
        .run_when(&ignored, "has ended", |it| it["done"] == true && it["questions"] == json!([]));
    assert_has(&report["steps"]["draft"], "nobody approved");
    press(&bot, OWNER, &message(&bot, REVIEW_CHAT, "put off"), "approve");
    site.reaches(&put_off, "completed");
    assert_eq!(published(&bot), ["put off"]);
}

#[test]
fn a_gate_of_a_run_from_the_command_line_is_answered_in_the_chat() {
    let mut site = Site::new();
    let bot = site.bot();
    site.stub_agent("echo 1 > draft.txt; say Done");
    let gate = json!({"type": "hitl", "question": "Good?", "checkpointKind": "input", "policy": {"onFail": "retry"}});
    site.agent_task("draft", &[], json!({"gates": [gate]}));
    site.boot(&[]);
    let driver = site.start_run(&[]);
    let first = message(&bot, REVIEW_CHAT, "Good?");
    assert_has(&first, "draft.txt");
    bot.write(OWNER, REVIEW_CHAT, "Add a title.", Some(&first));
    wait_until("it asks again", || message(&bot, REVIEW_CHAT, "Good?") != first);
    assert_has(site.prompt_of("draft", 2), "Add a title.");
    press(&bot, OWNER, &message(&bot, REVIEW_CHAT, "Good?"), "approve");
    driver.finish().exits(0);
}

#[test]
fn the_question_of_a_replay_is_not_posted() {
    let mut site = Site::new();
    let bot = site.bot();
    site.task("draft", &[], "echo > draft.txt").run(&[]).exits(0);
    site.node("ask", json!({"deps": ["draft"], "checkpoint": confirm()}));
    let park = |id, flags: &[&str]| {
        site.piflowctl(&[&["run", TEMPLATE, "--no-wait", "--run", id], flags].concat()).exits(3);
    };
    park("copy", &["--replay", "one"]);
    park("real", &[]);
    site.boot(&[]);
    message(&bot, REVIEW_CHAT, "demo:real");
    // This one is posted only after the search that found the others has ended.
    let later = site.trigger("workflows/demo", json!({}));
    message(&bot, REVIEW_CHAT, &later);
    assert_eq!(bot.sent_to(REVIEW_CHAT).len(), 2);
}

#[test]
fn a_draft_that_may_have_arrived_is_not_sent_again_unasked() {
    let mut site = Site::new();
    let bot = site.bot();
    site.flow(
        "main",
        "
        steps:
          - id: draft
            tool: skill.telegram-draft-for-review
            args: {draft_text: hello, destination_chat_id: 9, destination_thread_id: 5}
            on_error: retry_3x",
    );
    let go = || site.piflowctl(&["run", "main", "--run", "one", "--no-wait"]);
    let reply = |answer| site.piflowctl(&["reply", "one", "draft", answer]).exits(0);
    go().exits(3);
    reply("approve");
    bot.refuse(1, 502, "Bad Gateway", json!({}));
    go().exits(3).says("is unknown");
    assert!(published(&bot).is_empty());
    reply("repeat");
    // This refusal says that nothing was sent, so the retry needs nobody.
    bot.refuse(1, 400, "Bad Request: message thread not found", json!({}));
    go().exits(0);
    go().exits(0);
    assert_eq!(published(&bot), ["hello"]);
    assert_eq!(bot.sent_to(READERS)[0]["message_thread_id"], 5);
}
