//! Reading, writing and looking into JSON, the same way everywhere.

use serde::Serialize;
use serde::de::Error as _;
use serde_json::Value;

use crate::text;

/// A parsed value takes some hundred bytes, however short its text.
const MOST_VALUES: usize = 5_000_000;
/// Of a value that goes into the journal, which every reader of a run holds in memory.
const LARGEST_RECORDED: usize = 16 << 20;
/// The [`weight`] of all that a run has promoted, or of all the arguments and results of a flow.
const HEAVIEST_RUN: usize = 256 << 20;
const WEIGHT_OF_A_VALUE: usize = 32;

/// Strict JSON, after a byte order mark if there is one.
pub fn parse(bytes: &[u8]) -> Result<Value, serde_json::Error> {
    let bytes = text::without_mark(bytes).map_err(serde_json::Error::custom)?;
    if bytes.len() > MOST_VALUES && count_values(bytes) > MOST_VALUES {
        let problem = format!("it holds more than {MOST_VALUES} values, too many to examine");
        return Err(serde_json::Error::custom(problem));
    }
    serde_json::from_slice(bytes)
}

/// Whether it is JSON, found out in constant memory however many values it holds.
pub fn validate(bytes: &[u8]) -> Result<(), serde_json::Error> {
    // Parsing names some mistakes better.
    if bytes.len() <= MOST_VALUES {
        return parse(bytes).map(drop);
    }
    let bytes = text::without_mark(bytes).map_err(serde_json::Error::custom)?;
    let text = str::from_utf8(bytes).map_err(serde_json::Error::custom)?;
    serde_json::from_str::<serde::de::IgnoredAny>(text).map(drop)
}

/// Counts what comes before a value, outside strings.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_quoted, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => drop(bytes.next()),
            b',' | b'[' | b'{' if !is_quoted => count += 1,
            _ => {}
        }
    }
    count
}

/// Two-space indent, keys in their order, and a final newline.
pub fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("bug: a type does not serialize as JSON") + "\n"
}

/// The value at a path such as `a.b.0.c`. The empty path is the whole value.
pub fn dotted<'v>(value: &'v Value, path: &str) -> Option<&'v Value> {
    if path.is_empty() {
        return Some(value);
    }
    path.split('.').try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        other => other.get(step),
    })
}

pub fn dotted_mut<'v>(value: &'v mut Value, path: &str) -> Option<&'v mut Value> {
    if path.is_empty() {
        return Some(value);
    }
    path.split('.').try_fold(value, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        other => other.get_mut(step),
    })
}

/// What to say of a value that [`is_too_deep`].
pub const TOO_DEEP: &str = "is nested more than 100 deep";

/// Whether a record that holds the value might pass the 128 levels that `serde_json` reads back.
pub fn is_too_deep(value: &Value) -> bool {
    fn exceeds(value: &Value, levels: u32) -> bool {
        match value {
            _ if levels == 0 => true,
            Value::Array(items) => items.iter().any(|item| exceeds(item, levels - 1)),
            Value::Object(fields) => fields.values().any(|field| exceeds(field, levels - 1)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
        }
    }
    exceeds(value, 101)
}

/// Refuses a value that the journal should not take.
pub fn check_recordable(value: &Value) -> Result<(), String> {
    if is_too_deep(value) {
        return Err(format!("the value {TOO_DEEP}"));
    }
    if size(value) > LARGEST_RECORDED {
        let limit = LARGEST_RECORDED >> 20;
        return Err(format!("the value is larger than {limit} MiB; hand it on as a file"));
    }
    Ok(())
}

/// About the length of its text, and more for each value in it, since those cost more when parsed.
pub fn weight(value: &Value) -> usize {
    WEIGHT_OF_A_VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => fields.iter().map(|(key, it)| key.len() + weight(it)).sum(),
            Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        }
}

pub(crate) fn weight_of_text(json: &str) -> usize {
    json.len() + WEIGHT_OF_A_VALUE * (1 + count_values(json.as_bytes()))
}

/// Refuses to let `what` of a run reach this [`weight`].
pub fn check_total(what: &str, weight: usize) -> Result<(), String> {
    if weight > HEAVIEST_RUN {
        let limit = HEAVIEST_RUN >> 20;
        return Err(format!("{what} would pass {limit} MiB in all; hand large values on as files"));
    }
    Ok(())
}

/// The bytes of its compact JSON.
pub fn size(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("bug: a type does not serialize as JSON");
    counter.0
}

/// A count, however it is spelt: `1000`, `1000.0` or `1e3`.
pub fn whole(value: &Value) -> Option<u64> {
    let is_count = |number: &f64| *number >= 0.0 && number.fract() == 0.0;
    value.as_u64().or_else(|| value.as_f64().filter(is_count).map(|number| number as u64))
}

/// Deep equality in which `1` and `1.0` are one number.
pub fn equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => left == right,
    }
}

/// Compact JSON, short enough for a message.
pub fn brief(value: &Value) -> String {
    text::shorten(&value.to_string(), 80).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_byte_order_mark_is_skipped_and_utf16_is_named() {
        assert_eq!(parse(b"\xef\xbb\xbf{\r\n\"a\": 1}\r\n").unwrap(), json!({"a": 1}));
        assert!(parse(b"\xff\xfe{\0}\0").unwrap_err().to_string().contains("UTF-16"));
    }

    #[test]
    fn dotted_paths_index_arrays_and_objects() {
        let value = json!({"a": [{"b": null}], "0": "zero"});
        assert_eq!(dotted(&value, ""), Some(&value));
        assert_eq!(dotted(&value, "a.0.b"), Some(&Value::Null));
        assert_eq!(dotted(&value, "0"), Some(&json!("zero")));
        for absent in ["a.1", "a.b", "a.0.b.c", "a.", "0.0"] {
            assert_eq!(dotted(&value, absent), None, "{absent}");
        }
    }

    #[test]
    fn equality_ignores_key_order_and_the_spelling_of_numbers() {
        assert!(equal(&json!({"a": [1], "b": 2}), &json!({"b": 2.0, "a": [1.0]})));
        assert!(!equal(&json!(9007199254740993_u64), &json!(9007199254740992_u64)));
        assert!(!equal(&json!({"a": 1}), &json!({"a": 1, "b": 1})));
    }
}
