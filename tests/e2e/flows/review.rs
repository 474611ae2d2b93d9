//! A draft is sent only once a person has approved exactly that text.

use serde_json::{Value, json};

use super::{Flows, finish};
use crate::project::wait_until;

const OUTBOX: &str = ".harness/outbox.jsonl";
const HOUR_MS: u64 = 3_600_000;

fn drafting(extra: &str) -> Flows {
    let mut flows = Flows::new();
    let shift = flows.root.join("shift").display().to_string();
    flows.env.extend([
        ("PIFLOW_CLOCK_SHIFT_FILE".into(), shift),
        ("REVIEW_CHAT_ID".into(), "-100123".into()),
    ]);
    flows.flow("main", &format!("
        max_runtime_minutes: 5
        steps:
          - id: draft
            tool: skill.telegram-draft-for-review
            args: {{draft_text: 'at {{{{utc_now}}}}', destination_chat_id: '{{{{ctx.original_chat_id}}}}'}}
            {extra}"));
    flows
}

fn sent(flows: &Flows) -> Value {
    flows.lines(OUTBOX).into_iter().map(|mut it| it["draft_text"].take()).collect()
}

#[test]
fn approval_sends_what_was_shown_once_and_later_adds_a_day() {
    let flows = drafting("");
    let shown = flows.go(&[]).exits(3).says("to chat -100123").stdout;
    flows.write("shift", (23 * HOUR_MS).to_string());
    flows.reply("draft", "later").exits(0);
    flows.go(&[]).exits(3);
    flows.write("shift", (47 * HOUR_MS + HOUR_MS / 2).to_string());
    flows.go(&[]).exits(3);
    assert_eq!(sent(&flows), json!([]));
    flows.reply("draft", "yes").exits(0);
    flows.reply("draft", "reject").exits(1).says("answered already");
    flows.go(&[]).exits(0);
    flows.go(&[]).exits(0);
    let [line] = &flows.lines(OUTBOX)[..] else { panic!("{}", sent(&flows)) };
    assert!(shown.contains(line["draft_text"].as_str().unwrap()), "{shown}");
    assert_eq!(
        flows.step("draft")["output"],
        json!({"draft_id": "one.draft", "status": "approved"})
    );
}

#[test]
fn rejection_silence_and_an_unattended_run_send_nothing() {
    let flows = drafting("on_error: retry_3x");
    flows.go(&[]).exits(3);
    flows.reply("draft", "no").exits(0);
    flows.go(&[]).exits(1).says("rejected by");
    flows.go(&[]).exits(3);
    flows.write("shift", (24 * HOUR_MS).to_string());
    flows.go(&[]).exits(1).says("nobody approved");
    flows.piflowctl(&["run", "main", "--detach"]).exits(1).says("nobody approved");
    flows.piflowctl(&["run", "main", "--dry-run"]).exits(0);
    assert_eq!(sent(&flows), json!([]));
}

#[test]
fn each_item_has_its_own_answer() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "
        steps:
          - id: post
            tool: skill.telegram-draft-for-review
            for_each: [red, green, blue]
            args: {draft_text: '{{item}}'}",
    );
    flows.go(&[]).exits(3);
    flows.reply("post", "approve").exits(1).says("ambiguous");
    flows.reply("post.2", "approve").exits(0);
    flows.reply("post.0", "reject").exits(0);
    let run = flows.start();
    wait_until("blue is sent", || sent(&flows) == json!(["blue"]));
    flows.piflowctl(&["status", "one"]).exits(0).says("post.1 asks");
    flows.reply("post.1", "approve").exits(0);
    finish(run).exits(1).says("item 0: rejected");
    assert_eq!(sent(&flows), json!(["blue", "green"]));
}

#[test]
fn a_secret_that_the_reviewer_cannot_see_is_sent_only_if_the_text_names_it() {
    let mut flows = Flows::new();
    flows.env.push(("SHOP_API_KEY".into(), "sk-invented".into()));
    flows.env.push(("SIGNATURE".into(), "The Team".into()));
    flows.flow(
        "main",
        "
        steps:
          - {id: a, tool: skill.note, args: {n: 'bad key {{env.SHOP_API_KEY}}'}}
          - id: draft
            tool: skill.telegram-draft-for-review
            args: {draft_text: '{{a.output.n}}, {{env.SIGNATURE}}', destination_chat_id: 9}",
    );
    flows.go(&[]).exits(3).says("bad key ***, ***");
    flows.reply("draft", "approve").exits(0);
    flows.go(&[]).exits(0);
    assert_eq!(sent(&flows), json!(["bad key ***, The Team"]));
}
