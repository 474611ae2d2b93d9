//! Diagnostics as a compiler shows them.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Element, Group, Origin, Renderer, Snippet};
use piflow_spec::diagnostic::{Diagnostic, Level};
use piflow_spec::source::{Excerpt, Location};

use super::format::count;
use crate::terminal::{Style, complain, plain, wants_colour};

/// Writes them to stderr, and after any errors their number. `omitted` were found but not kept.
pub fn print(diagnostics: &[Diagnostic], omitted: usize) {
    let colour = wants_colour(&std::io::stderr());
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    for diagnostic in with_short_paths(diagnostics) {
        complain!("{}\n", renderer.render(&[group(&diagnostic)]));
    }
    if omitted > 0 {
        complain!("{omitted} more are not shown");
    }
    let errors = diagnostics.iter().filter(|it| it.level == Level::Error).count();
    if errors > 0 {
        complain!(
            "{}: refused because of {}",
            Style::Bad.on_stderr("error"),
            count(errors, "error")
        );
    }
}

/// The same, with files below the current folder named relative to it.
pub fn with_short_paths(diagnostics: &[Diagnostic]) -> Vec<Diagnostic> {
    let here = std::env::current_dir().unwrap_or_default();
    let mut diagnostics = diagnostics.to_vec();
    for diagnostic in &mut diagnostics {
        let related = diagnostic.related.iter_mut().map(|related| &mut related.location);
        for Location { file, .. } in related.chain([&mut diagnostic.location]) {
            if let Ok(short) = file.strip_prefix(&here) {
                *file = if short == "" { Path::new(".") } else { short }.to_owned();
            }
        }
    }
    diagnostics
}

fn group(diagnostic: &Diagnostic) -> Group<'_> {
    let level = match diagnostic.level {
        Level::Error => annotate_snippets::Level::ERROR,
        Level::Warning => annotate_snippets::Level::WARNING,
    };
    let related = diagnostic.related.iter().map(|it| element(&it.location, Some(&it.message)));
    let help = diagnostic.help.iter().map(|it| annotate_snippets::Level::HELP.message(plain(it)));
    level
        .primary_title(plain(&diagnostic.message))
        .id(diagnostic.code.name())
        .element(element(&diagnostic.location, None))
        .elements(related)
        .elements(help)
}

/// A place with its source line. Only a related place has a label.
fn element<'a>(location: &'a Location, label: Option<&'a str>) -> Element<'a> {
    let path = plain(&location.file.to_string_lossy()).into_owned();
    match (location.line, location.column, &location.excerpt) {
        (Some(number), _, Some(Excerpt { line, marked })) => {
            let shown = plain(&line[..marked.start]).len()..plain(&line[..marked.end]).len();
            let kind = label.map_or(AnnotationKind::Primary, |_| AnnotationKind::Context);
            let annotation = kind.span(shown).label(label.map(plain));
            Snippet::source(plain(line)).path(path).line_start(number).annotation(annotation).into()
        }
        (Some(number), Some(column), None) => {
            Origin::path(path).line(number).char_column(column).into()
        }
        _ => Origin::path(path).into(),
    }
}
