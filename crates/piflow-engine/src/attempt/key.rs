//! The reuse key: everything that a node's result can depend on, part by part.

use std::collections::BTreeSet;
use std::mem::take;
use std::path::Path;

use piflow_core::digest::{Digest, Hasher};
use piflow_core::plan::{Agent, Node, Ops, Program};
use piflow_core::record::{Key, WORKSPACE_KEY, in_run};
use piflow_core::reuse::Part;
use piflow_core::scheduler::State;
use piflow_core::scope;
use piflow_core::token::Token;
use serde::Serialize;
use serde_json::Value;

use super::Bound;
use super::bound::read_paths;
use super::trial::{converse, is_stood_in_for, seed};
use crate::files::names::to_text;

pub(crate) fn of(bound: &Bound) -> Key {
    let (run, node) = (bound.run, bound.node);
    let mut key = Key::new();
    let (work, gates) = definition(node);
    Part::Definition.add_to(&mut key, work);
    Part::Gates.add_to(&mut key, gates);
    node.each_token(&mut |token| match token {
        Token::Arg(name) => {
            Part::Arg(name).add_to(&mut key, run.settings.args.get(name).map(Digest::of))
        }
        Token::State(name) => Part::State(name)
            .add_to(&mut key, bound.state.get(name).map(|it| run.digest(&it.to_string()))),
        Token::Run | Token::Workspace => {}
    });
    for name in &node.contract.env {
        // Masked, so that rotating a secret reruns nothing.
        let value =
            std::env::var_os(name).map(|it| Digest::of(&*run.secrets.mask(&it.to_string_lossy())));
        Part::Env(name).add_to(&mut key, value);
    }
    if let Some(agent) = node.agent() {
        Part::Prompt.add_to(&mut key, Digest::of(&*agent.prompt));
        let routed = || Some(Digest::of_json(&run.router.route(&node.id, agent, None).ok()?));
        let replayed = run.settings.replay.as_ref().map(|replay| replay.digest);
        Part::Model.add_to(&mut key, replayed.or_else(routed));
        let skill = converse::find_skill(bound, agent).ok().flatten();
        Part::Skill.add_to(&mut key, skill.and_then(|skill| whole(bound, &skill.folder)));
    } else if let Some(replay) = run.settings.replay.as_ref().filter(|_| is_stood_in_for(node)) {
        Part::Model.add_to(&mut key, replay.digest);
    }
    if let Some(round) = run.book.read(|state| state.pass().graph[bound.index].round) {
        let evidence = run.book.read(|state| state.pass().node(round.after).evidence());
        Part::Evidence.add_to(&mut key, run.digest(&evidence));
    }
    Part::Scripts.add_to(&mut key, scripts(bound));
    add_files(bound, &mut key);
    key
}

/// The digests of the work and of its gates. Both leave out what cannot change a result that passed:
/// names, time limits and retries. Fields at their default are left out too, so that a release
/// which adds one keeps every key.
fn definition(node: &Node) -> (Option<Digest>, Option<Digest>) {
    fn add(hasher: &mut Hasher, part: &impl Serialize) {
        let Ok(Value::Object(fields)) = serde_json::to_value(part) else { return };
        let is_set = |value: &Value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => !items.is_empty(),
            Value::Bool(true) | Value::Number(_) | Value::String(_) | Value::Object(_) => true,
        };
        for (name, value) in fields.iter().filter(|(_, value)| is_set(value)) {
            hasher.add(name).add(value.to_string());
        }
    }
    let mut hasher = Hasher::default();
    hasher.add(Digest::of_json(&node.verdict).0);
    add(&mut hasher, &node.contract);
    let (mut work, mut judging) = (node.ops.clone(), Ops::default());
    work.steps.iter_mut().for_each(|step| step.may_repeat = None);
    if work.has_separable_gates() {
        judging.steps = work.steps.extract_if(.., |step| step.is_gate()).collect();
        (judging.checks, judging.expects) = (take(&mut work.checks), take(&mut work.expects));
    }
    add(&mut hasher, &work);
    let mut gates = Hasher::default();
    add(&mut gates, &judging);
    add(if work.has_separable_gates() { &mut gates } else { &mut hasher }, &node.question);
    // The prompt and the resolved model are parts of their own.
    let tools =
        |it: &Agent| Agent { tools: it.tools.clone(), skill: it.skill.clone(), ..Agent::default() };
    add(&mut hasher, &node.agent().map(tools));
    (hasher.finish(), gates.finish())
}

