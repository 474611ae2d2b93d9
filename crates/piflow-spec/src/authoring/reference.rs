//! The format's reference and its JSON Schemas, both read off the types that the loader uses.

use indexmap::IndexSet;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use crate::template::authoring::{MetaFile, NodeFile, OverlayFile, ProjectConfig};

/// A part of the format: a type, and the types inside it that are no topic themselves.
pub struct Topic {
    pub name: &'static str,
    pub about: &'static str,
    root: &'static str,
}

const fn topic(name: &'static str, root: &'static str, about: &'static str) -> Topic {
    Topic { name, about, root }
}

pub const TOPICS: [Topic; 17] = [
    topic("meta", "MetaFile", "meta.json: the template's name and schedule"),
    topic("node", "NodeFile", "node.json: one unit of work"),
    topic("contract", "Contract", "What a node may touch and must leave behind"),
    topic("tools", "Tools", "The tools that an agent gets"),
    topic("mcp", "Mcp", "MCP servers"),
    topic("checks", "Checks", "Tests on files"),
    topic("ops", "Op", "Steps that the engine runs around the agent"),
    topic("transforms", "Transform", "Seeding, deriving and combining files; promoting values"),
    topic("actions", "Action", "Retry, escalate, reroute and notify"),
    topic("hooks", "Hooks", "Shorthand for common ops"),
    topic("gates", "Gate", "Commands, judges and people who must accept the work"),
    topic("judge", "JudgeGate", "A second model that judges the work"),
    topic("checkpoint", "Checkpoint", "A question for a person"),
    topic("fusion", "Fusion", "Several attempts at one task"),
    topic("subworkflow", "Subworkflow", "Another template in place of a node"),
    topic("profile", "OverlayFile", "profiles/NAME.json: gates that a profile adds"),
    topic("config", "ProjectConfig", ".piflow/config.json: the project's settings"),
];

/// Draft 7, which editors support more fully than later ones.
pub fn editor_schema<T: JsonSchema>() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<T>()
}

impl Topic {
    /// Plain text: each type's keys or values, with what they mean.
    pub fn describe(&self) -> String {
        let mut generator = SchemaSettings::default().into_generator();
        generator.subschema_for::<(MetaFile, NodeFile, OverlayFile, ProjectConfig)>();
        let types = Value::Object(generator.take_definitions(false));
        let mut page =
            Page { types: &types, wanted: IndexSet::from([self.root]), text: String::new() };
        let mut written = 0;
        while let Some(&name) = page.wanted.get_index(written) {
            page.section(name, &types[name]);
            written += 1;
        }
        page.text
    }
}

struct Page<'a> {
    types: &'a Value,
    /// The types that the page describes. It grows as they are mentioned.
    wanted: IndexSet<&'a str>,
    text: String,
}

impl<'a> Page<'a> {
    fn section(&mut self, name: &str, schema: &'a Value) {
        self.entry(0, name, schema);
        self.keys(2, schema);
        for option in options(schema) {
            match tag(option) {
                Some((key, word)) => self.entry(2, &format!("with \"{key}\": {word}"), option),
                None => {
                    let label = self.label(option);
                    self.entry(2, &label, option);
                }
            }
            self.keys(4, option);
        }
        self.text.push('\n');
    }

    fn keys(&mut self, indent: usize, schema: &'a Value) {
        // A variant that wraps a type has that type's keys beside its tag.
        let wrapped = referent(schema).filter(|_| tag(schema).is_some());
        for owner in [schema].into_iter().chain(wrapped.map(|name| &self.types[name])) {
            let properties = owner["properties"].as_object().into_iter().flatten();
            for (key, property) in properties.filter(|(_, it)| !it["const"].is_string()) {
                let required = list(&owner["required"]).iter().any(|name| name == key);
                let need = if required { ", required" } else { "" };
                let heading = format!("{key}: {}{need}", self.label(property));
                self.entry(indent, &heading, property);
            }
        }
    }

    fn entry(&mut self, indent: usize, heading: &str, schema: &Value) {
        self.text += &format!("{:indent$}{heading}\n", "");
        for line in schema["description"].as_str().unwrap_or_default().lines() {
            self.text += &format!("{:indent$}    {line}\n", "");
        }
    }

    /// What a value is, in a few words.
    fn label(&mut self, schema: &'a Value) -> String {
        if let Some(name) = referent(schema) {
            return self.mention(name);
        }
        if let Some(constant) = schema.get("const") {
            return constant.to_string();
        }
        let is_null = |kind: &Value| kind == "null";
        let labels: Vec<_> = match (schema["enum"].as_array(), &schema["type"]) {
            (Some(words), _) => words.iter().map(Value::to_string).collect(),
            (None, Value::Null) => options(schema)
                .filter(|it| !is_null(&it["type"]))
                .map(|it| self.label(it))
                .collect(),
            (None, kinds) => {
                let kinds = list(kinds).iter().filter(|kind| !is_null(kind));
                kinds.filter_map(Value::as_str).map(|kind| self.kind(kind, schema)).collect()
            }
        };
        if labels.is_empty() { "any value".into() } else { labels.join(" | ") }
    }

    fn kind(&mut self, kind: &str, schema: &'a Value) -> String {
        match (kind, &schema["additionalProperties"]) {
            ("array", _) => format!("list of {}", self.label(&schema["items"])),
            ("object", values @ Value::Object(_)) => format!("map of {}", self.label(values)),
            _ => kind.into(),
        }
    }

    fn mention(&mut self, name: &'a str) -> String {
        let schema = &self.types[name];
        if let Some(topic) = TOPICS.iter().find(|topic| topic.root == name) {
            return format!("{name} (topic `{}`)", topic.name);
        }
        let explained = options(schema).any(|it| it.get("description").is_some());
        if schema.get("properties").is_none() && !explained {
            return self.label(schema);
        }
        self.wanted.insert(name);
        name.into()
    }
}

fn referent(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.rsplit('/').next()
}

fn options(schema: &Value) -> impl Iterator<Item = &Value> {
    list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"]))
}

/// The key and the word that tell a variant from the others.
fn tag(variant: &Value) -> Option<(&String, &Value)> {
    let mut properties = variant["properties"].as_object()?.iter();
    properties.find_map(|(key, it)| it["const"].is_string().then_some((key, &it["const"])))
}

/// JSON Schema lets one value stand for a list of it.
fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn each_key(schema: &Value, visit: &mut dyn FnMut(&str)) {
        let keys = schema["properties"].as_object().into_iter().flatten();
        keys.filter(|(_, it)| !it["const"].is_string()).for_each(|(key, _)| visit(key));
        options(schema).for_each(|option| each_key(option, visit));
    }

    #[test]
    fn every_topic_is_a_type_and_every_key_is_in_a_topic() {
        let pages: Vec<_> = TOPICS.iter().map(Topic::describe).collect();
        for (topic, page) in TOPICS.iter().zip(&pages) {
            assert!(page.lines().count() > 3, "{}:\n{page}", topic.name);
        }
        let all = pages.concat();
        let schema = editor_schema::<(MetaFile, NodeFile, OverlayFile, ProjectConfig)>();
        for (name, definition) in schema.as_value()["definitions"].as_object().unwrap() {
            each_key(definition, &mut |key| {
                assert!(all.contains(&format!("  {key}: ")), "{name}.{key}")
            });
        }
    }
}
