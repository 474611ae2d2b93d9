//! Text as editors really save it, and as people type it.

use std::borrow::Cow;

/// The bytes after a UTF-8 byte order mark. UTF-16 is refused: read as UTF-8, it would contain
/// none of the words that a check forbids.
pub fn without_mark(bytes: &[u8]) -> Result<&[u8], &'static str> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("the file is UTF-16; save it as UTF-8"),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Ok(rest),
    }
}

pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, &'static str> {
    without_mark(bytes).map(String::from_utf8_lossy)
}

pub fn unix_lines(text: &str) -> Cow<'_, str> {
    if text.contains("\r\n") { text.replace("\r\n", "\n").into() } else { text.into() }
}

/// What lies between the `---` lines that open a Markdown file, and the text after them, which is
/// absent if the second line never comes.
pub fn front_matter(text: &str) -> Option<(&str, Option<&str>)> {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = text.trim_start().split_inclusive(['\r', '\n']);
    let rest = &text.trim_start()[lines.next().filter(is_fence)?.len()..];
    let mut end = 0;
    for line in lines {
        if is_fence(&line) {
            return Some((&rest[..end], Some(&rest[end + line.len()..])));
        }
        end += line.len();
    }
    Some((rest, None))
}

/// At most `limit` characters, and `…` in place of the rest.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Whether `text` is one of the words, whatever its letter case and the space around it.
pub(crate) fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()))
}

#[cfg(test)]
mod tests {
    use super::front_matter;

    #[test]
    fn front_matter_is_found_whatever_ends_its_lines() {
        for end in ["\n", "\r\n", "\r", " \n"] {
            let text = ["", "---", "a: b", "---", "Text", "---"].join(end);
            let (front, body) = front_matter(&text).unwrap();
            assert_eq!((front.trim(), body.unwrap().trim()), ("a: b", &*format!("Text{end}---")));
        }
        assert_eq!(front_matter("---\na"), Some(("a", None)));
        assert_eq!(front_matter("Text\n---\n"), None);
    }
}
