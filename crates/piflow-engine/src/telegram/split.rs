//! Cutting text into messages.

/// Telegram allows 4,096 characters. They are counted here in UTF-16 units, as its entities are,
/// which is never fewer.
const LONGEST: usize = 4096;

/// The parts of `text` in order. A part ends after a line or a word where that wastes less than
/// half of it. A part of only white space is left out, because Telegram refuses one.
pub fn split(text: &str) -> Vec<&str> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (part, later) = rest.split_at(end_of_part(rest));
        parts.extend(Some(part).filter(|part| !part.trim().is_empty()));
        rest = later;
    }
    parts
}

fn end_of_part(text: &str) -> usize {
    let mut units = 0;
    let overflow = text.char_indices().find(|(_, c)| {
        units += c.len_utf16();
        units > LONGEST
    });
    let Some((limit, _)) = overflow else { return text.len() };
    let after = |gap| text[..limit].rfind(gap).map(|at| at + 1).filter(|end| *end > limit / 2);
    after('\n').or_else(|| after(' ')).unwrap_or(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_fit_and_add_up_to_the_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for pieces in [&["a", "é", "😀", "_"][..], &["word", " ", "\n", "😀"]] {
            for length in [1, 2_048, 4_096, 9_000] {
                let text: String = (0..length).map(|_| pieces[random.usize(..4)]).collect();
                let text = format!("<{text}>");
                let parts = split(&text);
                assert_eq!(parts.concat(), text);
                assert!(parts.iter().all(|part| part.encode_utf16().count() <= LONGEST));
            }
        }
        assert_eq!(split(&"a".repeat(LONGEST)).len(), 1);
        assert_eq!(split(&format!("{}\n \n", "a".repeat(LONGEST))).len(), 1);
    }
}
