//! What each fuzz target does with its input. `cargo test` compiles this file too, and runs it on
//! the seeds.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use piflow_core::flow::condition::Condition;
use piflow_core::flow::{Catalog, Listing, Reference, Values, whole_token};
use piflow_core::pattern::Pattern;
use piflow_core::plan::{ContextField, ContextType, Flow, Plan, Test};
use piflow_core::token::{self, Bindings};
use piflow_core::{check, returned, scope, shell, transform};
use piflow_engine::folder::RunFolder;
use piflow_engine::mcp::Registry;
use piflow_engine::secrets::Secrets;
use piflow_engine::telemetry::{Background, Telemetry};
use piflow_engine::variables::{self, Syntax};
use piflow_engine::{skill, telegram};
use piflow_server::rehearsal;
use piflow_spec::authoring::blueprint::Blueprint;
use piflow_spec::authoring::flag;
use piflow_spec::case::Case;
use piflow_spec::diagnostic::Diagnostics;
use piflow_spec::source::{Document, Source};
use piflow_spec::template::Options;
use piflow_spec::template::authoring::NodeFile;
use piflow_spec::{flow, preset};
use serde_json::json;

/// Tokens, look-ups, scope entries and shell scripts.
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

/// A step's condition, and the tokens in its arguments.
pub fn conditions(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    let value = json!({"n": 2, "x": 0.5, "s": "é", "l": [1, "a", null], "o": {"k": true}});
    let (context, outputs) = (value.as_object().unwrap(), &[("a", &value)].into());
    let values = Values { context, outputs, item: Some(&value), ambient: &|_| Some("v".into()) };
    let resolved = values.resolve(&text.into());
    assert!(token::placeholders(text).next().is_some() || resolved == Ok(Some(text.into())));
    if let Ok(condition) = Condition::parse(text)
        && condition.read().is_ok()
    {
        let _ = condition.holds(context, outputs);
    }
}

struct AnyTool;

impl Catalog for AnyTool {
    fn mcp_tools(&self, _: &str) -> Listing {
        Listing::NotAsked
    }

    fn check_script(&self, _: &Path, _: &str) -> Result<(), String> {
        Ok(())
    }
}

/// A flow, as a file or a chat gives it, with its schedule.
pub fn flows(input: &[u8]) {
    let options =
        Options { home: "/dev/null".into(), workspace: "/dev/null".into(), profile: None };
    let text = String::from_utf8_lossy(input);
    let compiled = flow::compile_text(Path::new("f.yaml"), &text, &options, &AnyTool);
    assert!(compiled.plan.is_some() || !compiled.diagnostics.is_empty());
    if let Some(plan) = compiled.plan {
        let pinned = serde_json::to_string(&plan).unwrap();
        let read: Plan = serde_json::from_str(&pinned).unwrap();
        assert_eq!(read.nodes, plan.nodes);
    }
}

/// Test cases, blueprints, presets, skills, `.mcp.json`, and the variables in settings.
pub fn settings(input: &[u8]) {
    let scratch = tempfile::tempdir().unwrap();
    let (home, text) = (scratch.path(), &*String::from_utf8_lossy(input));
    for name in ["a.yaml", "blueprints/a.yaml", "agents/a.md", "skills/a/SKILL.md", ".mcp.json"] {
        let path = home.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, input).unwrap();
    }
    let mut diagnostics = Diagnostics::default();
    assert!(
        Case::read(&home.join("a.yaml"), &mut diagnostics).is_some() || diagnostics.errors() > 0
    );
    if let Ok(draft) = Blueprint::load("a", home).and_then(|it| it.unwrap().stamp("a", &json!({})))
    {
        let stays =
            |path: &Path| scope::contains("/t", &scope::absolute("/t", path.to_str().unwrap()));
        assert!(draft.files().all(|(path, _)| stays(path)));
    }
    let _ = (preset::find("a", home), skill::find("a", home, home));
    let registry = Registry::new(home, home);
    registry.names().iter().flatten().for_each(|name| drop(registry.find(name)));
    for syntax in [Syntax::Braced, Syntax::BracedOrBare] {
        let expanded = variables::expand(text, syntax, &mut |_| Some("$A".into())).unwrap();
        assert!(text.contains('$') || expanded == text);
    }
}

/// Signed deliveries, chat commands, and the splitting and masking of what is sent back.
pub fn messages(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    assert!(!rehearsal::is_signed("whsec_bm9ib2R5IGtub3dz", text));

    let field =
        |name: &str, kind| ContextField { name: name.into(), kind, required: true, default: None };
    let context = vec![field("topic", ContextType::String), field("hours", ContextType::Int)];
    let flow = Flow { context, ..Flow::default() };
    if let Some(Ok(admitted)) =
        rehearsal::chat_arguments(&flow, text).map(|it| flow.admit_texts(it))
    {
        assert!(admitted["topic"].is_string() && !admitted["hours"].is_f64());
    }

    let long = text.repeat(5_000 / (text.len() + 1) + 1);
    let (parts, visible) = (telegram::split(&long), |it: &str| it.replace(char::is_whitespace, ""));
    assert!(parts.iter().all(|part| part.encode_utf16().count() <= 4096));
    assert_eq!(visible(&parts.concat()), visible(&long));

    let (secrets, mut written) = (Secrets::default(), Vec::new());
    let secret = text.lines().next().unwrap_or_default();
    ["sé…cret\"", secret].into_iter().for_each(|it| secrets.add(it));
    let mut writer = secrets.writer(&mut written);
    text.as_bytes().chunks(3).for_each(|piece| writer.write_all(piece).unwrap());
    drop(writer);
    let masked = secrets.mask(text);
    assert!(text.contains('…') || masked.as_bytes() == written);
}
