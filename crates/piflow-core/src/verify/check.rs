//! Checks on the content of one file.
//!
//! A reason is read by whoever has to mend the file, often an agent, so it says what was found as
//! well as what was wanted. It leaves out the path, which the caller puts before it.

use serde_json::Value;

use super::fence;
use super::json_schema::Schema;
use super::pattern::Pattern;
use crate::json;
use crate::plan::{SchemaSource, Test};
use crate::text::{self, shorten, unix_lines};

const MISSING: &str = "the file is missing";

impl Test {
    /// The `kind` that an author writes.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Exists => "exists",
            Self::NonEmpty(_) => "non-empty",
            Self::RegexPresent(_) => "regex-present",
            Self::RegexAbsent(_) => "regex-absent",
            Self::ContainsMarker(_) => "contains-marker",
            Self::JsonParses => "json-parses",
            Self::FieldPresent(_) => "field-present",
            Self::CountFloor { .. } => "count-floor",
            Self::FencedTail { .. } => "fenced-tail",
            Self::JsonPointerExists { .. } => "json-pointer-exists",
            Self::JsonPointerEquals { .. } => "json-pointer-equals",
            Self::JsonSchema(_) => "json-schema",
        }
    }
}

/// False when [`evaluate_size`] can judge a file of this size, so that it need not be read.
pub fn needs_content(test: &Test, size: u64) -> bool {
    match test {
        Test::Exists => false,
        // A byte order mark and carriage returns do not count, and make up this much at most.
        Test::NonEmpty(least) => size < least.saturating_mul(2).saturating_add(3),
        _ => true,
    }
}

/// Judges a file, `None` if it is missing, for which [`needs_content`] is false.
pub fn evaluate_size(test: &Test, size: Option<u64>) -> Result<(), String> {
    match (test, size) {
        (_, None) => Err(MISSING.into()),
        (Test::NonEmpty(1..), Some(0)) => Err("the file is empty".into()),
        (Test::NonEmpty(least), Some(size)) if size < *least => {
            Err(format!("the file has {size} bytes, and needs at least {least}"))
        }
        (Test::Exists | Test::NonEmpty(_), Some(_)) => Ok(()),
        (_, Some(_)) => Err("the file's content could not be read".into()),
    }
}

/// Judges a file, `None` if it is missing. `schema_file` is what a `schemaPath` holds.
pub fn evaluate(
    test: &Test,
    content: Option<&[u8]>,
    schema_file: Option<&Value>,
) -> Result<(), String> {
    let content = content.ok_or(MISSING)?;
    let invalid = |error| format!("not valid JSON: {error}");
    let parsed = || json::parse(content).map_err(invalid);
    match test {
        Test::Exists => Ok(()),
        Test::NonEmpty(_) => evaluate_size(test, Some(clean_size(content) as u64)),
        Test::RegexPresent(js) => match first_match(js, content)? {
            Some(_) => Ok(()),
            None => Err(format!("nothing matches /{js}/")),
        },
        Test::RegexAbsent(js) => match first_match(js, content)? {
            Some(line) => Err(format!("/{js}/ must not match, but does on {line}")),
            None => Ok(()),
        },
        Test::ContainsMarker(marker) => {
            let found = unix_lines(&text::decode(content)?).contains(&*unix_lines(marker));
            if found { Ok(()) } else { Err(format!("the text {marker:?} is not in the file")) }
        }
        Test::JsonParses => json::validate(content).map_err(invalid),
        Test::FieldPresent(path) => match field(&parsed()?, path)? {
            Value::Null => Err(format!("{} is null", named(path))),
            _ => Ok(()),
        },
        Test::CountFloor { path, min } => match field(&parsed()?, path)? {
            Value::Array(items) => at_least(&named(path), items.len(), *min),
            other => Err(format!("{} is {}, not an array", named(path), json::brief(other))),
        },
        Test::FencedTail { lang, field, min_items } => {
            fenced_tail(&text::decode(content)?, lang, field.as_deref(), *min_items)
        }
        Test::JsonPointerExists { pointer } => match pointed(&parsed()?, pointer)? {
            Value::Array(items) if items.is_empty() => {
                Err(format!("{} is an empty array", named(pointer)))
            }
            _ => Ok(()),
        },
        Test::JsonPointerEquals { pointer, value } => match pointed(&parsed()?, pointer)? {
            found if json::equal(found, value) => Ok(()),
            found => {
                let (found, wanted) = (json::brief(found), json::brief(value));
                Err(format!("{} is {found}, and must be {wanted}", named(pointer)))
            }
        },
        Test::JsonSchema(SchemaSource::Schema(schema)) => fits(&parsed()?, schema),
        Test::JsonSchema(SchemaSource::SchemaPath(path)) => {
            fits(&parsed()?, schema_file.ok_or(format!("the schema {path} could not be read"))?)
        }
    }
}

