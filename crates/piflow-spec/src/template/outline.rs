//! The generated `workflow.json`: a template's shape, for readers. It is never an input.

use std::collections::BTreeMap;
use std::path::Path;

use piflow_core::json;
use schemars::JsonSchema;
use serde::Serialize;

use super::graph::Graph;
use super::load::Template;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};

pub const OUTLINE_FILE: &str = "workflow.json";

/// `workflow.json`: generated from the authored `deps`, without profiles or generated nodes.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Outline {
    id: String,
    meta: Meta,
    /// The ids of the nodes of each stage.
    stages: Vec<Vec<String>>,
    nodes: BTreeMap<String, OutlineNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
struct Meta {
    name: String,
    description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
struct OutlineNode {
    phase: String,
    deps: Vec<String>,
}

impl Outline {
    pub(super) fn of(template: &Template, authored: &Graph) -> Self {
        let (mut stages, mut nodes) = (Vec::<Vec<String>>::new(), BTreeMap::new());
        for (node, stage) in template.nodes.iter().zip(authored.stages()) {
            let (spec, stage) = (&node.spec, stage as usize);
            stages.resize_with(stages.len().max(stage + 1), Vec::new);
            stages[stage].push(spec.id.0.clone());
            let deps = spec.deps.iter().map(|dep| dep.0.clone()).collect();
            nodes.insert(spec.id.0.clone(), OutlineNode { phase: spec.phase.0.clone(), deps });
        }
        stages.iter_mut().for_each(|stage| stage.sort());
        let meta = &template.meta;
        Self {
            id: meta.id.0.clone(),
            meta: Meta { name: meta.name.0.clone(), description: meta.description.clone() },
            stages,
            nodes,
        }
    }

    pub fn text(&self) -> String {
        json::pretty(self)
    }

    /// An error if the template's copy says something else. Having no copy misleads nobody.
    pub fn staleness(&self, template: &Path) -> Option<Diagnostic> {
        let path = template.join(OUTLINE_FILE);
        // Read directly: a large template's outline is bigger than any source file may be.
        let written = match path.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
            Ok(found) if found.len() <= crate::limits::PLAN_BYTES as u64 => {
                std::fs::read(&path).ok().and_then(|bytes| json::parse(&bytes).ok())
            }
            Ok(_) | Err(_) => None,
        };
        if written == serde_json::to_value(self).ok() {
            return None;
        }
        let mut diagnostics = Diagnostics::default();
        diagnostics
            .report(Code::StaleOutline, &*path, "the file no longer matches the template")
            .help("run `piflowctl extract` on the template to write it again");
        diagnostics.finish().0.pop()
    }
}
