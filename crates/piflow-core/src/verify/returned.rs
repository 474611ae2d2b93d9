//! The return: the JSON with which an agent reports on its own work.

use serde_json::{Value, json};

use super::fence;
use crate::text::is_among;
use crate::token::render;

const OK_WORDS: [&str; 5] = ["ok", "success", "done", "completed", "pass"];
const BLOCKED_WORDS: [&str; 4] = ["blocked", "fail", "failed", "error"];
const FAILING_VERDICTS: [&str; 3] = ["fail", "failed", "validation_failed"];
/// What a `verdict` has to begin with, so that no unforeseen way of saying no can pass.
const FAVOURABLE: [&str; 23] = [
    "pass",
    "passed",
    "passing",
    "ok",
    "okay",
    "success",
    "succeeded",
    "approve",
    "approved",
    "accept",
    "accepted",
    "yes",
    "true",
    "good",
    "lgtm",
    "ship",
    "done",
    "complete",
    "completed",
    "valid",
    "validation_passed",
    "green",
    "clean",
];
const VERDICT_KEYS: [&str; 3] = ["verdict", "result", "marker"];
/// An object outside a `json` fence is a return only if it has one of these.
const REPORT_KEYS: [&str; 3] = ["status", "summary", "verdict"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub status: SelfReport,
    pub summary: Option<String>,
    pub issues: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SelfReport {
    #[default]
    Ok,
    Gap,
    Blocked,
}

/// The return in an agent's last reply: its last `json` block, else its last object that looks
/// like a report.
///
/// An earlier block never stands in for a broken one, as it may be a quoted example. A broken
/// report that does not visibly say "ok" gives a `blocked` return that explains why.
pub fn find(final_text: &str) -> Option<Value> {
    let Some(block) = fence::last(final_text, "json") else {
        return bare_reports(final_text).last().and_then(|report| read(report.text));
    };
    // After the block, only a "no" counts, and only where it is more than a mention in a sentence.
    let afterthought = bare_reports(block.after).filter(|report| report.stands_alone).last();
    afterthought.and_then(|it| read(it.text)).filter(says_no).or_else(|| read(block.content))
}

impl Report {
    pub fn of(returned: &Value) -> Self {
        let given = |key| entry(returned, key).filter(|value: &&Value| !value.is_null());
        let text = |value: &Value| render(value).into_owned();
        let status = match given("status").map(text) {
            None => SelfReport::Ok,
            Some(word) if is_among(&word, &OK_WORDS) => SelfReport::Ok,
            Some(word) if is_among(&word, &BLOCKED_WORDS) => SelfReport::Blocked,
            Some(_) => SelfReport::Gap,
        };
        let mut issues: Vec<_> = match given("issues") {
            Some(Value::Array(issues)) => issues.iter().map(text).collect(),
            lone => lone.into_iter().map(text).collect(),
        };
        issues.retain(|issue| !issue.trim().is_empty());
        Self { status, summary: given("summary").map(text), issues }
    }
}

/// The top-level entry by which a return or an artifact says "fail", such as `verdict: "FAIL"`.
pub fn failing_verdict(value: &Value) -> Option<String> {
    VERDICT_KEYS.into_iter().find_map(|key| {
        let said = entry(value, key)?;
        let text = if said.is_string() || said.is_boolean() { render(said) } else { "".into() };
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let first = words.find(|word| !word.is_empty()).unwrap_or_default();
        let hedges = !is_among(first, &["pass", "passed"]) && text.to_lowercase().contains("fail");
        let is_favourable = is_among(first, &FAVOURABLE) && !hedges;
        (is_among(first, &FAILING_VERDICTS) || (key == "verdict" && !is_favourable))
            .then(|| format!("{key}: {}", crate::text::shorten(&said.to_string(), 200)))
    })
}

pub fn passing_verdict(value: &Value) -> bool {
    entry(value, "verdict").and_then(Value::as_str).is_some_and(|word| is_among(word, &["pass"]))
}

/// The parameters of `submit_result`: the node's `return` schema, else those of a plain report.
pub fn submit_parameters(return_schema: Option<&Value>) -> Value {
    if let Some(Value::Object(schema)) = return_schema {
        // Providers want a tool's parameters to be declared an object.
        let mut schema = schema.clone();
        schema.shift_remove("$schema");
        schema.entry("type").or_insert(json!("object"));
        schema.entry("properties").or_insert(json!({}));
        return schema.into();
    }
    let strings =
        |about| json!({"type": "array", "items": {"type": "string"}, "description": about});
    json!({
        "type": "object",
        "properties": {
            "node": {"type": "string", "description": "The id of this node."},
            "status": {
                "type": "string",
                "enum": ["ok", "gap", "blocked"],
                "description": "ok: all done. gap: done, with a shortfall. blocked: not done."
            },
            "summary": {"type": "string", "description": "What you did, in a sentence or two."},
            "outputArtifacts": strings("The files that you wrote."),
            "issues": strings("What is wrong or left undone."),
            "pipelineFindings": strings("What should change in the workflow itself.")
        },
        "required": ["node", "status", "summary"]
    })
}

/// The value under `key`, in any letter case.
fn entry<'v>(object: &'v Value, key: &str) -> Option<&'v Value> {
    let mut entries = object.as_object()?.iter();
    object.get(key).or_else(|| entries.find(|(name, _)| is_among(name, &[key])).map(|it| it.1))
}

