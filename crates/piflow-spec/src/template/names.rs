//! Labels as authors write them, and the ids that runs use.

use std::collections::HashMap;

use super::load::NodeFolder;
use crate::diagnostic::{Code, Diagnostics};
use crate::source::Place;

/// A label in lower case, with one `-` for each run of anything but ASCII letters and digits.
pub fn slug(label: &str) -> String {
    let lower = label.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("-") {
        nothing if nothing.is_empty() => "node".into(),
        slug => slug,
    }
}

/// The ids given out so far, each with the last suffix tried for it.
#[derive(Default)]
pub struct Ids(HashMap<String, usize>);

impl Ids {
    /// `wanted`, or if that is taken, `wanted-2`, `wanted-3` and so on.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut id = wanted.to_owned();
        while self.0.contains_key(&id) {
            let suffix = self.0.entry(wanted.into()).and_modify(|last| *last += 1).or_default();
            id = format!("{wanted}-{suffix}");
        }
        self.0.insert(id.clone(), 1);
        id
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// The names by which the nodes of one template refer to each other.
pub struct Names<'a> {
    nodes: &'a [NodeFolder],
    by_label: HashMap<&'a str, usize>,
    by_slug: HashMap<String, usize>,
}

impl<'a> Names<'a> {
    pub fn of(nodes: &'a [NodeFolder], diagnostics: &mut Diagnostics) -> Self {
        let (mut by_label, mut by_slug) = (HashMap::new(), HashMap::new());
        for (index, node) in nodes.iter().enumerate() {
            let label: &str = &node.spec.id;
            by_slug.entry(slug(label)).or_insert(index);
            let first = *by_label.entry(label).or_insert(index);
            if first != index {
                let message = format!("two nodes have the id `{label}`");
                diagnostics
                    .report(Code::DuplicateId, node.file.root().key("id"), message)
                    .also(nodes[first].file.root().key("id"), "the other one")
                    .help("give each node an id of its own");
            }
        }
        Self { nodes, by_label, by_slug }
    }

    pub fn resolve(
        &self,
        name: &str,
        place: impl Into<Place>,
        diagnostics: &mut Diagnostics,
    ) -> Option<usize> {
        let found = self.by_label.get(name).or_else(|| self.by_slug.get(name)).copied();
        if found.is_none() {
            diagnostics
                .report(Code::UnknownNode, place, format!("there is no node `{name}`"))
                .suggest(name, self.nodes.iter().map(|node| &*node.spec.id))
                .help("use the `id` from the node's `node.json`");
        }
        found
    }
}
