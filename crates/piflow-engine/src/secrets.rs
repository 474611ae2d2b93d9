//! Keeps known secret values out of logs and views.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
pub(crate) use piflow_core::secret::is_secret_name;
use serde_json::Value;

use crate::sync::lock;

pub(crate) const MASK: &str = "***";
/// Masking a shorter value would garble ordinary text.
const SHORTEST: usize = 6;

/// Clones share their values.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Arc<Known>>>);

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    matcher: OnceLock<AhoCorasick>,
}

/// Masks also a secret that arrives in pieces. What may be the start of one is held back until
/// more follows, or the writer is dropped.
pub struct MaskingWriter<W: Write> {
    secrets: Secrets,
    inner: W,
    held: Vec<u8>,
}

impl Secrets {
    /// The values of variables whose names suggest a secret, and the passwords in URLs.
    pub fn from_environment() -> Self {
        let secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    /// The values of these variables, whatever their names.
    pub fn add_values_of<'n>(&self, names: impl IntoIterator<Item = &'n String>) {
        names.into_iter().filter_map(|name| std::env::var(name).ok()).for_each(|it| self.add(&it));
    }

    /// A copy that leaves the values of these variables alone.
    pub fn without_values_of<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Self {
        let spared = Self::default();
        spared.add_values_of(names);
        let values = &self.known().values - &spared.known().values;
        Self(Arc::new(Mutex::new(Arc::new(Known { values, matcher: OnceLock::new() }))))
    }

    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let mut known = lock(&self.0);
        if secret.len() < SHORTEST || known.values.contains(secret) {
            return;
        }
        // Event streams hold it as JSON.
        let quoted = Value::from(secret).to_string();
        let mut values = known.values.clone();
        values.extend([secret, &quoted[1..quoted.len() - 1]].map(str::to_owned));
        *known = Arc::new(Known { values, matcher: OnceLock::new() });
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.known();
        if known.values.is_empty() || text.len() < SHORTEST {
            return Cow::Borrowed(text);
        }
        let masked = match known.matcher().is_match(text) {
            true => known.matcher().replace_all(text, &vec![MASK; known.values.len()]).into(),
            false => Cow::Borrowed(text),
        };
        known.mask_cut_ones(&masked).map_or(masked, Cow::Owned)
    }

    /// Masks every string, keys included.
    pub fn mask_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(masked) = self.mask(text) {
                    *text = masked;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => {
                if fields.keys().any(|key| self.mask(key) != *key) {
                    let old = std::mem::take(fields).into_iter();
                    fields.extend(old.map(|(key, field)| (self.mask(&key).into_owned(), field)));
                }
                fields.values_mut().for_each(|field| self.mask_value(field));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// The names of the engine's own variables that hold one of these secrets.
    pub fn variables(&self) -> Vec<OsString> {
        let holds_one = |(_, value): &(OsString, OsString)| {
            let value = value.to_string_lossy();
            self.mask(&value) != value
        };
        std::env::vars_os().filter(holds_one).map(|(name, _)| name).collect()
    }

    pub fn writer<W: Write>(&self, inner: W) -> MaskingWriter<W> {
        MaskingWriter { secrets: self.clone(), inner, held: Vec::new() }
    }

    /// Servers also repeat a token without the scheme before it, such as `Bearer`.
    pub(crate) fn add_header(&self, name: &str, value: &str) {
        if is_secret_name(name) {
            self.add(value.rsplit(' ').find(|word| !word.is_empty()).unwrap_or(value));
        }
    }

    pub(crate) fn add_variable(&self, name: &str, value: &str) {
        let is_for_collector = name.starts_with("OTEL_") && name.ends_with("_HEADERS");
        if is_for_collector || (is_secret_name(name) && !names_a_file(value)) {
            self.add(value);
        }
        if name.ends_with("_HEADERS") {
            let headers =
                value.split(['\n', ',']).filter_map(|header| header.split_once([':', '=']));
            headers.for_each(|(name, value)| self.add_header(name.trim(), value));
        }
        url_passwords(value).for_each(|password| self.add(password));
    }

    fn known(&self) -> Arc<Known> {
        Arc::clone(&lock(&self.0))
    }
}

impl Known {
    fn matcher(&self) -> &AhoCorasick {
        self.matcher.get_or_init(|| {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostLongest);
            builder.build(&self.values).expect("secrets are far smaller than the matcher's limit")
        })
    }

    /// A message may quote only the start of a text, and the `…` may fall inside a secret.
    fn mask_cut_ones(&self, text: &str) -> Option<String> {
        let (mut masked, mut copied, mut previous) = (String::new(), 0, 0);
        for (cut, _) in text.match_indices('…') {
            let start = self.unfinished_from(&text.as_bytes()[..cut], previous);
            previous = cut;
            if cut - start >= SHORTEST {
                masked.extend([&text[copied..start], MASK]);
                copied = cut;
            }
        }
        (copied > 0).then(|| masked + &text[copied..])
    }

    /// Where the end of `bytes` starts to look like a secret that is not complete yet.
    fn unfinished_from(&self, bytes: &[u8], from: usize) -> usize {
        let longest = self.values.iter().map(String::len).max().unwrap_or(0);
        let begins_one = |start: &usize| {
            let tail = &bytes[*start..];
            self.values.iter().any(|it| it.len() > tail.len() && it.as_bytes().starts_with(tail))
        };
        let earliest = bytes.len().saturating_sub(longest).max(from);
        (earliest..bytes.len()).find(begins_one).unwrap_or(bytes.len())
    }
}

