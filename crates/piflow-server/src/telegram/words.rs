//! Reading `/command key=value free text`.

use piflow_core::plan::{ContextType, Flow};
use piflow_spec::diagnostic::closest;

/// Phones turn straight quotes into the others.
const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('“', '”'), ('„', '“'), ('«', '»')];

/// The command in lower case, and what follows it. Absent for other text, and for a command that is
/// addressed to another bot.
pub fn command<'t>(text: &'t str, own_name: &str) -> Option<(String, &'t str)> {
    let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    let (command, addressee) = word.split_once('@').unwrap_or((word, own_name));
    (command.starts_with('/') && addressee.eq_ignore_ascii_case(own_name))
        .then(|| (command.to_lowercase(), rest))
}

/// The `key=value` words, and the rest as the first required string that they leave out.
pub fn arguments(flow: &Flow, text: &str) -> Result<Vec<(String, String)>, String> {
    let (mut pairs, mut free, mut rest) = (Vec::new(), String::new(), text);
    while let Some(start) = rest.find(|c: char| !c.is_whitespace()) {
        let (gap, from_word) = rest.split_at(start);
        let (word, after) =
            from_word.split_at(from_word.find(char::is_whitespace).unwrap_or(from_word.len()));
        let key = word.split_once('=').map(|(key, _)| key);
        // A slip in a key must not pass as free text.
        let known =
            key.and_then(|key| closest(key, flow.context.iter().map(|it| it.name.as_str())));
        match key.zip(known) {
            Some((key, known)) if !key.eq_ignore_ascii_case(known) => {
                return Err(format!("`{key}` is not a context key; did you mean `{known}`?"));
            }
            Some((key, known)) => {
                let value;
                (value, rest) =
                    quoted(&from_word[key.len() + 1..]).unwrap_or((&word[key.len() + 1..], after));
                pairs.push((known.to_owned(), value.to_owned()));
            }
            None => {
                free.extend([gap, word]);
                rest = after;
            }
        }
    }
    if !free.is_empty() {
        let is_open = |name: &str| {
            flow.supplied_keys().all(|it| it != name) && pairs.iter().all(|it| it.0 != name)
        };
        let field = flow
            .context
            .iter()
            .find(|it| it.required && it.kind == ContextType::String && is_open(&it.name));
        let field = field
            .ok_or_else(|| format!("nothing takes the text `{}`; write key=value", free.trim()))?;
        pairs.push((field.name.clone(), free.trim().into()));
    }
    Ok(pairs)
}

/// What is between the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    QUOTES.into_iter().find_map(|(open, close)| text.strip_prefix(open)?.split_once(close))
}

#[cfg(test)]
mod tests {
    use piflow_core::plan::ContextField;

    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let field = |name: &str, required| ContextField {
            name: name.into(),
            kind: ContextType::String,
            required,
            default: None,
        };
        let context =
            vec![field("original_chat_id", true), field("depth", false), field("topic", true)];
        let pairs = arguments(&Flow { context, ..Flow::default() }, text)?;
        Ok(pairs.iter().map(|(key, value)| format!("{key}<{value}>")).collect())
    }

    #[test]
    fn free_text_goes_to_the_first_required_string() {
        assert_eq!(
            read(" why is x=1\nso  rare Depth=quick").unwrap(),
            "depth<quick>topic<why is x=1\nso  rare>"
        );
        assert_eq!(read(" topic=“two words” depth=").unwrap(), "topic<two words>depth<>");
        assert!(read(" topic=a stray").unwrap_err().contains("`stray`"));
        assert!(read(" rust dept=quick").unwrap_err().contains("did you mean `depth`"));
    }

    #[test]
    fn a_command_may_name_its_bot() {
        assert_eq!(
            command("/Weekly-Scan@Our_Bot x", "our_bot"),
            Some(("/weekly-scan".into(), " x"))
        );
        assert_eq!(command("/scan@other_bot x", "our_bot"), None);
        assert_eq!(command("scan", "our_bot"), None);
    }
}
