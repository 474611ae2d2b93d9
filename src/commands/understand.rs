//! `piflowctl understand`: the manual in the terminal, and a project's own pages beside it.

use piflow_spec::diagnostic::{alternatives, closest};

use crate::error::{CommandError, CommandResult, Exit};
use crate::manual::citations::{self, Checker, Standing};
use crate::manual::{self, ALIASES, PAGES, PROJECT_PAGES, Page, Project};
use crate::render::format::{count, one_line, table};
use crate::terminal::{Style, complain, plain, say};

/// Print a page of the manual, or one of the project's own under .agents/okf/
#[derive(clap::Args)]
pub struct UnderstandArgs {
    /// A page, or PAGE#HEADING for one section [default: list them]
    area: Option<String>,
    /// Fail if a file or a symbol that the project's pages cite is gone
    #[arg(long)]
    check: bool,
    /// Leave out the project's pages, which otherwise win over the manual's
    #[arg(long, conflicts_with = "check")]
    manual: bool,
}

pub fn understand(args: UnderstandArgs) -> CommandResult {
    let project = Project::find().filter(|_| !args.manual);
    if args.check {
        return check(project.as_ref(), args.area.as_deref());
    }
    let Some(area) = &args.area else { return list(project.as_ref()) };
    let (name, heading) = area.split_once('#').map_or((&**area, None), |(a, b)| (a, Some(b)));
    let text = match project.as_ref().and_then(|project| project.page(name)) {
        Some(page) => {
            let page = page.read()?;
            heading
                .map_or(Some(&*page), |it| manual::section(&page, it))
                .map(|it| it.to_owned().into())
        }
        None => manual::look_up(area),
    };
    say!("{}", plain(text.ok_or_else(|| unknown(area, project.as_ref()))?.trim_end()));
    Ok(Exit::Ok)
}

fn list(project: Option<&Project>) -> CommandResult {
    let row = |cells: [String; 3]| Vec::from(cells.map(|text| (text, None)));
    let page = |&(name, page): &(&str, &str)| {
        row([name.into(), "manual".into(), manual::title(page).into()])
    };
    let alias = |&(name, parts): &(&str, &[&str])| {
        row([name.into(), "manual".into(), format!("= {}", parts.join(", "))])
    };
    let mut rows = Vec::new();
    for page in project.iter().flat_map(|project| &project.pages) {
        let title = one_line(manual::title(&page.read()?), 80);
        rows.push(row([plain(&page.name).into(), "project".into(), title]));
    }
    rows.extend(PAGES.iter().map(page).chain(ALIASES.iter().map(alias)));
    table(&["AREA", "FROM", "ABOUT"], &rows);
    Ok(Exit::Ok)
}

fn unknown(area: &str, project: Option<&Project>) -> CommandError {
    let own = project.iter().flat_map(|project| &project.pages).map(|page| page.name.as_str());
    let names = own.chain(PAGES.iter().map(|it| it.0)).chain(ALIASES.iter().map(|it| it.0));
    let (name, heading) = area.split_once('#').unwrap_or((area, area));
    let sections = |is_wanted: &dyn Fn(&str, &str) -> bool| {
        let wanted = manual::sections().filter(|(page, slug)| is_wanted(page, slug));
        let areas: Vec<_> = wanted.map(|(page, slug)| format!("{page}#{slug}")).collect();
        (!areas.is_empty()).then(|| format!("try {}", alternatives(areas.iter().map(|it| &**it))))
    };
    let hint = sections(&|_, slug| closest(heading, [slug]).is_some())
        .or_else(|| sections(&|page, _| page == name))
        .or_else(|| closest(name, names).map(|meant| format!("did you mean `{meant}`?")));
    CommandError::failed(format!("there is no page or section `{area}`"))
        .hint(hint.unwrap_or_else(|| "`piflowctl understand` lists the pages".into()))
}

fn check(project: Option<&Project>, area: Option<&str>) -> CommandResult {
    let pages: Vec<&Page> = match area {
        Some(area) => vec![project.and_then(|project| project.page(area)).ok_or_else(|| {
            CommandError::failed(format!("there is no page `{area}` under {PROJECT_PAGES}/"))
                .hint("only a project's own pages cite its files")
        })?],
        None => project.iter().flat_map(|project| &project.pages).collect(),
    };
    let Some(project) = project.filter(|_| !pages.is_empty()) else {
        say!("There is no page under {PROJECT_PAGES}/ to check.");
        return Ok(Exit::Ok);
    };
    let (mut checker, mut cited, mut gone) = (Checker::default(), 0, 0);
    for page in &pages {
        for citation in citations::of(&page.read()?) {
            cited += 1;
            let (level, problem) = match checker.check(&citation, page, &project.root) {
                Standing::Holds => continue,
                Standing::Moved(problem) => (Style::Notice.on_stderr("warning"), problem),
                Standing::Gone(problem) => {
                    gone += 1;
                    (Style::Bad.on_stderr("error"), problem)
                }
            };
            let file = page.path.strip_prefix(&project.root).unwrap_or(&page.path).display();
            complain!("{level}: {}", plain(&format!("{file}:{}: {problem}", citation.at)));
        }
    }
    say!("{} in {}: {gone} gone.", count(cited, "citation"), count(pages.len(), "page"));
    Ok(if gone == 0 { Exit::Ok } else { Exit::Failed })
}