/// The size that a text file would have without a byte order mark and with Unix line endings.
fn clean_size(content: &[u8]) -> usize {
    let text = text::without_mark(content).ok().and_then(|bytes| str::from_utf8(bytes).ok());
    text.map_or(content.len(), |text| unix_lines(text).len())
}

/// The line on which the pattern first matches, with its number.
fn first_match(js: &str, content: &[u8]) -> Result<Option<String>, String> {
    let pattern = Pattern::new(js).map_err(|error| format!("/{js}/ is not a pattern: {error}"))?;
    let search = |text: &str| match pattern.find(text) {
        Ok(start) => Ok(start.map(|start| line_at(text, start))),
        Err(error) => Err(format!("/{js}/: {error}")),
    };
    let saved = text::decode(content)?;
    match search(&unix_lines(&saved))? {
        None if pattern.seeks_carriage_return() => search(&saved),
        found => Ok(found),
    }
}

fn line_at(text: &str, offset: usize) -> String {
    let number = 1 + text[..offset].matches('\n').count();
    let line_start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    // On a very long line, what precedes the match would crowd it out.
    let start = if offset - line_start > 80 { offset } else { line_start };
    let line = text[start..].lines().next().unwrap_or_default();
    format!("line {number}: {}", shorten(line.trim(), 120))
}

fn field<'v>(root: &'v Value, path: &str) -> Result<&'v Value, String> {
    look_up(path, '.', |path| json::dotted(root, path))
}

fn pointed<'v>(root: &'v Value, pointer: &str) -> Result<&'v Value, String> {
    look_up(pointer, '/', |pointer| root.pointer(pointer))
}

/// The value at `path`, or a description of the nearest one that does exist.
fn look_up<'v>(
    path: &str,
    separator: char,
    get: impl Fn(&str) -> Option<&'v Value>,
) -> Result<&'v Value, String> {
    get(path).ok_or_else(|| {
        let parents = path.rmatch_indices(separator).map(|(end, _)| &path[..end]).chain([""]);
        let mut nearest = parents.filter_map(|parent| Some((named(parent), get(parent)?)));
        let found = match nearest.next() {
            Some((parent, Value::Object(map))) if !map.is_empty() => {
                let keys: Vec<_> = map.keys().map(String::as_str).collect();
                format!("; {parent} has the keys {}", shorten(&keys.join(", "), 160))
            }
            Some((parent, value)) => format!("; {parent} is {}", json::brief(value)),
            None => String::new(),
        };
        format!("`{path}` is absent{found}")
    })
}

fn named(path: &str) -> String {
    if path.is_empty() { "the top level".into() } else { format!("`{path}`") }
}

fn at_least(what: &str, count: usize, least: u64) -> Result<(), String> {
    if count as u64 >= least {
        return Ok(());
    }
    let items = if count == 1 { "item" } else { "items" };
    Err(format!("{what} has {count} {items}, and needs at least {least}"))
}

fn fenced_tail(text: &str, lang: &str, field: Option<&str>, least: u64) -> Result<(), String> {
    let block = fence::last(text, lang).ok_or(format!("there is no fenced `{lang}` block"))?;
    let name = format!("the last `{lang}` block");
    if !block.closed {
        return Err(format!("{name} is never closed"));
    }
    let value = json::parse(block.content.as_bytes())
        .map_err(|error| format!("{name} is not valid JSON: {error}"))?;
    let (name, counted) = match field {
        Some(field) => (format!("`{field}` in {name}"), value.get(field)),
        None => (name, Some(&value)),
    };
    let count = match counted {
        Some(Value::Array(items)) => items.len(),
        None | Some(Value::Null) => 0,
        Some(_) => 1,
    };
    at_least(&name, count, least)
}

