//! Lists the pages under `docs/` for `piflowctl understand`, so that a new one needs no entry.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=docs");
    let mut entries = Vec::new();
    for file in fs::read_dir("docs")? {
        let file = file?.file_name().to_string_lossy().into_owned();
        let Some(name) = file.strip_suffix(".md") else { continue };
        let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/docs/", {file:?})"#);
        entries.push(format!("({name:?}, include_str!({path}))"));
    }
    entries.sort();
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("pages.rs"), format!("&[{}]", entries.join(",\n")))
}
