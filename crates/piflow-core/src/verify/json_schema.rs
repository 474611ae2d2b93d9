//! JSON Schema validation that never leaves the process: a `$ref` to a URL or a file is refused.

use serde_json::Value;

use crate::json;
use crate::text::shorten;

const MOST_VIOLATIONS: usize = 20;
/// The library gathers every violation at once, so of a larger value only the first is sought.
const LARGEST_LISTED: usize = 256 << 10;
/// The library's time for a chain of them is quadratic.
const MOST_REFERENCES: usize = 10_000;
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// These backtrack, or validate a value more than once.
const COSTLY: [&str; 4] =
    ["pattern", "patternProperties", "unevaluatedItems", "unevaluatedProperties"];

/// Draft 2020-12, unless its `$schema` names another.
#[derive(Debug)]
pub struct Schema {
    validator: jsonschema::Validator,
    source: Value,
}

impl Schema {
    pub fn new(schema: &Value) -> Result<Self, String> {
        if count_keys(schema, &REFERENCES) > MOST_REFERENCES {
            return Err(format!("it has more than {MOST_REFERENCES} references"));
        }
        let validator =
            jsonschema::options().offline().build(schema).map_err(|it| describe(&it))?;
        Ok(Self { validator, source: schema.clone() })
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    /// The first violations, each with its place in the value. Empty when the value fits.
    pub fn violations(&self, value: &Value) -> Vec<String> {
        match self.validator.validate(value) {
            Ok(()) => return Vec::new(),
            Err(first) if json::size(value) > LARGEST_LISTED => {
                return vec![describe(&first)];
            }
            Err(_) => {}
        }
        let mut errors = self.validator.iter_errors(value);
        let first = errors.by_ref().take(MOST_VIOLATIONS);
        let mut violations: Vec<_> = first.map(|error| describe(&error)).collect();
        match errors.count() {
            0 => {}
            more => violations.push(format!("and {more} more")),
        }
        violations
    }
}

/// False only if each part of the schema looks at each part of a value at most once.
pub fn may_explode(schema: &Value) -> bool {
    count_keys(schema, &REFERENCES) + count_keys(schema, &COSTLY) > 0
}

fn count_keys(value: &Value, keys: &[&str]) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|item| count_keys(item, keys)).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| usize::from(keys.contains(&key.as_str())) + count_keys(field, keys))
            .sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 0,
    }
}

/// The library quotes the offending value whole, and that may be an entire artifact.
fn describe(error: &jsonschema::ValidationError<'_>) -> String {
    let message = error.masked_with(json::brief(error.instance())).to_string();
    match error.instance_path().to_string().as_str() {
        "" => shorten(&message, 300).into(),
        place => format!("at {}: {}", shorten(place, 120), shorten(&message, 300)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn violations_give_their_place() {
        let schema = json!({"required": ["id"], "properties": {"n": {"type": "integer"}}});
        let schema = Schema::new(&schema).unwrap();
        assert!(schema.violations(&json!({"id": 1, "n": 2})).is_empty());
        let mut violations = schema.violations(&json!({"n": "two"}));
        violations.sort();
        assert_eq!(
            violations,
            [r#""id" is a required property"#, r#"at /n: "two" is not of type "integer""#]
        );
    }

    #[test]
    fn a_large_value_gives_a_short_list() {
        let schema = Schema::new(&json!({"items": {"type": "null"}})).unwrap();
        let violations = schema.violations(&json!(vec!["x".repeat(1000); 25]));
        assert_eq!(violations.last().unwrap(), "and 5 more");
        assert!(violations.iter().all(|it| it.len() < 150), "{violations:?}");
    }

    #[test]
    fn a_bad_schema_and_a_reference_to_a_file_are_refused() {
        assert!(Schema::new(&json!({"type": "text"})).unwrap_err().contains("/type"));
        assert!(Schema::new(&json!({"$ref": "other.json"})).is_err());
        let inside = json!({"$defs": {"n": {"type": "null"}}, "$ref": "#/$defs/n"});
        assert_eq!(Schema::new(&inside).unwrap().violations(&json!(1)).len(), 1);
    }
}
