//! What is wrong with a source, where, and what to do about it.

mod code;

use serde::Serialize;

pub use self::code::{Code, Level};
use crate::limits;
use crate::source::{Location, Place};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    pub level: Level,
    pub code: Code,
    pub message: String,
    #[serde(flatten)]
    pub location: Location,
    /// The next step.
    pub help: Option<String>,
    pub related: Vec<Related>,
}

/// A second place that takes part in the problem.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Related {
    pub message: String,
    #[serde(flatten)]
    pub location: Location,
}

/// Collects findings, so that one mistake does not hide the next.
#[derive(Debug, Default)]
pub struct Diagnostics {
    kept: Vec<Diagnostic>,
    errors: usize,
    omitted: usize,
}

/// A diagnostic just reported. It is empty for a repeat and past [`limits::DIAGNOSTICS`], so that
/// the search for a suggestion runs a bounded number of times.
pub struct Reported<'a>(Option<&'a mut Diagnostic>);

/// `file:line:column: message; help`.
impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { location, message, help, .. } = self;
        write!(f, "{}", location.file.display())?;
        location.line.iter().chain(&location.column).try_for_each(|it| write!(f, ":{it}"))?;
        write!(f, ": {message}")?;
        help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl Diagnostics {
    pub fn report(
        &mut self,
        code: Code,
        place: impl Into<Place>,
        message: impl Into<String>,
    ) -> Reported<'_> {
        let level = code.level();
        self.errors += usize::from(level == Level::Error);
        if self.kept.iter().filter(|it| it.level == level).count() == limits::DIAGNOSTICS {
            self.omitted += 1;
            return Reported(None);
        }
        let (message, location) = (message.into(), place.into().locate());
        // A source is met more than once when several nodes are generated from it.
        if self.kept.iter().any(|it| it.message == message && it.location == location) {
            return Reported(None);
        }
        let related = Vec::new();
        self.kept.push(Diagnostic { level, code, message, location, help: None, related });
        Reported(self.kept.last_mut())
    }

    /// How many times an error has been reported.
    pub fn errors(&self) -> usize {
        self.errors
    }

    /// The findings in the order of their places, and the number left out.
    pub fn finish(mut self) -> (Vec<Diagnostic>, usize) {
        self.kept.sort_by_cached_key(|Diagnostic { location, .. }| {
            (location.file.clone(), location.line, location.column)
        });
        (self.kept, self.omitted)
    }
}

impl Reported<'_> {
    /// Sets the next step, unless [`Reported::suggest`] found a better one.
    pub fn help(self, help: impl Into<String>) -> Self {
        self.edit(|it| it.help = it.help.take().or_else(|| Some(help.into())))
    }

    /// Names the candidate that `word` is probably a slip for, else lists them if they are few.
    pub fn suggest<S: AsRef<str>>(self, word: &str, known: impl IntoIterator<Item = S>) -> Self {
        const MOST_LISTED: usize = 14;
        self.edit(|it| {
            let known: Vec<S> = known.into_iter().collect();
            let known = known.iter().map(AsRef::as_ref);
            it.help = match closest(word, known.clone()) {
                Some(near) => Some(format!("did you mean `{near}`?")),
                None if (1..=MOST_LISTED).contains(&known.len()) => {
                    Some(format!("expected {}", alternatives(known)))
                }
                None => None,
            };
        })
    }

    pub fn also(self, place: impl Into<Place>, message: impl Into<String>) -> Self {
        self.edit(|it| {
            it.related.push(Related { message: message.into(), location: place.into().locate() });
        })
    }

    /// Keeps the source line out of terminals and logs.
    pub fn without_excerpt(self) -> Self {
        self.edit(|it| it.location.excerpt = None)
    }

    fn edit(mut self, edit: impl FnOnce(&mut Diagnostic)) -> Self {
        if let Some(diagnostic) = &mut self.0 {
            edit(diagnostic);
        }
        self
    }
}

/// The candidate within a few slips of `word`, letter case aside.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and nobody mistypes a name this long.
    if word.len() > limits::ID_BYTES {
        return None;
    }
    let word = word.to_lowercase();
    let allowed = word.chars().count().max(3) / 3;
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "`a`, `b` or `c`".
pub fn alternatives<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut words: Vec<String> = words.into_iter().map(|word| format!("`{word}`")).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}
