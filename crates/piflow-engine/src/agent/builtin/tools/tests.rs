use std::fs;
use std::time::{Duration, Instant};

use super::*;
use crate::process::StopSignal;

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (path, content) in files {
            folder.call("write", json!({"path": path, "content": content})).unwrap();
        }
        folder
    }

    fn call(&self, tool: &str, arguments: Value) -> Answer {
        let deadline = Instant::now() + Duration::from_secs(600);
        let limit = Limit { deadline, stop: &StopSignal::default() };
        let (cwd, confinement) = (self.0.path(), &Confinement::default());
        Place { cwd, home: cwd, confinement, limit }.run(tool, &arguments)
    }

    fn content(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path)).unwrap()
    }
}

#[test]
fn reading_on_from_each_offset_gives_the_whole_file_in_bounded_parts() {
    let mut random = fastrand::Rng::with_seed(7);
    for longest in [3, 200, 9000] {
        let lines =
            (0..300_000 / longest).take(5000).map(|_| "é".repeat(random.usize(..longest)) + "\n");
        let content: String = lines.collect();
        let folder = Folder::with(&[("a", &format!("\u{feff}{content}"))]);
        let (mut whole, mut offset) = (String::new(), 1);
        loop {
            let part = folder.call("read", json!({"path": "a", "offset": offset})).unwrap();
            assert!(part.len() < MAX_OUTPUT_BYTES + 100);
            let Some((text, next)) = part.split_once("\n[There is more. Go on with offset=") else {
                assert_eq!(whole + &part, content);
                break;
            };
            whole += text;
            offset = next.trim_end_matches(".]").parse().unwrap();
        }
    }
}

#[test]
fn what_cannot_be_read_as_text_is_named() {
    let folder =
        Folder::with(&[("long", &"x".repeat(1 << 20)), ("binary", "a\0b"), ("dir/a", "1\n")]);
    assert!(
        std::process::Command::new("mkfifo")
            .arg(folder.0.path().join("pipe"))
            .status()
            .unwrap()
            .success()
    );
    let long = folder.call("read", json!({"path": "long"})).unwrap();
    assert!(long.len() < MAX_OUTPUT_BYTES + 100 && long.contains("Line 1 is cut"));
    for (arguments, words) in [
        (json!({"path": "binary"}), "not a text file"),
        (json!({"path": "dir"}), "it is a folder"),
        (json!({"path": "pipe"}), "not a regular file"),
        (json!({"path": "dir/a", "offset": 9}), "has 1 lines"),
        (json!({"path": "dir/a", "offset": "x"}), "offset: invalid type"),
    ] {
        let error = folder.call("read", arguments).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn edits_apply_together_or_not_at_all_and_keep_how_the_file_was_saved() {
    let saved = "\u{feff}one\r\ntwo\r\nthree aaa\r\n";
    let folder = Folder::with(&[("a", saved)]);
    let edit = |pairs: &[(&str, &str)]| {
        let edits: Vec<_> =
            pairs.iter().map(|(old, new)| json!({"oldText": old, "newText": new})).collect();
        folder.call("edit", json!({"path": "a", "edits": edits}))
    };
    for (old, words) in [
        ("four", "not in the file"),
        ("aa", "more than once"),
        ("", "empty"),
        ("ne\ntw", "overlap"),
    ] {
        assert!(edit(&[("one", "1"), (old, "x")]).unwrap_err().contains(words), "{old}");
        assert_eq!(folder.content("a"), saved);
    }
    edit(&[("three", "one"), ("one\ntwo", "1\n2")]).unwrap();
    folder.call("edit", json!({"path": "a", "oldText": " aaa", "newText": ""})).unwrap();
    assert_eq!(folder.content("a"), "\u{feff}1\r\n2\r\none\r\n");
}

#[test]
fn searches_skip_what_git_ignores_and_say_when_they_stop_short() {
    let folder = Folder::with(&[
        (".gitignore", "target\n"),
        ("target/c.rs", "Hit"),
        ("src/a.rs", "one\r\nhit\r\nhit\r\ntwo\r\nthree\r\n"),
        ("src/deep/b.rs", "HIT (1)"),
        ("notes.md", "hit"),
    ]);
    let call = |tool, arguments| folder.call(tool, arguments).unwrap();
    assert_eq!(
        call("grep", json!({"pattern": "^hit$", "glob": "*.rs", "context": 1})),
        "src/a.rs-1- one\nsrc/a.rs:2: hit\nsrc/a.rs:3: hit\nsrc/a.rs-4- two\n"
    );
    let literal = json!({"pattern": "hit (", "literal": true, "ignoreCase": true, "path": "src"});
    assert_eq!(call("grep", literal), "src/deep/b.rs:1: HIT (1)\n");
    assert_eq!(call("grep", json!({"pattern": "Hit"})), "No matches.\n");
    assert_eq!(call("grep", json!({"pattern": "hit", "path": "notes.md"})), "notes.md:1: hit\n");
    assert_eq!(call("find", json!({"pattern": "*.rs"})), "src/a.rs\nsrc/deep/b.rs\n");
    assert_eq!(call("find", json!({"pattern": "src/*"})), "src/a.rs\nsrc/deep/\n");
    assert_eq!(call("ls", json!({"path": "src"})), "a.rs\ndeep/\n");
    assert!(call("ls", json!({"limit": 2})).starts_with(".gitignore\nnotes.md\n[There is more"));
    assert!(call("grep", json!({"pattern": "hit", "limit": 1})).contains("There is more"));
}
