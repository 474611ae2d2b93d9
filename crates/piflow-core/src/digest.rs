//! Content hashes that mean the same in every release.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub [u8; 32]);

/// Hashes a sequence of fields. Each carries its length, so no two sequences collide.
#[derive(Default)]
pub struct Hasher {
    inner: blake3::Hasher,
    used: bool,
}

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        blake3::hash(bytes.as_ref()).into()
    }

    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("bug: a value does not serialize as JSON"))
    }

    /// One digest for a set, whatever its order. A set of one is that one, so a node that adds
    /// nothing to what flows through it does not change it.
    pub fn of_set(members: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_unstable();
        members.dedup();
        match members[..] {
            [only] => Some(only),
            _ => members.iter().fold(&mut Hasher::default(), |all, it| all.add(it.0)).finish(),
        }
    }
}

impl Hasher {
    pub fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.inner.update(&(field.len() as u64).to_le_bytes()).update(field);
        self.used = true;
        self
    }

    /// Absent when nothing was added.
    pub fn finish(&self) -> Option<Digest> {
        self.used.then(|| self.inner.finalize().into())
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl std::fmt::Debug for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.to_string()[..8])
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let hex = String::deserialize(deserializer)?;
        blake3::Hash::from_hex(hex).map(Self::from).map_err(serde::de::Error::custom)
    }
}
