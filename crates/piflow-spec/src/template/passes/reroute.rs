//! Writes out every round that a loop may need, so that the plan has no cycles.
//!
//! A loop's *slice* is every node on a path from its target to its verifying node.

use std::collections::{BTreeSet, HashMap, HashSet};

use piflow_core::plan::{Round, VerdictRule, Work};

use crate::diagnostic::{Code, Diagnostics};
use crate::template::checks::structure::describe;
use crate::template::compiler::Compiler;
use crate::template::graph::{Damage, Graph, Reroute};

struct Loop {
    verifier: usize,
    reroute: Reroute,
    /// The slice, and once they exist, the clones made inside it.
    members: BTreeSet<usize>,
    /// The positions of the loops directly inside this one.
    inner: BTreeSet<usize>,
}

pub fn unroll(graph: &mut Graph, compiler: &mut Compiler<'_>) {
    let mut loops = find(graph, compiler);
    if loops.is_empty() || !nest(&mut loops, graph, &mut compiler.diagnostics) {
        return;
    }
    let mut unroller = Unroller {
        consumers: graph.consumers(),
        originals: (0..graph.len()).collect(),
        loop_of: HashMap::new(),
        graph,
    };
    for position in 0..loops.len() {
        let inner = loops[position].inner.iter().flat_map(|&inner| &loops[inner].members);
        let members: Vec<usize> = inner.copied().collect();
        let this = &mut loops[position];
        this.members.extend(members);
        let clones = this.members.len().saturating_mul(this.reroute.rounds as usize - 1);
        let round: usize = this.members.iter().map(|&member| unroller.graph[member].bytes()).sum();
        let bytes = round.saturating_mul(this.reroute.rounds as usize - 1);
        if !compiler.has_room(clones, &this.reroute.place)
            || !compiler.may_grow(bytes, &this.reroute.place)
        {
            break;
        }
        unroller.unroll(this, compiler);
        unroller.loop_of.extend(this.members.iter().map(|&member| (member, position)));
    }
    // Two loops that each feed the middle of the other both wait for the other's last round.
    let loop_of = unroller.loop_of;
    graph.cut_cycles(|graph, cycle| {
        let position = cycle.iter().find_map(|node| loop_of.get(node)).copied().unwrap_or_default();
        let message = format!("loops wait for each other's last round: {}", describe(graph, cycle));
        compiler
            .diagnostics
            .report(Code::OverlappingReroutes, &loops[position].reroute.place, message)
            .help("make them one loop, or let one finish before the other starts");
    });
}

/// The loops that add rounds, smallest first.
fn find(graph: &mut Graph, compiler: &mut Compiler<'_>) -> Vec<Loop> {
    let (stages, damage, mut loops) = (graph.stages(), graph.damage(), Vec::new());
    for verifier in 0..graph.len() {
        let Some(reroute) = graph[verifier].sugar.reroute.take() else { continue };
        let Some(&target) = reroute.targets.first() else { continue };
        let members = slice(graph, &stages, &reroute.targets, verifier);
        if members.len() > 1 && reroute.rounds > 1 {
            loops.push(Loop { verifier, reroute: *reroute, members, inner: BTreeSet::new() });
        } else if members.len() <= 1 && damage[verifier] == Damage::None {
            let (from, to) = (graph[verifier].label(), graph[target].label());
            let help = if target == verifier {
                "to repeat only this node, use a `retry` action"
            } else {
                "name a node that this one depends on, directly or not"
            };
            let message = format!("`{to}` is not upstream of `{from}`");
            compiler.diagnostics.report(Code::BadRerouteTarget, reroute.place, message).help(help);
        }
    }
    loops.sort_by_key(|it| it.members.len());
    loops
}

/// Looks only at the stages that the loop spans, so that many short loops stay cheap.
fn slice(graph: &Graph, stages: &[u32], targets: &[usize], verifier: usize) -> BTreeSet<usize> {
    let first_stage = targets.iter().map(|&target| stages[target]).min().unwrap_or_default();
    let (mut upstream, mut open) = (HashSet::from([verifier]), vec![verifier]);
    while let Some(node) = open.pop() {
        let needs = graph[node].needs.iter().copied();
        open.extend(needs.filter(|&need| stages[need] >= first_stage && upstream.insert(need)));
    }
    let mut slice: BTreeSet<_> =
        targets.iter().copied().filter(|it| upstream.contains(it)).collect();
    let mut upstream: Vec<usize> = upstream.into_iter().collect();
    upstream.sort_by_key(|&node| stages[node]);
    for node in upstream {
        if !graph[node].needs.is_disjoint(&slice) {
            slice.insert(node);
        }
    }
    slice
}

