//! Recognizing an agent whose work is to say yes or no. Its prompt is a rubric, although no gate
//! says so: the easiest way to make it pass is to make it lenient.

use piflow_core::plan::{Agent, Node, Plan};
use piflow_core::token;

const PRESETS: [&str; 2] = ["verify", "reviewer"];
/// The starts of words in an id.
const NAMES: [&str; 8] =
    ["verif", "review", "judge", "audit", "critic", "critiq", "validat", "check"];

/// What shows that the node reviews, if anything does.
pub fn sign(plan: &Plan, node: &Node, agent: &Agent) -> Option<String> {
    let is_name = |word: &str| word == "qa" || NAMES.iter().any(|name| word.starts_with(name));
    if let Some(preset) = agent.agent_type.as_deref().filter(|it| PRESETS.contains(it)) {
        Some(format!("has the preset `{preset}`"))
    } else if node.write_scope().next().is_none() && node.ops.promotes.is_empty() {
        Some("leaves nothing but its word".into())
    } else if is_asked_for_verdict(node, agent) {
        Some("is asked for a verdict".into())
    } else if plan.nodes.iter().any(|other| looks_for_verdict(other, node)) {
        Some("has to write a verdict that passes".into())
    } else {
        node.id.split('-').any(is_name).then(|| "is named like a reviewer".into())
    }
}

fn is_asked_for_verdict(node: &Node, agent: &Agent) -> bool {
    let schema = node.contract.return_schema.as_ref().map(ToString::to_string).unwrap_or_default();
    [&*agent.prompt, &schema].iter().any(|text| text.to_lowercase().contains("verdict"))
}

/// Whether the ops of `gate` seek a word of approval in what `node` leaves.
fn looks_for_verdict(gate: &Node, node: &Node) -> bool {
    let (mut is_about_node, mut seeks_word) = (gate.id == node.id, false);
    token::each_string(&gate.ops, &mut |text| {
        is_about_node |= node.contract.artifacts.iter().any(|file| text.contains(&**file));
        let lower = text.to_lowercase();
        seeks_word |= ["PASS", "FAIL", "REJECT"].iter().any(|word| text.contains(word))
            || ["verdict", "approve", "lgtm"].iter().any(|word| lower.contains(word))
            || lower.split(|c: char| !c.is_alphabetic()).any(|word| word == "pass");
    });
    is_about_node && seeks_word
}