fn says_no(returned: &Value) -> bool {
    Report::of(returned).status != SelfReport::Ok
        || failing_verdict(returned).is_some()
        || (entry(returned, "verdict").is_some() && !passing_verdict(returned))
}

fn read(text: &str) -> Option<Value> {
    serde_json::from_str(text).map_or_else(|error| broken_report(text, &error), Some)
}

fn broken_report(text: &str, error: &serde_json::Error) -> Option<Value> {
    let mut outcomes = words_after(text, "status").chain(words_after(text, "verdict"));
    let problem = format!("the report that ends the reply is not valid JSON: {error}");
    let blocked = json!({"status": "blocked", "issues": [problem]});
    outcomes.any(|word| !is_among(word, &OK_WORDS)).then_some(blocked)
}

/// The first word of each value of `key` in text that only resembles JSON.
fn words_after<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let padding = |c: char| c.is_whitespace() || c == '"' || c == '\'';
    text.split(key).skip(1).filter_map(move |after| {
        let value = after.trim_start_matches(padding).strip_prefix(':')?;
        value.trim_start_matches(padding).split(|c: char| !c.is_alphanumeric()).next()
    })
}

struct Bare<'a> {
    text: &'a str,
    /// It starts a line or ends the reply.
    stands_alone: bool,
}

/// The outermost objects, sound or broken, that have a report's keys.
///
/// This is linear: the scan never goes back, and the parser's depth limit bounds how many failed
/// parses can cover one byte.
fn bare_reports(text: &str) -> impl Iterator<Item = Bare<'_>> {
    let reply_end = text.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '}').len();
    let mut scanned = 0;
    std::iter::from_fn(move || {
        loop {
            let start = scanned + text[scanned..].find('{')?;
            let (length, is_report) = measure(&text[start..]);
            scanned = start + length;
            if is_report {
                let before = text[..start].trim_end_matches([' ', '\t']);
                let stands_alone =
                    before.is_empty() || before.ends_with('\n') || scanned >= reply_end;
                return Some(Bare { text: &text[start..scanned], stands_alone });
            }
        }
    })
}

