//! Tokens in the script of `sh -c`. Arguments and state come from users, agents and tools, so the
//! shell must get them as text and never as commands.

use crate::token::{Bindings, Token, placeholders};

const SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "ksh", "zsh"];

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    pub text: String,
    /// What `text` refers to in place of the values that a shell would act on.
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Single,
    Double,
    Parentheses,
    Backticks,
    Comment,
    /// Not followed to its end.
    HereDocument,
}

/// Which of the arguments is a script, if the command starts a shell, directly or through a wrapper
/// such as `env` or `timeout`.
pub fn script_position(program: &str, args: &[impl AsRef<str>]) -> Option<usize> {
    let is_shell = |word: &str| word.rsplit('/').next().is_some_and(|it| SHELLS.contains(&it));
    let mut words = [program].into_iter().chain(args.iter().map(AsRef::as_ref)).enumerate();
    words.find(|(_, word)| is_shell(word))?;
    let mut takes_script = false;
    while let Some((position, word)) = words.next() {
        match word.strip_prefix(['-', '+']) {
            None => return takes_script.then(|| position - 1),
            Some(letters) if !letters.starts_with('-') => {
                takes_script |= letters.contains('c');
                if letters.contains(['o', 'O']) {
                    words.next();
                }
            }
            Some(_) => {}
        }
    }
    None
}

/// Resolves the tokens of a script. One that is nothing but a token is meant to run its value.
pub fn resolve(authored: &str, bindings: &Bindings) -> Result<Script, String> {
    let (mut script, mut open, mut copied) = (Script::default(), Vec::new(), 0);
    for (range, name) in placeholders(authored) {
        let Some(token) = Token::parse(name) else { continue };
        let value = bindings.value(token).map_err(|unset| unset.to_string())?;
        follow(&authored[copied..range.start], script.text.chars().next_back(), &mut open);
        script.text += &authored[copied..range.start];
        copied = range.end;
        let is_inert = value.chars().all(|c| c.is_alphanumeric() || " _-+=.,:/@%".contains(c));
        // The user chose these folders, so outside quotes they go in as they are.
        let is_bare_folder = matches!(token, Token::Run | Token::Workspace)
            && !matches!(open.last(), Some(Within::Single | Within::Double));
        if is_inert || is_bare_folder || authored.trim().len() == range.len() {
            script.text += &value;
            continue;
        }
        // A shell never reads a variable's value as syntax, even if we misjudged the quotes.
        let variable = format!("PIFLOW_VALUE_{}", script.variables.len() + 1);
        script.text += &match open.last() {
            Some(Within::Single) => format!("'\"${{{variable}}}\"'"),
            Some(Within::Double | Within::Comment) => format!("${{{variable}}}"),
            Some(Within::Parentheses | Within::Backticks | Within::HereDocument) | None => {
                return Err(format!(
                    "`{{{{{name}}}}}` holds characters that the shell would act on: put it in \
                     quotes (not after a `<<`), or pass it after the script and use \"$0\""
                ));
            }
        };
        script.variables.push((variable, value.into_owned()));
    }
    script.text += &authored[copied..];
    Ok(script)
}

/// Notes what `text` opens and closes.
fn follow(text: &str, mut previous: Option<char>, open: &mut Vec<Within>) {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (open.last(), c) {
            (Some(Within::Single), '\'')
            | (Some(Within::Double), '"')
            | (Some(Within::Parentheses), ')')
            | (Some(Within::Backticks), '`')
            | (Some(Within::Comment), '\n') => drop(open.pop()),
            (Some(Within::Single | Within::Comment | Within::HereDocument), _) => {}
            (_, '\\') => drop(chars.next()),
            (_, '`') => open.push(Within::Backticks),
            (Some(Within::Double), _) if (previous, c) != (Some('$'), '(') => {}
            (_, '(') => open.push(Within::Parentheses),
            (_, '\'') => open.push(Within::Single),
            (_, '"') => open.push(Within::Double),
            (_, '#') if previous.is_none_or(char::is_whitespace) => open.push(Within::Comment),
            (_, '<') if chars.as_str().starts_with("<<") => drop(chars.nth(1)),
            (_, '<') if chars.as_str().starts_with('<') => open.push(Within::HereDocument),
            _ => {}
        }
        previous = Some(c);
    }
}
