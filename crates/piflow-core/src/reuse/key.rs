//! The parts of a reuse key, and their names in the journal.

use crate::digest::Digest;
use crate::record::{Key, WORKSPACE_KEY};
use crate::scope;

pub(super) const GATES: &str = "gates";
pub(super) const COMMIT: &str = "commit";

/// One thing that a result depends on.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Definition,
    /// What judges the work without shaping it. A change here does not call for new work.
    Gates,
    Prompt,
    Model,
    Skill,
    Scripts,
    /// What a later round is told about the one before.
    Evidence,
    Arg(&'a str),
    State(&'a str),
    Env(&'a str),
    /// What earlier nodes wrote within the path with this key.
    Outputs(&'a str),
    /// What no node wrote there.
    Sources(&'a str),
    /// The workspace's commit and tags.
    Commit,
}

impl Part<'_> {
    /// Adds the part to a key. Having no digest is the same as not being there.
    pub fn add_to(self, key: &mut Key, digest: impl Into<Option<Digest>>) {
        let Some(digest) = digest.into() else { return };
        let name = match self {
            Self::Definition => "definition".into(),
            Self::Gates => GATES.into(),
            Self::Commit => COMMIT.into(),
            Self::Prompt => "prompt".into(),
            Self::Model => "model".into(),
            Self::Skill => "skill".into(),
            Self::Scripts => "scripts".into(),
            Self::Evidence => "evidence".into(),
            Self::Arg(name) => format!("arg:{name}"),
            Self::State(name) => format!("state:{name}"),
            Self::Env(name) => format!("env:{name}"),
            Self::Outputs(root) => format!("outputs:{root}"),
            Self::Sources(root) => format!("sources:{root}"),
        };
        key.insert(name, digest);
    }
}

/// The root of a part that [`Part::Sources`] added, if it lies in the workspace.
pub fn workspace_root(part: &str) -> Option<&str> {
    source_root(part).filter(|root| scope::contains(WORKSPACE_KEY, root))
}

pub(super) fn source_root(part: &str) -> Option<&str> {
    part.strip_prefix("sources:")
}

/// The key of `earlier` work that has been put through the gates which `now` names.
pub fn with_gates_of(earlier: &Key, now: &Key) -> Key {
    let work = earlier.iter().filter(|(name, _)| *name != GATES);
    work.chain(now.get_key_value(GATES)).map(|(name, it)| (name.clone(), *it)).collect()
}

pub(super) fn agree(a: &Key, b: &Key, counts: impl Fn(&str) -> bool) -> bool {
    let counts = |(name, _): &(&String, &Digest)| counts(name);
    a.iter().filter(counts).eq(b.iter().filter(counts))
}

/// The parts of a key that a command of the node can see, whatever else the node is told to do.
pub fn surroundings(key: &Key) -> Key {
    let seen = |name: &str| {
        ["scripts", COMMIT, "env:", "outputs:", "sources:"].iter().any(|it| name.starts_with(it))
    };
    key.iter().filter(|(name, _)| seen(name)).map(|(name, it)| (name.clone(), *it)).collect()
}
