//! `piflowctl new`

use std::path::PathBuf;

use piflow_core::json;
use piflow_core::plan::Schedule;
use piflow_spec::authoring::{Draft, DraftError};
use piflow_spec::template::authoring::MetaFile;

use crate::error::{CommandResult, Exit};
use crate::scaffold::{self, Overwrite, path_word};

/// Start a template
#[derive(clap::Args)]
pub struct NewArgs {
    /// The template's folder, such as .piflow/NAME/template
    template: PathBuf,
    /// The template's id [default: the folder's name, or its parent's if that is "template"]
    #[arg(long)]
    id: Option<String>,
    /// The name that runs are recorded under [default: the id]
    #[arg(long)]
    name: Option<String>,
    /// What the workflow does
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A phase, in the order in which to show them
    #[arg(long)]
    phase: Vec<String>,
    #[command(flatten)]
    overwrite: Overwrite,
}

pub fn new(args: NewArgs) -> CommandResult {
    let id = args.id.map_or_else(|| scaffold::default_id(&args.template), Ok)?;
    let meta = serde_json::to_value(MetaFile {
        name: args.name.unwrap_or(id.clone()).into(),
        id: id.into(),
        description: args.description.unwrap_or_default(),
        phases: args.phase.into_iter().map(Into::into).collect(),
        schedule: Some(Schedule::Eager),
        ..MetaFile::default()
    })?;
    scaffold::verify::<MetaFile>(&meta)?;
    let mut draft = Draft::default();
    draft.add("meta.json", json::pretty(&meta));
    scaffold::save(&draft, &args.template, &args.overwrite)?;
    let path = args.template.join("nodes");
    std::fs::create_dir_all(&path).map_err(|source| DraftError::Io { path, source })?;
    scaffold::next(&format!("piflowctl add-node {} --id ID", path_word(&args.template)));
    Ok(Exit::Ok)
}
