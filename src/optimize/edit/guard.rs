//! What an edit may change: how one node's agent is asked, and nothing that decides whether its
//! work is good. That is read from the files and the compiled plans, never from the editor's word.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use piflow_core::plan::{Agent, Node, Origin, Plan, VerdictRule, Work};
use piflow_core::{json, scope, token};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reviewer;
use crate::error::{CommandError, CommandResult};
use crate::optimize::Subject;
use crate::optimize::trial::replica::Replica;

/// The keys of `node.json` that an edit may set.
pub const FREE_KEYS: [&str; 6] = ["model", "tier", "thinking", "agentType", "timeoutMs", "note"];

/// By path within the template.
pub type Edit = BTreeMap<String, Change>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub before: String,
    pub after: String,
}

/// A node that may be edited. Its paths are within the template.
pub struct Target<'a> {
    pub node: &'a Node,
    pub folder: String,
    pub node_file: String,
    pub prompt_file: String,
}

impl<'a> Target<'a> {
    /// The error says why the node may not be edited.
    pub fn of(plan: &Plan, node: &'a Node) -> Result<Self, String> {
        let id = &node.id;
        if node.verdict != VerdictRule::Ignored {
            return Err(format!("`{id}` passes verdicts, so its prompt is a rubric"));
        }
        let Some(agent) = node.agent() else {
            return Err(format!("`{id}` has no agent, and its commands are its own gate"));
        };
        if let Some(sign) = reviewer::sign(plan, node, agent) {
            return Err(format!("`{id}` {sign}, so its prompt is a rubric"));
        }
        let folder = node.origin.folder.strip_prefix(&plan.folder).ok();
        let Some(folder) = folder.filter(|_| node.origin.template == plan.folder) else {
            let template = node.origin.template.display();
            return Err(format!("`{id}` belongs to another template, {template}"));
        };
        let source = json::parse(node.origin.source.as_deref().unwrap_or_default().as_bytes());
        let source = source.unwrap_or_default();
        let Some(prompt) = source["prompt"]["file"].as_str() else {
            return Err(format!("`{id}` is generated, and has no prompt of its own"));
        };
        let folder = folder.to_string_lossy().into_owned();
        let target = Self {
            node,
            node_file: format!("{folder}/node.json"),
            prompt_file: scope::normalize(&format!("{folder}/{prompt}")),
            folder,
        };
        for name in [&target.node_file, &target.prompt_file] {
            let path = plan.folder.join(name);
            if !scope::contains(&target.folder, name) || path.canonicalize().ok() != Some(path) {
                return Err(format!("{name} is a link, or lies outside the folder of `{id}`"));
            }
        }
        Ok(target)
    }

    /// Why a file may not change.
    pub fn objection_to_file(&self, name: &str) -> Option<String> {
        let is_free = name == self.node_file || name == self.prompt_file;
        (!is_free).then(|| format!("it changes {name}, which a gate may depend on"))
    }

    /// Why an edit may not be made, under any of `profiles`.
    pub fn objection(
        &self,
        subject: &Subject,
        profiles: &BTreeSet<Option<&str>>,
        edit: &Edit,
    ) -> CommandResult<Option<String>> {
        if let Some(objection) = edit.keys().find_map(|name| self.objection_to_file(name)) {
            return Ok(Some(objection));
        }
        // Both plans come from one place, so that their paths agree.
        let replica = Replica::new(subject, &subject.workspace)?;
        let compile = |profile: &Option<&str>| replica.compile(*profile);
        let plans = profiles.iter().map(compile).collect::<CommandResult<Vec<_>>>()?;
        replica.apply(edit)?;
        let folder = replica.template.join(&self.folder);
        for (profile, before) in profiles.iter().zip(plans) {
            let before = before.map_err(CommandError::failed)?;
            let objection = match compile(profile)? {
                Ok(after) => difference(&before, &after, &folder)
                    .or_else(|| edit.keys().find_map(|name| user_of(&before, &folder, name))),
                Err(problem) => Some(format!("the template no longer compiles: {problem}")),
            };
            if objection.is_some() {
                return Ok(objection);
            }
        }
        Ok(edit.get(&self.node_file).and_then(fixed_key_changed))
    }
}

/// The first thing that differs and has to stay.
fn difference(before: &Plan, after: &Plan, folder: &Path) -> Option<String> {
    let ids = |plan: &Plan| plan.nodes.iter().map(|node| node.id.clone()).collect::<Vec<_>>();
    if ids(before) != ids(after) {
        return Some("it adds, removes or moves a node, a judge or a round".into());
    }
    before.nodes.iter().zip(&after.nodes).find_map(|(old, new)| {
        let (old, new) = (fixed_part(old, folder), fixed_part(new, folder));
        let part = if old == new {
            return None;
        } else if old.contract != new.contract {
            "the contract"
        } else if old.ops != new.ops || old.question != new.question {
            "the gates, checks or ops"
        } else if old.recovery != new.recovery || old.verdict != new.verdict {
            "the retries or the policy"
        } else if old.verdict != VerdictRule::Ignored {
            "the rubric or the model"
        } else {
            "the definition"
        };
        Some(format!("it changes {part} of `{}`", old.id))
    })
}

fn fixed_part(node: &Node, folder: &Path) -> Node {
    let mut node = node.clone();
    if node.origin.folder != folder {
        return node;
    }
    node.origin = Origin { source: None, ..node.origin };
    node.timeout_ms = 0;
    if let (Work::Agent(agent), VerdictRule::Ignored) = (&mut node.work, node.verdict) {
        let Agent { prompt, agent_type, model, thinking, .. } = &mut **agent;
        (*prompt, *agent_type, *model, *thinking) = Default::default();
    }
    node
}

/// An op, a check or a schema that names the file, and so could judge by it.
fn user_of(plan: &Plan, folder: &Path, name: &str) -> Option<String> {
    let file_name = name.rsplit('/').next().unwrap_or(name);
    let user = plan.nodes.iter().find(|node| {
        let wanted = if node.origin.folder == folder { file_name } else { name };
        let mut is_named = false;
        token::each_string(&(&node.ops, &node.contract.schema), &mut |text| {
            let starts_word = |(at, _): (usize, _)| {
                !text[..at].ends_with(|c: char| c.is_alphanumeric() || "-_.".contains(c))
            };
            is_named |= text.match_indices(wanted).any(starts_word);
        });
        is_named
    });
    user.map(|node| format!("it changes {name}, which an op or a gate of `{}` reads", node.id))
}

/// Some keys, such as `optimize`, leave no trace in a plan.
fn fixed_key_changed(change: &Change) -> Option<String> {
    let keys = |text: &str| match json::parse(text.as_bytes()) {
        Ok(Value::Object(keys)) => keys,
        _ => Default::default(),
    };
    let (old, new) = (keys(&change.before), keys(&change.after));
    let mut fixed = old.keys().chain(new.keys()).filter(|key| !FREE_KEYS.contains(&key.as_str()));
    let changed = fixed.find(|key| old.get(*key) != new.get(*key))?;
    Some(format!("it changes `{changed}` in node.json"))
}
