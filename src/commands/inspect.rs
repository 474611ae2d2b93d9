//! `piflowctl inspect`

use std::fmt::Display;

use piflow_core::plan::{
    Agent, Check, Consequence, ModelChoice, Node, Ops, Plan, Program, Step, StepBody, When,
};
use piflow_core::text::shorten;

use crate::error::{CommandError, CommandResult, Exit};
use crate::load::TemplateArgs;
use crate::render::format::word;
use crate::runs::typed;
use crate::terminal::{Style, plain, say, shell_word};

const PROMPT_PREVIEW_CHARS: usize = 600;

/// Show what each node would get: its scopes, tools, ops and prompt
#[derive(clap::Args)]
pub struct InspectArgs {
    #[command(flatten)]
    template: TemplateArgs,
    /// Show only this node
    node: Option<String>,
    /// Show whole prompts
    #[arg(long)]
    full: bool,
}

pub fn inspect(args: InspectArgs) -> CommandResult {
    let template = args.template.located()?;
    if let Some(file) = template.flow_file() {
        return Err(CommandError::usage("`inspect` is for templates, and this is a flow")
            .hint(format!("its steps are listed by: piflowctl extract {}", typed(file))));
    }
    let plan = template.load()?.plan;
    let nodes = match &args.node {
        Some(name) => std::slice::from_ref(find(&plan, name)?),
        None => &plan.nodes,
    };
    let limit = if args.full { usize::MAX } else { PROMPT_PREVIEW_CHARS };
    for node in nodes {
        let place = format!("stage {}, phase {}", node.stage + 1, plain(&node.phase));
        let mut text = format!("{}  {}\n", Style::Good.on_stdout(&node.id), place);
        for (name, value) in rows(node, limit) {
            let value = plain(&value).replace('\n', "\n             ");
            text += &format!("  {} {value}\n", Style::Faint.on_stdout(&format!("{name:10}")));
        }
        say!("{text}");
    }
    Ok(Exit::Ok)
}

fn find<'a>(plan: &'a Plan, name: &str) -> CommandResult<&'a Node> {
    plan.node(name).or_else(|| plan.nodes.iter().find(|node| node.label == name)).ok_or_else(|| {
        CommandError::failed(format!("there is no node `{name}`"))
            .suggest(name, plan.nodes.iter().map(|node| node.id.as_str()))
    })
}

/// The facts about a node that are not empty.
fn rows(node: &Node, prompt_limit: usize) -> Vec<(&'static str, String)> {
    let Node { contract, ops, recovery, .. } = node;
    let agent = node.agent();
    let reads = contract.read_scope.iter().chain(&contract.exec_cwd).chain(&contract.exec_reads);
    let retries = (recovery.retries > 0).then(|| format!("retry up to {}", recovery.retries));
    let escalation = recovery.escalate.iter().map(|it| format!("escalate to {}", model(&it.model)));
    let notice = recovery.notify.iter().map(|notify| format!("notify {}", notify.channel));
    let round = node.round.iter().map(|it| format!("{}, only if {} failed", it.number, it.after));
    let mut rows = vec![
        ("work", agent.map_or("programmatic".into(), describe_agent)),
        ("after", list(node.needs.iter().map(|edge| &edge.from))),
        ("round", list(round)),
        ("jail", list(contract.full_access.then_some("off (fullAccess)"))),
        ("reads", list(reads)),
        ("owns", list(&contract.owns)),
        ("scratch", list(&contract.scratch)),
        ("env", list(&contract.env)),
        ("artifacts", list(&contract.artifacts)),
        ("schema", list(&contract.schema)),
        ("tools", list(agent.iter().flat_map(|agent| &agent.tools.allow))),
        ("skill", list(agent.iter().flat_map(|agent| &agent.skill))),
        ("ops", describe_ops(ops).join("\n")),
        ("asks", list(node.question.iter().map(|question| &question.prompt))),
        ("recovery", list(retries.into_iter().chain(escalation).chain(notice))),
        ("prompt", list(agent.map(|agent| shorten(agent.prompt.trim_end(), prompt_limit)))),
    ];
    rows.retain(|(_, value)| !value.is_empty());
    rows
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn model(choice: &ModelChoice) -> String {
    match choice {
        ModelChoice::Default => "the run's model".into(),
        ModelChoice::Model(model) => format!("model {model}"),
        ModelChoice::Tier(tier) => format!("tier {tier}"),
        ModelChoice::TierOrModel(name) => format!("tier or model {name}"),
    }
}

fn describe_agent(agent: &Agent) -> String {
    let kind = agent.agent_type.as_ref().map_or("agent".into(), |it| format!("agent ({it})"));
    let executor = agent.executor.map(|executor| format!("in {}", word(&executor)));
    let provider = agent.provider.as_ref().map(|provider| format!("from {provider}"));
    let thinking = agent.thinking.map(|level| format!("thinking {}", word(&level)));
    let work = format!("{kind} on {}", model(&agent.model));
    list([Some(work), provider, executor, thinking].into_iter().flatten())
}

/// In the order in which they run.
fn describe_ops(ops: &Ops) -> Vec<String> {
    let seeds = ops.seeds.iter().map(|seed| format!("seed {} from {}", seed.to, seed.from));
    let promotes = ops.promotes.iter().map(|it| {
        let file = it.file.as_deref().unwrap_or("@return");
        format!("promote {file}:{} to {} ({})", it.path, it.channel, word(&it.reducer))
    });
    seeds
        .chain(ops.pre_checks.iter().map(|check| describe_check("check first", check)))
        .chain(ops.inject.iter().map(|file| format!("inject {file}")))
        .chain(ops.steps.iter().map(describe_step))
        .chain(ops.expects.iter().map(|check| describe_check("expect", check)))
        .chain(ops.checks.iter().map(|check| describe_check("check", check)))
        .chain(promotes)
        .collect()
}

fn describe_check(verb: &str, check: &Check) -> String {
    let path = check.path.as_deref().unwrap_or("no file");
    format!("{verb} {} on {path}{}", check.test.kind(), leniency(check.on_failure))
}

fn describe_step(step: &Step) -> String {
    let action = match &step.body {
        StepBody::Run(command) => {
            let program = match &command.program {
                Program::Named(name) => shell_word(name),
                Program::Script(path) => path.display().to_string(),
            };
            let args: String =
                command.args.iter().map(|it| format!(" {}", shell_word(it))).collect();
            let cwd = command.cwd.as_ref().map(|cwd| format!(" in {cwd}")).unwrap_or_default();
            format!("run {program}{args}{cwd}")
        }
        StepBody::Transform(transform) => {
            let targets = Some(list(transform.targets())).filter(|it| !it.is_empty());
            let targets = targets.unwrap_or("the registry's files".into());
            format!("derive {targets} from {}", list(transform.sources()))
        }
    };
    let when = match step.when {
        When::Success => "",
        When::Failure => " (after a failure)",
        When::Always => " (always)",
    };
    format!("{action}{when}{}", leniency(step.on_failure))
}

fn leniency(on_failure: Consequence) -> &'static str {
    match on_failure {
        Consequence::Block => "",
        Consequence::Warn => " (only warns)",
    }
}
