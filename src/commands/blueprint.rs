//! `piflowctl blueprint`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use piflow_core::json;
use piflow_core::token::Token;
use piflow_engine::{LARGEST_SETTINGS, read_at_most};
use piflow_spec::authoring::Draft;
use piflow_spec::authoring::blueprint::{self, Blueprint};
use piflow_spec::diagnostic::alternatives;
use serde_json::{Value, json};

use crate::error::{CommandError, CommandResult, Exit};
use crate::load::{TemplateArgs, piflow_home};
use crate::scaffold::{self, Overwrite, path_word};
use crate::terminal::{plain, say};

/// Write a whole template from a recipe
#[derive(clap::Args)]
pub struct BlueprintArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the blueprints
    List,
    /// Print a blueprint: the keys of its plan, and its nodes
    Show { id: String },
    /// Write a new template from a blueprint
    Stamp {
        id: String,
        /// The template's folder, such as .piflow/NAME/template
        #[arg(long, value_name = "DIR")]
        into: PathBuf,
        /// A JSON file with values for the keys that `show` lists under "plan"
        #[arg(long, value_name = "FILE")]
        plan: Option<PathBuf>,
        #[command(flatten)]
        overwrite: Overwrite,
    },
}

pub fn blueprint(args: BlueprintArgs) -> CommandResult {
    match args.command {
        Command::List => {
            let ids = blueprint::ids(&piflow_home());
            let width = ids.iter().map(String::len).max().unwrap_or_default();
            for id in ids {
                say!("{:width$}  {}", plain(&id), plain(load(&id)?.description()));
            }
        }
        Command::Show { id } => say!("{}", plain(load(&id)?.source.trim_end())),
        Command::Stamp { id, into, plan, overwrite } => {
            stamp(&load(&id)?, &into, plan.as_deref(), &overwrite)?;
        }
    }
    Ok(Exit::Ok)
}

fn load(id: &str) -> CommandResult<Blueprint> {
    let home = piflow_home();
    Blueprint::load(id, &home).map_err(CommandError::failed)?.ok_or_else(|| {
        let known = alternatives(blueprint::ids(&home).iter().map(String::as_str));
        CommandError::failed(format!("there is no blueprint `{id}`")).hint(format!("use {known}"))
    })
}

fn stamp(
    blueprint: &Blueprint,
    template: &Path,
    plan: Option<&Path>,
    overwrite: &Overwrite,
) -> CommandResult<()> {
    let plan = plan.map_or(Ok(json!({})), read_plan)?;
    let name = scaffold::default_id(template)?;
    let draft = blueprint.stamp(&name, &plan).map_err(CommandError::failed)?;
    refuse_other_nodes(&draft, template)?;
    scaffold::save(&draft, template, overwrite)?;
    let mut arguments = BTreeSet::new();
    for node in &TemplateArgs::of(template).load()?.plan.nodes {
        node.each_token(&mut |token| {
            if let Token::Arg(key) = token {
                arguments.insert(format!(" --arg {key}=…"));
            }
        });
    }
    scaffold::next(&format!(
        "piflowctl run {}{}",
        path_word(template),
        String::from_iter(arguments)
    ));
    Ok(())
}

fn read_plan(path: &Path) -> CommandResult<Value> {
    let failed = |cause: String| CommandError::failed(format!("{}: {cause}", path.display()));
    let content =
        read_at_most(path, LARGEST_SETTINGS).map_err(|error| failed(error.to_string()))?;
    json::parse(&content).map_err(|error| failed(format!("not valid JSON: {error}")))
}

/// Every folder under `nodes/` is a node, so one left from another plan would run too.
fn refuse_other_nodes(draft: &Draft, template: &Path) -> CommandResult<()> {
    for entry in template.join("nodes").read_dir().into_iter().flatten().flatten() {
        let folder = Path::new("nodes").join(entry.file_name());
        if entry.path().is_dir() && !draft.files().any(|(file, _)| file.starts_with(&folder)) {
            let problem = format!("{} is not a node of this blueprint", entry.path().display());
            return Err(CommandError::failed(problem).hint("remove it, or stamp into a new folder"));
        }
    }
    Ok(())
}
