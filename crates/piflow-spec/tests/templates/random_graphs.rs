//! What holds for every plan, tried on seeded random templates that use all the passes.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use piflow_core::plan::{Plan, VerdictRule};
use piflow_spec::diagnostic::Code;
use piflow_testkit::template::reroute_to;
use serde_json::json;

use crate::fixture::{Fixture, judge, stages};

const SEEDS: u64 = 200;

/// Writes an acyclic template, and returns each node's direct predecessors.
fn generate(template: &Fixture, folder: &str, size: usize, rng: &mut Rng) -> Vec<Vec<usize>> {
    let mut predecessors: Vec<Vec<usize>> = Vec::new();
    let name = |node: usize| format!("n{node}");
    let file = |node: usize| format!("{folder}/{node}.md");
    for node in 0..size {
        let earlier: Vec<usize> =
            (0..node).filter(|_| rng.usize(..node) < 2 && rng.bool()).collect();
        let (deps, reads): (Vec<usize>, Vec<usize>) = earlier.iter().partition(|_| rng.bool());
        let mut ops = vec![json!({"reads": reads.into_iter().map(file).collect::<Vec<_>>()})];
        let mut upstream = rng.choice(earlier.iter().copied());
        while let Some(further) =
            upstream.and_then(|it| rng.choice(&predecessors[it])).filter(|_| rng.bool())
        {
            upstream = Some(*further);
        }
        if let Some(target) = upstream.filter(|_| rng.u8(..4) == 0) {
            ops.push(reroute_to(&name(target), rng.u32(1..4)));
        }
        let mut gates = Vec::new();
        if rng.u8(..4) == 0 {
            let target = upstream.filter(|_| rng.u8(..3) == 0).map(name);
            gates.push(judge(json!({"max": rng.u32(..3), "target": target})));
        }
        if rng.u8(..5) == 0 {
            let on_fail = if rng.bool() { "retry" } else { "block" };
            gates.push(json!({"type": "hitl", "question": "Ok?", "policy": {"onFail": on_fail}}));
        }
        let mut fields = json!({
            "deps": deps.into_iter().map(name).collect::<Vec<_>>(),
            "prompt": "", "op": ops, "gates": gates, "contract": {"artifacts": [file(node)]},
        });
        match rng.u8(..10) {
            0 => fields["fusion"] = json!({"mode": "best-of-n", "n": 2}),
            1 if size > 2 => {
                let child = format!("child{node}");
                generate(template, &child, 2, rng);
                let outputs = json!({format!("{child}/0.md"): file(node)});
                fields["subworkflow"] = json!({"ref": child, "outputs": outputs});
            }
            _ => {}
        }
        // Folder order is not dependency order.
        fields["id"] = json!(name(node));
        template.node_in(folder, &format!("{:03}-{node}", rng.u8(..)), fields);
        predecessors.push(earlier);
    }
    predecessors
}

/// Each node's ancestors. It fails unless every edge points at an earlier stage.
fn ancestors(plan: &Plan) -> HashMap<&str, BTreeSet<&str>> {
    let (mut ancestors, mut stages) = (HashMap::<_, BTreeSet<_>>::new(), HashMap::new());
    for node in &plan.nodes {
        let needs = node.needs.iter().map(|edge| edge.from.as_str());
        assert_eq!(node.stage, needs.clone().map(|need| stages[need] + 1).max().unwrap_or(0));
        let above = needs.clone().flat_map(|need| ancestors[need].clone()).chain(needs).collect();
        assert!(ancestors.insert(node.id.as_str(), above).is_none(), "{} twice", node.id);
        stages.insert(node.id.as_str(), node.stage);
    }
    ancestors
}

fn check(plan: &Plan, predecessors: &[Vec<usize>]) {
    let ancestors = ancestors(plan);
    let mut replaced = BTreeSet::new();
    for node in &plan.nodes {
        let above = &ancestors[&*node.id];
        if let Some(round) = &node.round {
            assert!(
                above.contains(&*round.after) && above.contains(&*round.replaces),
                "{}",
                node.id
            );
            assert!(replaced.insert(&round.replaces), "{} is replaced twice", round.replaces);
            let verifier = plan.node(&round.after).unwrap();
            assert!(verifier.verdict != VerdictRule::Ignored || verifier.question.is_some());
        }
        if let Some(judged) = node.agent().and_then(|agent| agent.judges.as_deref()) {
            assert!(above.contains(judged), "{}", node.id);
        }
    }
    // Rounds write the same files, so nobody may read one while a round could still be writing.
    for reader in &plan.nodes {
        let writes =
            |path| plan.nodes.iter().filter(move |it| it.contract.artifacts.contains(path));
        for writer in reader.ops.reads.iter().flat_map(writes) {
            let (reader, writer) = (&*reader.id, &*writer.id);
            let ordered = ancestors[reader].contains(writer) || ancestors[writer].contains(reader);
            assert!(ordered, "{reader} can run beside {writer}");
        }
    }
    // A consumer follows its predecessor and every gate on it.
    for (node, earlier) in predecessors.iter().enumerate() {
        let Some(above) = ancestors.get(&*format!("n{node}")) else { continue };
        for part in earlier.iter().flat_map(|it| {
            ["", "-judge", "-approval", "-n0", "-n1"].map(|end| format!("n{it}{end}"))
        }) {
            assert!(plan.node(&part).is_none() || above.contains(&*part), "n{node} skips {part}");
        }
    }
}

#[test]
fn expansion_keeps_the_order_and_never_makes_a_cycle() {
    let (mut plans, mut nested) = (0, 0);
    for seed in 0..SEEDS {
        let (template, mut rng) = (Fixture::new(), Rng::with_seed(seed));
        let predecessors = generate(&template, ".", rng.usize(3..8), &mut rng);
        let compiled = template.compile();
        let expected = [Code::OverlappingReroutes, Code::NoEffect];
        let shown = template.show(&compiled.diagnostics);
        assert!(
            compiled.diagnostics.iter().all(|it| expected.contains(&it.code)),
            "{seed}: {shown}"
        );
        let Some(plan) = compiled.plan else { continue };
        println!("seed {seed}: {}", stages(&plan));
        check(&plan, &predecessors);
        assert_eq!(plan, template.plan(), "compiling again gave another plan");
        plans += 1;
        nested += u64::from(plan.nodes.iter().any(|node| node.id.matches("-r").count() > 1));
    }
    assert!(plans > SEEDS / 2 && nested > SEEDS / 20, "{plans} plans, {nested} with nested loops");
}

#[test]
fn edges_stay_in_proportion_to_nodes() {
    let template = Fixture::new();
    let workers: Vec<String> = (0..200).map(|index| format!("w{index}")).collect();
    for worker in &workers {
        template.node(worker, json!({"gates": [judge(json!({"max": 2}))]}));
    }
    let plan = template.node("sum", json!({"deps": workers})).plan();
    let edges: usize = plan.nodes.iter().map(|node| node.needs.len()).sum();
    assert_eq!((plan.nodes.len(), edges), (200 * 6 + 1, 200 * 7));
}
