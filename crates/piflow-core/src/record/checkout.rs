//! Where a run with a git worktree works.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::scope;

/// Its paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    /// The top of the user's checkout.
    pub repository: String,
    /// The folder within it that would otherwise be the workspace.
    pub project: String,
    /// Holds the worktree and what belongs to it.
    pub folder: String,
    pub branch: String,
    /// The commit that the branch started from.
    pub base: String,
}

impl Checkout {
    pub fn tree(&self) -> String {
        format!("{}/tree", self.folder)
    }

    /// The project's counterpart in the worktree.
    pub fn workspace(&self) -> String {
        let below = scope::below(&self.repository, &self.project).unwrap_or_default();
        scope::absolute(&self.tree(), below)
    }
}

impl Settings {
    pub fn set_worktree(&mut self, checkout: Checkout) {
        self.roots.workspace = checkout.workspace();
        self.worktree = Some(checkout);
    }

    /// The user's own folder, which has the MCP servers and skills. A worktree's copies of those
    /// are never used, because nodes can write them.
    pub fn project(&self) -> &str {
        self.worktree.as_ref().map_or(&self.roots.workspace, |checkout| &checkout.project)
    }
}
