//! A subworkflow's `inputs` and `outputs`: the child's paths, state channels and arguments under
//! the names that its parent gives them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use piflow_core::plan::{
    Node, Program, SchemaSource, StepBody, Test, Transform, Work, answer_channel,
};
use piflow_core::scope::with_parents;
use piflow_core::scope::{self, Entry};
use piflow_core::token::{self, Text, Token};

use super::judges::for_prompt;
use crate::diagnostic::Code;
use crate::template::compiler::Compiler;
use crate::template::graph::{self, Draft, Graph};

#[derive(Default)]
pub struct Renaming {
    /// Normalized. A folder takes what is below it along.
    paths: HashMap<String, String>,
    /// From a token's name, such as `state.plan`, to the text that takes its place.
    tokens: HashMap<String, String>,
    /// The keys of either map that the child was seen to use.
    used: HashSet<String>,
}

impl Renaming {
    /// Renames within `child`, and returns the paths that it now takes from its parent.
    /// `has_twin` says that another node uses the same template.
    pub fn apply(
        parent: &Draft,
        child: &mut Graph,
        has_twin: bool,
        compiler: &mut Compiler<'_>,
    ) -> Vec<Text> {
        let Some(spec) = &parent.sugar.subworkflow else { return Vec::new() };
        let mut renaming = Self::default();
        let mut entries = Vec::new();
        for (side, map) in [("inputs", &spec.inputs), ("outputs", &spec.outputs)] {
            for (written, to) in map {
                let at = parent.at().key("subworkflow").key(side);
                match renaming.add(written, to) {
                    Ok(key) => entries.push((side, key, written, at)),
                    Err(message) => {
                        compiler
                            .diagnostics
                            .report(Code::BadValue, at.key(written), message)
                            .help("write `state.<channel>`, with letters, digits and `_` only");
                    }
                }
            }
        }
        renaming.add_answers(parent, child);
        if has_twin && !spec.outputs.is_empty() {
            renaming.keep_private(parent, child);
        }
        // Each level of nesting copies every prompt once more.
        let bytes = child.iter().map(Draft::bytes).sum();
        let is_empty = renaming.paths.is_empty() && renaming.tokens.is_empty();
        if is_empty || !compiler.may_grow(bytes, parent.at()) {
            return Vec::new();
        }
        let outputs = entries.iter().filter(|(side, ..)| *side == "outputs").map(|it| &it.1);
        renaming.rewrite(child, &outputs.cloned().collect());
        let mut inputs = Vec::new();
        for (side, key, written, at) in entries {
            if !renaming.used.contains(&key) {
                let message = format!("the child never mentions `{written}`");
                compiler
                    .diagnostics
                    .report(Code::NoEffect, at.name(written), message)
                    .help("a key is one of the child's paths, `state.<channel>` or `arg.<key>`");
            } else if side == "inputs" {
                inputs.extend(renaming.paths.get(&key).map(Text::from));
            }
        }
        inputs
    }

    /// Returns the entry's key in this renaming.
    fn add(&mut self, from: &str, to: &str) -> Result<String, String> {
        let (name, target) = (without_braces(from), without_braces(to));
        let text = match Token::parse(name) {
            Some(Token::Arg(_)) => to.into(),
            Some(Token::State(_)) => match target.strip_prefix("state.").unwrap_or(target) {
                channel if token::is_key(channel) => state_token(channel),
                _ => return Err(format!("`{to}` is not a state channel")),
            },
            Some(Token::Run | Token::Workspace) | None => {
                self.paths.insert(scope::normalize(from), scope::normalize(to));
                return Ok(scope::normalize(from));
            }
        };
        self.tokens.insert(name.into(), text);
        Ok(name.into())
    }

    /// An answer's channel comes from its node's id, which now starts with the parent's.
    fn add_answers(&mut self, parent: &Draft, child: &Graph) {
        let prefix = format!("{}_", answer_channel(&parent.node.id));
        for question in child.iter().filter_map(|draft| draft.node.question.as_ref()) {
            let channel = answer_channel(&question.asked_as);
            if let Some(inside) = channel.strip_prefix(&prefix) {
                self.tokens.insert(format!("state.{inside}"), state_token(&channel));
            }
        }
    }

