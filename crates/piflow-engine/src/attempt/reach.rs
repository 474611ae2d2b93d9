//! Where a node may go. The jail gets its grants from here, and the engine keeps to the same
//! bounds when it reads and writes on the node's behalf.

use std::collections::HashSet;
use std::path::PathBuf;

use globset::{GlobBuilder, GlobMatcher};
use piflow_core::plan::Program;
use piflow_core::record::{Version, in_run};
use piflow_core::scope::{self, Entry, with_parents};

use super::Bound;
use super::bound::granted_reads;
use crate::files::names::{parent, to_path, to_text};
use crate::files::{LARGEST_EXAMINED, first_link, read_at_most, stat};
use crate::folder::RECORD_FOLDER;
use crate::jail::Confinement;

const MOST_LINKS: usize = 40;

pub(super) struct Reach<'b> {
    bound: &'b Bound<'b>,
    reads: Vec<String>,
    /// Sorted by path.
    pub writes: Vec<Writable>,
    pub scratch: Vec<Writable>,
}

pub(super) struct Writable {
    /// Without links.
    pub path: String,
    pub shape: Shape,
}

pub(super) enum Shape {
    File,
    Folder,
    /// The folder is granted, and only what matches may change.
    Glob(GlobMatcher),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    Write,
}

impl<'b> Reach<'b> {
    pub fn of(bound: &'b Bound<'b>) -> Result<Self, String> {
        let node = bound.node;
        let reads = granted_reads(node).map(|text| bound.base(text)).collect();
        let writable = |text: &piflow_core::token::Text| Writable::of(bound, text);
        let mut reach = Self {
            bound,
            reads,
            writes: node.write_scope().map(writable).collect::<Result<_, _>>()?,
            scratch: node.contract.scratch.iter().map(writable).collect::<Result<_, _>>()?,
        };
        let named: Vec<_> = reach.granted().map(|it| it.path.clone()).collect();
        let entries: HashSet<&str> = named.iter().map(String::as_str).collect();
        let follow = |path: &String| {
            // What lies inside another entry is the node's to replace, so its links are its own.
            let outer = with_parents(path).filter(|it| entries.contains(it)).last().unwrap_or(path);
            Ok(format!("{}{}", reach.follow(outer, Access::Write)?, &path[outer.len()..]))
        };
        let real = named.iter().map(follow).collect::<Result<Vec<_>, String>>()?;
        let parents: HashSet<_> = real.iter().flat_map(|path| with_parents(path).skip(1)).collect();
        for (writable, path) in reach.writes.iter_mut().chain(&mut reach.scratch).zip(&real) {
            writable.path = path.clone();
            let has_entries = parents.contains(path.as_str());
            let is_folder = || has_entries || stat(path).is_some_and(|stat| stat.is_folder());
            if matches!(writable.shape, Shape::File) && is_folder() {
                writable.shape = Shape::Folder;
            }
        }
        reach.writes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(reach)
    }

    pub fn granted(&self) -> impl Iterator<Item = &Writable> {
        self.writes.iter().chain(&self.scratch)
    }

    /// The files that no granted folder covers, which have to exist before they can be granted.
    pub fn lone_files(&self) -> impl Iterator<Item = &str> {
        let takes_files = |folder: &&Writable| {
            // A folder around the record is split into its entries, so it takes no new file.
            let is_split = scope::contains(&folder.path, &self.bound.run.settings.roots.run)
                || folder.path == self.bound.run.settings.project();
            !matches!(folder.shape, Shape::File) && !is_split
        };
        let folders: HashSet<_> = self.granted().filter(takes_files).map(|it| &*it.path).collect();
        let files = self.granted().filter(|it| matches!(it.shape, Shape::File));
        files
            .map(|it| it.path.as_str())
            .filter(move |path| !with_parents(path).any(|it| folders.contains(it)))
    }

    pub fn may_change(&self, path: &str) -> bool {
        let entries_at = |place| {
            let first = self.writes.partition_point(|it| it.path.as_str() < place);
            self.writes[first..].iter().take_while(move |it| it.path == place)
        };
        with_parents(path).flat_map(entries_at).any(|writable| {
            match (scope::below(&writable.path, path), &writable.shape) {
                (Some(rest), Shape::Glob(glob)) => {
                    to_path(rest).ancestors().any(|it| glob.is_match(it))
                }
                (below, Shape::File | Shape::Folder | Shape::Glob(_)) => below.is_some(),
            }
        })
    }

