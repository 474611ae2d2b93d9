//! What leaves for the page is masked first and cut second: a cut could leave half of a secret.

use piflow_core::json;
use piflow_core::text::shorten;
use piflow_engine::secrets::Secrets;
use serde_json::Value;

/// In characters.
const LONGEST_STRING: usize = 64 << 10;
const LONGEST_LINE: usize = 300;
/// Of a file's text, in bytes.
pub const LONGEST_TEXT: usize = 512 << 10;
/// Read past a cut, so that a secret which lies across it is still found.
pub const MARGIN: usize = 16 << 10;
pub const LONGEST_LIST: usize = 200;

/// Any depth of strings and lists. A list that is cut loses its end silently, so callers give the
/// count wherever it matters.
pub fn value(mut value: Value, secrets: &Secrets) -> Value {
    secrets.mask_value(&mut value);
    cut(&mut value);
    value
}

/// A value of somebody else's making, as text: no shape of it can then be too large.
pub fn pretty(value: &Value, secrets: &Secrets) -> String {
    let mut value = value.clone();
    secrets.mask_value(&mut value);
    shorten(json::pretty(&value).trim_end(), LONGEST_STRING).into()
}

pub fn line(text: &str, secrets: &Secrets) -> String {
    shorten(&secrets.mask(text), LONGEST_LINE).into()
}

/// The text at the start of a file of `total` bytes, and whether more follows.
pub fn head(text: &str, total: u64, secrets: &Secrets) -> (String, bool) {
    let text = secrets.mask(text);
    let is_cut = total > (LONGEST_TEXT + MARGIN) as u64;
    let end = if is_cut { text.len().saturating_sub(MARGIN) } else { text.len() };
    (text[..text.floor_char_boundary(end)].into(), is_cut)
}

fn cut(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > LONGEST_STRING => {
            *text = shorten(text, LONGEST_STRING).into();
        }
        Value::Array(items) => {
            items.truncate(LONGEST_LIST);
            items.iter_mut().for_each(cut);
        }
        Value::Object(fields) => fields.values_mut().for_each(cut),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_secret_survives_a_cut() {
        let (secrets, secret) = (Secrets::default(), "SECRET-SECRET");
        secrets.add(secret);
        for cut in [LONGEST_TEXT, LONGEST_TEXT + MARGIN] {
            let file = [".".repeat(cut - 6), secret.into(), ".".repeat(2 * MARGIN)].concat();
            let (text, is_cut) = head(&file[..LONGEST_TEXT + MARGIN], file.len() as u64, &secrets);
            assert!(is_cut && text.len() <= LONGEST_TEXT && !text.contains('S'));
        }
    }
}