    /// Moves what the child makes and `outputs` does not name under the parent's id, where its
    /// twin's cannot collide with it.
    fn keep_private(&mut self, parent: &Draft, child: &Graph) {
        let id = &parent.node.id;
        // The files of generated nodes are named after ids, which are unique already.
        for draft in child.iter().filter(|draft| draft.node.origin.source.is_some()) {
            let mut made: Vec<&str> = draft.produced().map(|path| &**path).collect();
            for step in &draft.node.ops.steps {
                if let StepBody::Transform(transform @ Transform::Concat(_)) = &step.body {
                    // Its glob has to follow the files that it joins.
                    let is_made_here = |folder: &&str| {
                        let folder = scope::normalize(folder);
                        let mut files = child.iter().flat_map(Draft::produced);
                        files.any(|file| scope::contains(&folder, &scope::normalize(file)))
                    };
                    made.extend(transform.sources().into_iter().filter(is_made_here));
                    made.extend(transform.targets());
                }
            }
            for path in made.into_iter().map(scope::normalize) {
                let is_named = with_parents(&path).any(|it| self.paths.contains_key(it));
                if scope::contains("", &path) && !is_named {
                    self.paths.insert(path.clone(), format!("{id}/{path}"));
                }
            }
            for promote in &draft.node.ops.promotes {
                let private = format!("{}_{}", answer_channel(id), promote.channel);
                let name = format!("state.{}", promote.channel);
                self.tokens.entry(name).or_insert_with(|| state_token(&private));
            }
        }
    }

    fn rewrite(&mut self, child: &mut Graph, outputs: &HashSet<String>) {
        let declared = graph::paths(child.iter().flat_map(Draft::produced));
        // A path that moves out of a scope takes the right to it along.
        let mut moved_out = HashMap::<String, Vec<(Text, bool)>>::new();
        for (from, to) in &self.paths {
            let needs_grant = outputs.contains(from) && !declared.contains(from);
            for folder in with_parents(from).skip(1).filter(|it| !scope::contains(it, to)) {
                moved_out.entry(folder.into()).or_default().push((to.into(), needs_grant));
            }
        }
        moved_out.values_mut().for_each(|moved| moved.sort());
        let moved_from = |entries: &[Text]| -> Vec<(Text, bool)> {
            let bases = entries.iter().map(|entry| scope::normalize(Entry::parse(entry).base()));
            bases.filter_map(|base| moved_out.get(&base)).flatten().cloned().collect()
        };
        for draft in child.iter_mut() {
            let contract = &draft.node.contract;
            let (read, owned) = (moved_from(&contract.read_scope), moved_from(&contract.owns));
            self.rewrite_node(&mut draft.node);
            for reroute in draft.reroutes() {
                reroute.evidence.iter_mut().for_each(|file| self.path(&mut file.0));
            }
            let contract = &mut draft.node.contract;
            contract.owns.extend(owned.iter().filter(|it| it.1).map(|it| it.0.clone()));
            contract.read_scope.extend(read.into_iter().chain(owned).map(|(path, _)| path));
        }
    }

    fn rewrite_node(&mut self, Node { work, contract, ops, recovery, question, .. }: &mut Node) {
        let (mut paths, mut prose) = (Vec::<&mut Text>::new(), Vec::<&mut Text>::new());
        let lists = [
            &mut contract.artifacts,
            &mut contract.owns,
            &mut contract.scratch,
            &mut contract.read_scope,
            &mut contract.exec_reads,
            &mut ops.reads,
            &mut ops.writes,
            &mut ops.inject,
        ];
        paths.extend(lists.into_iter().flatten());
        paths.extend(contract.exec_cwd.iter_mut().chain(&mut contract.schema));
        paths.extend(ops.seeds.iter_mut().flat_map(|seed| [&mut seed.from, &mut seed.to]));
        paths.extend(recovery.escalate.iter_mut().flat_map(|it| &mut it.evidence));
        prose.extend(question.as_mut().map(|question| &mut question.prompt));
        if let Work::Agent(agent) = work {
            prose.extend([&mut agent.prompt].into_iter().chain(&mut agent.skill));
            paths.extend(agent.tools.scripts.values_mut().map(|folder| &mut folder.path));
        }
        for check in ops.pre_checks.iter_mut().chain(&mut ops.expects).chain(&mut ops.checks) {
            paths.extend(&mut check.path);
            if let Test::JsonSchema(SchemaSource::SchemaPath(path)) = &mut check.test {
                paths.push(path);
            }
        }
        for promote in &mut ops.promotes {
            paths.extend(&mut promote.file);
            promote.path.0 = self.tokens_in(&promote.path);
            let renamed = self.tokens_in(&state_token(&promote.channel));
            if let Some(Token::State(channel)) = token::tokens(&renamed).next() {
                promote.channel = channel.into();
            }
        }
        for step in &mut ops.steps {
            paths.extend(step.reads.iter_mut().chain(&mut step.writes));
            match &mut step.body {
                StepBody::Transform(transform) => self.transform(transform),
                StepBody::Run(command) => {
                    paths.extend(command.cwd.iter_mut().chain(&mut command.result_file));
                    prose.extend(&mut command.args);
                    if let Program::Named(name) = &mut command.program {
                        prose.push(name);
                    }
                }
            }
        }
        paths.into_iter().for_each(|path| self.path(&mut path.0));
        prose.into_iter().for_each(|text| text.0 = self.prose(text));
    }

