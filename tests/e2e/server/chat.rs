//! Commands and notifications over Telegram.

use serde_json::json;

use super::{NOTING, OWNER, REVIEW_CHAT, Site, assert_has, message, press};
use crate::project::wait_until;

const STRANGER: i64 = 99;

fn command(site: &Site, name: &str, command: &str) {
    let trigger =
        format!("\n  trigger: telegram_command\n  trigger_config: {{command: {command}}}");
    site.flow(name, &(trigger + NOTING));
}

#[test]
fn updates_that_come_again_after_a_crash_start_one_run_each() {
    let mut site = Site::new();
    let bot = site.bot();
    command(&site, "digest", "/daily-digest");
    bot.ignore_offsets(true);
    bot.write(OWNER, OWNER, "/daily-digest seventy", None);
    site.boot(&[]);
    site.notes_become(json!(["seventy"]));
    site.server = None;
    bot.write(OWNER, OWNER, "/daily-digest n=\"seventy one\"", None);
    bot.ignore_offsets(false);
    assert_eq!(bot.unconfirmed(), 2);
    site.boot(&[]);
    wait_until("both are confirmed", || bot.unconfirmed() == 0);
    site.notes_become(json!(["seventy", "seventy one"]));
}

#[test]
fn the_offset_does_not_pass_a_command_that_is_not_on_disk() {
    let mut site = Site::new();
    let bot = site.bot();
    command(&site, "digest", "/digest");
    site.write(".harness/runs", "a file where the runs' folder belongs");
    site.boot(&[]);
    bot.write(OWNER, OWNER, "/digest late", None);
    wait_until("it has failed twice", || site.log().matches("Telegram: error").count() >= 2);
    assert_eq!(bot.unconfirmed(), 1);
    std::fs::remove_file(site.root.join(".harness/runs")).unwrap();
    site.notes_become(json!(["late"]));
}

#[test]
fn one_bot_serves_every_flow_and_only_its_allowed_users() {
    let mut site = Site::new();
    let bot = site.bot();
    command(&site, "a-digest", "/digest");
    command(&site, "b-triage", "/triage");
    command(&site, "c-clash", "/digest");
    site.boot(&[]);
    let clash = site.listed("c-clash");
    assert_eq!(clash["runnable"], false);
    assert_has(&clash["diagnostics"], "/digest");

    bot.write(STRANGER, STRANGER, "/digest theirs", None);
    bot.write(OWNER, OWNER, "/digest first", None);
    message(&bot, OWNER, ": completed");
    bot.write(OWNER, OWNER, "/triage fail", None);
    assert_has(message(&bot, OWNER, ": failed"), "out of paper");
    bot.write(OWNER, OWNER, "/triage", None);
    message(&bot, OWNER, "`n` is required");
    bot.write(OWNER, OWNER, "/help", None);
    message(&bot, OWNER, "/triage n=");
    site.notes_become(json!(["first", "fail"]));
    assert_eq!((bot.sent_to(STRANGER), bot.violations()), (vec![], vec![]));
}

#[test]
fn a_command_counts_only_if_an_allowed_user_wrote_it_themselves() {
    let mut site = Site::new();
    let bot = site.bot();
    command(&site, "digest", "/digest");
    site.boot(&[]);
    let origin = json!({"type": "hidden_user", "date": 1, "sender_user_name": "Someone"});
    bot.write_with(OWNER, OWNER, "/digest forwarded", json!({"forward_origin": origin}));
    bot.write_with(OWNER, -5, "/digest anonymous", json!({"sender_chat": {"id": -5}}));
    bot.write(OWNER, OWNER, "/digest own", None);
    let refusal = message(&bot, OWNER, "a forwarded message");
    bot.write(OWNER, OWNER, "reject", Some(&refusal));
    message(&bot, OWNER, "that message is no question");
    site.notes_become(json!(["own"]));
    assert_eq!(site.runs().len(), 1);
}

#[test]
fn a_full_queue_refuses_a_command_and_holds_back_no_later_update() {
    let mut site = Site::new();
    let bot = site.bot();
    command(&site, "digest", "/digest");
    site.boot(&["--max-runs", "1", "--max-queued", "1"]);
    bot.write(OWNER, OWNER, "/digest hang", None);
    wait_until("it is at work", || site.notes() == json!(["hang"]));
    for text in ["/digest next", "/digest too many", "/help"] {
        bot.write(OWNER, OWNER, text, None);
    }
    message(&bot, OWNER, "Not started, so try again");
    message(&bot, OWNER, "/digest n=");
    site.mend();
    site.notes_become(json!(["hang", "next"]));
}

#[test]
fn a_pasted_flow_is_checked_and_runs_once_after_a_confirmation() {
    let mut site = Site::new();
    let bot = site.bot();
    site.boot(&[]);
    let paste = |allowed: &str, n: &str| {
        let steps = format!("  steps:\n    - {{id: a, tool: skill.note, args: {{n: '{n}'}}}}");
        let text = format!("/flow\nflow:\n  name: pasted\n  tool_allowlist: [{allowed}]\n{steps}");
        bot.write(OWNER, OWNER, &text, None);
    };
    paste("", "barred");
    assert_has(message(&bot, OWNER, "does not load"), "line 5:");
    paste("skill.note", "{{env.PIFLOW_TOKEN}}");
    message(&bot, OWNER, "may not use `env`");
    paste("skill.note", "unwanted");
    let unwanted = message(&bot, OWNER, "unwanted");
    press(&bot, OWNER, &unwanted, "Discard it");
    assert_has(press(&bot, OWNER, &unwanted, "Run it"), "discarded");

    paste("skill.note", "wanted!");
    let plan = message(&bot, OWNER, "wanted!");
    assert_has(press(&bot, STRANGER, &plan, "Run it"), "not allowed");
    assert!(site.runs().is_empty());
    assert_has(press(&bot, OWNER, &plan, "Run it"), "Started pasted");
    assert_has(press(&bot, OWNER, &plan, "Run it"), "already");
    site.notes_become(json!(["wanted!"]));
    assert!(bot.violations().is_empty());
}

#[test]
fn a_template_notifies_the_review_chat_and_waits_out_a_flood_limit() {
    let mut site = Site::new();
    let bot = site.bot();
    let notify = json!({"when": "on-failure", "action": {"kind": "notify", "channel": "telegram"}});
    site.task_with("ship", &[], "exit 4", json!({"op": [notify]}));
    bot.refuse(1, 429, "Too Many Requests: retry after 1", json!({"retry_after": 1}));
    site.boot(&[]);
    let run = site.trigger("workflows/demo", json!({}));
    site.reaches(&run, "failed");
    message(&bot, REVIEW_CHAT, "`ship` is blocked");
    assert_eq!((bot.sent_to(REVIEW_CHAT).len(), bot.violations()), (1, vec![]));
}
