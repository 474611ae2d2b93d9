//! The program and library folders of what is on `PATH`, without the rest of the user's home.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::system::is_software;
use crate::jail::grants::entries;

/// Never the parent itself, nor `etc` or `share`, where tools keep their logins.
const BESIDE_BIN: [&str; 9] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "pyvenv.cfg",
    "ssl/openssl.cnf",
    "ssl/cacert.pem",
    "ssl/cert.pem",
    "ssl/certs",
];
/// Toolchains that need more, each known by a program in its `bin`.
const BESIDE_PROGRAM: [(&str, &[&str]); 3] = [
    ("gofmt", &["src", "pkg/tool", "pkg/include", "go.env", "VERSION"]),
    ("javac", &["conf", "jmods", "release"]),
    ("volta", &["tools"]),
];
/// What pyenv, rbenv, nodenv, asdf and mise keep beside their `shims`.
const BESIDE_SHIMS: [&str; 9] =
    ["bin", "lib", "libexec", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"];
const IN_CARGO_HOME: [&str; 5] = ["bin", "registry", "git", "config.toml", "config"];
const IN_RUSTUP_HOME: [&str; 2] = ["toolchains", "settings.toml"];

pub struct Toolchains {
    pub home: Option<PathBuf>,
    pub path: Vec<PathBuf>,
    pub cargo_home: Option<PathBuf>,
    pub rustup_home: Option<PathBuf>,
    pub git_ignore: Option<PathBuf>,
}

struct Survey<'a> {
    home: Option<&'a Path>,
    visited: BTreeSet<PathBuf>,
    reads: BTreeSet<PathBuf>,
}

impl Toolchains {
    pub fn from_environment() -> Self {
        let home = real_home();
        let folder = |variable: &str, default: &str| {
            let named = env::var_os(variable).map(PathBuf::from);
            named.or_else(|| Some(home.as_ref()?.join(default)))?.canonicalize().ok()
        };
        let path = env::var_os("PATH").unwrap_or_default();
        Self {
            path: env::split_paths(&path).filter(|folder| folder.is_absolute()).collect(),
            cargo_home: folder("CARGO_HOME", ".cargo"),
            rustup_home: folder("RUSTUP_HOME", ".rustup"),
            git_ignore: folder("XDG_CONFIG_HOME", ".config")
                .and_then(|config| config.join("git/ignore").canonicalize().ok()),
            home,
        }
    }

    pub fn reads(&self) -> BTreeSet<PathBuf> {
        let mut survey = Survey::new(self.home.as_deref());
        for listed in self.path.iter().collect::<BTreeSet<_>>() {
            // A folder on `PATH` may lie in a write scope, and be a link that a node has made.
            let resolved = listed.canonicalize().ok();
            if let Some(real) =
                resolved.filter(|it| is_bin(it) || it.file_name() == listed.file_name())
            {
                survey.path_folder(&real);
            }
        }
        let homes = [(&self.cargo_home, &IN_CARGO_HOME[..]), (&self.rustup_home, &IN_RUSTUP_HOME)];
        for (home, names) in homes {
            let parts = home.iter().flat_map(|home| names.iter().map(|name| home.join(name)));
            survey.reads.extend(parts.filter_map(|path| path.canonicalize().ok()));
        }
        survey.reads.extend(self.git_ignore.clone());
        survey.reads
    }
}

/// What a node must be able to read to run a program that the user has chosen, wherever it is
/// installed: its package or the file itself, and the libraries beside it.
fn program_reads(program: &Path) -> Vec<PathBuf> {
    let home = real_home();
    let mut survey = Survey::new(home.as_deref());
    survey.program(program);
    survey.reads.into_iter().collect()
}

/// `/usr/bin` is too large to search for links that lead out of the system's folders, so only the
/// program that is about to start is looked at.
pub fn behind_system_link(program: &Path) -> Vec<PathBuf> {
    let leaves = is_software(program) && fs::read_link(program).is_ok_and(|to| has_folder(&to));
    if leaves { program_reads(program) } else { Vec::new() }
}

impl<'a> Survey<'a> {
    fn new(home: Option<&'a Path>) -> Self {
        Self { home, visited: BTreeSet::new(), reads: BTreeSet::new() }
    }

    fn path_folder(&mut self, folder: &Path) {
        if self.holds_home(folder) || (is_software(folder) && !folder.starts_with("/usr/local")) {
            return;
        }
        if !is_software(folder) {
            self.reads.insert(folder.to_owned());
            self.beside(folder);
        }
        for entry in entries(folder) {
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            if is_link && fs::read_link(entry.path()).is_ok_and(|target| has_folder(&target)) {
                self.program(&entry.path());
            }
        }
    }

