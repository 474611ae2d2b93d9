//! Which of the submitter's files travel with a pass: the run folder, the workflow, and as much of
//! the workspace as some node may use.

use std::collections::HashSet;
use std::path::Path;

use piflow_core::plan::{Agent, Call, Node, Plan, Program, Tool, ToolAddress};
use piflow_core::record::{Claim, Graph, Roots, Settings, WORKSPACE_KEY};
use piflow_core::scheduler::widest_path;
use piflow_core::scope::{self, Entry};
use piflow_core::transform::drill;

use crate::attempt::read_paths;
use crate::driver::{Request, Run};
use crate::error::{EngineError, Result};
use crate::files::names::{parent, to_text};
use crate::files::{Coverage, Found, first_link, stat, walk};
use crate::{skill, tools};

/// Enough to read the history. Its `config` and hooks stay behind, as they may hold credentials.
const GIT_PARTS: [&str; 7] =
    ["HEAD", "index", "info/exclude", "objects", "packed-refs", "refs", "shallow"];
/// Stands for a replica's folder, to tell the paths that move with the run from those that do not.
const ELSEWHERE: &str = "/\u{10FFFD}";
const MOST_LINKS: usize = 40;

struct Luggage<'a> {
    request: &'a Request,
    /// The request's, with both roots below [`ELSEWHERE`].
    moved: Settings,
    roots: HashSet<(String, Coverage)>,
    problems: indexmap::IndexSet<String>,
}

/// Fails for what would not do on a worker what it does here.
pub(in crate::driver) fn check(request: &Request) -> Result<()> {
    let problems = Luggage::of(request).problems;
    if problems.is_empty() { Ok(()) } else { Err(EngineError::NotReady(Vec::from_iter(problems))) }
}

/// Every file, folder and link that travels.
pub(super) fn gather(run: &Run, request: &Request) -> Vec<Found> {
    let mut excluded = vec![to_text(&run.home), to_text(&run.folder.record(""))];
    excluded.extend(run.scratch().iter().map(|key| run.settings.roots.path(key)));
    excluded.iter_mut().for_each(|path| *path = scope::normalize(path));
    let mut seen = HashSet::new();
    (Luggage::of(request).roots.iter())
        .flat_map(|(root, coverage)| walk(root, *coverage, &excluded))
        .filter(|found| seen.insert(found.path.clone()))
        .collect()
}

/// The paths in the workspace that a child run names for writing, whether or not git ignores them.
pub(super) fn written(plan: &Plan) -> Vec<String> {
    let mut paths = Vec::new();
    for node in &plan.nodes {
        let bases = node.write_scope().map(|text| Entry::parse(text).base());
        paths.extend(bases.filter_map(|it| scope::below(WORKSPACE_KEY, it)).map(String::from));
        if let Some(Tool::Script { access, .. }) = node.call().map(|call| &call.tool) {
            paths.extend_from_slice(&access.write);
        }
    }
    paths.extend(plan.flow.iter().flat_map(|it| it.children.values()).flat_map(|it| written(it)));
    paths
}

/// Workers share no disk, so nodes that change the same file in place have to take turns.
pub(in crate::driver) fn separate_writers(graph: &mut Graph, plan: &Plan) {
    for (vertex, node) in graph.0.iter_mut().zip(&plan.nodes) {
        let folded = vertex.claims.iter().filter(|(claim, _)| *claim == Claim::Fold);
        let mut shared: Vec<_> = folded.map(|(_, path)| path.clone()).collect();
        if let Some(Tool::Script { access, .. }) = node.call().map(|call| &call.tool) {
            shared.extend(access.write.iter().map(|it| format!("{WORKSPACE_KEY}/{it}")));
        }
        vertex.claims.extend(shared.into_iter().map(|path| (Claim::Scratch, path)));
    }
}

impl<'a> Luggage<'a> {
    fn of(request: &'a Request) -> Self {
        let Roots { run, workspace } = &request.settings.roots;
        let roots = Roots {
            // A run that has no folder yet is only being checked.
            run: format!("{ELSEWHERE}{}", if run.is_empty() { "/.run" } else { run }),
            workspace: format!("{ELSEWHERE}{workspace}"),
        };
        let moved = Settings { roots, ..request.settings.clone() };
        let mut luggage =
            Self { request, moved, roots: HashSet::new(), problems: Default::default() };
        luggage.add(run, Coverage::Everything);
        luggage.add_plan(&request.plan);
        luggage
    }

