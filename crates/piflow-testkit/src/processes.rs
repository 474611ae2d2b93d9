//! Finds what a test has left running.

use std::fs;
use std::path::Path;

/// The ids of the living processes whose working folder lies in `folder`. Linux only.
pub fn processes_in(folder: &Path) -> Vec<u32> {
    let all = fs::read_dir("/proc").expect("processes are listed in /proc").flatten();
    all.filter(|it| fs::read_link(it.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(folder)))
        .filter_map(|it| it.file_name().to_str()?.parse().ok())
        .collect()
}
