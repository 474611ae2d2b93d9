//! Paths as strings, without loss: the journal is JSON, and a file name need not be UTF-8.
//!
//! A stray byte becomes a character at the end of the last private use plane.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const STRAY_BYTES: u32 = 0x10_FF00;

pub fn to_text(path: &Path) -> String {
    let escape = |byte: &u8| char::from_u32(STRAY_BYTES + u32::from(*byte));
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

pub fn to_path(text: &str) -> Cow<'_, Path> {
    if text.is_ascii() {
        return Path::new(text).into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character).checked_sub(STRAY_BYTES).filter(|byte| *byte >= 0x80) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    PathBuf::from(OsString::from_vec(bytes)).into()
}

/// The folder of a normalized absolute path.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| if parent.is_empty() { "/" } else { parent })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_the_round_trip() {
        let path = PathBuf::from(OsString::from_vec(b"/caf\xc3\xa9/caf\xe9\xff".to_vec()));
        assert_eq!(to_path(&to_text(&path)), path);
        assert!(to_text(&path).starts_with("/café/"));
    }
}
