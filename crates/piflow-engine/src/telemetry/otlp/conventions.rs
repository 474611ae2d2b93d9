//! What a span says, in the terms of the GenAI semantic conventions. It is names and numbers only:
//! prompts, replies, arguments and issues stay in the run folder.

use piflow_core::record::{AgentResult, Answer, Attempt, NodeIx, Outcome};
use piflow_core::scheduler::State;
use piflow_core::text::shorten;

use super::proto::{KeyValue, STATUS_ERROR, Span, Status, Value};
use crate::folder::RunStatus;
use crate::secrets::Secrets;
use crate::views::class_name;

const LONGEST_TEXT: usize = 256;
/// The providers that the conventions know by another name than agents do.
const PROVIDERS: [(&str, &str); 7] = [
    ("amazon-bedrock", "aws.bedrock"),
    ("azure-openai-responses", "azure.ai.openai"),
    ("google", "gcp.gemini"),
    ("google-vertex", "gcp.vertex_ai"),
    ("mistral", "mistral_ai"),
    ("openai-codex", "openai"),
    ("xai", "x_ai"),
];

pub(super) struct Description {
    name: String,
    attributes: Vec<(&'static str, Value)>,
    error: Option<&'static str>,
}

pub(super) fn pass(state: &State) -> Description {
    let pass = state.pass();
    let (name, status) = (pass.settings.name.as_str(), RunStatus::of(pass, false));
    let is_superseded = pass.closed == Some(Outcome::Superseded);
    let has_failed = matches!(status, RunStatus::Failed | RunStatus::Timeout);
    let error =
        if pass.closed.is_none() { Some("crash") } else { has_failed.then(|| status.name()) };
    let reused = pass.selected().filter(|&node| pass.node(node).reused).count();
    Description::of_operation(state, "invoke_workflow", name)
        .with("gen_ai.workflow.name", name)
        .with("piflow.run.status", if is_superseded { "superseded" } else { status.name() })
        .with("piflow.run.nodes", pass.selected().count() as u64)
        .with("piflow.run.nodes_reused", reused as u64)
        .failing(error)
}

/// Without `ended`, the pass stopped first.
pub(super) fn attempt(state: &State, node: NodeIx, ended: Option<&Attempt>) -> Description {
    let id = &*state.pass().graph[node].id;
    let span = match ended.and_then(|attempt| attempt.agent.as_deref()) {
        Some(result) => agent(state, id, result),
        None => Description::new(state, format!("node {id}")),
    };
    let span = span.with("piflow.node.id", id);
    let Some(attempt) = ended else {
        return span.failing(state.pass().closed.is_none().then_some("crash"));
    };
    let error = (!attempt.passed()).then(|| attempt.class().map_or("_OTHER", class_name));
    span.with("piflow.attempt.number", u64::from(attempt.number))
        .with("piflow.attempt.verdict", serde_json::json!(attempt.verdict).as_str().unwrap_or(""))
        .failing(error)
}

fn agent(state: &State, id: &str, agent: &AgentResult) -> Description {
    let usage = &agent.usage;
    let provider = match (agent.provider.as_deref(), agent.executor.as_str()) {
        (Some(name), _) => Some(PROVIDERS.iter().find(|it| it.0 == name).map_or(name, |it| it.1)),
        (None, "claude-code") => Some("anthropic"),
        (None, "codex") => Some("openai"),
        (None, _) => None,
    };
    let reasons = agent.stop_reason.as_deref().map(|reason| vec![Value::from(reason)]);
    let tool_calls: u64 = agent.conduct.tool_calls.values().map(|calls| u64::from(*calls)).sum();
    Description::of_operation(state, "invoke_agent", id)
        .with("gen_ai.agent.name", id)
        .with_any("gen_ai.provider.name", provider)
        .with_any("gen_ai.request.model", agent.model.as_deref())
        .with_any("gen_ai.conversation.id", agent.session_id.as_deref())
        .with_any("gen_ai.response.finish_reasons", reasons)
        // The conventions count cached tokens as input.
        .with("gen_ai.usage.input_tokens", usage.tokens() - usage.output_tokens)
        .with("gen_ai.usage.output_tokens", usage.output_tokens)
        .with("gen_ai.usage.cache_read.input_tokens", usage.cache_read)
        .with("gen_ai.usage.cache_creation.input_tokens", usage.cache_creation)
        .with("piflow.agent.executor", agent.executor.as_str())
        .with("piflow.agent.model_calls", u64::from(usage.responses))
        .with("piflow.agent.tool_calls", tool_calls)
        .with_any("piflow.agent.cost_usd", usage.cost())
}

pub(super) fn call(
    state: &State,
    node: NodeIx,
    item: u32,
    error: Option<&'static str>,
) -> Description {
    let step = state.step(node);
    let tool = step.map_or("", |step| &step.address);
    Description::of_operation(state, "execute_tool", tool)
        .with("gen_ai.tool.name", tool)
        .with("piflow.node.id", &*state.pass().graph[node].id)
        .with_any("piflow.item", step.and_then(|it| it.for_each.as_ref()).map(|_| u64::from(item)))
        .failing(error)
}

pub(super) fn wait(state: &State, node: NodeIx, answer: &Answer) -> Description {
    let id = &*state.pass().graph[node].id;
    Description::new(state, format!("question {id}"))
        .with("piflow.node.id", id)
        .failing((!answer.accepted).then_some("refused"))
}

impl Description {
    fn new(state: &State, name: String) -> Self {
        Self { name, attributes: Vec::new(), error: None }
            .with("piflow.run.id", state.pass().settings.run.as_str())
    }

    fn of_operation(state: &State, operation: &str, subject: &str) -> Self {
        Self::new(state, format!("{operation} {subject}")).with("gen_ai.operation.name", operation)
    }

    fn with(self, key: &'static str, value: impl Into<Value>) -> Self {
        self.with_any(key, Some(value))
    }

    fn with_any(mut self, key: &'static str, value: Option<impl Into<Value>>) -> Self {
        self.attributes.extend(value.map(|value| (key, value.into())));
        self
    }

    fn failing(self, error: Option<&'static str>) -> Self {
        Self { error, ..self }.with_any("error.type", error)
    }

    /// The span, without its ids and times.
    pub fn into_span(self, secrets: &Secrets) -> Span {
        let attribute = |(key, mut value)| {
            clean(&mut value, secrets);
            KeyValue::new(key, value)
        };
        Span {
            name: secrets.mask(&self.name).into(),
            attributes: self.attributes.into_iter().map(attribute).collect(),
            status: self.error.map(|_| Status { code: STATUS_ERROR }),
            ..Span::default()
        }
    }
}

/// Some names are an agent's to choose.
fn clean(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = shorten(&secrets.mask(text), LONGEST_TEXT).into_owned(),
        Value::Array(array) => {
            array.values.iter_mut().flat_map(|it| &mut it.value).for_each(|it| clean(it, secrets))
        }
        Value::Int(_) | Value::Double(_) => {}
    }
}
