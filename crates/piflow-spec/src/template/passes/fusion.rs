//! Fusion: several agents attempt a task, and the authored node settles the result.

use std::fmt::Write;

use piflow_core::plan::{Agent, Contract, ModelChoice, Recovery, Work};
use piflow_core::token::Text;
use schemars::JsonSchema;
use serde::Deserialize;

use super::judges::{for_prompt, onlooker_contract, with_file_tools};
use crate::diagnostic::Code;
use crate::template::authoring::{Fusion, FusionMode, NonEmpty};
use crate::template::compiler::Compiler;
use crate::template::graph::{Draft, Graph};

/// `fusion.json` in the home folder.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Defaults {
    #[schemars(range(min = 1))]
    n: Option<u32>,
    panel: Option<Vec<NonEmpty>>,
    judge: Option<NonEmpty>,
    obligations: Option<bool>,
    verify: Option<bool>,
}

const CANDIDATE: &str = "Several agents are attempting the task above independently, and another \
    will make the final result from their answers. So do not write the files that the task names. \
    Put your complete answer, with the full content of each of those files, in";

const CHECKLIST: &str = "Other agents are attempting the task above. Do not attempt it yourself. \
    List what a complete answer has to cover, as JSON of the form {\"obligations\": [{\"id\": …, \
    \"kind\": …, \"description\": …}]}, where `kind` is `metric`, `comparison`, `source`, \
    `calculation`, `recommendation`, `caveat` or `other`. Write the list to";

pub fn expand(graph: &mut Graph, compiler: &mut Compiler<'_>) {
    for node in 0..graph.len() {
        let Some(fusion) = graph[node].sugar.fusion.take() else { continue };
        let fusion = with_defaults(*fusion, compiler);
        let Some(agent) = graph[node].node.agent().cloned() else { continue };
        let mut helpers = Vec::new();
        for (index, model) in
            models(&fusion, &agent, &graph[node], compiler).into_iter().enumerate()
        {
            let (role, agent) = (format!("p{}", index + 1), Agent { model, ..agent.clone() });
            helpers.push(helper(&graph[node], &role, "partial.json", agent, CANDIDATE, compiler));
        }
        let answers: Vec<Text> = helpers.iter().flat_map(Draft::produced).cloned().collect();
        let mut checklist = None;
        if fusion.obligations == Some(true) {
            let agent = Agent { agent_type: Some("fusion-obligations".into()), ..agent.clone() };
            let draft = helper(&graph[node], "obl", "obligations.json", agent, CHECKLIST, compiler);
            checklist = draft.produced().next().cloned();
            helpers.push(draft);
        }
        for helper in helpers {
            let helper = graph.add(helper);
            graph[node].needs.insert(helper);
        }
        let last = &mut graph[node].node;
        last.work = Work::Agent(Box::new(settler(agent, &fusion, &answers, checklist.as_ref())));
        for list in [&mut last.ops.reads, &mut last.ops.inject, &mut last.contract.read_scope] {
            list.extend(answers.iter().chain(&checklist).cloned());
        }
    }
}

fn with_defaults(fusion: Fusion, compiler: &mut Compiler<'_>) -> Fusion {
    if compiler.fusion_defaults.is_none() {
        let file = compiler.optional_file(&compiler.options.home.join("fusion.json"));
        compiler.fusion_defaults = Some(file.ok().flatten().map(|it| it.0).unwrap_or_default());
    }
    let defaults = compiler.fusion_defaults.clone().unwrap_or_default();
    Fusion {
        mode: fusion.mode,
        n: fusion.n.or(defaults.n),
        panel: fusion.panel.or(defaults.panel),
        judge: fusion.judge.or(defaults.judge),
        obligations: fusion.obligations.or(defaults.obligations),
        verify: fusion.verify.or(defaults.verify),
    }
}

