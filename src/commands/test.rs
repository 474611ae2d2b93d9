//! `piflowctl test`: run a workflow's cases.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use piflow_spec::{case, flow};

use crate::cases::record::case_of;
use crate::cases::trial::{Bench, Tried};
use crate::error::{CommandError, CommandResult, Exit};
use crate::terminal::{Style, plain, say};
use crate::values::{Sandbox, parse_sandbox};
use crate::{driving, project, runs, workflows};

/// Run the test cases of workflows, with stubbed or recorded results in place of agents and tools
#[derive(clap::Args)]
pub struct TestArgs {
    /// Templates or flows [default: all in .piflow and flows]
    #[arg(value_name = "WORKFLOW")]
    workflows: Vec<PathBuf>,
    /// Run only the cases of this name
    #[arg(long, value_name = "NAME")]
    case: Vec<String>,
    /// Test nothing, and write this run as a new case, called by `--case` or by the run's id
    #[arg(long, value_name = "RUN", conflicts_with_all = ["workflows", "keep"])]
    record: Option<PathBuf>,
    /// Keep each case's run and workspace, and say where they are
    #[arg(long)]
    keep: bool,
    /// `local` jails every node; `danger-full-access` gives them all your rights
    #[arg(long, value_name = "KIND", default_value = "local", value_parser = parse_sandbox)]
    sandbox: Sandbox,
}

pub fn test(args: TestArgs) -> CommandResult {
    if let Some(run) = &args.record {
        return record(run, args.case.last());
    }
    let cases = args.cases()?;
    let interrupt = driving::interrupt_flag()?;
    let unjailed = args.sandbox == Sandbox::FullAccess;
    let mut failed = 0;
    for (workflow, file) in &cases {
        let tried = Bench { workflow, unjailed, interrupt: &interrupt }.try_case(file);
        if interrupt.load(Ordering::Relaxed) {
            return Ok(Exit::Interrupted);
        }
        let tried = tried.map_err(CommandError::report).ok();
        let has_passed = tried.as_ref().is_some_and(|tried| tried.mismatches.is_empty());
        let (word, style) = if has_passed { ("ok  ", Style::Good) } else { ("FAIL", Style::Bad) };
        say!("{} {}", style.on_stdout(word), plain(&runs::typed(file)));
        failed += usize::from(!has_passed);
        let Some(Tried { mismatches, folder, stage }) = tried else { continue };
        for mismatch in mismatches {
            say!("     {}", plain(&mismatch).replace('\n', "\n     "));
        }
        if args.keep {
            say!("     See it: piflowctl status {}", runs::typed(folder.root()));
            stage.keep();
        }
    }
    say!("\n{} passed, {failed} failed; agents and tools were replayed", cases.len() - failed);
    Ok(if failed == 0 { Exit::Ok } else { Exit::Failed })
}

fn record(run: &Path, name: Option<&String>) -> CommandResult {
    let folder = runs::find(Some(run))?;
    let run = folder.read()?;
    let text = piflow_core::json::pretty(&case_of(&folder, &run.state)?);
    let settings = &run.pass().settings;
    let flow = run.state.history.pinned.as_ref().and_then(|pinned| pinned.plan.flow.as_ref());
    let cases = case::folder_of(flow.map_or(settings.source.as_ref(), |flow| flow.file.as_path()));
    let name = runs::parse_id(name.unwrap_or(&settings.run)).map_err(CommandError::usage)?;
    let file = cases.join(format!("{name}.json"));
    let written = fs::create_dir_all(&cases)
        .and_then(|()| fs::File::create_new(&file)?.write_all(text.as_bytes()));
    written.map_err(|error| {
        let failure =
            CommandError::failed(format!("cannot create {}: {error}", runs::typed(&file)));
        if file.exists() { failure.hint("choose another name with `--case`") } else { failure }
    })?;
    say!(
        "Wrote {}. It holds what agents and tools gave: read it before you commit it.",
        runs::typed(&file)
    );
    Ok(Exit::Ok)
}

impl TestArgs {
    /// Each with its workflow. To find none is an error, so that CI cannot pass by a slip.
    fn cases(&self) -> CommandResult<Vec<(PathBuf, PathBuf)>> {
        let found = self.workflows.iter().map(|name| workflows::find(name, None));
        let mut workflows = found.collect::<CommandResult<Vec<_>>>()?;
        if let Some(absent) = workflows.iter().find(|it| !it.exists()) {
            return Err(CommandError::usage(format!("there is no {}", absent.display())));
        }
        let is_case = |path: &&PathBuf| {
            let folder = path.parent().unwrap_or(path);
            path.is_file()
                && (folder.ends_with("tests") || folder.extension() == Some("tests".as_ref()))
        };
        if let Some(file) = workflows.iter().find(is_case) {
            let name = file.file_stem().unwrap_or_default().display();
            return Err(CommandError::usage(format!(
                "{} is a case, not a workflow",
                file.display()
            ))
            .hint(format!("run it with `piflowctl test --case {name}`")));
        }
        if let Some(bare) = workflows.iter().find(|it| case::all_of(it).is_empty()) {
            return Err(CommandError::failed(format!("{} has no test cases", bare.display()))
                .hint(format!("write one in {}", case::folder_of(bare).display())));
        }
        if workflows.is_empty() {
            let root = project::root();
            workflows.extend(project::templates(&root));
            workflows.extend(flow::files_in(&project::flows_folder(&root)));
        }
        let of = |it: &PathBuf| {
            case::all_of(it).into_iter().map(|file| (it.clone(), file)).collect::<Vec<_>>()
        };
        let mut cases: Vec<_> = workflows.iter().flat_map(of).collect();
        let is_called =
            |file: &Path, name: &String| file.file_stem().is_some_and(|it| *it == **name);
        let is_absent = |name: &&String| !cases.iter().any(|(_, file)| is_called(file, name));
        if let Some(name) = self.case.iter().find(is_absent) {
            let names = cases.iter().filter_map(|(_, file)| file.file_stem()?.to_str());
            return Err(
                CommandError::usage(format!("no case is called `{name}`")).suggest(name, names)
            );
        }
        cases.retain(|(_, file)| {
            self.case.is_empty() || self.case.iter().any(|name| is_called(file, name))
        });
        if cases.is_empty() {
            return Err(CommandError::failed("no workflow here has test cases")
                .hint("name a template, or write a case in .piflow/NAME/tests"));
        }
        Ok(cases)
    }
}
