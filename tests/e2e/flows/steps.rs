//! Context, tokens, error policies, conditions and lists.

use serde_json::json;

use super::{Flows, finish};
use crate::project::wait_until;

#[test]
fn values_reach_a_step_exactly_and_typed() {
    let flows = Flows::new();
    flows.flow(
        "main",
        r#"
        trigger_config: {timezone: Asia/Tokyo}
        context_schema:
          - {name: country, type: string, default: NO}
          - {name: release, type: string, default: 2.50}
          - {name: code, type: string, required: true}
          - {name: big, type: int, default: 9007199254740993}
          - {name: rows, type: list}
          - {name: absent}
        steps:
          - {id: literal, tool: mcp.stub.echo, args: {text: 1.10}}
          - id: all
            tool: skill.note
            args:
              texts: ["{{ctx.country}}", "{{ctx.release}}", "{{ctx.code}}", off, "{{user_tz}}"]
              big: "{{ctx.big}}"
              row: "{{ctx.rows.0}} of {{ctx.intent_id}}"
              gone: "{{ctx.absent}}""#,
    );
    flows
        .go(&["--arg", "rows=3", "--arg", "colour=red"])
        .exits(2)
        .says("`code` is required")
        .says("`rows` must be a list")
        .says("`colour` is not");
    assert!(!flows.root.join(".harness/runs/one").exists());
    flows.go(&["--arg", "code=00731", "--arg", r#"rows=["{{date}}"]"#]).exits(0);
    let texts = ["NO", "2.50", "00731", "off", "Asia/Tokyo"];
    let expected =
        json!({"texts": texts, "big": 9_007_199_254_740_993_i64, "row": "{{date}} of one"});
    assert_eq!(flows.lines("out/notes"), [expected]);
    flows
        .piflowctl(&["logs", "one"])
        .exits(0)
        .says(r#"> mcp.stub.echo {"text":"1.10"}"#)
        .says("00731");
    flows.piflowctl(&["status", "one"]).exits(0).says("main one: completed");
}

#[test]
fn abort_stops_the_run_and_running_again_tries_only_what_failed() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "
        steps:
          - {id: c, tool: skill.note, args: {n: 3}, depends_on: [b]}
          - {id: a, tool: skill.note, args: {n: 1}}
          - {id: b, tool: skill.note, args: {n: fail}}",
    );
    flows.go(&[]).exits(1).says("out of paper");
    assert_eq!(
        (flows.view()["status"].take(), flows.step("c")["status"].take()),
        (json!("failed"), json!("pending"))
    );
    flows.mend();
    flows.flow("main", "\n  steps: [{id: other, tool: skill.note, args: {n: 9}}]");
    flows.go(&[]).exits(0).says("keeps the definition");
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!([1, "fail", "fail", 3]));
    flows.go(&["--arg", "intent_id=two"]).exits(2).says("keeps the `intent_id`");
}

#[test]
fn log_and_continue_fails_only_those_that_need_the_output() {
    let flows = Flows::new();
    flows.flow(
        "main",
        r#"
        steps:
          - {id: a, tool: skill.note, args: {n: fail}, on_error: log_and_continue}
          - {id: b, tool: skill.note, args: {n: "{{a.output.n}}"}, on_error: log_and_continue}
          - {id: c, tool: skill.note, args: {n: 3}, depends_on: [a]}"#,
    );
    flows.go(&[]).exits(0).says("it needs the output of `a`, which failed");
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!(["fail", 3]));
    assert_eq!(flows.view()["status"], "completed");
    assert_eq!(flows.step("a")["status"], "failed");
}

#[test]
fn retry_3x_tries_four_times_in_all() {
    let flows = Flows::new();
    flows.flow("main", "\n  steps: [{id: a, tool: mcp.stub.ledger, on_error: retry_3x}]");
    flows.go(&[]).exits(1).says("ledger locked");
    assert_eq!(flows.calls_of("ledger"), 4);
}