/// One for each candidate.
fn models(
    fusion: &Fusion,
    agent: &Agent,
    draft: &Draft,
    compiler: &mut Compiler<'_>,
) -> Vec<ModelChoice> {
    let (at, panel) = (draft.at().key("fusion"), fusion.panel.as_deref().unwrap_or_default());
    let count = match fusion.mode {
        FusionMode::Moa => panel.len(),
        FusionMode::BestOfN => fusion.n.unwrap_or(3) as usize,
    };
    if count == 0 {
        compiler
            .diagnostics
            .report(Code::MissingKey, at, "`moa` needs a `panel`")
            .help("list a tier or model for each candidate, here or in the home's `fusion.json`");
    }
    if !compiler.has_room(count, at)
        || !compiler.may_grow(count * (draft.bytes() + agent.prompt.len()), at)
    {
        return Vec::new();
    }
    match fusion.mode {
        FusionMode::Moa => panel.iter().map(|it| ModelChoice::TierOrModel(it.0.clone())).collect(),
        FusionMode::BestOfN => vec![agent.model.clone(); count],
    }
}

/// A node that sees what `original` sees, and writes one file of its own.
fn helper(
    original: &Draft,
    role: &str,
    file: &str,
    mut agent: Agent,
    request: &str,
    compiler: &mut Compiler<'_>,
) -> Draft {
    let task = &original.node;
    let mut draft = original.companion(role, &mut compiler.ids);
    let folder = format!("fusion-{}", draft.node.id);
    let file = format!("{folder}/{file}");
    agent.prompt =
        format!("{}\n\n{request} {}\n", agent.prompt.trim_end(), for_prompt(&file)).into();
    agent.tools = with_file_tools(agent.tools);
    draft.needs = original.needs.clone();
    let node = &mut draft.node;
    node.work = Work::Agent(Box::new(agent));
    node.origin.helpers = task.origin.helpers.clone();
    node.contract = Contract {
        artifacts: vec![file.into()],
        owns: vec![format!("{folder}/**").into()],
        scratch: task.contract.scratch.clone(),
        exec_cwd: task.contract.exec_cwd.clone(),
        ..onlooker_contract(task)
    };
    node.ops.reads = task.ops.reads.clone();
    node.ops.inject = task.ops.inject.clone();
    // Failing early saves the candidates' cost, but seeded files appear only in the final node.
    if task.ops.seeds.is_empty() {
        node.ops.pre_checks = task.ops.pre_checks.clone();
    }
    let Recovery { retries, feedback, .. } = task.recovery;
    node.recovery = Recovery { retries, feedback, ..Recovery::default() };
    draft
}

/// The agent of the final node.
fn settler(agent: Agent, fusion: &Fusion, answers: &[Text], checklist: Option<&Text>) -> Agent {
    let (agent_type, method) = match fusion.mode {
        FusionMode::Moa => (
            "fusion-judge-moa",
            "Write one result that combines the best of them. Where they disagree, find out which \
            is right instead of counting votes.",
        ),
        FusionMode::BestOfN => (
            "fusion-judge-best-of-n",
            "Pick the strongest, and mend its faults with what the others got right.",
        ),
    };
    let mut prompt = format!(
        "{}\n\nOther agents have attempted the task above. Their answers are in:\n\n",
        agent.prompt.trim_end()
    );
    for answer in answers {
        let _ = writeln!(prompt, "- {}", for_prompt(answer));
    }
    let _ = write!(prompt, "\n{method} Deliver the result as the task asks.");
    if let Some(checklist) = checklist {
        let _ = write!(prompt, " It has to cover every entry of {}.", for_prompt(checklist));
    }
    if fusion.verify != Some(false) {
        prompt.push_str(" Then review it against the task, and revise what falls short.");
    }
    let judge = fusion.judge.as_ref().map(|it| ModelChoice::TierOrModel(it.0.clone()));
    Agent {
        prompt: format!("{prompt}\n").into(),
        agent_type: Some(agent_type.into()),
        model: judge.unwrap_or(agent.model),
        ..agent
    }
}
