//! Turns a tool's "Permission denied" into the field of the contract to widen.

use std::path::Path;

use super::Confinement;
use super::grants::{is_guarded, is_within};

const DENIED: [&str; 3] = ["permission denied", "eacces", "os error 13"];
const WRITING: [&str; 9] =
    ["creat", "writ", "mkdir", "remov", "unlink", "renam", "move", "touch", "temporary"];
const LINES_OF_CONTEXT: usize = 4;

/// Advice for the last failure in `output` that looks like a path which the jail refused.
pub fn explain_denial(output: &str, confinement: &Confinement, cwd: &Path) -> Option<String> {
    if confinement.full_access {
        return None;
    }
    let lines: Vec<&str> = output.lines().collect();
    // Every commit in a linked worktree complains of `packed-refs.lock`, and succeeds.
    let is_denial = |line: &str| mentions(line, &DENIED) && !line.contains("packed-refs.lock");
    (0..lines.len()).rev().filter(|&index| is_denial(lines[index])).find_map(|index| {
        let nearby = lines[..=index].iter().rev().take(LINES_OF_CONTEXT);
        if nearby.clone().any(|line| line.contains("SemLock")) {
            return Some("Python's multiprocessing needs /dev/shm in contract.scratch".to_owned());
        }
        // Only Rust's tools name the path above the cause. Others have a stack trace there.
        let depth = if lines[index].contains("os error 13") { LINES_OF_CONTEXT } else { 1 };
        let (line, path) =
            nearby.take(depth).find_map(|line| Some((*line, named_path(line, cwd)?)))?;
        let writing = mentions(&line.replace(path, ""), &WRITING);
        let path = piflow_core::scope::absolute(&cwd.to_string_lossy(), path);
        let advice = advice(Path::new(&path), writing, confinement)?;
        Some(format!("{path} looks like a denied path: {advice}"))
    })
}

fn advice(path: &Path, writing: bool, confinement: &Confinement) -> Option<String> {
    let Confinement { read, write, protected, exempt, .. } = confinement;
    let in_scope = |path: &Path| is_within(path, read) || is_within(path, write);
    let real = path.canonicalize().ok();
    if let Some(target) = real.as_ref().filter(|real| in_scope(path) && !in_scope(real)) {
        return Some(format!("it is a link, so name {} in the contract", target.display()));
    }
    if !writing && real.is_some() && !in_scope(path) {
        return Some("add it to contract.readScope (or to contract.owns, to write it)".to_owned());
    }
    if (is_within(path, protected) || is_guarded(path)) && !is_within(path, exempt) {
        return Some("no node may write there".to_owned());
    }
    if write.iter().any(|file| has_name_in(file, path)) {
        let advice = "a file that is granted alone must be written in place; to replace or \
                      delete it, add its folder to contract.owns";
        return Some(advice.to_owned());
    }
    if !is_within(path, write) {
        return Some(
            "add it to contract.owns, or to contract.scratch if it is no result".to_owned(),
        );
    }
    let advice = "a folder that holds .git, .piflow or the template takes no new entries, and a \
                  granted folder cannot be removed; name the path itself in contract.owns";
    (writing || real.is_none()).then(|| advice.to_owned())
}

/// Editors write `NAME.tmp.123` first, and then rename it.
fn has_name_in(file: &Path, path: &Path) -> bool {
    path.to_string_lossy().starts_with(&*file.to_string_lossy()) && file.is_file()
}

fn mentions(line: &str, words: &[&str]) -> bool {
    let line = line.to_lowercase();
    words.iter().any(|word| line.contains(word))
}

/// The last quoted text, or else the last word that can be a path.
fn named_path<'a>(line: &'a str, cwd: &Path) -> Option<&'a str> {
    let is_path = |text: &&str| {
        let exists = || cwd.join(text).symlink_metadata().is_ok();
        !text.is_empty() && !text.contains("://") && (text.contains(['/', '.']) || exists())
    };
    let pieces: Vec<&str> = line.split(['\'', '"', '`', '‘', '’']).collect();
    let closed = &pieces[..pieces.len() - 1];
    let quoted = closed.iter().copied().skip(1).step_by(2).rfind(is_path);
    quoted.or_else(|| {
        let words = line.split_whitespace().map(|word| word.trim_end_matches([':', ',', '.']));
        words.rev().find(is_path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_names_the_path_and_the_field() {
        let scratch = tempfile::tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let run = base.join("run");
        std::fs::create_dir(&run).unwrap();
        for file in ["my notes.txt", "secret", "run/mine.md", "run/theirs.md"] {
            std::fs::write(base.join(file), "").unwrap();
        }
        let confinement = Confinement {
            read: vec![run.clone()],
            write: vec![run.join("mine.md")],
            protected: vec![run.join(".pi")],
            ..Confinement::default()
        };
        for (output, path, advice) in [
            ("cat: ../secret: Permission denied", "secret", "contract.readScope"),
            ("[Errno 13] Permission denied: '../my notes.txt'", "my notes.txt", "readScope"),
            (
                "Error: EACCES: permission denied, open '../secret'\n    at run (node:internal/main:1:5) {\n  code: 'EACCES',",
                "secret",
                "contract.readScope",
            ),
            ("sh: 1: cannot create theirs.md: Permission denied", "run/theirs.md", "contract.owns"),
            ("EACCES: permission denied, open '.pi/run.json'", "run/.pi/run.json", "no node may"),
            ("EACCES: permission denied, open 'mine.md.tmp.7'", "run/mine.md.tmp.7", "in place"),
            (
                "error: failed to create `target/x`\n\nCaused by:\n  Permission denied (os error 13)",
                "run/target/x",
                "contract.scratch",
            ),
        ] {
            let said = explain_denial(output, &confinement, &run).unwrap();
            assert!(said.starts_with(&format!("{} looks", base.join(path).display())), "{said}");
            assert!(said.contains(advice), "{said}");
        }
        for output in [
            "error: Unable to create '/repo/.git/packed-refs.lock': Permission denied",
            "cat: nothing.txt: No such file or directory",
            "Permission denied",
        ] {
            assert_eq!(explain_denial(output, &confinement, &run), None);
        }
    }
}
