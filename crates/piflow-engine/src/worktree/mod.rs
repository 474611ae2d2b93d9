//! A git worktree as a run's workspace.
//!
//! It is linked to a clone that borrows the user's objects, not to the user's repository. To commit,
//! a node has to write among a repository's objects, and could then delete them. So nodes commit in
//! the clone, and the user's repository only ever fetches from it.
//!
//! ```text
//! tree/          the worktree
//! repository/    the clone
//! set-aside/     repositories that nodes made in the tree
//! published      the branch and the commit that the user's repository last got
//! ```

mod git;
mod mend;
mod publish;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use piflow_core::digest::Digest;
use piflow_core::record::{Checkout, Settings};
use piflow_core::scope;

use self::git::Git;
pub use self::publish::Published;
use crate::error::{At, EngineError, Result};
use crate::files::names::to_text;
use crate::folder::places::real_path;
use crate::jail::Confinement;
use crate::sync::lock;

/// These win over the user's global settings, which may name a program by a path in the tree.
const CLONE_SETTINGS: [(&str, &str); 5] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.logAllRefUpdates", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

/// Absent unless `folder` is the top of a repository with a commit.
pub(crate) fn commit_and_tags(folder: &str) -> Option<String> {
    let is_top = Path::new(folder).join(".git").exists();
    is_top.then(|| Git::in_checkout(folder).run(&["show-ref", "--head", "--tags"]).ok()).flatten()
}

/// The commit that a worktree is about to start from.
pub struct Origin {
    repository: String,
    workspace: String,
    commit: String,
    /// The changed and the new paths of the user's checkout, which the commit lacks.
    pub uncommitted: Vec<String>,
}

pub struct Worktree {
    checkout: Checkout,
    /// The attempts that may be writing to it.
    writers: Mutex<usize>,
}

impl Origin {
    pub fn of(workspace: &str) -> Result<Self> {
        let git = Git::in_checkout(workspace);
        let repository = real_path(git.run(&["rev-parse", "--show-toplevel"])?.as_ref())?;
        let commit = git.commit_of("HEAD").ok_or_else(|| EngineError::Git {
            command: "rev-parse".into(),
            cause: format!("{repository} has no commit yet"),
        })?;
        let status = git.run(&["status", "--porcelain", "--untracked-files=normal"])?;
        let paths = status.lines().filter_map(|line| line.get(3..));
        // Templates and runs are used where they are.
        let is_ours = |path: &str| path.split('/').any(|it| [".piflow", ".harness"].contains(&it));
        let uncommitted = paths.filter(|path| !is_ours(path)).map(String::from).collect();
        Ok(Self { repository, workspace: workspace.into(), commit, uncommitted })
    }

    /// Makes the run's branch, and points its workspace at a worktree that the driver will create.
    pub fn branch_for(self, settings: &mut Settings, home: &Path) -> Result<()> {
        let git = Git::in_checkout(&self.repository);
        let name = settings.run.replace('.', "-");
        let mut branch = format!("piflow/{name}");
        for number in 2.. {
            if git.commit_of(&format!("refs/heads/{branch}")).is_none() {
                break;
            }
            branch = format!("piflow/{name}-{number}");
        }
        git.run(&["branch", &branch, &self.commit])?;
        let unique = Digest::of_json(&(&settings.roots.run, crate::clock::now())).to_string();
        let folder = to_text(&home.join("worktrees").join(format!("{name}-{}", &unique[..8])));
        let Self { repository, workspace, commit: base, .. } = self;
        settings.set_worktree(Checkout { repository, project: workspace, folder, branch, base });
        Ok(())
    }
}

impl Worktree {
    pub fn of(settings: &Settings) -> Option<Self> {
        Some(Self { checkout: settings.worktree.clone()?, writers: Mutex::new(0) })
    }

    /// Makes it ready for nodes. One that was deleted is made again from its branch. What lies at
    /// the `scratch` paths is never committed.
    pub(crate) fn open(&self, scratch: impl Iterator<Item = String>) -> Result<()> {
        if !self.exists() {
            self.create()?;
        }
        self.mend()?;
        let theirs = self.user().path_of("info/exclude")?;
        let mut patterns = fs::read(theirs).unwrap_or_default();
        let tree = self.checkout.tree();
        for path in scratch {
            let Some(rest) = scope::below(&tree, &path) else { continue };
            let escaped = rest.replace('\\', "\\\\").replace('[', "\\[");
            patterns.extend(format!("\n/{escaped}\n").bytes());
        }
        mend::restore(&self.clone_path("info/exclude"), &patterns)
    }