impl<W: Write> MaskingWriter<W> {
    fn release(&mut self, more_may_follow: bool) -> io::Result<()> {
        let known = self.secrets.known();
        let bytes = &self.held;
        let undecided =
            |from| if more_may_follow { known.unfinished_from(bytes, from) } else { bytes.len() };
        let (mut done, mut end) = (0, undecided(0));
        let mut masked = Vec::with_capacity(bytes.len());
        for found in known.matcher().find_iter(bytes) {
            if found.start() >= end {
                break;
            }
            masked.extend_from_slice(&bytes[done..found.start()]);
            masked.extend_from_slice(MASK.as_bytes());
            done = found.end();
            if done > end {
                end = undecided(done);
            }
        }
        masked.extend_from_slice(&bytes[done..end]);
        self.held.drain(..end);
        self.inner.write_all(&masked)
    }
}

impl<W: Write> Write for MaskingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.secrets.known().values.is_empty() {
            return self.inner.write(bytes);
        }
        self.held.extend_from_slice(bytes);
        self.release(true).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<W: Write> Drop for MaskingWriter<W> {
    fn drop(&mut self) {
        if !self.held.is_empty() {
            // As with `BufWriter`, there is nobody left to tell of a failure.
            let _ = self.release(false);
        }
    }
}

pub(crate) fn names_a_file(value: &str) -> bool {
    value.starts_with('/') && Path::new(value).exists()
}

pub(crate) fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(['/', ' ']).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        let secrets = Secrets::default();
        for (name, value, shown) in [
            ("OPENAI_API_KEY", "sk-invented", "***"),
            ("PGPASSWORD", "hunter22", "***"),
            ("npm_config__authToken", "npm-invented", "***"),
            ("DATABASE_URL", "postgres://app:p@ssw0rd@db/app", "postgres://app:***@db/app"),
            ("MAX_TOKENS", "100000", "100000"),
            ("GIT_AUTHOR_NAME", "Somebody", "Somebody"),
            ("USE_AUTH", "true", "true"),
            ("KEY_FILE", "/dev/null", "/dev/null"),
        ] {
            secrets.add_variable(name, value);
            assert_eq!(secrets.mask(value), shown);
        }
    }

    #[test]
    fn a_secret_is_masked_in_json_as_value_and_as_text() {
        let secrets = Secrets::default();
        secrets.clone().add("two\n\"lines\"");
        let mut value = json!({"two\n\"lines\"": ["a two\n\"lines\" b", 1]});
        let expected = json!({"***": ["a *** b", 1]});
        assert_eq!(secrets.mask(&value.to_string()), expected.to_string());
        secrets.mask_value(&mut value);
        assert_eq!(value, expected);
    }

    #[test]
    fn the_writer_agrees_with_mask_however_the_text_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut letters =
            |length| (0..length).map(|_| if random.bool() { 'a' } else { 'b' }).collect::<String>();
        for round in 0..500 {
            let secrets = Secrets::default();
            [6, 6, 7, 9].into_iter().for_each(|length| secrets.add(&letters(length)));
            let text = letters(200);
            let mut written = Vec::new();
            let mut writer = secrets.writer(&mut written);
            text.as_bytes().chunks(1 + round % 13).for_each(|it| writer.write_all(it).unwrap());
            drop(writer);
            assert_eq!(String::from_utf8(written).unwrap(), secrets.mask(&text));
        }
    }
}
