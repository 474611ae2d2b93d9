use std::collections::BTreeMap;

use serde_json::json;

use super::*;

/// Files in memory. Those under `locked/` cannot be written.
#[derive(Clone, Debug, Default, PartialEq)]
struct Disk(BTreeMap<String, Vec<u8>>);

impl Files for Disk {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, String> {
        self.0.get(path).cloned().ok_or("no such file".into())
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>, String> {
        let inside = |path: &String| Some(path.strip_prefix(folder)?.strip_prefix('/')?.into());
        Ok(self.0.keys().rev().filter_map(inside).collect())
    }

    fn write(&mut self, path: &str, content: Vec<u8>) -> Result<(), String> {
        self.make_parent(path)?;
        self.0.insert(path.into(), content);
        Ok(())
    }

    fn make_parent(&mut self, path: &str) -> Result<(), String> {
        if path.starts_with("locked/") { Err("denied".into()) } else { Ok(()) }
    }

    fn fold(&mut self, to: &str, into: &str, value: Value) -> Result<(), String> {
        let folded = fold_into(&self.read(to)?, into, &value)?;
        self.write(to, folded)
    }
}

impl Disk {
    /// A string is a file's text; any other value is saved as JSON, the way Notepad would.
    fn with(files: Value) -> Self {
        let content = |value: &Value| match value {
            Value::String(text) => text.clone(),
            other => format!("\u{feff}{other:#}").replace('\n', "\r\n"),
        };
        let files = files.as_object().unwrap().iter();
        Self(files.map(|(path, value)| (path.clone(), content(value).into())).collect())
    }

    fn apply(&mut self, authored: Value) -> Vec<String> {
        let transform = transform(authored);
        assert_eq!(transform.validate(), Ok(()));
        apply(&transform, self).unwrap()
    }

