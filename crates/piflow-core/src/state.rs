//! How a promoted value joins the one that a state channel already holds.

use serde_json::Value;

use crate::plan::Reducer;

pub fn reduce(reducer: Reducer, current: Option<Value>, new: Value) -> Value {
    match (reducer, current) {
        (Reducer::Set, _) | (Reducer::DeepMerge, None) => new,
        (Reducer::Append, current) => {
            let mut items = current.map(elements).unwrap_or_default();
            items.extend(elements(new));
            items.into()
        }
        (Reducer::DeepMerge, Some(mut current)) => {
            merge_into(&mut current, new);
            current
        }
    }
}

fn elements(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        single => vec![single],
    }
}

fn merge_into(current: &mut Value, new: Value) {
    match (current, new) {
        (Value::Object(current), Value::Object(new)) => {
            for (key, value) in new {
                merge_into(current.entry(key).or_insert(Value::Null), value);
            }
        }
        (current, new) => *current = new,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn set_replaces() {
        assert_eq!(reduce(Reducer::Set, Some(json!({"a": 1})), json!(null)), json!(null));
    }

    #[test]
    fn append_takes_a_lone_value_as_one_element() {
        assert_eq!(reduce(Reducer::Append, None, json!("a")), json!(["a"]));
        assert_eq!(reduce(Reducer::Append, Some(json!(1)), json!([2, [3]])), json!([1, 2, [3]]));
    }

    #[test]
    fn deep_merge_joins_objects_and_replaces_all_else() {
        let current = json!({"a": {"x": 1, "list": [1]}, "b": {"y": 1}});
        let new = json!({"c": 3, "a": {"list": [2], "z": 2}, "b": null});
        assert_eq!(
            reduce(Reducer::DeepMerge, Some(current), new).to_string(),
            r#"{"a":{"x":1,"list":[2],"z":2},"b":null,"c":3}"#
        );
    }
}