    fn transform(&mut self, transform: &mut Transform) {
        let files = transform.sources().into_iter().chain(transform.targets());
        let mut files: HashSet<String> = files.map(String::from).collect();
        if let Transform::Concat(concat) = transform {
            files.insert(concat.glob.clone());
        }
        let Ok(mut tree) = serde_json::to_value(&*transform) else { return };
        token::each_string_mut(&mut tree, &mut |text| {
            if files.contains(text) { self.path(text) } else { *text = self.tokens_in(text) }
        });
        *transform = serde_json::from_value(tree).expect("bug: renaming changed a shape");
    }

    fn path(&mut self, path: &mut String) {
        // A seed's source can hold more paths, in its look-ups.
        *path = self.moved(path).unwrap_or_else(|| self.prose(path));
    }

    /// Renames the words of `text` that look like paths. A plain word such as `report` is left
    /// alone even if a folder has that name.
    fn prose(&mut self, text: &str) -> String {
        let known = token::placeholders(text).filter(|(_, name)| Token::parse(name).is_some());
        let mut tokens = known.map(|(range, _)| range).peekable();
        let (mut result, mut start) = (String::with_capacity(text.len()), 0);
        for (index, c) in text.char_indices().chain([(text.len(), '\n')]) {
            tokens.next_if(|token| token.end <= index);
            let in_token = tokens.peek().is_some_and(|token| token.contains(&index));
            if in_token || c.is_alphanumeric() || "_-./".contains(c) {
                continue;
            }
            let word = text[start..index].trim_end_matches('.');
            let moved = word.contains(['/', '.']).then(|| self.moved(word)).flatten();
            result.push_str(&moved.unwrap_or_else(|| self.tokens_in(word)));
            let next = (index + c.len_utf8()).min(text.len());
            result.push_str(&text[start + word.len()..next]);
            start = next;
        }
        result
    }

    /// The new spelling of `written`, if it or a folder above it is renamed.
    fn moved(&mut self, written: &str) -> Option<String> {
        /// `PATH_MAX`. Looking up every folder above a longer word would take quadratic time.
        const LONGEST_PATH: usize = 4096;
        let path = scope::normalize(Some(written).filter(|it| it.len() <= LONGEST_PATH)?);
        let mut folders = with_parents(&path).filter(|folder| !folder.is_empty());
        let (from, to) = folders.find_map(|it| Some((it, self.paths.get(it)?.clone())))?;
        self.used.insert(from.into());
        let to = if to.is_empty() { ".".into() } else { to };
        let to = if written.starts_with("{{") { for_prompt(&to) } else { to };
        let slash = if written.ends_with('/') { "/" } else { "" };
        Some(format!("{to}{}{slash}", self.tokens_in(&path[from.len()..])))
    }

    fn tokens_in(&mut self, text: &str) -> String {
        let Ok(text) = token::substitute(text, |name| {
            let replacement = self.tokens.get(name);
            self.used.extend(replacement.map(|_| name.into()));
            Ok::<_, Infallible>(replacement.map(Cow::from))
        });
        text
    }
}

fn without_braces(text: &str) -> &str {
    text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).map_or(text, str::trim)
}

fn state_token(channel: &str) -> String {
    format!("{{{{state.{channel}}}}}")
}
