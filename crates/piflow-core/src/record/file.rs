//! Files as the journal names them.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::digest::{Digest, Hasher};
use crate::scope;

/// The key of the workspace. A file's key is its path in the run folder, else its path below this,
/// else its absolute path, so both roots can move.
pub const WORKSPACE_KEY: &str = "{{WORKSPACE}}";

/// What a path held at some moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Version {
    File {
        digest: Digest,
        bytes: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        executable: bool,
        /// Only its owner may read it.
        #[serde(default, skip_serializing_if = "is_default")]
        private: bool,
    },
    Link(String),
    Folder,
}

/// What some paths hold, by key; `None` where there is nothing.
pub type Files = BTreeMap<String, Option<Version>>;

/// The two absolute folders that keys are relative to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roots {
    pub run: String,
    pub workspace: String,
}

impl Roots {
    /// The key of a normalized absolute path.
    pub fn key(&self, path: &str) -> String {
        match (scope::below(&self.run, path), scope::below(&self.workspace, path)) {
            (Some(rest), _) if !rest.starts_with(WORKSPACE_KEY) => rest.into(),
            (None, Some("")) => WORKSPACE_KEY.into(),
            (None, Some(rest)) => format!("{WORKSPACE_KEY}/{rest}"),
            _ => path.into(),
        }
    }

    pub fn path(&self, key: &str) -> String {
        match scope::below(WORKSPACE_KEY, key) {
            Some(rest) => scope::absolute(&self.workspace, rest),
            None => scope::absolute(&self.run, key),
        }
    }
}

/// Whether a key names something in the run folder, the only place that the engine rolls back.
pub fn in_run(key: &str) -> bool {
    scope::contains("", key)
}

/// The entries of a map by key that are `folder` or lie below it.
pub fn entries_within<'m, V>(
    map: &'m BTreeMap<String, V>,
    folder: &'m str,
) -> impl Iterator<Item = (&'m String, &'m V)> {
    // Keys such as `a-b` sort between `a` and `a/b`, so the two are looked up apart.
    let prefix = if folder.is_empty() {
        String::new()
    } else {
        format!("{}/", folder.trim_end_matches('/'))
    };
    let below = map
        .range::<str, _>((Bound::Excluded(prefix.as_str()), Bound::Unbounded))
        .take_while(move |(key, _)| key.starts_with(&prefix))
        .filter(move |(key, _)| !folder.is_empty() || in_run(key));
    map.get_key_value(folder).into_iter().chain(below)
}

impl Hasher {
    pub fn add_file(&mut self, key: &str, version: Option<&Version>) -> &mut Self {
        self.add(key);
        match version {
            None => self.add("none"),
            Some(Version::Folder) => self.add("folder"),
            Some(Version::Link(target)) => self.add("link").add(target),
            Some(Version::File { digest, executable: false, .. }) => self.add("file").add(digest.0),
            Some(Version::File { digest, executable: true, .. }) => self.add("exec").add(digest.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_survive_a_move_of_both_roots() {
        let here = Roots { run: "/w/out/a".into(), workspace: "/w".into() };
        let there = Roots { run: "/runs/a".into(), workspace: "/code".into() };
        let moved = |path| there.path(&here.key(path));
        assert_eq!(moved("/w/out/a/x/y"), "/runs/a/x/y");
        assert_eq!(moved("/w/out/ab"), "/code/out/ab");
        assert_eq!(moved("/w"), "/code");
        assert_eq!(moved("/data/x"), "/data/x");
    }

    #[test]
    fn a_folder_holds_only_its_own_entries() {
        let keys = ["/abs", "a", "a-b", "a/b", "a/c/d", "ab", "{{WORKSPACE}}/a"];
        let map: BTreeMap<String, ()> = keys.map(|key| (key.into(), ())).into();
        let within =
            |folder| entries_within(&map, folder).map(|it| it.0.clone()).collect::<Vec<_>>();
        assert_eq!(within("a"), ["a", "a/b", "a/c/d"]);
        assert_eq!(within(""), ["a", "a-b", "a/b", "a/c/d", "ab"]);
    }
}
