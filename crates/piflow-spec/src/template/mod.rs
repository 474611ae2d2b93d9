//! The template format: a folder of `meta.json` and `nodes/<id>/node.json`.
//!
//! Every step goes on after an error with what is left, so that one call finds every mistake.

pub mod authoring;
mod checks;
mod compiler;
mod graph;
mod load;
mod lower;
mod names;
mod order;
mod outline;
mod passes;

use std::path::{Path, PathBuf};

use piflow_core::plan::Plan;

use self::compiler::Compiler;
use self::graph::{Draft, Graph};
use self::load::Template;
pub use self::names::slug;
pub use self::outline::{OUTLINE_FILE, Outline};
use self::passes::profile::Profile;
use crate::diagnostic::Diagnostic;

#[derive(Clone, Debug)]
pub struct Options {
    /// Piflow's own folder, with the user's presets and fusion defaults.
    pub home: PathBuf,
    /// Absolute and canonical.
    pub workspace: PathBuf,
    pub profile: Option<String>,
}

#[derive(Debug)]
pub struct Compiled {
    /// Absent exactly when there is an error.
    pub plan: Option<Plan>,
    /// Present with the plan.
    pub outline: Option<Outline>,
    pub diagnostics: Vec<Diagnostic>,
    /// Findings past [`crate::limits::DIAGNOSTICS`].
    pub omitted: usize,
}

/// Reads the template in `folder` and runs every check and pass. It writes nothing.
pub fn compile(folder: &Path, options: &Options) -> Compiled {
    let mut compiler = Compiler::new(folder, options);
    let built = build(&mut compiler).filter(|_| compiler.diagnostics.errors() == 0);
    let (plan, outline) = built.unzip();
    let (diagnostics, omitted) = compiler.diagnostics.finish();
    Compiled { plan, outline, diagnostics, omitted }
}

fn build(compiler: &mut Compiler<'_>) -> Option<(Plan, Outline)> {
    let folder = compiler.root.clone();
    let template = load::template(&folder, compiler)?;
    let profile = Profile::choose(&template, compiler);
    let mut graph = lower_and_check(&template, &profile, None, compiler);
    let outline = Outline::of(&template, &graph);
    expand(&mut graph, &profile, compiler);

    if compiler.is_full() {
        return None;
    }
    checks::state::check(&graph, compiler);
    checks::scopes::check_writes(&graph, compiler);
    checks::schemas::check(&graph, compiler);
    compiler.servers.share(&mut graph);
    let channels = checks::channels::resolve(&graph, compiler);
    passes::reroute::unroll(&mut graph, compiler);

    let meta = template.meta;
    let plan = Plan {
        id: meta.id.0,
        name: meta.name.0,
        description: meta.description,
        profile: profile.name,
        schedule: meta.schedule.unwrap_or_default(),
        folder,
        nodes: graph.into_nodes(&mut compiler.diagnostics),
        channels,
        flow: None,
    };
    Some((plan, outline))
}

/// The authored nodes, joined by their `deps` alone. `parent` is the node that they will replace.
fn lower_and_check(
    template: &Template,
    profile: &Profile,
    parent: Option<&Draft>,
    compiler: &mut Compiler<'_>,
) -> Graph {
    let mut graph = lower::nodes(template, profile, parent, compiler);
    checks::structure::break_cycles(&mut graph, &mut compiler.diagnostics);
    checks::scopes::check_shared_owns(&graph, &mut compiler.diagnostics);
    checks::structure::check_injected(&graph, compiler);
    graph
}

/// The passes that each template goes through by itself, a subworkflow's included.
fn expand(graph: &mut Graph, profile: &Profile, compiler: &mut Compiler<'_>) {
    let children = passes::subworkflow::load(graph, compiler);
    passes::files::link(graph, &mut compiler.diagnostics);
    let elided = passes::elide::choose(graph, profile, compiler);
    passes::judges::add(graph, compiler);
    passes::fusion::expand(graph, compiler);
    let replaced = passes::subworkflow::splice(graph, children);
    graph.dissolve(elided.into_iter().chain(replaced), compiler);
}