    /// To be called before an attempt that writes at `paths`, and `leave` after it if true.
    pub(crate) fn enter<'p>(&self, mut paths: impl Iterator<Item = &'p str>) -> bool {
        let tree = self.checkout.tree();
        let writes = paths.any(|path| scope::overlap(&tree, path));
        *lock(&self.writers) += usize::from(writes);
        writes
    }

    /// The last to leave mends it, since nothing can then change it again meanwhile.
    pub(crate) fn leave(&self) -> Result<()> {
        let mut writers = lock(&self.writers);
        *writers -= 1;
        if *writers == 0 { self.mend() } else { Ok(()) }
    }

    /// Adds what git needs. The history shows every file, so it takes the right to read the whole
    /// workspace; a node that may also write there can commit.
    pub(crate) fn admit(&self, confinement: &mut Confinement) {
        let (tree, workspace) = (self.checkout.tree(), self.checkout.workspace());
        let mut granted = confinement.read.iter().chain(&confinement.write);
        let reads_all = granted.any(|path| Path::new(&workspace).starts_with(path));
        let writes = confinement.write.iter().any(|path| path.starts_with(&tree));
        if reads_all {
            confinement.read.extend([Path::new(&tree).join(".git"), self.clone_path("")]);
            confinement.read.extend(self.borrowed().lines().map(PathBuf::from));
        }
        if reads_all && writes {
            confinement.write.extend(self.writable());
            confinement.exempt.extend(self.writable());
        }
        confinement.exempt.push(tree.into());
    }

    /// Deletes it, once its branch has all that it holds.
    pub(crate) fn remove(&self) -> Result<()> {
        if self.exists() {
            self.publish(publish::When::Changed)?;
        }
        mend::remove_all(self.checkout.folder.as_ref())
    }

    fn exists(&self) -> bool {
        self.path("published").is_file() && Path::new(&self.checkout.tree()).is_dir()
    }

    fn create(&self) -> Result<()> {
        let Checkout { repository, folder, branch, base, .. } = &self.checkout;
        let (user, full_name) = (self.user(), format!("refs/heads/{branch}"));
        if user.commit_of(&full_name).is_none() {
            user.run(&["branch", branch, base])?;
        }
        mend::remove_all(folder.as_ref())?;
        fs::create_dir_all(folder).at("create", folder)?;
        let place = to_text(&self.path("repository"));
        let flags = ["clone", "--quiet", "--bare", "--shared", "--template=", "--origin=origin"];
        user.run(&[&flags[..], &["--", repository, &place]].concat())?;

        let clone = Git::in_repository(&place);
        clone.run(&["config", "--remove-section", "remote.origin"])?;
        for (key, value) in CLONE_SETTINGS {
            clone.run(&["config", key, value])?;
        }
        for (key, default) in [
            ("user.name", Some("Piflow")),
            ("user.email", Some("piflow@localhost")),
            ("core.excludesFile", None),
        ] {
            let theirs = user.run(&["config", "--get", key]).ok().filter(|it| !it.is_empty());
            if let Some(value) = theirs.as_deref().or(default) {
                clone.run(&["config", "--", key, value])?;
            }
        }
        clone.run(&["worktree", "add", "--quiet", &self.checkout.tree(), branch])?;
        let workspace = self.checkout.workspace();
        fs::create_dir_all(&workspace).at("create", &workspace)?;

        // Git names every folder that it borrows from, also through another.
        let counted = clone.run(&["-c", "core.quotePath=false", "count-objects", "-v"])?;
        let lenders = counted.lines().filter_map(|line| line.strip_prefix("alternate: "));
        let lenders: String = lenders.flat_map(|folder| [folder, "\n"]).collect();
        mend::restore(&self.path("borrowed"), lenders.as_bytes())?;
        let commit = clone.run(&["rev-parse", &full_name])?;
        self.note_published(branch, &commit)
    }

    /// The folders of objects that the clone borrows from, one on each line.
    fn borrowed(&self) -> String {
        fs::read_to_string(self.path("borrowed")).unwrap_or_default()
    }

    /// The parts of the clone that a commit writes to. Git makes a lock file beside the branch.
    fn writable(&self) -> [PathBuf; 3] {
        ["objects", "refs/heads/piflow", mend::OWN_FOLDER].map(|name| self.clone_path(name))
    }

    fn user(&self) -> Git {
        Git::in_checkout(&self.checkout.repository)
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.checkout.folder).join(name)
    }

    fn clone_path(&self, name: &str) -> PathBuf {
        self.path("repository").join(name)
    }
}

/// The content with this digest that a file below `folder` had in a recent commit up to `start`.
pub(crate) fn find_committed(
    folder: &str,
    start: &str,
    name: &str,
    digest: Digest,
) -> Option<Vec<u8>> {
    let git = Git::in_checkout(folder);
    let flags = ["--literal-pathspecs", "rev-list", "--max-count=50", start, "--", name];
    let content = |commit| git.bytes(&["cat-file", "blob", &format!("{commit}:./{name}")]).ok();
    let commits = git.run(&flags).ok()?;
    commits.lines().filter_map(content).find(|it| Digest::of(it) == digest)
}

/// Makes `folder` a repository with its files in one commit.
pub(crate) fn make_repository(folder: &str) -> Result<()> {
    let git = Git::in_repository(&format!("{folder}/.git"));
    git.run(&["init", "--quiet", "--template=", "--initial-branch=main"])?;
    let git = git.with("GIT_WORK_TREE", folder);
    git.run(&["config", "user.name", "Piflow"])?;
    git.run(&["config", "user.email", "piflow@localhost"])?;
    git.run(&["add", "--all", "--", ":/"])?;
    git.run(&["commit", "--quiet", "--allow-empty", "--message=Start"]).map(drop)
}
