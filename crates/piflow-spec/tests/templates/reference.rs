//! The manual keeps up with the types.

use std::collections::BTreeSet;

use piflow_spec::diagnostic::Code;
use piflow_spec::template::authoring::{MetaFile, NodeFile, OverlayFile, ProjectConfig};
use schemars::schema_for;
use serde_json::Value;

use crate::fixture::Fixture;

const REFERENCE: &str = include_str!("../../../../docs/templates.md");
const DIAGNOSTICS: &str = include_str!("../../../../docs/diagnostics.md");

/// Every key, and every word that a key may be set to.
fn vocabulary(schema: &Value, words: &mut BTreeSet<String>) {
    words.extend(schema["properties"].as_object().into_iter().flat_map(|it| it.keys().cloned()));
    let choices = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
    words.extend(choices.filter_map(Value::as_str).map(String::from));
    let entries = schema.as_object().into_iter().flat_map(|it| it.values());
    entries.chain(schema.as_array().into_iter().flatten()).for_each(|it| vocabulary(it, words));
}

#[test]
fn every_key_value_and_preset_is_documented() {
    let mut words: BTreeSet<String> = piflow_spec::preset::ids("".as_ref()).into_iter().collect();
    let schemas = [
        schema_for!(NodeFile),
        schema_for!(MetaFile),
        schema_for!(OverlayFile),
        schema_for!(ProjectConfig),
    ];
    schemas.iter().for_each(|schema| vocabulary(schema.as_value(), &mut words));
    assert!(words.contains("readScope") && words.contains("best-of-n"));
    let prose: String = REFERENCE.split("```").step_by(2).collect();
    let in_code = prose.split('`').skip(1).step_by(2);
    let documented: BTreeSet<&str> = in_code
        .flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && !"-$".contains(c)))
        .collect();
    words.retain(|word| !documented.contains(word.as_str()));
    assert!(words.is_empty(), "docs/templates.md lacks {words:?}");
}

#[test]
fn the_listed_codes_are_the_real_ones() {
    let (_, tables) = DIAGNOSTICS.split_once("## Errors").unwrap();
    let rows = tables.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
    let listed: Vec<&str> = rows.map(|(code, _)| code).collect();
    assert_eq!(listed, Code::ALL.iter().map(|code| code.name()).collect::<Vec<_>>());
}

#[test]
fn the_example_node_loads() {
    let example = REFERENCE.split("```json\n").nth(1).unwrap().split("```").next().unwrap();
    let template = Fixture::new();
    template.node("plan", serde_json::json!({}));
    template.write("nodes/build/node.json", example).write("nodes/build/prompt.md", "");
    assert_eq!(template.codes(), []);
}
