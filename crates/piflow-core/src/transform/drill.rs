//! `{file:dotted.path}` look-ups in the source of a seed.

use serde_json::Value;

use crate::json;
use crate::token::render;

/// A looked-up value may hold look-ups of its own, even itself.
const MOST_ROUNDS: usize = 8;
/// No path is longer, and it bounds what a value that holds itself many times over can grow to.
const LONGEST_PATH: usize = 4096;

/// Replaces look-ups, innermost first. One that fails or gives null stays as written.
pub fn drill(from: &str, read_json: &mut dyn FnMut(&str) -> Option<Value>) -> String {
    let mut text = from.to_owned();
    for _ in 0..MOST_ROUNDS {
        let next = drill_innermost(&text, read_json);
        if next == text || next.len() > LONGEST_PATH {
            break;
        }
        text = next;
    }
    text
}

fn drill_innermost(text: &str, read_json: &mut dyn FnMut(&str) -> Option<Value>) -> String {
    let mut replace = |piece: &str| {
        let (before, inside) = piece.strip_suffix('}')?.rsplit_once('{')?;
        let (file, path) = inside.split_once(':')?;
        let content = read_json(file)?;
        let value = json::dotted(&content, path).filter(|value| !value.is_null())?;
        Some(format!("{before}{}", render(value)))
    };
    text.split_inclusive('}').map(|piece| replace(piece).unwrap_or_else(|| piece.into())).collect()
}
