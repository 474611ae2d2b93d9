//! `piflowctl add-node`

mod flags;

use std::path::{Path, PathBuf};

use piflow_core::json;
use piflow_spec::authoring::{Draft, flag};
use piflow_spec::diagnostic::alternatives;
use piflow_spec::preset::{self, Preset, PresetError};
use piflow_spec::source::Source;
use piflow_spec::template::authoring::NodeFile;
use serde_json::{Value, json};

use crate::error::{CommandError, CommandResult, Exit};
use crate::load::{TemplateArgs, piflow_home};
use crate::scaffold::{self, Overwrite, path_word};
use crate::workflows;

/// Write a node.json from flags
#[derive(clap::Args)]
pub struct AddNodeArgs {
    /// The template's folder, or its name in this project
    template: PathBuf,
    /// The node's id, and the name of its folder
    #[arg(long, value_parser = flag::node_id)]
    id: String,
    /// A tag for display [default: the id]
    #[arg(long)]
    phase: Option<String>,
    /// A node that must finish first
    #[arg(long, value_name = "ID")]
    dep: Vec<String>,
    #[command(flatten)]
    overwrite: Overwrite,
    #[command(flatten)]
    contract: flags::Contract,
    #[command(flatten)]
    agent: flags::Agent,
    #[command(flatten)]
    ops: flags::Ops,
    #[command(flatten)]
    checks: flags::Checks,
    #[command(flatten)]
    judge: flags::Judge,
    #[command(flatten)]
    checkpoint: flags::Checkpoint,
    #[command(flatten)]
    expansion: flags::Expansion,
}

pub fn add_node(mut args: AddNodeArgs) -> CommandResult {
    // One that does not exist yet is begun at that path.
    let found = workflows::find(&args.template, None).ok();
    args.template = found.filter(|it| workflows::is_template(it)).unwrap_or(args.template);
    let folder = Path::new("nodes").join(&args.id);
    let in_node = |file| args.template.join(&folder).join(file);
    let node = node(&args, &in_node("judge.md"))?;
    scaffold::verify::<NodeFile>(&node)?;
    let mut draft = Draft::default();
    draft.add(folder.join("node.json"), json::pretty(&node));
    scaffold::save(&draft, &args.template, &args.overwrite)?;
    TemplateArgs::of(&args.template).renew_outline()?;

    let template = path_word(&args.template);
    if !args.template.join("meta.json").exists() {
        scaffold::next(&format!("piflowctl new {template}"));
    }
    match args.agent.prompt_file().map(in_node).filter(|prompt| !prompt.exists()) {
        Some(prompt) => scaffold::next(&format!("write the task in {}", path_word(&prompt))),
        None => scaffold::next(&format!("piflowctl extract {template}")),
    }
    Ok(Exit::Ok)
}

fn node(args: &AddNodeArgs, rubric_file: &Path) -> CommandResult<Value> {
    let preset = args.agent.agent_type.as_deref().map(find_preset).transpose()?;
    let rubric = match &args.judge.judge {
        Some((tier, _)) if args.agent.tier.as_ref() == Some(tier) => {
            let error = CommandError::usage(format!("--judge and --tier both name `{tier}`"));
            return Err(error.hint("a model must not judge its own work; choose another tier"));
        }
        Some(_) => Some(read_rubric(rubric_file)?),
        None => None,
    };
    Ok(flag::joined([
        json!({"id": args.id, "phase": args.phase.as_ref().unwrap_or(&args.id), "deps": args.dep}),
        args.agent.keys(preset.as_ref()).map_err(CommandError::usage)?,
        args.contract.keys(),
        args.ops.keys(),
        args.checks.keys(),
        args.judge.keys(rubric.as_deref()),
        args.checkpoint.keys(),
        args.expansion.keys(),
    ]))
}

fn find_preset(id: &str) -> CommandResult<Preset> {
    let home = piflow_home();
    preset::find(id, &home).map_err(|error| match error {
        PresetError::Unknown(_) => {
            let known = alternatives(preset::ids(&home).iter().map(String::as_str));
            CommandError::failed(error).hint(format!("use {known}"))
        }
        PresetError::Unusable { .. } => error.into(),
    })
}

fn read_rubric(path: &Path) -> CommandResult<String> {
    let cause = match Source::read(path) {
        Ok(source) if source.text.trim().is_empty() => "it is empty".into(),
        Ok(source) => return Ok(source.text.trim().into()),
        Err(error) => error.to_string(),
    };
    let error = CommandError::failed(format!("no rubric in {}: {cause}", path.display()));
    Err(error.hint("write there what the judge should look for, then run this again"))
}
