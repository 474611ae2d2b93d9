//! Templates are shared and copied into run records, so they hold no secrets.

use crate::diagnostic::{Code, Diagnostics};
use crate::source::Cursor;

const SECRET_KEYS: [&str; 10] = [
    "headers",
    "authorization",
    "token",
    "apikey",
    "api_key",
    "password",
    "secret",
    "credential",
    "credentials",
    "bearer",
];

pub fn check(servers: Cursor<'_>, diagnostics: &mut Diagnostics) {
    // A server's own name, such as `secret`, says nothing about its settings.
    servers.children().for_each(|(_, server)| visit(server, None, diagnostics));
}

fn visit(at: Cursor<'_>, under: Option<&str>, diagnostics: &mut Diagnostics) {
    if let (Some(text), Some(key)) = (at.text(), under)
        && !text.trim().is_empty()
        && !names_a_variable(text)
    {
        diagnostics
            .report(Code::LiteralSecret, at, format!("a value under `{key}` is written out"))
            .without_excerpt()
            .help("write `${NAME}`, and set that variable in the environment of the run");
    }
    for (key, child) in at.children() {
        let secret = key.filter(|key| SECRET_KEYS.iter().any(|it| it.eq_ignore_ascii_case(key)));
        visit(child, under.or(secret), diagnostics);
    }
}

fn names_a_variable(text: &str) -> bool {
    let starts_a_name =
        |text: &str| text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    text.split('$').skip(1).any(|rest| match rest.strip_prefix('{') {
        Some(braced) => starts_a_name(braced) && braced.contains('}'),
        None => starts_a_name(rest),
    })
}