fn fits(value: &Value, schema: &Value) -> Result<(), String> {
    let schema = Schema::new(schema).map_err(|error| format!("the schema is invalid: {error}"))?;
    let violations = schema.violations(value);
    if violations.is_empty() { Ok(()) } else { Err(violations.join("; ")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A check, a file that passes it, a file that does not, and the reason.
    fn cases() -> Vec<(Test, &'static str, &'static str, &'static str)> {
        let tail = |min_items| Test::FencedTail {
            lang: "json".into(),
            field: Some("rows".into()),
            min_items,
        };
        let equals = Test::JsonPointerEquals { pointer: "/a~1b/0".into(), value: json!(1) };
        let schema = SchemaSource::Schema(json!({"type": "array"}));
        vec![
            (Test::NonEmpty(1), "x", "", "the file is empty"),
            (Test::NonEmpty(5), "a\nbc\n", "a\nb\n", "the file has 4 bytes, and needs at least 5"),
            (
                Test::RegexPresent(r"^# \w+\n\n".into()),
                "# A\n\nb",
                "a\n",
                r"nothing matches /^# \w+\n\n/",
            ),
            (
                Test::RegexAbsent("TO.O".into()),
                "done\n",
                "a\n  b TODO\nc",
                "/TO.O/ must not match, but does on line 2: b TODO",
            ),
            (
                Test::ContainsMarker("a.\nb".into()),
                "a.\nb\n",
                "ax\nb",
                r#"the text "a.\nb" is not in the file"#,
            ),
            (
                Test::JsonParses,
                "[\n1]\n",
                "[1,]",
                "not valid JSON: trailing comma at line 1 column 4",
            ),
            (
                Test::FieldPresent("a.b".into()),
                r#"{"a":{"b":false}}"#,
                r#"{"a":{"B":1,"c":2}}"#,
                "`a.b` is absent; `a` has the keys B, c",
            ),
            (Test::FieldPresent("a".into()), r#"{"a":0}"#, r#"{"a":null}"#, "`a` is null"),
            (
                Test::CountFloor { path: "a".into(), min: 2 },
                r#"{"a":[1,2]}"#,
                r#"{"a":[1]}"#,
                "`a` has 1 item, and needs at least 2",
            ),
            (
                Test::CountFloor { path: "".into(), min: 0 },
                "[]",
                r#""ab""#,
                r#"the top level is "ab", not an array"#,
            ),
            (
                tail(2),
                "```json\n{\"rows\":[1,2]}\n```\n",
                "```json\n{\"rows\":7}\n```",
                "`rows` in the last `json` block has 1 item, and needs at least 2",
            ),
            (
                tail(1),
                "```json\n{\"rows\":7}\n```\n```sh\nls\n```",
                "```json\n{\"rows\":7}\n```\n```json\n{",
                "the last `json` block is never closed",
            ),
            (
                Test::JsonPointerExists { pointer: "/a".into() },
                r#"{"a":null}"#,
                r#"{"a":[]}"#,
                "`/a` is an empty array",
            ),
            (equals, r#"{"a/b":[1.0]}"#, r#"{"a/b":["1"]}"#, r#"`/a~1b/0` is "1", and must be 1"#),
            (Test::JsonSchema(schema), "[]", "{}", r#"{} is not of type "array""#),
        ]
    }

    #[test]
    fn each_kind_passes_and_fails_alike_however_the_file_was_saved() {
        let savers: [fn(&str) -> String; 2] =
            [str::to_owned, |it| format!("\u{feff}{}", it.replace('\n', "\r\n"))];
        for (test, good, bad, reason) in cases() {
            for save in savers {
                let judge = |text| evaluate(&test, Some(save(text).as_bytes()), None);
                assert_eq!(judge(good), Ok(()), "{test:?}");
                assert_eq!(judge(bad), Err(reason.into()), "{test:?}");
                assert!(needs_content(&test, save(bad).len() as u64), "{test:?}");
            }
            assert_eq!(serde_json::to_value(&test).unwrap()["kind"], test.kind());
        }
    }

    #[test]
    fn a_missing_file_fails_every_kind() {
        for test in cases().into_iter().map(|case| case.0).chain([Test::Exists]) {
            assert_eq!(evaluate(&test, None, None), Err(MISSING.into()));
            assert_eq!(evaluate_size(&test, None), Err(MISSING.into()));
        }
    }

    #[test]
    fn a_large_file_is_not_read_to_see_that_it_is_not_empty() {
        assert!(!needs_content(&Test::NonEmpty(1), 5));
        assert_eq!(evaluate_size(&Test::NonEmpty(1), Some(5)), Ok(()));
    }

    #[test]
    fn a_pattern_about_line_endings_sees_them() {
        let test = Test::RegexAbsent(r"\r".into());
        assert!(evaluate(&test, Some(b"a\r\n"), None).is_err());
        assert!(evaluate(&test, Some(b"a\n"), None).is_ok());
    }

    #[test]
    fn utf16_does_not_hide_forbidden_text() {
        let reason = evaluate(&Test::RegexAbsent("no".into()), Some(b"\xff\xfen\0o\0"), None);
        assert!(reason.unwrap_err().contains("UTF-16"));
    }

    #[test]
    fn a_schema_file_that_was_not_read_fails_the_check() {
        let test = Test::JsonSchema(SchemaSource::SchemaPath("s.json".into()));
        assert_eq!(evaluate(&test, Some(b"1"), Some(&json!({"type": "integer"}))), Ok(()));
        assert!(evaluate(&test, Some(b"1"), None).unwrap_err().contains("s.json"));
    }
}
