//! Fenced blocks in Markdown, as models write them.

pub struct Block<'a> {
    pub content: &'a str,
    pub closed: bool,
    /// The text that follows the block.
    pub after: &'a str,
}

struct Opening<'a> {
    fence: &'a str,
    tag: &'a str,
    content_start: usize,
}

/// The last block tagged `lang`, in any letter case, whether or not it is closed.
pub fn last<'a>(text: &'a str, lang: &str) -> Option<Block<'a>> {
    let mut found = None;
    let mut open: Option<Opening<'_>> = None;
    let mut finish = |opening: &Opening<'_>, end: usize, after: usize, closed: bool| {
        if opening.tag.eq_ignore_ascii_case(lang) {
            let content = &text[opening.content_start..end];
            found = Some(Block { content, closed, after: &text[after..] });
        }
    };
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        let start = end;
        end += line.len();
        match (&open, opening(line, end)) {
            (Some(block), _) if let Some(before) = before_closing(line, block.fence) => {
                finish(block, start + before.len(), end, true);
                open = None;
            }
            // Models nest blocks without lengthening the outer fence. Starting afresh at each tag
            // keeps one such slip from hiding every later block.
            (Some(block), Some(next)) if next.fence.starts_with(block.fence) => {
                finish(block, start, start, false);
                open = Some(next);
            }
            (Some(_), _) => {}
            (None, next) => open = next,
        }
    }
    if let Some(block) = &open {
        finish(block, text.len(), text.len(), false);
    }
    found
}

/// A fence at the start of a line, or a fence and a one-word tag at the end of one.
fn opening(line: &str, content_start: usize) -> Option<Opening<'_>> {
    let start = line.find("```").or_else(|| line.find("~~~"))?;
    let (before, rest) = line.split_at(start);
    let mark = rest.chars().next()?;
    let info = rest.trim_start_matches(mark);
    let fence = &rest[..rest.len() - info.len()];
    let info = info.trim();
    let one_word = !info.is_empty() && info.chars().all(char::is_alphanumeric);
    let opens = one_word || (before.trim().is_empty() && !info.contains(mark));
    let tag = info.split_whitespace().next().unwrap_or_default();
    opens.then_some(Opening { fence, tag, content_start })
}

/// What stands before the closing fence on its line, if the line has one.
fn before_closing<'a>(line: &'a str, fence: &str) -> Option<&'a str> {
    let line = line.trim_end().strip_suffix(fence)?;
    Some(line.trim_end_matches(fence.chars().next()?))
}
