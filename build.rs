//! Embeds the manual, and says how the binary is linked.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    link_at_a_fixed_address();
    list_pages()
}

/// Relocating some 40,000 pointers at each start would be a tenth of a short run. The heap, the stack
/// and the libraries still move.
fn link_at_a_fixed_address() {
    let config = |name| env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    if config("OS") == "linux"
        && !config("FEATURE").contains("crt-static")
        && config("ENV") == "gnu"
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

/// The pages under `docs/`, for `piflowctl understand`, so that a new one needs no entry.
fn list_pages() -> io::Result<()> {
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
