//! `understand`: the manual, and a project's own pages.

use std::fs;
use std::path::Path;

use crate::project::{Output, Project};

const PAGE: &str = ".agents/okf/topics/billing.md";

#[test]
fn every_page_of_the_manual_is_in_the_binary() {
    let project = Project::new();
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").read_dir().unwrap();
    let pages =
        docs.map(|it| it.unwrap().path()).filter(|it| it.extension().is_some_and(|it| it == "md"));
    let pages: Vec<_> = pages.collect();
    assert!(pages.len() > 10);
    for path in pages {
        let printed =
            project.piflowctl(&["understand", path.file_stem().unwrap().to_str().unwrap()]);
        assert_eq!(
            printed.exits(0).stdout.trim_end(),
            fs::read_to_string(path).unwrap().trim_end()
        );
    }
}

#[test]
fn every_listed_area_can_be_printed() {
    let project = Project::new();
    let listed = project.piflowctl(&["understand"]).exits(0).says("node-action-protocol");
    for row in listed.stdout.lines().skip(1) {
        project.piflowctl(&["understand", row.split(' ').next().unwrap()]).exits(0).says("# ");
    }
    project.piflowctl(&["understand", "Runner"]).exits(0).says("# Runs");
    project.piflowctl(&["understand", "node-action-protocol"]).says("## Ops").says("## Fix loops");
    project.piflowctl(&["understand", "runer"]).exits(1).says("did you mean `runner`?");
}

#[test]
fn a_section_ends_at_the_next_heading_of_its_level() {
    let project = Project::new();
    let ops = project.piflowctl(&["understand", "templates#ops"]).exits(0).says("### Actions");
    assert!(ops.stdout.starts_with("## Ops") && !ops.stdout.contains("## Gates"));
    assert_eq!(project.piflowctl(&["understand", "templates.md#ops"]).stdout, ops.stdout);
    project.piflowctl(&["understand", "templates#nothing"]).exits(1).says("`templates#fusion`");
    project.piflowctl(&["understand", "reuse"]).exits(1).says("try `runs#reuse`");
}

#[test]
fn a_projects_page_wins_and_is_found_from_below() {
    let project = Project::new();
    project.write(".agents/okf/topics/runner.md", "\u{feff}# Our runner\r\n\x1b[2Jtext\r\n");
    project.write("src/deep/file", "");
    let mut command = project.command(&["understand", "runner"]);
    let output = Output::from(command.current_dir(project.root.join("src/deep")).output().unwrap());
    assert_eq!(output.exits(0).stdout, "# Our runner\n\\u{1b}[2Jtext\n");
    project.piflowctl(&["understand"]).says("topics/runner").says("Our runner");
    project.piflowctl(&["understand", "runner", "--manual"]).exits(0).says("# Runs");
}

#[test]
fn check_fails_when_a_cited_file_or_symbol_is_gone() {
    let project = Project::new();
    let check = || project.piflowctl(&["understand", "--check"]);
    check().exits(0).says("no page under .agents/okf/");
    project.write("src/bill.ts", "function charge() {}\nclass Ledger { post() {} }\n");
    project
        .write("src/tax.ts", "")
        .write("docs/money.md", "")
        .write(".agents/okf/other.md", "# Other");
    project.write(
        PAGE,
        "# Billing\n\
         - `src/bill.ts:1` — `charge` takes the money\n\
         - `src/bill.ts#Ledger.post()` and `src/bill.ts:2`\n\
         - `src/tax.ts`, and [more](../../../docs/money.md#top) or [less](https://example.com/a.md)\n\
         - Not `run.json`, `and/or`, `src/*.ts`, `<run>/a.json` or `/etc/a.conf`\n\
         ```\n`src/example.ts`\n```\n",
    );
    check().exits(0).says("5 citations in 2 pages: 0 gone");

    project.write("src/bill.ts", "\nfunction charge() {}\nclass Ledger { post() {} }\n");
    check().exits(0).says("billing.md:2: `charge` is now at src/bill.ts:2");

    project.write("src/bill.ts", "function recharge() {} class Ledger { posted() {} }\n");
    fs::remove_file(project.root.join("src/tax.ts")).unwrap();
    fs::remove_dir_all(project.root.join("docs")).unwrap();
    (check().exits(1).says("5 gone"))
        .says("billing.md:2: `charge` is gone from src/bill.ts")
        .says("billing.md:3: `post` is gone")
        .says("src/bill.ts has no line 2")
        .says("billing.md:4: src/tax.ts is gone")
        .says("docs/money.md is gone");
    project.piflowctl(&["understand", "--check", "other"]).exits(0);
    project.piflowctl(&["understand", "--check", "absent"]).exits(1).says("no page `absent`");
}
