//! Which authored node a generated one belongs to, and whose work a failure is about.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use piflow_core::plan::{Node, Plan, VerdictRule};
use piflow_core::record::{Attempt, FailureClass, Verdict};

pub struct Lineage<'a> {
    nodes: HashMap<&'a str, &'a Node>,
    authored: HashMap<&'a Path, Vec<&'a Node>>,
    /// For each node that reroutes, the one that has to mend the work.
    menders: HashMap<&'a str, &'a Node>,
}

impl<'a> Lineage<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut lineage = Self {
            nodes: plan.nodes.iter().map(|node| (node.id.as_str(), node)).collect(),
            authored: HashMap::new(),
            menders: HashMap::new(),
        };
        for node in &plan.nodes {
            match &node.round {
                None if node.origin.source.is_some() => {
                    lineage.authored.entry(&node.origin.folder).or_default().push(node);
                }
                Some(round) if round.briefed && node.agent().is_some() => {
                    let verifier = lineage.first_round(lineage.nodes[round.after.as_str()]);
                    let mender = lineage.first_round(node);
                    lineage.menders.entry(&verifier.id).or_insert(mender);
                }
                None | Some(_) => {}
            }
        }
        lineage
    }

    pub fn node(&self, id: &str) -> Option<&'a Node> {
        self.nodes.get(id).copied()
    }

    pub fn first_round(&self, mut node: &'a Node) -> &'a Node {
        while let Some(round) = &node.round {
            node = self.nodes[round.replaces.as_str()];
        }
        node
    }

    /// The node that somebody wrote, for one of its rounds, its judge or its approval.
    pub fn owner(&self, node: &'a Node) -> &'a Node {
        let node = self.first_round(node);
        let written = self.authored.get(&*node.origin.folder).into_iter().flatten();
        // A subworkflow that is used twice has two nodes for each folder.
        let named = written.filter(|it| node.id.starts_with(&it.id));
        named.max_by_key(|it| it.id.len()).copied().unwrap_or(node)
    }

    /// A judge's or a verifier's "no" is about the work before it. Any other failure is its own.
    pub fn blame(&self, node: &'a Node, attempt: &Attempt) -> &'a Node {
        let node = self.first_round(node);
        let class = attempt.class();
        let says_no = attempt.verdict == Verdict::Blocked
            && class != Some(FailureClass::Setup)
            && (node.agent().is_none() || class == Some(FailureClass::QualityGap));
        match self.menders.get(node.id.as_str()) {
            Some(mender) if says_no => self.owner(mender),
            _ if !says_no && matches!(node.verdict, VerdictRule::Judge(_)) => node,
            _ => self.owner(node),
        }
    }
}

/// The ids of the nodes that come from `folder`, and of all that depend on them.
pub fn affected<'a>(plan: &'a Plan, folder: &Path) -> HashSet<&'a str> {
    let mut found = HashSet::new();
    for node in &plan.nodes {
        if node.origin.folder == folder || node.needs.iter().any(|it| found.contains(&*it.from)) {
            found.insert(node.id.as_str());
        }
    }
    found
}