/// Finds each loop's inner loops, and returns whether all that overlap do nest.
fn nest(loops: &mut [Loop], graph: &Graph, diagnostics: &mut Diagnostics) -> bool {
    let (mut outermost, mut all_nest) = (HashMap::new(), true);
    for position in 0..loops.len() {
        let this = &loops[position];
        let inner: BTreeSet<usize> =
            this.members.iter().filter_map(|&member| outermost.insert(member, position)).collect();
        let mut others = inner.iter().map(|&other| &loops[other]);
        if let Some(other) = others.find(|other| !other.members.is_subset(&this.members)) {
            let (one, two) = (graph[this.verifier].label(), graph[other.verifier].label());
            let message = format!(
                "the loops of `{one}` and `{two}` share nodes, but neither lies inside the other"
            );
            diagnostics
                .report(Code::OverlappingReroutes, &this.reroute.place, message)
                .also(&other.reroute.place, "the other loop")
                .help(
                    "make one verifier depend on the other, and start its loop at least as early",
                );
            all_nest = false;
        }
        loops[position].inner = inner;
    }
    all_nest
}

struct Unroller<'a> {
    graph: &'a mut Graph,
    /// For each node, those that need it or once did.
    consumers: Vec<Vec<usize>>,
    /// For each node, the one that it is a clone of, or itself.
    originals: Vec<usize>,
    /// For each node in an unrolled loop, the position of the outermost so far.
    loop_of: HashMap<usize, usize>,
}

impl Unroller<'_> {
    fn unroll(&mut self, this: &mut Loop, compiler: &mut Compiler<'_>) {
        let first_round = this.members.clone();
        // Clones of one node have rising indices in the order in which they run.
        let mut latest: HashMap<usize, usize> =
            first_round.iter().map(|&member| (self.originals[member], member)).collect();
        let mut previous = this.verifier;
        let mut clone_of = HashMap::new();
        for number in 2..=this.reroute.rounds {
            clone_of = first_round.iter().copied().zip(self.graph.len()..).collect();
            self.consumers.resize_with(self.graph.len() + first_round.len(), Vec::new);
            let new_ids = self.name_round(this, &first_round, number, compiler);
            for &member in &first_round {
                let replaces = latest.insert(self.originals[member], clone_of[&member]);
                let round = Round {
                    number,
                    after: self.graph[previous].node.id.clone(),
                    replaces: self.graph[replaces.unwrap_or(member)].node.id.clone(),
                    briefed: false,
                    evidence: Vec::new(),
                };
                self.add_clone(member, this, round, &clone_of, &new_ids, previous);
            }
            this.members.extend(clone_of.values());
            previous = clone_of[&this.verifier];
        }
        for member in &first_round {
            for consumer in self.consumers[*member].clone() {
                if !this.members.contains(&consumer) && self.graph[consumer].needs.remove(member) {
                    self.connect(consumer, clone_of[member]);
                    self.connect(consumer, previous);
                }
            }
        }
    }

    /// The id and label of each member's clone, by the member's id.
    fn name_round(
        &self,
        this: &Loop,
        members: &BTreeSet<usize>,
        number: u32,
        compiler: &mut Compiler<'_>,
    ) -> HashMap<String, (String, String)> {
        let verifier = &self.graph[this.verifier].node;
        // An inner loop has taken the plain names.
        let (id_end, label_end) = if this.inner.is_empty() {
            (format!("r{number}"), format!("r{number}"))
        } else {
            (format!("{}-r{number}", verifier.id), format!("{}__r{number}", verifier.label))
        };
        let name = |&member: &usize| {
            let node = &self.graph[member].node;
            let id = compiler.ids.claim(&format!("{}-{id_end}", node.id));
            (node.id.clone(), (id, format!("{}__{label_end}", node.label)))
        };
        members.iter().map(name).collect()
    }

    fn add_clone(
        &mut self,
        member: usize,
        this: &Loop,
        round: Round,
        clone_of: &HashMap<usize, usize>,
        new_ids: &HashMap<String, (String, String)>,
        previous: usize,
    ) {
        let in_this_round = |id: &String| new_ids.get(id).map_or(id, |(id, _)| id).clone();
        let mut clone = self.graph[member].clone();
        let node = &mut clone.node;
        if let Work::Agent(agent) = &mut node.work {
            agent.judges = agent.judges.as_ref().map(in_this_round);
            if let Some((id, model)) = &this.reroute.escalation
                && round.number == this.reroute.rounds
                && *id == self.graph[self.originals[member]].node.id
            {
                agent.model = model.clone();
            }
        }
        (node.id, node.label) = new_ids[&node.id].clone();
        node.round = Some(match node.round.take() {
            Some(inner) => {
                Round { after: in_this_round(&inner.after), replaces: round.replaces, ..inner }
            }
            None if member == this.verifier || node.verdict != VerdictRule::Ignored => round,
            None => Round { briefed: true, evidence: this.reroute.evidence.clone(), ..round },
        });
        clone.rank.late = true;
        let needs = std::mem::take(&mut clone.needs);
        let clone = self.graph.add(clone);
        self.originals.push(self.originals[member]);
        for need in &needs {
            self.connect(clone, *clone_of.get(need).unwrap_or(need));
        }
        if !needs.iter().any(|need| clone_of.contains_key(need)) {
            self.connect(clone, previous);
        }
    }

    fn connect(&mut self, node: usize, need: usize) {
        if self.graph[node].needs.insert(need) {
            self.consumers[need].push(node);
        }
    }
}
