//! Agent nodes.

use super::Bench;
use crate::Result;
use crate::measure::measure;
use crate::report::Row;

const FLOOD_BYTES: usize = 200_000_000;

/// Memory varies little between runs, so each shape of output is measured once.
pub fn flood(bench: &Bench) -> Result<Vec<Row>> {
    let letters = format!("head -c {FLOOD_BYTES} /dev/zero | tr '\\0' x");
    let shapes = [("in lines", format!("{letters} | fold -w 200")), ("as one line", letters)];
    let mut rows = Vec::new();
    for (number, (shape, print)) in shapes.into_iter().enumerate() {
        let mut project = bench.project(&number.to_string())?;
        let script = format!("{print} && echo && echo done > out.txt; say Done");
        project.stub_agent(&script)?;
        let sample = measure(&mut project.run("flood"))?;
        project.expect_nodes("flood", 1, "ok")?;
        rows.push(Row::memory(&format!("An agent prints 200 MB {shape}"), sample.megabytes, 60.0));
    }
    Ok(rows)
}