    pub fn confinement(&self) -> Result<Confinement, String> {
        let (run, node) = (self.bound.run, self.bound.node);
        let real = |path: &String| Ok(to_path(&self.follow(path, Access::Read)?).into_owned());
        let mut read = self.reads.iter().map(real).collect::<Result<Vec<PathBuf>, String>>()?;
        read.push(node.origin.folder.clone());
        for command in node.ops.commands() {
            match &command.program {
                Program::Script(script) => {
                    read.extend(node.origin.template.join(script).parent().map(Into::into))
                }
                Program::Named(name) if name.contains('/') => {
                    read.push(real(&self.bound.absolute(&self.bound.text(name)))?);
                }
                Program::Named(_) => {}
            }
        }
        let record = run.folder.root().join(RECORD_FOLDER);
        let all_runs =
            run.folder.root().parent().filter(|it| it.ends_with("runs") || it.ends_with("out"));
        let mut confinement = Confinement {
            read,
            write: self.granted().map(|it| to_path(&it.path).into_owned()).collect(),
            protected: vec![record, run.plan.folder.clone(), node.origin.template.clone()],
            // A scope over the workspace must reach neither siblings' files nor other runs.
            fenced: [run.folder.root(), &run.home]
                .into_iter()
                .chain(all_runs)
                .map(Into::into)
                .collect(),
            env: node.contract.env.clone(),
            exempt: Vec::new(),
            full_access: node.contract.full_access,
        };
        if let Some(worktree) = &run.worktree {
            worktree.admit(&mut confinement);
        }
        Ok(confinement)
    }

    /// `path` without links. A link that the user made is followed anywhere; one that a node may
    /// have made has to end within this node's scopes.
    pub fn follow(&self, path: &str, access: Access) -> Result<String, String> {
        let run = self.bound.run;
        let (mut real, mut planted) = (path.to_owned(), None);
        for _ in 0..MOST_LINKS {
            let Some((link, target)) = first_link(&real, &run.settings.roots.run) else {
                let reads = self.reads.iter().filter(|_| access == Access::Read);
                let mut scopes = self.granted().map(|it| &it.path).chain(reads);
                return match planted {
                    Some(link) if !scopes.any(|root| scope::contains(root, &real)) => {
                        Err(format!("the link `{link}` leads outside the node's scopes"))
                    }
                    _ => Ok(real),
                };
            };
            if self.is_planted(link, &target) {
                planted = Some(run.key(link));
            }
            real = scope::normalize(&format!(
                "{}{}",
                scope::absolute(parent(link), &target),
                &real[link.len()..]
            ));
        }
        Err(format!("`{}` leads through too many links", run.key(path)))
    }

    /// The content of a file; absent if there is none there.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let real = self.follow(path, Access::Read)?;
        if stat(&real).is_none_or(|stat| stat.is_folder()) {
            return Ok(None);
        }
        let unreadable = |error| format!("cannot examine `{}`: {error}", self.bound.run.key(path));
        read_at_most(&to_path(&real), LARGEST_EXAMINED).map(Some).map_err(unreadable)
    }

    pub fn read_json(&self, path: &str) -> Result<serde_json::Value, String> {
        let name = self.bound.run.key(path);
        let content = self.read(path)?.ok_or_else(|| format!("`{name}` does not exist"))?;
        piflow_core::json::parse(&content).map_err(|error| format!("`{name}` is not JSON: {error}"))
    }

    /// The real path at which the engine may write what an op names.
    pub fn target(&self, path: &str) -> Result<String, String> {
        let run = self.bound.run;
        let folder = self.follow(parent(path), Access::Write)?;
        let real =
            self.follow(&format!("{folder}{}", &path[parent(path).len()..]), Access::Write)?;
        let key = run.key(&real);
        let is_guarded =
            |name| [RECORD_FOLDER, ".harness", ".piflow", ".git", ".mcp.json"].contains(&name);
        let in_template = scope::contains(&to_text(&run.plan.folder), &real) && !in_run(&key);
        if key.split('/').any(is_guarded) || in_template {
            return Err(format!("`{key}` is never writable"));
        }
        Ok(real)
    }

    fn is_planted(&self, link: &str, target: &str) -> bool {
        let run = self.bound.run;
        let key = run.key(link);
        run.book.read(|state| match state.history.files.get(&key) {
            Some(entry) if entry.writer.is_some() => true,
            Some(entry) if entry.current == Some(Version::Link(target.into())) => false,
            _ => {
                let inside =
                    |root: &str, path| scope::below(root, path).is_some_and(|it| !it.is_empty());
                in_run(&key)
                    || self.granted().any(|it| inside(&it.path, link))
                    || state.history.scratch.iter().any(|root| inside(root, &key))
            }
        })
    }
}

impl Writable {
    fn of(bound: &Bound, text: &str) -> Result<Self, String> {
        let entry = Entry::parse(text);
        let resolved = bound.text(entry.base());
        let shape = match entry {
            Entry::Path(_) if !resolved.ends_with('/') => Shape::File,
            Entry::Path(_) | Entry::Folder(_) => Shape::Folder,
            Entry::Glob { pattern, .. } => {
                let glob = GlobBuilder::new(&bound.text(pattern)).literal_separator(true).build();
                Shape::Glob(glob.map_err(|error| error.to_string())?.compile_matcher())
            }
        };
        Ok(Self { path: bound.absolute(&resolved), shape })
    }
}
