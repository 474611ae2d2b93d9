//! The flags of `add-node`, in groups that each write their part of `node.json`.

use piflow_spec::authoring::flag::{self, without_blanks};
use piflow_spec::preset::Preset;
use serde_json::{Map, Value, json};

#[derive(clap::Args)]
#[command(next_help_heading = "Contract")]
pub struct Contract {
    /// A file that the node must write
    #[arg(long, value_name = "PATH")]
    artifact: Vec<String>,
    /// A path or glob where it may write
    #[arg(long, value_name = "GLOB", default_value = "out/**")]
    owns: Vec<String>,
    /// A path that it may read
    #[arg(long, value_name = "PATH", default_value = "{{RUN}}")]
    read: Vec<String>,
    /// A path that it may write and that is never verified or kept
    #[arg(long, value_name = "PATH")]
    scratch: Vec<String>,
    /// An environment variable to pass through
    #[arg(long, value_name = "NAME", value_parser = flag::variable)]
    env: Vec<String>,
    /// A JSON Schema file that every artifact must fit
    #[arg(long, value_name = "PATH")]
    artifact_schema: Option<String>,
    /// Whether the agent must end with a return: optional or required
    #[arg(long, value_name = "MODE")]
    return_mode: Option<String>,
    /// Text that must not remain in any artifact
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    fill_sentinel: Option<String>,
    /// Run the node outside the jail
    #[arg(long)]
    full_access: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Agent")]
pub struct Agent {
    /// Start no agent: the ops and checks are the whole node
    #[arg(long, conflicts_with_all = ["prompt_file", "skill", "agent_type"])]
    programmatic: bool,
    /// The file with the task, in the node's folder
    #[arg(long, value_name = "FILE", default_value = "prompt.md")]
    prompt_file: String,
    /// A skill: a folder under the workspace, or an id
    #[arg(long)]
    skill: Option<String>,
    /// A preset. Its tools and its first skill are copied into the node
    #[arg(long, value_name = "PRESET")]
    pub agent_type: Option<String>,
    /// A tool to allow
    #[arg(long, value_name = "ADDRESS", value_parser = flag::tool)]
    tool: Vec<String>,
    /// A tool to withhold
    #[arg(long, value_name = "ADDRESS", value_parser = flag::tool)]
    deny: Vec<String>,
    /// An MCP server over HTTP
    #[arg(long, value_name = "NAME=URL", value_parser = flag::mcp_server)]
    mcp: Vec<(String, Value)>,
    /// The agent program
    #[arg(long, value_name = "NAME")]
    executor: Option<String>,
    /// A model id
    #[arg(long)]
    model: Option<String>,
    /// The provider that serves the model
    #[arg(long)]
    provider: Option<String>,
    /// A tier, such as fast, balanced or deep
    #[arg(long)]
    pub tier: Option<String>,
    /// The time limit for one attempt
    #[arg(long, value_name = "MS")]
    timeout: Option<u64>,
    /// Attempts after the first
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Ops")]
pub struct Ops {
    /// A file to put in the prompt
    #[arg(long, value_name = "PATH")]
    inject: Vec<String>,
    /// Copy a file or folder in before the work
    #[arg(long, value_name = "TO=FROM", value_parser = flag::seed)]
    seed: Vec<Value>,
    /// Copy a file after the work
    #[arg(long, value_name = "TO=FROM[,FROM…]", value_parser = flag::project)]
    project: Vec<Value>,
    /// Apply the projections of one record of a registry
    #[arg(long, value_name = "source=FILE,mapRef=FILE,key=KEY")]
    #[arg(value_parser = flag::registry_project)]
    registry_project: Option<Value>,
    /// Run a program after the work
    #[arg(long, value_name = "CMD[:ARG,…][@CWD]", value_parser = flag::command)]
    merge_run: Vec<Value>,
    /// Publish a value from a JSON file, or from @return, as {{state.CHANNEL}}
    #[arg(long, value_name = "FILE:PATH=CHANNEL[:REDUCER]", value_parser = flag::promote)]
    promote: Vec<Value>,
    /// A program that must exit with 0, such as cargo:test,-q@app
    #[arg(long, value_name = "CMD[:ARG,…][@CWD]", value_parser = flag::command)]
    gate_run: Vec<Value>,
    /// After a failure, make one last attempt on this tier or model
    #[arg(long, value_name = "TIER")]
    escalate: Option<String>,
    /// After a failure, redo the work from NODE. MAX counts all rounds, and is 2 by default
    #[arg(long, value_name = "NODE[:MAX]", value_parser = flag::reroute)]
    reroute: Option<Value>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Checks")]
pub struct Checks {
    /// A check after the work, such as field-present:r.json::user.name
    #[arg(long, value_name = "KIND[:PATH[:SEVERITY[:PARAM]]]", value_parser = flag::check)]
    check: Vec<Value>,
    /// The same, before the work
    #[arg(long, value_name = "CHECK", value_parser = flag::check)]
    check_pre: Vec<Value>,
    /// What a failed check leads to: block, warn, stop, retry or escalate
    #[arg(long, value_name = "ACTION")]
    on_fail: Option<String>,
    /// The same, for a check of severity warn
    #[arg(long, value_name = "ACTION")]
    on_warn: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Judge")]
pub struct Judge {
    /// Have a model of this tier judge the work by the rubric in the node's judge.md
    #[arg(long, value_name = "TIER[:THRESHOLD]", value_parser = flag::judge)]
    pub judge: Option<(String, Option<String>)>,
    /// What a failing verdict leads to
    #[arg(long, value_name = "ACTION", requires = "judge")]
    judge_on_fail: Option<String>,
    /// Attempts after the first
    #[arg(long, value_name = "N", requires = "judge")]
    judge_retry_max: Option<u32>,
    /// feedback or fix
    #[arg(long, value_name = "SCOPE", requires = "judge")]
    judge_retry_scope: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Checkpoint")]
pub struct Checkpoint {
    /// Ask a person. KIND is confirm, input or select
    #[arg(long, value_name = "KIND:QUESTION", value_parser = flag::checkpoint)]
    checkpoint: Option<(String, String)>,
    /// An answer on offer for select
    #[arg(long, value_name = "TEXT", requires = "checkpoint")]
    checkpoint_choice: Vec<String>,
    /// The answer when nobody gives one
    #[arg(long, value_name = "VALUE", requires = "checkpoint", allow_negative_numbers = true)]
    checkpoint_default: Option<String>,
    /// What to do when nobody answers: default or abort
    #[arg(long, value_name = "MODE", requires = "checkpoint")]
    checkpoint_headless: Option<String>,
    /// How long to wait for an answer
    #[arg(long, value_name = "MS", requires = "checkpoint")]
    checkpoint_timeout: Option<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fusion and subworkflows")]
pub struct Expansion {
    /// Have several agents attempt the task: moa or best-of-n
    #[arg(long, value_name = "MODE")]
    fusion: Option<String>,
    /// The number of candidates for best-of-n
    #[arg(long, value_name = "N", requires = "fusion")]
    fusion_n: Option<u32>,
    /// The tier or model of one candidate for moa
    #[arg(long, value_name = "TIER", requires = "fusion")]
    fusion_panel: Vec<String>,
    /// The tier or model of the final agent
    #[arg(long, value_name = "TIER", requires = "fusion")]
    fusion_judge: Option<String>,
    /// Have one more agent list what a complete answer covers
    #[arg(long, requires = "fusion")]
    fusion_obligations: bool,
    /// Do not ask the final agent to review its work
    #[arg(long, requires = "fusion")]
    fusion_no_verify: bool,
    /// Replace the node with another template, given relative to this one
    #[arg(long, value_name = "REF")]
    subworkflow: Option<String>,
}

impl Contract {
    pub fn keys(&self) -> Value {
        let optional = without_blanks(json!({
            "scratch": self.scratch,
            "env": self.env,
            "schema": self.artifact_schema,
            "returnMode": self.return_mode,
            "fillSentinel": self.fill_sentinel,
            "fullAccess": self.full_access.then_some(true),
        }));
        let required =
            json!({"artifacts": self.artifact, "owns": self.owns, "readScope": self.read});
        json!({"contract": flag::joined([required, optional])})
    }
}

impl Agent {
    pub fn prompt_file(&self) -> Option<&str> {
        (!self.programmatic).then_some(&self.prompt_file)
    }

