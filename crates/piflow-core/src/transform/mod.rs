//! Deriving files from other files.
//!
//! An input that is missing or of the wrong shape is no failure: the transform leaves its target
//! alone and says why.

mod drill;
mod merge;
mod project;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::drill::drill;
pub use self::merge::fold_into;
use crate::json;
use crate::plan::Transform;

/// The files that a transform may touch. Paths are as authored, with their tokens resolved.
pub trait Files {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, String>;
    /// The names of the files in a folder, in any order.
    fn list(&mut self, folder: &str) -> Result<Vec<String>, String>;
    /// Makes the file's folder if need be.
    fn write(&mut self, path: &str, content: Vec<u8>) -> Result<(), String>;
    fn make_parent(&mut self, path: &str) -> Result<(), String>;
    /// Applies [`fold_into`] to the file `to`, under a lock: other nodes may be folding into it.
    fn fold(&mut self, to: &str, into: &str, value: Value) -> Result<(), String>;
}

/// Returns what was skipped and why. An error means that a write failed.
pub fn apply(transform: &Transform, files: &mut dyn Files) -> Result<Vec<String>, String> {
    let mut job = Job { files, notes: Vec::new() };
    let (what, outcome) = match transform {
        Transform::Copy { from, to } => (format!("project to {to}"), job.copy(from, to)),
        Transform::Project { source, projection } => {
            let outcome = job.read_json(source).and_then(|it| job.project(&it, projection));
            (format!("project to {}", projection.to), outcome)
        }
        Transform::Registry(it) => (format!("projectRegistry of {}", it.source), job.registry(it)),
        Transform::Fold(it) => (format!("fold into {}", it.to), job.fold(it)),
        Transform::Concat(it) => (format!("concat to {}", it.to), job.concat(it)),
        Transform::Reconcile(it) => (format!("reconcile of {}", it.to), job.reconcile(it)),
    };
    job.settle(&what, outcome)?;
    Ok(job.notes)
}

impl Transform {
    /// The files that it reads besides its targets; for `concat`, the folder that it lists.
    pub fn sources(&self) -> Vec<&str> {
        match self {
            Self::Copy { from, .. } => from.iter().map(String::as_str).collect(),
            Self::Project { source, .. } => vec![source],
            Self::Registry(registry) => vec![&registry.source, &registry.map_ref],
            Self::Fold(fold) => vec![&fold.from],
            Self::Concat(concat) => vec![merge::Glob::new(&concat.glob).folder()],
            Self::Reconcile(reconcile) => vec![&reconcile.from],
        }
    }

    /// The files that it writes. Those of a registry are known only once it has been read.
    pub fn targets(&self) -> Vec<&str> {
        match self {
            Self::Copy { to, .. } => vec![to],
            Self::Project { projection, .. } => vec![&projection.to],
            Self::Registry(_) => vec![],
            Self::Fold(fold) => vec![&fold.to],
            Self::Concat(concat) => vec![&concat.to],
            Self::Reconcile(reconcile) => vec![&reconcile.to],
        }
    }

    /// Checks what the types leave open.
    pub fn validate(&self) -> Result<(), String> {
        match self {
            Self::Project { projection, .. } => project::validate(projection),
            Self::Concat(concat) => merge::Glob::new(&concat.glob).validate(),
            Self::Reconcile(reconcile) => merge::copied_fields(reconcile).map(drop),
            Self::Copy { .. } | Self::Registry(_) | Self::Fold(_) => Ok(()),
        }
    }
}

struct Job<'a> {
    files: &'a mut dyn Files,
    notes: Vec<String>,
}

/// Why a transform did not write its target.
enum Halt {
    Skipped(String),
    WriteFailed(String),
}

impl From<String> for Halt {
    fn from(reason: String) -> Self {
        Self::Skipped(reason)
    }
}

impl Job<'_> {
    fn settle(&mut self, what: &str, outcome: Result<(), Halt>) -> Result<(), String> {
        match outcome {
            Ok(()) => {}
            Err(Halt::Skipped(reason)) => self.notes.push(format!("{what} was skipped: {reason}")),
            Err(Halt::WriteFailed(cause)) => return Err(format!("{what} failed: {cause}")),
        }
        Ok(())
    }

    fn copy(&mut self, from: &[String], to: &str) -> Result<(), Halt> {
        if let [source] = from {
            let content = self.read(source)?;
            return self.write(to, content);
        }
        self.files.make_parent(to).map_err(Halt::WriteFailed)?;
        Err(format!("without a verb it copies one source, and it has {}", from.len()).into())
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, Halt> {
        Ok(self.files.read(path).map_err(|cause| format!("cannot read {path}: {cause}"))?)
    }

    fn read_json(&mut self, path: &str) -> Result<Value, Halt> {
        let content = self.read(path)?;
        Ok(json::parse(&content).map_err(|error| format!("{path} is not valid JSON: {error}"))?)
    }

    fn write(&mut self, path: &str, content: impl Into<Vec<u8>>) -> Result<(), Halt> {
        self.files.write(path, content.into()).map_err(Halt::WriteFailed)
    }
}
