//! Blueprints: recipes for a whole template, which a plan fills in.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;
use std::fs;
use std::path::Path;

use piflow_core::json;
use piflow_core::token::{placeholders, render, substitute};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Draft, flag};
use crate::diagnostic::Diagnostics;
use crate::source::{Document, ReadError, Source};

const BUILT_IN: [(&str, &str); 5] = [
    ("candidate-fusion-refine", include_str!("blueprints/candidate-fusion-refine.yaml")),
    ("fan-out-map-reduce", include_str!("blueprints/fan-out-map-reduce.yaml")),
    ("produce-verify-fix", include_str!("blueprints/produce-verify-fix.yaml")),
    ("research-synthesize-author", include_str!("blueprints/research-synthesize-author.yaml")),
    ("spec-fanout-build", include_str!("blueprints/spec-fanout-build.yaml")),
];

type Object = Map<String, Value>;

#[derive(Debug)]
pub struct Blueprint {
    /// The YAML text.
    pub source: String,
    recipe: Recipe,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    description: String,
    /// Every key that a plan may have, with its default.
    #[serde(default)]
    plan: Object,
    /// Each is a `node.json`, with its prompt under the extra key `prose`.
    nodes: Vec<Object>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Lane {
    id: String,
    task: String,
}

/// The built-in blueprints and those in the home folder.
pub fn ids(home: &Path) -> BTreeSet<String> {
    let files = fs::read_dir(home.join("blueprints")).into_iter().flatten().flatten();
    let own =
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".yaml")?.into()));
    own.chain(BUILT_IN.map(|(id, _)| id.into())).collect()
}

impl Blueprint {
    /// `<home>/blueprints/<id>.yaml`, else the built-in blueprint.
    pub fn load(id: &str, home: &Path) -> Result<Option<Self>, String> {
        let path = home.join("blueprints").join(format!("{id}.yaml"));
        let in_file = |cause: &dyn ToString| format!("{}: {}", path.display(), cause.to_string());
        let read = match (Source::read(&path), BUILT_IN.iter().find(|it| it.0 == id)) {
            (Err(ReadError::Missing), Some((_, text))) => {
                Source::from_bytes(&path, text.as_bytes())
            }
            (Err(ReadError::Missing), None) => return Ok(None),
            (read, _) => read,
        };
        let source = read.map_err(|error| in_file(&error))?;
        let mut diagnostics = Diagnostics::default();
        let document = Document::parse(source.clone(), &mut diagnostics);
        if let Some(mistake) = diagnostics.finish().0.first() {
            return Err(mistake.to_string());
        }
        let value = document.map(|it| it.tree.to_value()).unwrap_or_default();
        let recipe = serde_json::from_value(value).map_err(|error| in_file(&error))?;
        Ok(Some(Self { source: source.text.clone(), recipe }))
    }

    pub fn description(&self) -> &str {
        &self.recipe.description
    }

    /// The files of a template called `name`.
    pub fn stamp(&self, name: &str, plan: &Value) -> Result<Draft, String> {
        let plan = self.complete(plan)?;
        let lanes = lanes(&plan)?;
        let filler = Filler { plan: &plan, lanes: &lanes, lane: None };
        let mut draft = Draft::default();
        let meta = json!({"id": name, "name": name, "description": self.description(), "schedule": "eager"});
        draft.add("meta.json", json::pretty(&meta));
        let mut ids = HashSet::new();
        for authored in &self.recipe.nodes {
            let id = authored.get("id").and_then(Value::as_str).unwrap_or_default();
            for filler in filler.each(id) {
                let id = filler.line(id);
                flag::node_id(&id)
                    .map_err(|cause| format!("`{id}` cannot name a node: {cause}"))?;
                if !ids.insert(id.to_lowercase()) {
                    return Err(format!("two nodes would be called `{id}`"));
                }
                let mut node = filler.object(authored);
                if let Some(prose) = node.shift_remove("prose") {
                    draft.add(format!("nodes/{id}/prompt.md"), render(&prose).into());
                    node.insert("prompt".into(), json!({"file": "prompt.md"}));
                }
                draft.add(format!("nodes/{id}/node.json"), json::pretty(&node));
            }
        }
        Ok(draft)
    }

    fn complete(&self, plan: &Value) -> Result<Object, String> {
        let mut complete = self.recipe.plan.clone();
        for (key, value) in plan.as_object().ok_or("the plan is not a JSON object")? {
            let Some(default) = complete.get_mut(key) else {
                let known: Vec<_> = self.recipe.plan.keys().map(String::as_str).collect();
                return Err(format!(
                    "the plan has the key `{key}`; the known ones are {}",
                    known.join(", ")
                ));
            };
            if std::mem::discriminant(default) != std::mem::discriminant(value) {
                return Err(format!(
                    "the plan's `{key}` must be of the same type as {}",
                    json::brief(default)
                ));
            }
            *default = value.clone();
        }
        Ok(complete)
    }
}

fn lanes(plan: &Object) -> Result<Vec<Lane>, String> {
    match plan.get("lanes").map(Vec::<Lane>::deserialize) {
        None => Ok(Vec::new()),
        Some(Ok(lanes)) if lanes.is_empty() => Err("the plan's `lanes` is empty".into()),
        Some(lanes) => {
            lanes.map_err(|error| format!("each of the plan's `lanes` is {{id, task}}: {error}"))
        }
    }
}

/// Fills in `{{plan.KEY}}`, `{{lane.id}}` and `{{lane.task}}`, and leaves other tokens for the run.
#[derive(Clone, Copy)]
struct Filler<'a> {
    plan: &'a Object,
    lanes: &'a [Lane],
    lane: Option<&'a Lane>,
}

impl Filler<'_> {
    /// Outside a lane, an id, a list item or a line that mentions one is repeated for each.
    fn each(self, text: &str) -> Vec<Self> {
        if self.lane.is_none() && placeholders(text).any(|(_, name)| name.starts_with("lane.")) {
            self.lanes.iter().map(|lane| Self { lane: Some(lane), ..self }).collect()
        } else {
            vec![self]
        }
    }

    fn object(self, object: &Object) -> Object {
        object.iter().map(|(key, value)| (key.clone(), self.value(value))).collect()
    }

    fn value(self, value: &Value) -> Value {
        match value {
            Value::Object(object) => self.object(object).into(),
            Value::Array(items) => {
                let copies = |item: &Value| -> Vec<_> {
                    self.each(&item.to_string()).into_iter().map(|it| it.value(item)).collect()
                };
                items.iter().flat_map(copies).collect()
            }
            Value::String(text) => self.whole(text).cloned().unwrap_or_else(|| {
                let copies = |line| self.each(line).into_iter().map(move |it| it.line(line));
                text.split_inclusive('\n').flat_map(copies).collect::<String>().into()
            }),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
        }
    }

    /// A string that is nothing but `{{plan.KEY}}` takes the value's type.
    fn whole(&self, text: &str) -> Option<&Value> {
        let (_, name) = placeholders(text).next().filter(|(range, _)| range.len() == text.len())?;
        self.plan.get(name.strip_prefix("plan.")?)
    }

    fn line(self, text: &str) -> String {
        let Ok(filled) = substitute::<Infallible>(text, |name| {
            Ok(match name.split_once('.') {
                Some(("plan", key)) => self.plan.get(key).map(render),
                Some(("lane", "id")) => self.lane.map(|lane| Cow::from(&lane.id)),
                Some(("lane", "task")) => self.lane.map(|lane| Cow::from(&lane.task)),
                _ => None,
            })
        });
        filled
    }
}
