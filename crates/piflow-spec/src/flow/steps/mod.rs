//! Steps to nodes: their tools, their calls, and their order.

mod quotes;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use piflow_core::flow::{RESERVED_NAMES, condition, whole_token};
use piflow_core::plan::{Call, DEFAULT_TIMEOUT_MS, Edge, Flow, ForEach, Node, Tool, Work};
use serde_json::{Value, json};

use super::authoring::{FlowSpec, StepSpec};
use super::tools::Resolved;
use super::{Compiler, order, schemas};
use crate::diagnostic::Code;
use crate::source::{Cursor, Place};

struct Steps<'a, 'c> {
    specs: Vec<(&'a StepSpec, Cursor<'a>)>,
    tools: Vec<Option<Rc<Resolved>>>,
    positions: HashMap<&'a str, usize>,
    /// No step was dropped for a mistake, so a name that is unknown here is unknown.
    is_complete: bool,
    /// For each step, the steps that it quotes and where.
    quotes: Vec<Vec<(usize, Place)>>,
    flow: &'a mut Flow,
    compiler: &'a mut Compiler<'c>,
}

pub(super) fn lower<'a>(
    spec: &'a FlowSpec,
    at: Cursor<'a>,
    is_complete: bool,
    flow: &'a mut Flow,
    compiler: &'a mut Compiler<'_>,
) -> Vec<Node> {
    let specs: Vec<_> = at.key("steps").zip(&spec.steps).collect();
    let quotes = vec![Vec::new(); specs.len()];
    let mut steps = Steps {
        specs,
        tools: Vec::new(),
        positions: HashMap::new(),
        is_complete,
        quotes,
        flow,
        compiler,
    };
    steps.name();
    steps.bind(&spec.tool_allowlist.iter().flatten().map(|it| &**it).collect());
    let calls = (0..steps.specs.len()).map(|step| Some(steps.call(step))).collect();
    steps.arrange(calls, spec.parallel)
}