    /// Compares text, so the order of keys counts.
    #[track_caller]
    fn holds(&self, path: &str, expected: Value) {
        assert_eq!(String::from_utf8_lossy(&self.0[path]), json::pretty(&expected));
    }
}

fn transform(authored: Value) -> Transform {
    serde_json::from_value(authored).unwrap()
}

fn project(verb: &str, body: Value) -> Value {
    json!({"project": {"source": "in", "projection": {"to": "out", verb: body}}})
}

#[test]
fn copy_takes_a_subtree_or_a_whole_file() {
    let mut disk = Disk::with(json!({"in": {"a": [{"b": 1}]}}));
    assert!(disk.apply(project("copy", json!("a.0"))).is_empty());
    disk.holds("out", json!({"b": 1}));
    assert!(disk.apply(json!({"copy": {"from": ["in"], "to": "twin"}})).is_empty());
    assert_eq!(disk.0["twin"], disk.0["in"]);
}

#[test]
fn assemble_overlays_the_spread_and_then_the_fields() {
    let mut disk = Disk::with(json!({
        "in": {"base": {"mine": "theirs", "size": 2}, "title": "T"},
        "out": {"gone": 1, "mine": "kept", "size": 1, "other": true}
    }));
    let fields = json!({
        "mine": "@entity:hero", "gone": "absent", "name": "title", "fixed": {"value": null},
        "lives": {"from": "absent", "default": 3}
    });
    disk.apply(project("assemble", json!({"spread": "base", "fields": fields})));
    let expected =
        json!({"mine": "kept", "size": 2, "other": true, "name": "T", "fixed": null, "lives": 3});
    disk.holds("out", expected);
}

#[test]
fn merge_sets_only_values_that_exist() {
    let mut disk = Disk::with(json!({
        "in": {"tuning": {"speed": 9, "flat": 9, "new": 9}, "b": "B"},
        "out": {"config": {"speed": {"value": 1, "unit": "m"}, "flat": 1}}
    }));
    let literals = json!({"first": ["a", "b"], "none": "a"});
    disk.apply(project(
        "merge",
        json!({"wrapInto": "config", "from": "tuning", "literals": literals}),
    ));
    let config = json!({"speed": {"value": 9, "unit": "m"}, "flat": 1});
    disk.holds("out", json!({"config": config, "first": "B", "none": ""}));
}

#[test]
fn union_keeps_the_first_row_of_each_identity() {
    let mut disk = Disk::with(json!({"in": {
        "name": "game",
        "assets": [{"slot": "hero", "type": "audio", "w": 0}, {"slot": ""}, {"slot": "hero"}],
        "entities": [{"art": "hero"}, {"art": "tree", "note": "tall"}]
    }}));
    let notes = disk.apply(project("union", json!({
        "from": ["assets", "entities[].art", "name"],
        "carry": ["type", "w", "note"],
        "defaults": {"type": "sprite", "w": 32},
        "path": {"byField": "type", "dir": {"audio": "snd"}, "defaultDir": "img", "defaultExt": "x"},
        "row": {"done": false},
        "envelope": {"of": "name", "v": {"value": 1}},
        "itemsKey": "rows"
    })));
    assert_eq!(notes, ["`union` skipped `name`: the source has no array there"]);
    let rows = json!([
        {"slot": "hero", "type": "audio", "path": "snd/hero.x", "w": 32, "done": false},
        {"slot": "tree", "type": "sprite", "path": "img/tree.x", "w": 32, "note": "tall", "done": false}
    ]);
    disk.holds("out", json!({"of": "game", "v": 1, "rows": rows}));
}

#[test]
fn a_registry_prefers_the_exact_id_and_goes_on_after_a_bad_projection() {
    let record = |id, path| json!({"id": id, "projections": {"bad": {"to": "x"}, "good": {"to": "out", "copy": path}}});
    let records = [record("k:1", "a"), record("k", "b"), record("m:1", "c")];
    let map = json!({"empty": [], "tags": ["t"], "records": records});
    let mut disk = Disk::with(json!({"in": {"a": 1, "b": 2, "c": 3}, "map": map}));
    for (key, expected) in [("k", 2), ("m", 3)] {
        let notes = disk.apply(json!({"registry": {"source": "in", "mapRef": "map", "key": key}}));
        assert!(notes[0].starts_with("the projection `bad` of map was skipped"), "{notes:?}");
        disk.holds("out", json!(expected));
    }
}

#[test]
fn fold_sets_one_undotted_key() {
    let mut disk = Disk::with(json!({"in": [1], "out": {"z": 0}}));
    disk.apply(json!({"fold": {"from": "in", "to": "out", "into": "a.b"}}));
    disk.holds("out", json!({"z": 0, "a.b": [1]}));
}

#[test]
fn concat_sorts_by_name_and_leaves_out_its_target() {
    let mut disk = Disk::with(json!({
        "d/n-b.md": "\u{feff}two\r\nlines\r\n\r\n", "d/n-{path}.md": "odd", "d/n-a.md": "one",
        "d/n-all.md": "old", "d/n-c.txt": "no", "d/n.md": "no"
    }));
    disk.apply(
        json!({"concat": {"glob": "d/n*-*.md", "to": "d/n-all.md", "heading": "# {name} {path}"}}),
    );
    assert_eq!(
        String::from_utf8_lossy(&disk.0["d/n-all.md"]),
        "# n-a.md d/n-a.md\n\none\n\n# n-b.md d/n-b.md\n\ntwo\nlines\n\n# n-{path}.md d/n-{path}.md\n\nodd\n"
    );
}

#[test]
fn reconcile_copies_listed_fields_into_matching_rows() {
    let mut disk = Disk::with(json!({
        "in": {"slots": {"a": {"s": "made", "p": "a.png", "x": 1}, "b": {"s": "todo", "p": "?"}, "d": {}}},
        "out": {"slots": [{"slot": "c"}, {"slot": "b"}, {"slot": "a", "s": "todo"}]}
    }));
    let fields = json!(["s", "absent", {"name": "p", "when": {"field": "s", "equals": "made"}}]);
    disk.apply(json!({"reconcile": {"from": "in", "to": "out", "fields": fields}}));
    let rows = json!([{"slot": "c"}, {"slot": "b", "s": "todo"}, {"slot": "a", "s": "made", "p": "a.png"}]);
    disk.holds("out", json!({"slots": rows}));
}

#[test]
fn every_skip_is_reported_and_changes_nothing() {
    let before =
        Disk::with(json!({"in": {"slots": {}}, "out": {"slots": [{}]}, "bad": "{", "list": [1]}));
    for (authored, reason) in [
        (json!({"copy": {"from": ["none"], "to": "out"}}), "cannot read none"),
        (json!({"copy": {"from": ["in", "list"], "to": "out"}}), "it has 2"),
        (project("copy", json!("a")), "the source has no `a`"),
        (json!({"registry": {"source": "in", "mapRef": "in", "key": "k"}}), "no record `k`"),
        (json!({"fold": {"from": "bad", "to": "out", "into": "k"}}), "bad is not valid JSON"),
        (json!({"fold": {"from": "in", "to": "none", "into": "k"}}), "cannot read none"),
        (json!({"fold": {"from": "in", "to": "list", "into": "k"}}), "not a JSON object"),
        (json!({"concat": {"glob": "d/*", "to": "out"}}), "no file matches d/*"),
        (json!({"reconcile": {"from": "in", "to": "list"}}), "list has no array at `slots`"),
        (json!({"reconcile": {"from": "in", "to": "out"}}), "no row's `slot`"),
    ] {
        let mut disk = before.clone();
        let notes = disk.apply(authored);
        assert!(matches!(&*notes, [note] if note.contains(reason)), "{reason}: {notes:?}");
        assert_eq!(disk, before);
    }
}

#[test]
fn a_failed_write_is_an_error() {
    let mut disk = Disk::with(json!({"in": {}, "locked/out": {}}));
    for authored in [
        json!({"copy": {"from": ["in"], "to": "locked/out"}}),
        json!({"fold": {"from": "in", "to": "locked/out", "into": "k"}}),
    ] {
        assert!(apply(&transform(authored), &mut disk).unwrap_err().ends_with("failed: denied"));
    }
}

#[test]
fn loosely_typed_parts_are_validated() {
    for authored in [
        json!({"project": {"source": "in", "projection": {"to": "out"}}}),
        json!({"project": {"source": "in", "projection": {"to": "out", "copy": "a", "assemble": {}}}}),
        project("assemble", json!({"fields": {"a": {"from": "a", "defualt": 1}}})),
        project("merge", json!({"wrapInto": "a", "from": "a", "literals": {"a": [1]}})),
        project("union", json!({"from": [], "envelope": {"a": 1}})),
        json!({"concat": {"glob": "*/a.md", "to": "out"}}),
        json!({"reconcile": {"from": "in", "to": "out", "fields": [{"nmae": "a"}]}}),
    ] {
        assert!(transform(authored.clone()).validate().is_err(), "{authored}");
    }
}

#[test]
fn drilling_goes_from_the_inside_out() {
    let content =
        json!({"kit": "b", "b": {"dir": "blue"}, "n": 2, "nil": null, "self": "{f:self}x"});
    let drilled = |from| drill(from, &mut |file| (file == "f").then(|| content.clone()));
    assert_eq!(drilled("kits/{f:{f:kit}.dir}/{f:n}.md"), "kits/blue/2.md");
    assert_eq!(drilled("{f:nil}/{f:none}/{g:kit}/{kit}}{"), "{f:nil}/{f:none}/{g:kit}/{kit}}{");
    assert_eq!(drilled("{f:self}"), "{f:self}xxxxxxxx");
}
