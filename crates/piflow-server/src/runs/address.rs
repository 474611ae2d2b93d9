//! The name of a run in a URL. Two workflows may each have a run `one`, so it is `demo:one` for
//! `.piflow/demo/runs/one`. A flow's run needs only its id, and any other has its whole path.

use std::path::Path;

use piflow_engine::folder::{RunFolder, places};

use crate::{Kind, Result};

pub fn of(workspace: &Path, folder: &RunFolder) -> String {
    let path = folder.root().strip_prefix(workspace).unwrap_or(folder.root()).to_string_lossy();
    match path.split('/').collect::<Vec<_>>()[..] {
        [".harness", "runs", id] => id.into(),
        [".piflow", workflow, "runs", id] => format!("{workflow}:{id}"),
        ref parts => parts.join(":"),
    }
}

/// Also takes an id alone, if just one run has it.
pub fn find(workspace: &Path, address: &str) -> Result<RunFolder> {
    let missing = || Kind::NotFound.because(format!("there is no run `{address}`"));
    let id = address.rsplit(':').next().and_then(|id| places::parse_id(id).ok());
    let id = id.ok_or_else(missing)?;
    let of_flow = RunFolder::at(workspace.join(".harness/runs").join(&id));
    if id == address && of_flow.exists() {
        return Ok(of_flow);
    }
    let folders = places::parents(workspace).into_iter().map(|it| RunFolder::at(it.join(&id)));
    let mut found: Vec<_> = folders
        .filter(|it| (id == address || of(workspace, it) == address) && it.exists())
        .collect();
    if found.len() > 1 {
        let names: Vec<_> = found.iter().map(|folder| of(workspace, folder)).collect();
        let message = format!("several runs are called `{id}`; name one of: {}", names.join(", "));
        return Err(Kind::Conflict.because(message));
    }
    found.pop().ok_or_else(missing)
}
