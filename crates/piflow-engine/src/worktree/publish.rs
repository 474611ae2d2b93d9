//! Bringing a worktree's commits, and what it has not committed, to the user's repository.

use std::fs;

use super::git::Git;
use super::{Worktree, mend};
use crate::error::{At, Result};

/// In the clone, and out of a node's reach.
const OFFERED: &str = "refs/offered";

/// What the user's repository has of the run.
pub struct Published {
    pub branch: String,
    /// As git words it; empty if nothing changed.
    pub diff_size: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum When {
    Always,
    /// A branch that the user has merged and deleted does not come back.
    Changed,
}

impl Worktree {
    pub fn published(&self) -> Result<Published> {
        let (branch, commit) = self.last_published()?;
        let flags = ["diff-tree", "-r", "-M", "--shortstat", &self.checkout.base, &commit];
        let diff_size = self.user().with("LC_ALL", "C").run(&flags)?.trim().to_owned();
        Ok(Published { branch, diff_size })
    }

    /// For the end of a pass.
    pub(crate) fn close(&self) -> Result<()> {
        self.publish(When::Always)
    }

    pub(super) fn publish(&self, when: When) -> Result<()> {
        self.mend()?;
        let (branch, earlier) = self.last_published()?;
        let commit = self.snapshot(&earlier)?;
        if commit == earlier {
            let is_there = self.user().commit_of(&format!("refs/heads/{branch}")).is_some();
            if is_there || when == When::Changed {
                return Ok(());
            }
        }
        self.in_tree().run(&["update-ref", OFFERED, &commit])?;
        // Git refuses to move a branch that is checked out, or that has commits of the user's.
        let branch = self
            .fetch_into(branch)
            .or_else(|_| self.fetch_into(format!("{}-{}", self.checkout.branch, &commit[..7])))?;
        self.note_published(&branch, &commit)
    }

    pub(super) fn note_published(&self, branch: &str, commit: &str) -> Result<()> {
        mend::restore(&self.path("published"), format!("{branch} {commit}").as_bytes())
    }

    fn last_published(&self) -> Result<(String, String)> {
        let path = self.path("published");
        let text = fs::read_to_string(&path).at("read", &path)?;
        let (branch, commit) = text.split_once(' ').unwrap_or_default();
        Ok((branch.into(), commit.into()))
    }

    /// A commit with the files as they are, which follows both the nodes' commits and `earlier`.
    /// The worktree's own index and `HEAD` stay as they are, for the nodes of a later pass.
    fn snapshot(&self, earlier: &str) -> Result<String> {
        let index = self.path("index");
        mend::remove_all(&index)?;
        mend::remove_all(&index.with_extension("lock"))?;
        let git = self.in_tree().with("GIT_INDEX_FILE", index);
        let head = git.commit_of("HEAD").unwrap_or_else(|| earlier.into());
        git.run(&["read-tree", &head])?;
        git.run(&["add", "--all", "--", ":/"])?;
        let tree = git.run(&["write-tree"])?;

        let parents = git.run(&["merge-base", "--independent", &head, earlier])?;
        let is_single = parents.lines().count() == 1;
        if is_single && git.run(&["rev-parse", &format!("{parents}^{{tree}}")])? == tree {
            return Ok(parents);
        }
        let message = format!("Keep the work on {}", self.checkout.branch);
        let mut args = vec!["commit-tree", "-m", &message, &tree];
        args.extend(parents.lines().flat_map(|parent| ["-p", parent]));
        git.run(&args)
    }

    fn fetch_into(&self, branch: String) -> Result<String> {
        let from = format!("{}/repository", self.checkout.folder);
        let settings = ["-c", "fetch.fsckObjects=true", "-c", "protocol.file.allow=always"];
        let flags =
            ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
        let names = ["--no-prune", "--", &from, &format!("{OFFERED}:refs/heads/{branch}")];
        self.user().run(&[&settings[..], &["fetch"], &flags, &names].concat()).map(|_| branch)
    }

    /// Each folder is named outright, so none is taken from a file that a node could write.
    fn in_tree(&self) -> Git {
        Git::in_repository(&format!("{}/repository/{}", self.checkout.folder, mend::OWN_FOLDER))
            .with("GIT_COMMON_DIR", self.path("repository"))
            .with("GIT_WORK_TREE", self.checkout.tree())
    }
}
