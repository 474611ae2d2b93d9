//! The chosen profile: an overlay that adds gates, or a list of phases to leave out.

use std::collections::{HashMap, HashSet};

use crate::diagnostic::{Code, Diagnostics};
use crate::source::{Cursor, Document, Place};
use crate::template::authoring::{Gate, OverlayFile};
use crate::template::compiler::Compiler;
use crate::template::load::Template;
use crate::template::names::Names;

/// The default changes nothing.
#[derive(Default)]
pub struct Profile {
    pub name: Option<String>,
    pub elided_phases: HashSet<String>,
    overlay: Option<(OverlayFile, Document)>,
}

impl Profile {
    pub fn choose(template: &Template, compiler: &mut Compiler<'_>) -> Self {
        let default = template.meta.default_profile.as_ref().map(|name| &name.0);
        let asked = compiler.options.profile.as_ref();
        let Some(name) = asked.or(default) else { return Self::default() };
        let overlays = overlay_names(template);
        let known = || overlays.iter().chain(template.meta.profiles.keys());
        let at = template.meta_file.root();
        let named = [
            (default, Place::from(at.key("defaultProfile"))),
            (asked, Place::from(&*template.folder)),
        ];
        for (name, place) in named {
            if let Some(name) = name.filter(|name| !known().any(|known| known == *name)) {
                compiler
                    .diagnostics
                    .report(Code::UnknownProfile, place, format!("there is no profile `{name}`"))
                    .suggest(name, known())
                    .help(format!("add `profiles/{name}.json` to the template"));
            }
        }
        let mut profile = Self { name: Some(name.clone()), ..Self::default() };
        if overlays.contains(name) {
            let path = template.folder.join(format!("profiles/{name}.json"));
            profile.overlay = compiler.optional_file(&path).ok().flatten();
        } else {
            profile.elided_phases = elided_phases(name, template, &mut compiler.diagnostics);
        }
        profile
    }

    /// The gates to append, by the index of their node.
    pub fn gates(
        &self,
        names: &Names<'_>,
        diagnostics: &mut Diagnostics,
    ) -> HashMap<usize, Vec<(&Gate, Cursor<'_>)>> {
        let mut added = HashMap::<_, Vec<_>>::new();
        let Some((overlay, file)) = &self.overlay else { return added };
        let nodes = file.root().key("nodes");
        for ((name, gates), (_, at)) in overlay.nodes.iter().zip(nodes.children()) {
            if let Some(node) = names.resolve(name, at, diagnostics) {
                added.entry(node).or_default().extend(at.zip(gates));
            }
        }
        added
    }
}

fn overlay_names(template: &Template) -> Vec<String> {
    let files = template.folder.join("profiles").read_dir().into_iter().flatten().flatten();
    let names = files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".json")?.into()));
    let mut names: Vec<String> = names.collect();
    names.sort();
    names
}

fn elided_phases(
    name: &str,
    template: &Template,
    diagnostics: &mut Diagnostics,
) -> HashSet<String> {
    let listed = template.meta.profiles.get(name).map_or(&[][..], |it| &it.elide_phases);
    let at = template.meta_file.root().key("profiles").key(name);
    if !listed.is_empty() {
        diagnostics
            .report(Code::Deprecated, at.name("elidePhases"), "`elidePhases` is deprecated")
            .help("keep the template lean, and add gates with an overlay in `profiles/`");
    }
    let phases: indexmap::IndexSet<&str> =
        template.nodes.iter().map(|it| &*it.spec.phase).collect();
    for (phase, at) in at.key("elidePhases").zip(listed) {
        if !phases.contains(&**phase) {
            diagnostics
                .report(Code::NoEffect, at, format!("no node has the phase `{phase}`"))
                .suggest(phase, &phases);
        }
    }
    listed.iter().map(|phase| phase.0.clone()).collect()
}