fn scripts(bound: &Bound) -> Option<Digest> {
    let (run, origin) = (bound.run, &bound.node.origin);
    let mut paths: BTreeSet<_> =
        origin.helpers.iter().map(|name| origin.folder.join(name)).collect();
    for command in bound.node.ops.commands() {
        let mut words = command.args.iter().collect::<Vec<_>>();
        match &command.program {
            Program::Script(script) => {
                paths.extend(origin.template.join(script).parent().map(Into::into))
            }
            Program::Named(name) => words.push(name),
        }
        // The workspace's digest leaves the template out, so its files count where they are named.
        for text in words.into_iter().filter(|text| text.contains("WORKSPACE")) {
            let text = bound.text(text).replace(&run.settings.roots.workspace, "\0");
            let named = text
                .split('\0')
                .skip(1)
                .filter_map(|rest| rest.split([' ', '"', '\'', ';', '\n']).next());
            let named = named.map(|rest| format!("{}{rest}", run.settings.roots.workspace));
            let is_unwatched = |path: &String| {
                !in_run(&run.key(path))
                    && (path.contains("/.piflow/") || Path::new(path).starts_with(&run.plan.folder))
            };
            paths.extend(
                named.filter(is_unwatched).filter(|it| Path::new(it).is_file()).map(Into::into),
            );
        }
    }
    if let Some(agent) = bound.node.agent() {
        let workspace = Path::new(run.settings.project());
        let skill = converse::find_skill(bound, agent).ok().flatten();
        if let Ok(tools) = crate::tools::with_skill(&converse::tools(bound, agent), skill.as_ref())
        {
            paths.extend(crate::tools::script_folders(&tools, &origin.template, workspace));
        }
    }
    let mut hasher = Hasher::default();
    for (path, digest) in paths.iter().filter_map(|path| Some((path, whole(bound, path)?))) {
        hasher.add(path.file_name().unwrap_or_default().as_encoded_bytes()).add(digest.0);
    }
    hasher.finish()
}

fn whole(bound: &Bound, path: &Path) -> Option<Digest> {
    bound.run.sources.whole(bound.run, &bound.run.key(&to_text(path)))
}

fn add_files(bound: &Bound, key: &mut Key) {
    let (run, node) = (bound.run, bound.node);
    let schemas =
        node.contract.schema.iter().chain(node.ops.all_checks().filter_map(|it| it.schema_path()));
    let mut paths: Vec<_> = read_paths(node).map(|text| bound.base(text)).collect();
    paths.extend(bound.write_bases().chain(schemas.map(|text| bound.schema_path(text))));
    let seeds = seed::sources(bound, &mut paths);

    let roots = &run.settings.roots;
    let reaches = |folder: &str| paths.iter().any(|path| scope::contains(path, folder));
    // Without a jail a node can read anything, and a person who is asked may look at anything.
    let sees_all = bound.is_unjailed() || (node.question.is_some() && node.agent().is_none());
    let (sees_run, sees_workspace) =
        (sees_all || reaches(&roots.run), sees_all || reaches(&roots.workspace));
    let mut keys: BTreeSet<_> = paths.iter().map(|path| run.key(path)).collect();
    keys.extend(sees_run.then(String::new));
    let scratch = &run.sources.scratch;
    keys.retain(|key| !scratch.iter().any(|root| scope::contains(root, key)));

    for root in &keys {
        Part::Sources(root).add_to(key, run.sources.within(run, root));
    }
    // A command is cheap to run again, and the same output spares the agents after it.
    let is_cheap = node.agent().is_none() && !node.recovery.is_unrepeatable;
    if is_cheap && node.ops.commands().next().is_some() {
        let reads_history = reaches(&format!("{}/.git", roots.workspace));
        Part::Commit.add_to(key, reads_history.then(|| run.sources.commit(run)).flatten());
    }
    for root in seeds.iter().map(|path| run.key(path)) {
        Part::Sources(&root).add_to(key, run.sources.whole(run, &root));
        keys.insert(root);
    }
    run.book.read(|state| {
        let pass = state.pass();
        let all = pass.upstream(bound.index);
        Part::Outputs("").add_to(key, all.in_run.filter(|_| sees_run));
        Part::Outputs(WORKSPACE_KEY).add_to(key, all.elsewhere.filter(|_| sees_workspace));
        for root in
            keys.iter().filter(|root| if in_run(root) { !sees_run } else { !sees_workspace })
        {
            Part::Outputs(root).add_to(key, pass.upstream_within(bound.index, root));
        }
        let sees = |file: &str| sees_workspace || keys.iter().any(|it| scope::contains(it, file));
        for file in discarded(bound, state).filter(|file| sees(file)) {
            Part::Outputs(file).add_to(key, Digest::of("discarded"));
        }
    });
}

/// The files of earlier nodes that a person has taken back. `--from` lets those nodes stand, so
/// their outputs tell of work that is no longer there.
fn discarded<'a>(bound: &Bound<'a>, state: &'a State) -> impl Iterator<Item = &'a String> {
    let (pass, files) = (state.pass(), &state.history.files);
    let end = bound.node.stage.min(bound.run.settings.first_stage);
    let disowned = bound.run.sources.disowned(state).iter();
    disowned.filter(move |key| {
        let earlier = (0..end).flat_map(|stage| pass.graph.stage(stage));
        let mut left = earlier.filter_map(|it| pass.node(it).attempt.as_ref()?.outputs.get(*key));
        left.any(|version| version.as_ref() != files.current(key))
    })
}