    fn workspace(&self) -> &'a str {
        &self.request.settings.roots.workspace
    }

    fn add_plan(&mut self, plan: &Plan) {
        for node in &plan.nodes {
            match node.call() {
                Some(call) => self.add_step(&node.id, call),
                None => self.add_node(node),
            }
        }
        plan.flow.iter().flat_map(|flow| flow.children.values()).for_each(|it| self.add_plan(it));
    }

    fn add_step(&mut self, id: &str, call: &Call) {
        match &call.tool {
            Tool::Mcp { .. } => self.add_servers(),
            Tool::Script { folder, access, .. } => {
                self.add(&to_text(folder), Coverage::Everything);
                let text = |path: &String| to_text(&Path::new(WORKSPACE_KEY).join(path));
                access.read.iter().for_each(|path| self.add_named(id, &text(path), false));
                access.write.iter().for_each(|path| self.add_named(id, &text(path), true));
            }
            Tool::Review | Tool::AgentSkill | Tool::Workflow | Tool::Flow => {}
        }
    }

    fn add_node(&mut self, node: &Node) {
        self.add(&to_text(&node.origin.template), Coverage::Workspace);
        self.add(&to_text(&node.origin.folder), Coverage::Everything);
        for command in node.ops.commands() {
            if let Program::Script(script) = &command.program {
                self.add(
                    parent(&to_text(&node.origin.template.join(script))),
                    Coverage::Everything,
                );
            }
        }
        read_paths(node).for_each(|text| self.add_named(&node.id, text, false));
        node.write_scope().for_each(|text| self.add_named(&node.id, text, true));
        let checked = node.ops.all_checks().filter_map(|check| check.schema_path());
        for schema in node.contract.schema.iter().chain(checked) {
            self.add_named(&node.id, schema, false);
            if !schema.starts_with(['/', '{']) {
                self.add_named(&node.id, &format!("{WORKSPACE_KEY}/{}", &**schema), false);
            }
        }
        let mut reaches_all = node.contract.full_access || self.request.settings.unjailed;
        for seed in &node.ops.seeds {
            self.add_named(&node.id, &seed.from, false);
            drill(&seed.from, &mut |_| {
                reaches_all = true;
                None
            });
        }
        if reaches_all {
            self.add_workspace();
        }
        node.agent().into_iter().for_each(|agent| self.add_agent(node, agent));
    }

    fn add_agent(&mut self, node: &Node, agent: &Agent) {
        let (workspace, home) = (Path::new(self.workspace()), &self.request.home);
        let state = Default::default();
        let bindings = piflow_core::token::Bindings::new(&self.request.settings, &state);
        let reference = agent.skill.as_ref().map(|text| bindings.resolve(text));
        let found = match reference {
            Some(Ok(reference)) => skill::find(&reference, workspace, home).ok().flatten(),
            // State will name it.
            Some(Err(_)) => {
                self.add(&to_text(&workspace.join(".agents/skills")), Coverage::Everything);
                self.add_workspace();
                None
            }
            None => None,
        };
        // A skill that cannot be used fails its node on the worker.
        let mut granted =
            tools::with_skill(&agent.tools, found.as_ref()).unwrap_or_default().into_owned();
        for folder in granted.scripts.values_mut() {
            folder.path = bindings.resolve(&folder.path).map_or(folder.path.clone(), Into::into);
        }
        let scripts = tools::script_folders(&granted, &node.origin.template, workspace);
        for folder in scripts.into_iter().chain(found.map(|skill| skill.folder)) {
            if folder.starts_with(workspace) || folder.starts_with(&node.origin.template) {
                self.add(&to_text(&folder), Coverage::Everything);
            }
        }
        if granted.allow.iter().any(|tool| matches!(tool, ToolAddress::Mcp { .. })) {
            self.add_servers();
        }
    }

    /// A server's own files may lie anywhere in the project.
    fn add_servers(&mut self) {
        self.add(&format!("{}/.mcp.json", self.workspace()), Coverage::Everything);
        self.add_workspace();
    }

    /// An absolute path outside the project means that path on the worker.
    fn add_named(&mut self, id: &str, text: &str, is_written: bool) {
        let path = widest_path(Entry::parse(text).base(), &self.moved);
        let problem = if scope::contains(&self.moved.roots.run, &path) {
            return;
        } else if path == self.moved.roots.workspace {
            return self.add_workspace();
        } else if scope::contains(&self.moved.roots.workspace, &path) {
            return self.add(&path[ELSEWHERE.len()..], Coverage::Workspace);
        } else if is_written || scope::contains(ELSEWHERE, &path) {
            "lies outside the run folder and the workspace, and only those travel"
        } else if scope::contains(self.workspace(), &path) {
            "names the workspace by its path on this machine; start it with `{{WORKSPACE}}`"
        } else {
            return;
        };
        self.problems.insert(format!("`{id}` cannot run on a worker: `{text}` {problem}"));
    }

    fn add_workspace(&mut self) {
        let workspace = self.workspace();
        if !self.roots.contains(&(workspace.into(), Coverage::Workspace)) {
            self.add(workspace, Coverage::Workspace);
            self.add(&format!("{workspace}/.piflow"), Coverage::Workspace);
            let parts =
                GIT_PARTS.map(|it| (format!("{workspace}/.git/{it}"), Coverage::Everything));
            self.roots.extend(parts);
        }
    }

    /// With the links on the way to it, and the files that say what git ignores in it.
    fn add(&mut self, path: &str, coverage: Coverage) {
        let workspace = self.workspace();
        let mut path = scope::normalize(path);
        if !path.starts_with('/') || self.roots.contains(&(path.clone(), coverage)) {
            return;
        }
        for _ in 0..MOST_LINKS {
            let link = first_link(&path, workspace).filter(|_| scope::contains(workspace, &path));
            let Some((link, target)) = link else { break };
            self.roots.insert((link.into(), Coverage::Everything));
            let real = scope::absolute(parent(link), &target) + &path[link.len()..];
            if target.starts_with('/') || !scope::contains(workspace, &real) {
                return;
            }
            path = real;
        }
        let above = Path::new(&path).ancestors().skip(1).take_while(|it| it.starts_with(workspace));
        let rules = above.map(|folder| to_text(&folder.join(".gitignore")));
        for rules in rules.filter(|path| stat(path).is_some()) {
            self.roots.insert((rules, Coverage::Everything));
        }
        self.roots.insert((path, coverage));
    }
}
