//! The manual's links and examples hold.

use std::fs;
use std::path::{Path, PathBuf};

use piflow_spec::template::slug;
use serde_json::{Value, json};

use crate::project::{Project, TEMPLATE};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = root.join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
    let others = ["README.md", "CHANGELOG.md", "examples/README.md"].map(|it| root.join(it));
    let pages = docs.filter(|it| it.extension().is_some_and(|it| it == "md")).chain(others);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut count = 0;
    for (path, text) in pages() {
        // Code spans and fenced blocks are at the odd places.
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|it| !it.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                let page = fs::read_to_string(&target).unwrap();
                page.lines().any(|line| line.starts_with('#') && slug(line) == slug(heading))
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{path:?}: {link}");
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
}

#[test]
fn every_part_of_a_node_that_a_page_shows_loads() {
    let mut count = 0;
    for (_, text) in pages() {
        for block in blocks(&text, "json").into_iter().filter(|it| it.starts_with('"')) {
            let mut node: Value = serde_json::from_str(&format!("{{{block}}}")).unwrap();
            // It refers to a second template.
            if node.get("subworkflow").is_some() {
                continue;
            }
            node["prompt"] = json!("Do it.");
            Project::new().node("shown", node).piflowctl(&["check", TEMPLATE]).exits(0);
            count += 1;
        }
    }
    assert!(count >= 3, "{count}");
}

#[test]
fn every_flow_that_a_page_shows_loads() {
    let project = Project::new();
    project.piflowctl(&["init"]).exits(0);
    let pages = pages();
    let shown = pages.iter().flat_map(|(_, text)| blocks(text, "yaml"));
    let flows: Vec<_> = shown.filter(|it| it.starts_with("flow:")).collect();
    assert!(!flows.is_empty());
    for flow in flows {
        project.write("flows/shown.yaml", flow).piflowctl(&["check"]).exits(0);
    }
}
