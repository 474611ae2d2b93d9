//! The parts of the system that every node gets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::jail::grants::{Access, Grant, entries, is_within, readable};

const SOFTWARE: [&str; 9] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/gnu/store",
    "/snap",
    "/var/lib/ca-certificates",
];
/// Container images often keep the project here, so it is not part of the system.
const SOURCES: &str = "/usr/src";
const FACTS: [&str; 6] = [
    "/dev/random",
    "/dev/urandom",
    "/run/systemd/resolve",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
];
/// Often links that lead out of `/etc`.
const LINKED_SETTINGS: [&str; 3] = ["/etc/resolv.conf", "/etc/hosts", "/etc/localtime"];
/// Not worth sorting into public and secret, nor a rule for each node: the settings of booting,
/// logging in, installing and services that no node runs, and `alternatives`, which holds only
/// links. Each is the start of a name in `/etc`.
const UNUSED_SETTINGS: [&str; 39] = [
    "adduser",
    "alternatives",
    "apparmor",
    "apt",
    "binfmt.d",
    "cron",
    "dbus-1",
    "debconf",
    "deluser",
    "dhcp",
    "grub",
    "init.d",
    "initramfs",
    "kernel",
    "logcheck",
    "logrotate",
    "modprobe.d",
    "modules",
    "motd",
    "NetworkManager",
    "pam.",
    "polkit-1",
    "rc0.d",
    "rc1.d",
    "rc2.d",
    "rc3.d",
    "rc4.d",
    "rc5.d",
    "rc6.d",
    "rcS.d",
    "security",
    "selinux",
    "skel",
    "sysctl",
    "systemd",
    "tmpfiles.d",
    "udev",
    "update-motd.d",
    "X11",
];
const SINKS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

pub fn grants(hidden: &[PathBuf]) -> Vec<Grant> {
    let (usr, etc) = (Path::new("/usr"), Path::new("/etc"));
    let mut reads: Vec<PathBuf> = SOFTWARE.iter().chain(&FACTS).map(PathBuf::from).collect();
    reads.extend(entries(usr).map(|entry| entry.path()).filter(|path| is_software(path)));
    reads.extend(LINKED_SETTINGS.iter().filter_map(|path| fs::canonicalize(path).ok()));
    // Root owns the secrets in `/etc`, so it needs no capability to read them.
    if !rustix::process::geteuid().is_root() || sort(etc, &mut reads) == Files::Public {
        reads.push(etc.to_owned());
    }
    let mut grants = readable(reads, hidden);
    grants.push(Grant { path: etc.to_owned(), access: Access::List });
    grants.extend(SINKS.iter().map(|path| Grant::write(Path::new(path))));
    grants
}

/// Whether [`grants`] covers this path as installed software.
pub fn is_software(path: &Path) -> bool {
    (path.starts_with("/usr") && !path.starts_with(SOURCES)) || is_within(path, &SOFTWARE)
}

/// What everybody may read of the files at or below a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Files {
    /// There are none, so a rule would grant nothing.
    Absent,
    Public,
    Mixed,
}

/// If the folder is mixed, adds its public parts.
fn sort(folder: &Path, public_parts: &mut Vec<PathBuf>) -> Files {
    let (mut whole, mut public) = (Files::Absent, Vec::new());
    for entry in entries(folder) {
        let is_open_to_all = |it: &fs::Metadata| it.permissions().mode() & 0o004 != 0;
        let files = if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            Files::Absent
        } else if folder == Path::new("/etc") && is_unused(&entry) {
            Files::Mixed
        } else {
            match entry.metadata().ok().filter(is_open_to_all) {
                Some(found) if found.is_dir() => sort(&entry.path(), public_parts),
                Some(_) => Files::Public,
                None => Files::Mixed,
            }
        };
        whole = whole.max(files);
        public.extend((files == Files::Public).then_some(entry));
    }
    if whole == Files::Mixed {
        public_parts.extend(public.iter().map(fs::DirEntry::path));
    }
    whole
}

fn is_unused(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    // Such as `passwd-`.
    let is_backup = name.as_encoded_bytes().ends_with(b"-");
    is_backup
        || UNUSED_SETTINGS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_that_holds_a_secret_is_split() {
        let etc = tempfile::tempdir().unwrap();
        for (name, mode) in [("ssl/key", 0o600), ("ssl/cert", 0o644), ("fonts/list", 0o644)] {
            let path = etc.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::set_permissions(path.parent().unwrap(), fs::Permissions::from_mode(0o755)).unwrap();
            fs::write(&path, "").unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        }
        fs::create_dir(etc.path().join("empty")).unwrap();
        let mut parts = Vec::new();
        assert_eq!(sort(etc.path(), &mut parts), Files::Mixed);
        parts.sort();
        assert_eq!(parts, [etc.path().join("fonts"), etc.path().join("ssl/cert")]);
    }
}
