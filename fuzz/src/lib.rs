//! What each fuzz target does with its input. `cargo test` compiles this file too, and runs it on
//! the seeds.

use std::collections::BTreeMap;
use std::path::Path;

use piflow_core::flow::{Reference, whole_token};
use piflow_core::pattern::Pattern;
use piflow_core::plan::Test;
use piflow_core::token::{self, Bindings};
use piflow_core::{check, returned, scope, shell, transform};
use piflow_engine::folder::RunFolder;
use piflow_engine::secrets::Secrets;
use piflow_engine::telemetry::{Background, Telemetry};
use piflow_spec::authoring::flag;
use piflow_spec::diagnostic::Diagnostics;
use piflow_spec::source::{Document, Source};
use piflow_spec::template::authoring::NodeFile;
use serde_json::json;

/// Tokens, look-ups, scope entries, shell scripts and conditions.
pub fn tokens(input: &[u8]) {
    const VALUE: &str = "$(a) '{{RUN}}";
    let text = &*String::from_utf8_lossy(input);
    let args = BTreeMap::from([("a".into(), VALUE.into())]);
    let state = BTreeMap::from([("s".into(), json!({"k": [1]}))]);
    let bindings = Bindings { run: "/run", workspace: "/work", args: &args, state: &state };
    if token::tokens(text).next().is_none() {
        assert_eq!(bindings.resolve(text).as_deref(), Ok(text));
    }
    for (range, name) in token::placeholders(text) {
        assert!(text[range].contains(name));
        Reference::parse(name);
    }
    let is_command = whole_token(text.trim()).is_some() || text.contains('$');
    if let (Ok(script), false) = (shell::resolve(text, &bindings), is_command) {
        assert!(!script.text.contains(VALUE));
    }
    let path = scope::absolute("/run", scope::Entry::parse(text).base());
    assert_eq!(scope::normalize(&path), path);
    transform::drill(text, &mut |_| Some(json!({"k": "{f:k}{f:k}", "n": [1]})));
}

/// The values of `add-node`'s flags.
pub fn flags(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    let parsers = [flag::seed, flag::project, flag::registry_project, flag::command];
    for parse in parsers.into_iter().chain([flag::promote, flag::reroute, flag::check]) {
        assert!(parse(text).iter().all(|it| it.is_object()));
    }
    let _ = (flag::mcp_server(text), flag::tool(text), flag::judge(text), flag::checkpoint(text));
    if let Ok(id) = flag::node_id(text) {
        assert!(matches!(scope::below("/n", &scope::absolute("/n", &id)), Some(it) if it == id));
    }
}

/// An agent's last reply, and fenced tails.
pub fn replies(input: &[u8]) {
    let text = String::from_utf8_lossy(input).replace('\r', "");
    let status = |text: &str| returned::find(text).map(|it| returned::Report::of(&it).status);
    assert_eq!(status(&text), status(&text.replace('\n', "\r\n")));
    let test = Test::FencedTail { lang: "json".into(), field: Some("a".into()), min_items: 1 };
    let _ = check::evaluate(&test, Some(input), None);
}

/// A JavaScript pattern on the first line, and the text to search.
pub fn patterns(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (pattern, text) = input.split_once('\n').unwrap_or((&input, ""));
    if let Ok(Some(start)) = Pattern::new(pattern).and_then(|it| it.find(text)) {
        assert!(text.is_char_boundary(start));
    }
}

/// What agent programs and model servers print.
pub fn events(input: &[u8]) {
    let read = |piece| piflow_engine::agent::rehearse(input, piece);
    assert_eq!(read(3), read(input.len() + 1));
}

/// Records without their checksums, which a fuzzer would never get right.
pub fn journal(input: &[u8]) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = RunFolder::at(scratch.path());
    let line = |it: &[u8]| [format!("{:08x} ", crc32fast::hash(it)).as_bytes(), it, b"\n"].concat();
    let lines: Vec<_> = input.split(|byte| *byte == b'\n').flat_map(line).collect();
    std::fs::create_dir(folder.record("")).unwrap();
    std::fs::write(folder.journal(), lines).unwrap();
    if let Ok(run) = folder.read() {
        piflow_engine::views::run_json(&run.state, false, &Secrets::default());
        Telemetry::of(&run, &Background::default(), &Secrets::default());
    }
}

/// JSON and YAML to a positioned tree, and on to a node or to diagnostics.
pub fn sources(input: &[u8]) {
    for name in ["node.json", "node.yaml"] {
        let Ok(source) = Source::from_bytes(Path::new(name), input) else { return };
        let mut diagnostics = Diagnostics::default();
        let document = Document::parse(source, &mut diagnostics);
        let node = document.and_then(|mut it| it.decode::<NodeFile>(&mut diagnostics));
        assert!(node.is_some() || diagnostics.errors() > 0);
        diagnostics.finish();
    }
}