/// The length of the object that starts `text`, and whether it is a report.
fn measure(text: &str) -> (usize, bool) {
    let first = text[1..].trim_start();
    if !first.starts_with(['"', '\'']) && !REPORT_KEYS.iter().any(|key| first.starts_with(key)) {
        return (1, false);
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    if let Some(Ok(value)) = values.next() {
        return (values.byte_offset(), REPORT_KEYS.iter().any(|key| entry(&value, key).is_some()));
    }
    let broken = &text[..broken_length(text)];
    (broken.len(), REPORT_KEYS.iter().any(|key| words_after(broken, key).next().is_some()))
}

/// A broken object ends where its braces balance, or with its paragraph.
fn broken_length(text: &str) -> usize {
    let mut depth = 0;
    let mut line_is_blank = false;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return offset + 1,
            b'}' => depth -= 1,
            b'\n' if line_is_blank => return offset,
            _ => {}
        }
        line_is_blank = byte == b'\n' || (line_is_blank && byte.is_ascii_whitespace());
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSING: &str = r#"{"status": "ok", "verdict": "pass"}"#;

    #[test]
    fn a_return_is_found_however_it_is_fenced() {
        let report = r#"{"status": "gap", "summary": "a } and ``` inside"}"#;
        for reply in [
            "Done.\n```json\nREPORT\n```\nAnything else?",
            "Done.\r\n  ```JSON\r\n  REPORT\r\n  ```\r\n",
            "Result: ```json\nREPORT```",
            "```json REPORT ```",
            "```json\nREPORT",
            "```\nREPORT\n```",
            "~~~json\nREPORT\n~~~",
            "fn main() { if x { \"{\"\n\nREPORT, and {\"unrelated\": 1}",
            "```md\n```sh\nls\n```\n```\n```json\nREPORT\n```",
            "```json\n{\"status\": \"ok\"}\n```\nNo, rather:\n```json\nREPORT\n```",
            "```json\nREPORT\n```\nOnce mended I will send\n{\"status\": \"ok\"}",
            "```json\nREPORT\n```\nThe API answers {\"status\": \"error\"} when it is down.",
        ] {
            let found = find(&reply.replace("REPORT", report));
            assert_eq!(found, serde_json::from_str(report).ok(), "{reply}");
        }
    }

    #[test]
    fn prose_and_nested_objects_are_no_return() {
        assert_eq!(find("Two checks still fail, so I cannot say PASS"), None);
        assert_eq!(find(r#"The file holds {"rows": [{"status": "ok"}]}"#), None);
        assert_eq!(find("```json\n{\"port\": 80, // a comment\n}\n```"), None);
    }

    #[test]
    fn a_quoted_example_never_passes_for_a_failing_or_broken_ending() {
        let endings = [
            r#"{"verdict": "fail"}"#,
            r#"{"status": "blocked"}"#,
            r#"{"verdict": "fail", "critique": "it says "hi""}"#,
            r#"{"status": "blocked" "first": {"status": "ok", "verdict": "pass"}}"#,
            r#"{"summary": "cut off", "status": "blo"#,
            r#"{'verdict': 'fail'}"#,
            r#"{verdict: fail}"#,
        ];
        for example in ["```json\n%\n```", "It should look like %."] {
            for form in ["```json\n%\n```", "```json\n%", "```\n%\n```\nSorry.", "Mine is %"] {
                for ending in endings {
                    let (example, ending) =
                        (example.replace('%', PASSING), form.replace('%', ending));
                    let reply = format!("{example}\n{ending}");
                    assert!(find(&reply).is_some_and(|it| says_no(&it)), "{reply}");
                }
            }
        }
        assert_eq!(find(&format!("```json\n{PASSING}\n```\n```json\n{{\"verd")), None);
    }

    #[test]
    fn long_unbalanced_replies_are_searched() {
        for noise in ["{", "{\"a\":", "{\"a\n\n", "```json\n", "{\"status\":1} "] {
            let reply = format!("{}\n\n{PASSING}", noise.repeat(100_000));
            assert!(passing_verdict(&find(&reply).unwrap()), "{noise}");
        }
    }

    #[test]
    fn self_reports_ignore_letter_case() {
        let status = |word: Value| Report::of(&json!({"status": word})).status;
        for word in [json!("OK"), json!("Completed "), json!("pass"), json!(null)] {
            assert_eq!(status(word), SelfReport::Ok);
        }
        for word in [json!("BLOCKED"), json!("Failed"), json!("error")] {
            assert_eq!(status(word), SelfReport::Blocked);
        }
        for word in [json!("gap"), json!("partial"), json!(false)] {
            assert_eq!(status(word), SelfReport::Gap);
        }
        let report = Report::of(&json!({"summary": "Did it.", "issues": ["a", "", {"line": 3}]}));
        assert_eq!(report.summary.as_deref(), Some("Did it."));
        assert_eq!(report.issues, ["a", r#"{"line":3}"#]);
    }

    #[test]
    fn only_top_level_verdicts_count() {
        let marker = failing_verdict(&json!({"result": "ok", "marker": "VALIDATION_FAILED"}));
        assert_eq!(marker.as_deref(), Some(r#"marker: "VALIDATION_FAILED""#));
        assert_eq!(failing_verdict(&json!({"earlier": {"verdict": "fail"}})), None);
        let noes =
            json!(["FAIL: x", "reject", "needs_changes", "OK, but tests fail", false, 0, {}]);
        for no in noes.as_array().unwrap() {
            assert!(failing_verdict(&json!({"verdict": no})).is_some(), "{no}");
        }
        assert_eq!(failing_verdict(&json!({"verdict": "Approved.", "result": "42 rows"})), None);
        assert!(passing_verdict(&json!({"verdict": "PASS"})));
        assert!(!passing_verdict(&json!({"verdict": "pass, mostly"})));
    }

    #[test]
    fn a_return_schema_becomes_the_parameters_of_submit_result() {
        let schema = json!({"$schema": "x", "properties": {"n": {}}});
        assert_eq!(
            submit_parameters(Some(&schema)),
            json!({"properties": {"n": {}}, "type": "object"})
        );
        assert_eq!(submit_parameters(None)["required"], json!(["node", "status", "summary"]));
    }
}