impl<'a> Steps<'a, '_> {
    fn name(&mut self) {
        // Ids name files, and variables in conditions.
        let mut taken = HashMap::new();
        for (position, &(step, at)) in self.specs.iter().enumerate() {
            let (id, at) = (&*step.id, at.key("id"));
            self.compiler.check_name(id, "a step's id", at);
            let diagnostics = &mut self.compiler.diagnostics;
            if RESERVED_NAMES.contains(&id) {
                diagnostics
                    .report(
                        Code::BadValue,
                        at,
                        format!("`{id}` is a token, so no step can have that id"),
                    )
                    .help("choose another id");
            }
            if let Some(first) = taken.insert(condition::variable(id).to_lowercase(), at) {
                diagnostics
                    .report(Code::DuplicateId, at, format!("two steps are called `{id}`"))
                    .also(first, "the other one")
                    .help("rename one; letter case, and `-` for `_`, make no difference");
            }
            self.positions.entry(id).or_insert(position);
        }
    }

    fn bind(&mut self, allowed: &HashSet<&str>) {
        for &(step, at) in &self.specs {
            let (address, at) = (&*step.tool, at.key("tool"));
            let tool = self.compiler.resolve(address, at);
            let inner = tool.iter().flat_map(|tool| &tool.inner_tools).map(String::as_str);
            for used in [address].into_iter().chain(inner).filter(|used| !allowed.contains(used)) {
                let through = if used == address {
                    String::new()
                } else {
                    format!(", which `{address}` calls,")
                };
                self.compiler
                    .diagnostics
                    .report(
                        Code::NotAllowed,
                        at,
                        format!("`{used}`{through} is not on `tool_allowlist`"),
                    )
                    .help("add it there, if this flow may call it");
            }
            if let Some(child) = tool.as_ref().and_then(|tool| tool.child.as_ref()) {
                self.flow.env.extend(child.flow.iter().flat_map(|flow| flow.env.iter().cloned()));
                self.flow.children.insert(address.into(), child.clone());
            }
            self.tools.push(tool);
        }
    }

    fn call(&mut self, position: usize) -> Call {
        let ((step, at), tool) = (self.specs[position], self.tools[position].clone());
        let input =
            tool.as_ref().and_then(|tool| tool.signature.input.as_ref()).unwrap_or(&Value::Null);
        let args =
            step.args.as_ref().map_or(json!({}), |_| schemas::arguments(at.key("args"), input));
        schemas::check_arguments(&args, input, &step.tool, at, &mut self.compiler.diagnostics);
        if step.args.is_some() {
            self.check_tokens(position, at.key("args"), step.for_each.is_some());
        }
        if let Some(when) = &step.when {
            self.check_condition(position, when, at.key("when"));
        }
        if let Some(event) = &step.emit {
            self.compiler.check_name(event, "an event's name", at.key("emit"));
        }
        let for_each = self.for_each(position);
        Call {
            address: step.tool.0.clone(),
            // Without a tool there is an error, and so no plan.
            tool: tool.map_or(Tool::Review, |tool| tool.tool.clone()),
            quotes: self.quotes[position]
                .iter()
                .map(|(it, _)| self.specs[*it].0.id.0.clone())
                .collect(),
            on_error: step.on_error,
            idempotent: step.idempotent,
            timeout_ms: step
                .timeout_seconds
                .map(|it| self.compiler.millis(it, at.key("timeout_seconds"))),
            when: step.when.as_ref().map(|it| it.0.clone()),
            emit: step.emit.as_ref().map(|it| it.0.clone()),
            for_each,
            args,
        }
    }

    fn for_each(&mut self, position: usize) -> Option<ForEach> {
        let (step, at) = self.specs[position];
        let diagnostics = &mut self.compiler.diagnostics;
        if step.for_each.is_none() && step.max_concurrent.is_some() {
            diagnostics
                .report(
                    Code::NoEffect,
                    at.name("max_concurrent"),
                    "`max_concurrent` is for `for_each`",
                )
                .help("remove it");
        }
        let items = step.for_each.clone()?;
        if !items.is_array() && items.as_str().and_then(whole_token).is_none() {
            diagnostics
                .report(
                    Code::WrongType,
                    at.key("for_each"),
                    "`for_each` must be a list, or exactly one token",
                )
                .help(r#"write it like "{{list.output.items}}""#);
        }
        self.check_tokens(position, at.key("for_each"), false);
        Some(ForEach { items, max_concurrent: step.max_concurrent.unwrap_or(1) as usize })
    }

    fn find(&mut self, id: &str, place: &Place) -> Option<usize> {
        let found = self.positions.get(id).copied();
        if found.is_none() && self.is_complete {
            self.compiler
                .diagnostics
                .report(Code::UnknownNode, place, format!("there is no step `{id}`"))
                .suggest(id, self.specs.iter().map(|(step, _)| &*step.id))
                .help("name the `id` of a step");
        }
        found
    }

    /// Without `parallel`, each step also waits for the one before it.
    fn arrange(mut self, mut calls: Vec<Option<Call>>, is_parallel: bool) -> Vec<Node> {
        let mut waits: Vec<BTreeSet<usize>> = Vec::new();
        for (position, (step, at)) in self.specs.clone().into_iter().enumerate() {
            let named = at.key("depends_on").zip(step.depends_on.as_deref().unwrap_or_default());
            let mut before: BTreeSet<_> =
                named.filter_map(|(id, at)| self.find(id, &at.into())).collect();
            before.extend(self.quotes[position].iter().map(|it| it.0).filter(|_| is_parallel));
            waits.push(before);
        }
        let id = |position: usize| &*self.specs[position].0.id;
        let order = match order::sort(&waits) {
            Ok(order) => order,
            Err(cycle) => {
                let ids: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|&it| id(it)).collect();
                let message = format!("steps wait for each other in a cycle: {}", ids.join(" → "));
                let at = self.specs[cycle[0]].1.key("depends_on");
                self.compiler
                    .diagnostics
                    .report(Code::Cycle, at, message)
                    .help("remove one of the waits");
                return Vec::new();
            }
        };
        let (mut stages, mut nodes) = (vec![None; order.len()], Vec::new());
        for (rank, &position) in order.iter().enumerate() {
            for (quoted, place) in self.quotes[position].iter().filter(|it| stages[it.0].is_none())
            {
                let (quoted, own) = (id(*quoted), id(position));
                self.compiler
                    .diagnostics
                    .report(
                        Code::UnknownToken,
                        place,
                        format!("`{quoted}` has not run when `{own}` needs its output"),
                    )
                    .help(format!("put `{quoted}` before `{own}`, or in its `depends_on`"));
            }
            let before = &mut waits[position];
            before.extend(order[..rank].last().filter(|_| !is_parallel));
            let stage = before
                .iter()
                .filter_map(|&it| stages[it])
                .map(|stage| stage + 1)
                .max()
                .unwrap_or(0);
            stages[position] = Some(stage);
            let call = calls[position].take().expect("bug: a step comes twice in the order");
            nodes.push(Node {
                id: id(position).into(),
                label: id(position).into(),
                stage,
                needs: before
                    .iter()
                    .map(|&it| Edge { from: id(it).into(), files: Vec::new() })
                    .collect(),
                timeout_ms: call.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS),
                queue: self.specs[position].0.queue.as_ref().map(|queue| queue.0.clone()),
                work: Work::Call(call.into()),
                ..Node::default()
            });
        }
        nodes.sort_by_key(|node| node.stage);
        nodes
    }
}
