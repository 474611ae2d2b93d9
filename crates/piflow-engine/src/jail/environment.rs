//! The variables that a jailed process starts with.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::allowances::system::is_software;
use super::allowances::toolchains::Toolchains;
use super::{Environment, Inmate};

/// The `.profile` of a private home. A login shell resets `PATH` from the system's profile.
pub const PROFILE: &str = "export PATH=\"${PIFLOW_PATH:-$PATH}\"\n";

const GENERAL: [&str; 9] =
    ["PATH", "LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "SHELL", "CI", "NO_COLOR"];
/// Programs read these in either letter case.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// The files that these name are granted as well.
const CERTIFICATES: [&str; 8] = [
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
const TOOLCHAINS: [&str; 18] = [
    "ASDF_DATA_DIR",
    "CONDA_PREFIX",
    "GOROOT",
    "JAVA_HOME",
    "LD_LIBRARY_PATH",
    "LOCALE_ARCHIVE",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "PKG_CONFIG_PATH",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "PYTHONUSERBASE",
    "RBENV_ROOT",
    "RBENV_VERSION",
    "RUSTUP_AUTO_INSTALL",
    "RUSTUP_TOOLCHAIN",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];
/// These keep tools from writing, or calling home, where nobody asked them to.
const QUIET: [(&str, &str); 3] = [
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("npm_config_update_notifier", "false"),
];

/// The part that is the same for every node.
pub fn inherited(toolchains: &Toolchains) -> Environment {
    let allowed = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_allowed));
    let mut variables: Environment = allowed.collect();
    variables.extend(QUIET.map(|(name, value)| (name.into(), value.into())));
    // Run by root, tar insists on the archive's owners, and a jailed root cannot give files away.
    if rustix::process::geteuid().is_root() {
        variables.insert("TAR_OPTIONS".into(), "--no-same-owner".into());
    }

    // Tools would look for these in the private home.
    let user_base = toolchains.home.as_ref().map(|home| home.join(".local"));
    let user_base = user_base.filter(|base| toolchains.path.contains(&base.join("bin")));
    for (name, folder) in [
        ("CARGO_HOME", &toolchains.cargo_home),
        ("RUSTUP_HOME", &toolchains.rustup_home),
        ("PYTHONUSERBASE", &user_base),
    ] {
        if let Some(folder) = folder {
            variables.entry(name.into()).or_insert_with(|| folder.into());
        }
    }
    variables.extend(env::var_os("PATH").map(|path| ("PIFLOW_PATH".into(), path)));

    // The user's git settings may hold tokens, so they stay out, and with them the list of trusted
    // repositories. Whatever a repository makes git run is in the jail anyway.
    let mut git = vec![("safe.directory", OsString::from("*"))];
    git.extend(toolchains.git_ignore.as_ref().map(|file| ("core.excludesFile", file.into())));
    variables.insert("GIT_CONFIG_COUNT".into(), git.len().to_string().into());
    for (index, (key, value)) in git.into_iter().enumerate() {
        variables.insert(format!("GIT_CONFIG_KEY_{index}").into(), key.into());
        variables.insert(format!("GIT_CONFIG_VALUE_{index}").into(), value);
    }
    variables
}

pub fn of(
    inmate: &Inmate,
    inherited: &Environment,
    settings: Vec<(&str, PathBuf)>,
    pytest_top: Option<&Path>,
) -> Environment {
    let mut variables = inherited.clone();
    variables.extend(settings.into_iter().map(|(name, path)| (name.into(), path.into())));
    let cache = format!("cache_dir={}/pytest-cache", inmate.tmp.display());
    let top = pytest_top.map(|folder| format!("--confcutdir={}", folder.display()));
    if let Ok(options) = shlex::try_join(["-o", &cache].into_iter().chain(top.as_deref())) {
        variables.insert("PYTEST_ADDOPTS".into(), options.into());
    }
    let listed = inmate.scope.confinement.env.iter();
    variables.extend(listed.filter_map(|name| Some((name.into(), env::var_os(name)?))));
    variables.insert("HOME".into(), inmate.home.into());
    variables.insert("TMPDIR".into(), inmate.tmp.into());
    variables
}

/// The certificates that the environment points to.
pub fn named_files() -> Vec<PathBuf> {
    let lists = CERTIFICATES.iter().filter_map(env::var_os);
    let paths = lists.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    let is_new = |path: &PathBuf| !is_software(path) && !path.starts_with("/etc");
    paths.filter_map(|path| path.canonicalize().ok()).filter(is_new).collect()
}

fn is_allowed(name: &str) -> bool {
    name.starts_with("LC_")
        || PROXIES.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
        || GENERAL.iter().chain(&CERTIFICATES).chain(&TOOLCHAINS).any(|allowed| *allowed == name)
}
