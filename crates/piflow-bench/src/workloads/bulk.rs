//! Few nodes that make much: large artifacts, large state and a long transcript.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{Bench, expect};
use crate::Result;
use crate::graph::{self, Task};
use crate::measure::{measure, medians};
use crate::project::Project;
use crate::report::Row;

const CHANNELS: usize = 20;
const RECORDS: usize = 50_000;
const TOOL_CALLS: usize = 20_000;

/// The engine keeps a copy of each output, so the peer makes one too.
pub fn artifacts(bench: &Bench) -> Result<Vec<Row>> {
    let shapes = [
        ("An artifact of 300 MB", "head -c 300000000 /dev/zero > out/file", 1),
        ("An artifact of 10,000 files", "seq 10000 | split -l 1 -a 4 - out/", 10_000),
    ];
    let mut rows = Vec::new();
    for (what, script, files) in shapes {
        let project = bench.project(&files.to_string())?;
        let mut node = Task { id: "make".into(), deps: Vec::new(), script: script.into() }.node();
        node["contract"] = json!({"artifacts": ["out"], "owns": ["out/**"], "readScope": []});
        project.template("stages", [node])?;
        let ours = |_| {
            let sample = measure(&mut project.run("one"))?;
            project.expect_nodes("one", 1, "ok")?;
            let folder = project.run_folder("one");
            expect("files", fs::read_dir(folder.join("out"))?.count(), files)?;
            fs::remove_dir_all(folder)?;
            Ok(sample)
        };
        let bare = |_| {
            let script = format!("mkdir out && {script} && cp -r out copy");
            let sample = measure(&mut project.command("sh", &["-c", &script]))?;
            measure(&mut project.command("rm", &["-r", "out", "copy"])).map(|_| sample)
        };
        let [ours, bare] = medians(bench.repeats.min(2), [&ours, &bare])?;
        rows.push(Row::ratio(what, ours.seconds, ("command, `cp -r`", bare.seconds), 2.5));
        rows.push(Row::memory(what, ours.megabytes, 40.0));
    }
    Ok(rows)
}

/// Small records, which are the dearest shape to hold.
pub fn state(bench: &Bench) -> Result<Vec<Row>> {
    let project = bench.project("state")?;
    let promoter = |task: Task| {
        let (file, channel) = (task.output(), task.id.clone());
        let records = format!(r#"seq -s , -f '{{"id":%.0f,"kind":"row"}}' {RECORDS}"#);
        let script = format!("(echo [; {records}; echo ]) > {file}");
        let mut node = Task { script, ..task }.node();
        let promote = json!({"kind": "promote", "from": format!("{file}:"), "to": channel});
        node["op"] = json!([node["op"][0], {"transform": promote}]);
        node
    };
    project.template("stages", graph::chain(CHANNELS).into_iter().map(promoter))?;
    let run = measure(&mut project.run("one"))?;
    let records =
        matching_lines(&project, &project.run_folder("one").join(".pi/state.json"), "row")?;
    expect("records in state.json", records, CHANNELS * RECORDS)?;
    let status = |_| measure(&mut project.piflowctl(&["status", "one"]));
    let [status] = medians(bench.repeats, [&status])?;
    let what = "A million records in 20 channels";
    Ok(vec![
        Row::time(what, run.seconds, 5000.0),
        Row::memory(what, run.megabytes, 300.0),
        Row::time("`status` of that run", status.seconds, 200.0),
        Row::memory("`status` of that run", status.megabytes, 60.0),
    ])
}

pub fn transcript(bench: &Bench) -> Result<Vec<Row>> {
    let mut project = bench.project("transcript")?;
    // The events of one call, repeated with its number in place of the marker.
    let script = format!(
        r#"calls=776; tool read '{{"path":"file-777"}}' | awk -F 777 '{{ events[NR] = $0 }} END {{
            for (call = 1; call <= {TOOL_CALLS}; call++) for (at = 1; at <= NR; at++) {{
                count = split(events[at], parts); line = parts[1]
                for (part = 2; part <= count; part++) line = line call parts[part]
                print line
            }}
        }}'; echo done > out.txt; say Done"#
    );
    project.stub_agent(&script)?;
    let run = measure(&mut project.run("one"))?;
    project.expect_nodes("one", 1, "ok")?;
    let time = |verb| measure(&mut project.piflowctl(&[verb, "one"]));
    let [logs, telemetry] = medians(bench.repeats, [&|_| time("logs"), &|_| time("telemetry")])?;
    let log = project.base.join("log");
    project.piflowctl(&["logs", "one"]).stdout(fs::File::create(&log)?).status()?;
    expect("calls in the log", matching_lines(&project, &log, "file-")?, TOOL_CALLS)?;
    let what = "An agent makes 20,000 tool calls";
    Ok(vec![
        Row::time(what, run.seconds, 2000.0),
        Row::memory(what, run.megabytes, 40.0),
        Row::time("`logs` of that run", logs.seconds, 400.0),
        Row::time("`telemetry` of that run", telemetry.seconds, 100.0),
    ])
}

/// Reading the file here would raise this process's peak memory, which its children inherit.
fn matching_lines(project: &Project, file: &Path, text: &str) -> Result<usize> {
    let count = project.command("grep", &["-cF", text]).arg(file).output()?.stdout;
    Ok(str::from_utf8(&count)?.trim().parse()?)
}