    fn program(&mut self, link: &Path) {
        let Ok(target) = link.canonicalize() else { return };
        if is_software(&target) || !is_executable(&target) {
            return;
        }
        match target.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
            Some(packages) => self.reads.insert(packages.to_owned()),
            None => {
                self.beside(target.parent().unwrap_or(&target));
                self.reads.insert(target)
            }
        };
    }

    fn beside(&mut self, folder: &Path) {
        let Some(prefix) = folder.parent().filter(|prefix| !self.holds_home(prefix)) else {
            return;
        };
        if !self.visited.insert(folder.to_owned()) {
            return;
        }
        let mut add = |names: &[&str]| self.reads.extend(names.iter().map(|it| prefix.join(it)));
        if folder.ends_with("shims") {
            add(&BESIDE_SHIMS);
        } else if is_bin(folder) {
            add(&BESIDE_BIN);
            for (program, names) in BESIDE_PROGRAM {
                if folder.join(program).exists() {
                    add(names);
                }
            }
            if let Some(base) = base_interpreter_folder(prefix).filter(|it| !is_software(it)) {
                self.beside(&base);
                self.reads.insert(base);
            }
        } else if folder.ends_with("node_modules/.bin") {
            self.reads.insert(prefix.to_owned());
        }
    }

    fn holds_home(&self, folder: &Path) -> bool {
        folder.parent().is_none() || self.home.is_some_and(|home| home.starts_with(folder))
    }
}

fn base_interpreter_folder(venv: &Path) -> Option<PathBuf> {
    let settings = super::project::small_text(&venv.join("pyvenv.cfg"))?;
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, folder) = pairs.find(|(key, _)| key.trim() == "home")?;
    fs::canonicalize(folder.trim()).ok().filter(|folder| is_bin(folder))
}

fn real_home() -> Option<PathBuf> {
    env::home_dir()?.canonicalize().ok()
}

fn is_bin(folder: &Path) -> bool {
    folder.ends_with("bin") || folder.ends_with("sbin")
}

fn has_folder(path: &Path) -> bool {
    path.components().nth(1).is_some()
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::jail::grants::is_within;

    #[test]
    fn tools_in_the_home_folder_are_granted_without_its_secrets() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let needed = [
            "bin/script",
            ".nvm/v22/bin/node",
            ".nvm/v22/lib/node_modules/npm/cli.js",
            ".local/share/pipx/black/bin/black",
            ".local/share/pipx/black/lib/black.py",
            "python/lib/os.py",
            ".pyenv/versions/3/bin/python",
            "app/node_modules/helper/index.js",
        ];
        let secret =
            [".ssh/key", ".nvm/v22/etc/npmrc", ".local/share/keyring", "lib/diary", "app/.env"];
        for name in needed.iter().chain(&secret).chain(&["app/node_modules/tool/cli.js"]) {
            let path = home.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "").unwrap();
            let mode = if secret.contains(name) { 0o600 } else { 0o755 };
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        for folder in [".local/bin", ".pyenv/shims", "python/bin", "venv"] {
            fs::create_dir_all(home.join(folder)).unwrap();
        }
        let base = format!("home = {}\r\n", home.join("python/bin").display());
        fs::write(home.join(".local/share/pipx/black/pyvenv.cfg"), base).unwrap();
        for (target, link) in [
            (".local/share/pipx/black/bin/black", ".local/bin/black"),
            ("app/node_modules/tool/cli.js", ".local/bin/tool"),
            (".ssh/key", ".local/bin/planted"),
            (".ssh", "venv/bin"),
        ] {
            symlink(home.join(target), home.join(link)).unwrap();
        }

        let path = ["", "bin", ".nvm/v22/bin", ".local/bin", ".pyenv/shims", "venv/bin"];
        let toolchains = Toolchains {
            home: Some(home.clone()),
            path: path.map(|folder| home.join(folder)).to_vec(),
            cargo_home: None,
            rustup_home: None,
            git_ignore: None,
        };
        let reads = Vec::from_iter(toolchains.reads());
        for name in needed {
            assert!(is_within(&home.join(name), &reads), "{name} is not granted");
        }
        for name in secret {
            assert!(!is_within(&home.join(name), &reads), "{name} is granted");
        }
    }
}
