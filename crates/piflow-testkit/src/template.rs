//! Writes templates from as little as a test has to say.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

/// Writes `meta.json`, with whatever `fields` leaves out.
pub fn write_meta(template: &Path, mut fields: Value) {
    fill(&mut fields, json!({"id": "demo", "name": "demo", "description": ""}));
    fs::create_dir_all(template).unwrap();
    fs::write(template.join("meta.json"), format!("{fields:#}\n")).unwrap();
}

/// Writes a node, filling in what the schema requires and `fields` leaves out. A string under
/// `prompt` is the prose; a node without one is programmatic.
pub fn write_node(template: &Path, id: &str, mut fields: Value) {
    if !template.join("meta.json").exists() {
        write_meta(template, json!({}));
    }
    let folder = template.join(format!("nodes/{id}"));
    fs::create_dir_all(&folder).unwrap();
    match fields.get("prompt") {
        Some(Value::String(prose)) => {
            fs::write(folder.join("prompt.md"), prose).unwrap();
            fields["prompt"] = json!({"file": "prompt.md"});
        }
        Some(_) => {}
        None => fields["programmatic"] = json!(true),
    }
    fill(&mut fields, json!({"id": id, "phase": id, "deps": [], "contract": {}}));
    fill(&mut fields["contract"], json!({"artifacts": [], "owns": [], "readScope": ["{{RUN}}"]}));
    fs::write(folder.join("node.json"), format!("{fields:#}\n")).unwrap();
}

pub fn reroute_to(node: &str, max: u32) -> Value {
    json!({"when": "on-failure", "action": {"kind": "rerouteTo", "node": node, "max": max}})
}

fn fill(object: &mut Value, defaults: Value) {
    for (key, value) in defaults.as_object().unwrap() {
        object.as_object_mut().unwrap().entry(key).or_insert(value.clone());
    }
}
