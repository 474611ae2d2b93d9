//! Cargo writes in three places that a plain contract does not name: its home, `target/` and a
//! missing `Cargo.lock`. Each gets a stand-in.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use super::project::small_text;
use super::system::is_software;
use super::toolchains::Toolchains;
use crate::jail::grants::{Reach, entries, locate};
use crate::jail::{Inmate, Loans};
use crate::sync::lock;

const BUILD_TOOLS: [&str; 8] = ["cmake", "just", "make", "maturin", "ninja", "npm", "pip", "uv"];

pub struct Prepared {
    pub settings: Vec<(&'static str, PathBuf)>,
    pub loans: Loans,
}

/// The lock files that are on loan, each with the number of commands that share it.
#[derive(Clone, Default)]
pub struct LockFiles(Arc<Mutex<HashMap<PathBuf, usize>>>);

/// A file that exists only while the commands that need it run.
pub struct LentFile {
    pub path: PathBuf,
    lender: LockFiles,
}

pub fn prepare(
    inmate: &Inmate,
    reach: &Reach,
    folders: &BTreeSet<PathBuf>,
    toolchains: &Toolchains,
    lock_files: &LockFiles,
) -> io::Result<Prepared> {
    let calls_cargo = words(inmate).any(|word| Path::new(word).ends_with("cargo"));
    let named = if calls_cargo { named_folders(inmate) } else { Vec::new() };
    let is_project = |folder: &&PathBuf| {
        let manifest = folder.join("Cargo.toml");
        reach.can_read(&manifest) && manifest.is_file()
    };
    let projects = folders.iter().chain(&named).filter(is_project);
    let roots: BTreeSet<&Path> = projects.map(|project| workspace_root(project)).collect();

    let mut settings = Vec::new();
    let has_target = reach.writable().any(|path| path.ends_with("target"))
        || roots.iter().any(|root| reach.can_write(&root.join("target")));
    if !has_target {
        settings.push(("CARGO_TARGET_DIR", inmate.tmp.join("cargo-target")));
    }
    // A private home takes tens of milliseconds to link. Where cargo is unlikely to run, the user's
    // own serves, read-only, which is enough for crates that have been built before.
    if let Some(shared) = toolchains.cargo_home.as_deref()
        && (calls_cargo || (!roots.is_empty() && may_build(inmate)))
        && !reach.can_write(&shared.join("registry"))
    {
        let private = inmate.home.join(".cargo");
        link_home(shared, &private, locked_crates(&roots).as_ref())?;
        settings.push(("CARGO_HOME", private));
    }
    let locks = roots.iter().map(|root| root.join("Cargo.lock"));
    let needed = locks.filter(|path| calls_cargo && !reach.can_write(path));
    Ok(Prepared { settings, loans: needed.filter_map(|path| lock_files.lend(path)).collect() })
}

impl LockFiles {
    fn lend(&self, path: PathBuf) -> Option<LentFile> {
        let mut lent = lock(&self.0);
        // An empty one is left over from a driver that was killed.
        let is_empty = || path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
        if !lent.contains_key(&path) && !is_empty() {
            fs::File::create_new(&path).ok()?;
        }
        *lent.entry(path.clone()).or_default() += 1;
        Some(LentFile { path, lender: self.clone() })
    }
}

impl Drop for LentFile {
    fn drop(&mut self) {
        let mut lent = lock(&self.lender.0);
        match lent.get_mut(&self.path) {
            Some(borrowers) if *borrowers > 1 => *borrowers -= 1,
            Some(_) | None => {
                lent.remove(&self.path);
                // If it stays, it is what cargo would have left outside the jail.
                let _ = fs::remove_file(&self.path);
            }
        }
    }
}

/// The words of the command, also those within a shell script.
fn words<'a>(inmate: &Inmate<'a>) -> impl Iterator<Item = &'a str> {
    let args = inmate.args.iter().map(|arg| arg.as_os_str());
    let texts = args.chain([inmate.program.as_os_str()]).filter_map(OsStr::to_str);
    texts.flat_map(|text| text.split(|c: char| c.is_whitespace() || ";&|()=\"'".contains(c)))
}

/// Whether the command is an agent, a build tool or a script.
fn may_build(inmate: &Inmate) -> bool {
    let builds =
        |it: &str| BUILD_TOOLS.contains(&it) || it.starts_with("./") || it.ends_with(".sh");
    let name = inmate.program.file_name().and_then(OsStr::to_str);
    inmate.has_input || !is_software(inmate.program) || words(inmate).chain(name).any(builds)
}

/// Where `cd FOLDER` or `--manifest-path FILE` may take the command.
fn named_folders(inmate: &Inmate) -> Vec<PathBuf> {
    let paths = words(inmate).map(|word| inmate.cwd.join(word.trim_end_matches("Cargo.toml")));
    paths.filter_map(|path| locate(&path)).map(|place| place.path).collect()
}

fn workspace_root(project: &Path) -> &Path {
    let declares_workspace = |folder: &&Path| {
        small_text(&folder.join("Cargo.toml")).is_some_and(|manifest| {
            let lines = manifest.trim_start_matches('\u{feff}').lines();
            lines.map(str::trim_start).any(|line| line.starts_with("[workspace"))
        })
    };
    if project.join("Cargo.lock").exists() {
        return project;
    }
    project.ancestors().find(declares_workspace).unwrap_or(project)
}

/// `name-version` of every package that the projects use, if all of them say.
fn locked_crates(roots: &BTreeSet<&Path>) -> Option<HashSet<String>> {
    let mut crates = HashSet::new();
    for root in roots {
        let text = small_text(&root.join("Cargo.lock"))?;
        let mut name = "";
        for (key, value) in text.lines().filter_map(|line| line.split_once(" = ")) {
            let value = value.trim_matches('"');
            if key == "name" {
                name = value;
            } else if key == "version" {
                crates.insert(format!("{name}-{value}"));
            }
        }
    }
    (!crates.is_empty()).then_some(crates)
}

/// Makes a home of real folders, so that cargo can download into it, with links to what the user
/// has downloaded already.
fn link_home(shared: &Path, private: &Path, crates: Option<&HashSet<String>>) -> io::Result<()> {
    // After an earlier command of the attempt it is the node's, and no place for the driver to write.
    if private.symlink_metadata().is_ok() {
        return Ok(());
    }
    let link_entries = |folder: &Path, wanted: &dyn Fn(&str) -> bool| {
        fs::create_dir_all(private.join(folder))?;
        entries(&shared.join(folder))
            .filter(|entry| entry.file_name().to_str().is_some_and(wanted))
            .try_for_each(|it| symlink(it.path(), private.join(folder).join(it.file_name())))
    };
    link_entries(Path::new(""), &|name| matches!(name, "config" | "config.toml"))?;
    for folder in ["registry/index", "git/db", "git/checkouts"] {
        link_entries(Path::new(folder), &|_| true)?;
    }
    let is_used = |name: &str| crates.is_none_or(|it| it.contains(name.trim_end_matches(".crate")));
    for folder in ["registry/cache", "registry/src"].map(Path::new) {
        for registry in entries(&shared.join(folder)) {
            link_entries(&folder.join(registry.file_name()), &is_used)?;
        }
    }
    Ok(())
}