    pub fn keys(&self, preset: Option<&Preset>) -> Result<Value, String> {
        let skill = self.skill.as_ref().or_else(|| preset?.skills.first());
        let prompt = |file| without_blanks(json!({"file": file, "skill": skill}));
        let servers: Map<_, _> = self.mcp.iter().cloned().collect();
        Ok(without_blanks(json!({
            "prompt": self.prompt_file().map(prompt),
            "programmatic": self.programmatic.then_some(true),
            "agentType": self.agent_type,
            "executor": self.executor,
            "model": self.model,
            "provider": self.provider,
            "tier": self.tier,
            "timeoutMs": self.timeout,
            "retries": self.retries,
            "tools": flag::tools(preset, &self.tool, &self.deny)?,
            "mcp": without_blanks(json!({"servers": servers})),
        })))
    }
}

impl Ops {
    pub fn keys(&self) -> Value {
        let runs: Vec<_> = self.merge_run.iter().map(|run| json!({"run": run})).collect();
        let merge = json!({"when": "post", "transform": {"kind": "merge", "ops": runs}});
        let gate = |run| json!({"when": "post", "run": run, "onFailure": "block"});
        let escalate =
            |via| json!({"when": "on-failure", "action": {"kind": "escalate", "via": via}});
        let copies = self.seed.iter().chain(&self.project).chain(&self.registry_project).cloned();
        let ops: Vec<_> = copies
            .chain((!runs.is_empty()).then_some(merge))
            .chain(self.promote.iter().cloned())
            .chain(self.gate_run.iter().map(gate))
            .chain(self.escalate.iter().map(escalate))
            .chain(self.reroute.clone())
            .collect();
        if ops.is_empty() {
            return without_blanks(json!({"inject": self.inject}));
        }
        // `inject` may not stand beside `op`.
        let injected = self.inject.iter().map(|path| json!({"when": "pre", "reads": [path]}));
        json!({"op": injected.chain(ops).collect::<Vec<_>>()})
    }
}

impl Checks {
    pub fn keys(&self) -> Value {
        without_blanks(json!({
            "checks": without_blanks(json!({"pre": self.check_pre, "post": self.check})),
            "policy": without_blanks(json!({"fail": self.on_fail, "warn": self.on_warn})),
        }))
    }
}

impl Judge {
    pub fn keys(&self, rubric: Option<&str>) -> Value {
        let Some((tier, threshold)) = &self.judge else { return json!({}) };
        let policy = without_blanks(json!({
            "onFail": self.judge_on_fail,
            "retryMax": self.judge_retry_max,
            "retryScope": self.judge_retry_scope,
        }));
        let gate =
            json!({"judgeTier": tier, "rubric": rubric, "threshold": threshold, "policy": policy});
        json!({"judgeGate": without_blanks(gate)})
    }
}

impl Checkpoint {
    pub fn keys(&self) -> Value {
        let Some((kind, prompt)) = &self.checkpoint else { return json!({}) };
        let default = self.checkpoint_default.as_ref().map(|it| flag::checkpoint_default(kind, it));
        json!({"checkpoint": without_blanks(json!({
            "kind": kind,
            "prompt": prompt,
            "choices": self.checkpoint_choice,
            "default": default,
            "headless": self.checkpoint_headless,
            "timeoutMs": self.checkpoint_timeout,
        }))})
    }
}

impl Expansion {
    pub fn keys(&self) -> Value {
        let fusion = without_blanks(json!({
            "mode": self.fusion,
            "n": self.fusion_n,
            "panel": self.fusion_panel,
            "judge": self.fusion_judge,
            "obligations": self.fusion_obligations.then_some(true),
            "verify": self.fusion_no_verify.then_some(false),
        }));
        let subworkflow = without_blanks(json!({"ref": self.subworkflow}));
        without_blanks(json!({"fusion": fusion, "subworkflow": subworkflow}))
    }
}
