//! Files about to be written into a template, without losing what somebody wrote there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use piflow_core::{json, text};
use serde_json::Value;

/// Paths are relative to the template.
#[derive(Debug, Default)]
pub struct Draft {
    files: Vec<(PathBuf, String)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Saved {
    Written(PathBuf),
    Unchanged(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum DraftError {
    #[error("nothing was written, as that would overwrite {}", .0.join(", "))]
    WouldOverwrite(Vec<String>),
    #[error("cannot write {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
}

impl Draft {
    pub fn add(&mut self, path: impl Into<PathBuf>, content: String) {
        self.files.push((path.into(), content));
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.files.iter().map(|(path, content)| (path.as_path(), content.as_str()))
    }

    /// Unless `overwrite` is set, writes nothing at all if any file exists and says something else.
    /// A file that differs only in its layout is left as it is.
    pub fn save(&self, template: &Path, overwrite: bool) -> Result<Vec<Saved>, DraftError> {
        let mut outcomes = Vec::new();
        let mut conflicts = Vec::new();
        for (path, content) in self.files() {
            let path = template.join(path);
            match fs::read(&path).map(|existing| difference(&existing, content)) {
                Ok(None) => {
                    outcomes.push(Saved::Unchanged(path));
                    continue;
                }
                Ok(Some(detail)) => conflicts.push(format!("{}{detail}", path.display())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(source) => return Err(DraftError::Io { path, source }),
            }
            outcomes.push(Saved::Written(path));
        }
        if !overwrite && !conflicts.is_empty() {
            return Err(DraftError::WouldOverwrite(conflicts));
        }
        for (outcome, (_, content)) in outcomes.iter().zip(self.files()) {
            if let Saved::Written(path) = outcome {
                let made = fs::create_dir_all(path.parent().unwrap_or(template));
                made.and_then(|()| fs::write(path, content))
                    .map_err(|source| DraftError::Io { path: path.clone(), source })?;
            }
        }
        Ok(outcomes)
    }
}

/// `None` if the two say the same. Otherwise the keys that differ, where there are any to name.
fn difference(existing: &[u8], drafted: &str) -> Option<String> {
    let (Ok(Value::Object(old)), Ok(Value::Object(new))) =
        (json::parse(existing), json::parse(drafted.as_bytes()))
    else {
        let same = text::decode(existing).is_ok_and(|it| text::unix_lines(&it) == drafted);
        return (!same).then(String::new);
    };
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
    let changed = keys.filter(|key| old.get(*key) != new.get(*key));
    let names: Vec<_> = changed.map(|key| format!("`{key}`")).collect();
    (!names.is_empty()).then(|| format!(" (it differs in {})", names.join(", ")))
}