#[test]
fn a_false_condition_skips_the_step_and_those_that_quote_it() {
    let flows = Flows::new();
    flows.flow("main", r#"
        steps:
          - {id: open-count, tool: mcp.stub.open_count}
          - {id: some, tool: skill.note, args: {n: 1}, when: open_count.output.open > 0}
          - {id: quoting, tool: skill.note, args: {n: "{{some.output.n}}"}}
          - {id: none, tool: skill.note, args: {n: 3}, when: open_count.output.open == 0, depends_on: [some]}"#);
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!([3]));
    assert_eq!(flows.step("quoting")["status"], "skipped");
}

#[test]
fn parallel_steps_wait_only_for_what_they_need() {
    let flows = Flows::new();
    flows.flow(
        "main",
        r#"
        parallel: true
        steps:
          - {id: last, tool: skill.note, args: {n: ["{{slow.output.n}}", "{{next.output.n}}"]}}
          - {id: slow, tool: skill.note, args: {n: hang}}
          - {id: quick, tool: mcp.stub.open_count}
          - {id: next, tool: skill.note, args: {n: "{{quick.output.open}}"}}"#,
    );
    let run = flows.start();
    wait_until("`next` runs beside `slow`", || flows.lines("out/notes").len() == 2);
    flows.mend();
    finish(run).exits(0);
    assert_eq!(flows.step("last")["output"], json!({"n": ["hang", 0]}));
}

#[test]
fn a_list_gives_its_results_in_order_whatever_ends_first() {
    let flows = Flows::new();
    flows.flow("main", r#"
        steps:
          - {id: list, tool: skill.note, args: {rows: [{v: an}, {v: 2}, {v: 3}], none: []}}
          - {id: each, tool: skill.note, for_each: "{{list.output.rows}}", max_concurrent: 2, args: {n: "h{{item.v}}g"}}
          - {id: empty, tool: skill.note, for_each: "{{list.output.none}}"}"#);
    let run = flows.start();
    wait_until("the other items pass the first", || flows.lines("out/notes").len() == 4);
    flows.mend();
    finish(run).exits(0);
    assert_eq!(flows.step("each")["output"], json!([{"n": "hang"}, {"n": "h2g"}, {"n": "h3g"}]));
    assert_eq!(flows.step("empty")["output"], json!([]));
}

#[test]
fn a_failed_item_holds_back_the_rest_and_no_done_item_repeats() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "\n  steps: [{id: each, tool: skill.note, for_each: [1, fail, 3], args: {n: '{{item}}'}}]",
    );
    flows.go(&[]).exits(1).says("item 1: note exited with code 1");
    flows.mend();
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!([1, "fail", "fail", 3]));
}

#[test]
fn a_call_that_would_take_the_run_past_its_total_is_not_sent() {
    let flows = Flows::new();
    // An eighth of the total by weight, in few bytes.
    let print = r#"printf '{"rows": ['; yes 0, | head -n 1050000 | tr -d '\n'; echo '0]}'"#;
    flows.write(
        "skills/note/note.sh",
        format!("echo 1 >> \"$(dirname \"$0\")/../../out/notes\"; {print}"),
    );
    // These would fit, but for the result that they copy.
    let copies = json!(vec!["{{a.output.rows}}"; 7]);
    let steps = format!(
        "[{{id: a, tool: skill.note}}, {{id: b, tool: skill.note, args: {{n: {copies}}}}}]"
    );
    flows.flow("main", &format!("\n  steps: {steps}"));
    flows.go(&[]).exits(1).says("the run's arguments and results would pass 256 MiB in all");
    assert_eq!(flows.lines("out/notes").len(), 1);
}

#[test]
fn a_script_reaches_only_what_its_manifest_names() {
    let flows = Flows::new();
    flows
        .write("private.txt", "hidden")
        .write("skills/note/note.sh", "cat \"$(dirname \"$0\")/../../private.txt\"");
    flows.flow("main", "\n  steps: [{id: a, tool: skill.note}]");
    flows.go(&[]).exits(1).says("Permission denied");
}
