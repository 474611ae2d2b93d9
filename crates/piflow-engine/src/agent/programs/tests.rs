//! Output recorded from the real programs, read as a running agent's would be.

use piflow_core::usage::Usage;
use serde_json::json;

use super::facts::Price;
use super::*;
use crate::agent::{Progress, transcript};

#[derive(Default)]
struct Played {
    facts: Facts,
    usage: Usage,
    /// As `events.jsonl` would hold them.
    logged: Vec<String>,
}

fn play(name: &str, price: Price) -> Played {
    let program = *ALL.iter().find(|program| name.starts_with(program.name())).unwrap();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/agent/programs/recordings");
    let mut played = Played { facts: Facts { price, ..Facts::default() }, ..Played::default() };
    for line in std::fs::read_to_string(format!("{folder}/{name}.jsonl")).unwrap().lines() {
        assert!(!played.facts.settled, "{name} settled before its end");
        let mut event = serde_json::from_str(line).unwrap();
        program.observe(&event, &mut played.facts);
        if let Some(Progress::Spent { usage, .. }) = played.facts.spent.take() {
            played.usage += usage;
        }
        if !program.is_noise(&event) {
            program.abridge(&mut event);
            played.logged.push(event.to_string());
        }
    }
    played.usage += played.facts.late_spending(Usage::default()).unwrap_or_default();
    played
}

#[test]
fn the_verdict_comes_from_the_last_word() {
    for (name, failure) in [
        ("pi-ok", None),
        ("pi-retry-ok", None),
        ("pi-tool-errors", None),
        ("pi-401", Some("mock failure")),
        ("pi-429", Some("rate_limit_error")),
        ("pi-length", Some("output limit")),
        ("claude-ok", None),
        ("claude-401", Some("401 mock failure")),
        ("codex-ok", None),
        ("codex-401", Some("401 Unauthorized: mock failure")),
    ] {
        let facts = play(name, Price::UnlessZero).facts;
        match (&facts.verdict, failure) {
            (Verdict::Done, None) => assert!(facts.final_text.is_some_and(|it| !it.is_empty())),
            (Verdict::Failed(words), Some(expected)) if words.contains(expected) => {}
            (verdict, _) => panic!("{name}: {verdict:?}"),
        }
        assert!(facts.settled && facts.session_id.is_some(), "{name}");
    }
    assert_eq!(play("pi-sigterm", Price::UnlessZero).facts.verdict, Verdict::Unfinished);
}

#[test]
fn only_the_accepted_submission_counts() {
    let facts = play("pi-submit", Price::UnlessZero).facts;
    assert_eq!(facts.submitted, Some(json!({"status": "ok", "count": 7})));
    assert_eq!(facts.verdict, Verdict::Done);
}

#[test]
fn each_response_is_counted_once_and_an_unknown_cost_is_not_zero() {
    let pi = play("pi-ok", Price::UnlessZero).usage;
    assert_eq!((pi.input_tokens, pi.cache_read, pi.output_tokens), (120, 80, 40));
    assert_eq!(pi.cost(), Some(0.000984));
    assert_eq!(play("pi-ok", Price::Unknown).usage.cost(), None);
    assert_eq!(play("pi-401", Price::UnlessZero).usage, Usage::default());

    let codex = play("codex-ok", Price::AtTheEnd).usage;
    assert_eq!((codex.input_tokens, codex.cache_read, codex.output_tokens), (120, 80, 40));
    assert_eq!(codex.cost(), None);
    assert_eq!(play("claude-ok", Price::AtTheEnd).usage.cost(), Some(0.000648));
}

#[test]
fn the_log_of_any_program_reads_as_a_transcript() {
    for name in ["pi-ok", "claude-ok", "codex-ok"] {
        let logged = play(name, Price::UnlessZero).logged;
        let entries: Vec<_> = logged.iter().flat_map(|line| transcript::entries(line)).collect();
        let [.., call @ Entry::ToolCall { .. }, Entry::ToolResult { is_error: false, .. }, reply] =
            entries.as_slice()
        else {
            panic!("{name}: {entries:?}");
        };
        assert!(format!("{call:?}").contains("hello.txt"), "{call:?}");
        assert_eq!(*reply, Entry::Reply("Wrote hello.txt.".into()));
    }
}

#[test]
fn a_failed_command_shows_as_a_tool_error() {
    for name in ["pi-tool-errors", "codex-tools"] {
        let logged = play(name, Price::UnlessZero).logged;
        let mut entries = logged.iter().flat_map(|line| transcript::entries(line));
        assert!(entries.any(|it| matches!(it, Entry::ToolResult { is_error: true, .. })), "{name}");
    }
}
