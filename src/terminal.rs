//! Writing to a terminal or a pipe, with other people's text kept as text.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};

const ESCAPE: &str = "\x1b";

/// `println!` that survives a closed pipe: a run must not die because its reader did.
macro_rules! say {
    () => {
        $crate::terminal::say!("")
    };
    ($($arg:tt)*) => {{
        $crate::stdout::write_line(&$crate::terminal::printable(&format!($($arg)*)))
    }};
}

/// [`say!`] on stderr.
macro_rules! complain {
    ($($arg:tt)*) => {{
        use std::io::Write as _;
        let line = format!($($arg)*);
        let _ = writeln!(std::io::stderr(), "{}", $crate::terminal::printable(&line));
    }};
}

pub(crate) use {complain, say};

#[derive(Clone, Copy)]
pub enum Style {
    Good,
    Bad,
    Notice,
    Faint,
}

impl Style {
    pub fn on_stdout(self, text: &str) -> String {
        self.paint(text, wants_colour(&std::io::stdout()))
    }

    pub fn on_stderr(self, text: &str) -> String {
        self.paint(text, wants_colour(&std::io::stderr()))
    }

    fn paint(self, text: &str, colour: bool) -> String {
        let code = match self {
            Self::Good => "32",
            Self::Bad => "1;31",
            Self::Notice => "33",
            Self::Faint => "2",
        };
        if colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Makes text from a user, an agent or a command harmless: control characters other than newline
/// and tab, and those that reorder a line, are shown escaped.
pub fn plain(text: &str) -> Cow<'_, str> {
    escape(text, |c| c.escape_default().to_string())
}

/// JSON lets some characters that a terminal acts on stand in its strings. Escaping them in JSON's
/// way keeps the text both harmless and valid.
pub fn plain_json(json: &str) -> Cow<'_, str> {
    escape(json, |c| format!("\\u{:04x}", u32::from(c)))
}

/// The last guard on all that is printed: of what a terminal acts on, only colours pass.
pub fn printable(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once(ESCAPE) else { return plain_json(text) };
    let mut shown = plain_json(first).into_owned();
    for part in rest.split(ESCAPE) {
        let code = part
            .strip_prefix('[')
            .map(|it| it.trim_start_matches(|c| matches!(c, '0'..='9' | ';')));
        shown += if code.is_some_and(|it| it.starts_with('m')) { ESCAPE } else { "\\u001b" };
        shown += &plain_json(part);
    }
    shown.into()
}

pub fn clear_screen() {
    let _ = writeln!(std::io::stdout(), "{ESCAPE}[H{ESCAPE}[2J");
}

pub fn ring_bell() {
    let _ = writeln!(std::io::stderr(), "\x07");
}

fn escape(text: &str, escaped: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if acts(c) { shown.push_str(&escaped(c)) } else { shown.push(c) }
    }
    shown.into()
}

/// Whether a terminal would act on the character rather than show it.
fn acts(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A word as it has to be typed in a shell, for commands that the user is told to run.
pub fn shell_word(word: &str) -> String {
    plain(&shlex::try_quote(word).unwrap_or(word.into())).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_colours_are_printed_as_they_are() {
        let coloured = "\x1b[1;31ma\x1b[0m\n\tb";
        assert_eq!(super::printable(coloured), coloured);
        assert_eq!(
            super::printable("\r\x1b]0;m\x07\x1b[2J\x1b"),
            r"\u000d\u001b]0;m\u0007\u001b[2J\u001b"
        );
    }
}
