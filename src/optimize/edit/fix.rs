//! The record of one proposed edit, under the template's `.pi/optimize/`, and its adoption.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use piflow_core::json;
use piflow_engine::folder::{self, Flush, places};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::guard::{Edit, Target};
use super::lessons;
use crate::error::{CommandError, CommandResult};
use crate::optimize::Subject;

const RECORD_FILE: &str = "fix.json";

#[derive(Serialize, Deserialize)]
pub struct Fix {
    pub node: String,
    pub status: Status,
    /// In the agent's words.
    pub summary: String,
    /// What the trials, or the checks before them, showed.
    pub finding: String,
    pub edit: Edit,
    #[serde(skip)]
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Staged,
    Rejected,
    Adopted,
}

/// The folder of a fix, which also holds the runs that led to it.
#[derive(Clone, Default)]
pub struct Place {
    pub number: u32,
    pub folder: PathBuf,
}

impl Place {
    /// Claims the next number by making its folder.
    pub fn reserve(template: &Path) -> CommandResult<Self> {
        let all = all_fixes(template);
        // Trials hold all that the user's runs did, and a template is usually under version control.
        folder::replace(&all.join(".gitignore"), b"*\n", Flush::Later)?;
        let mut number = numbers(template).last().copied().unwrap_or(0);
        loop {
            number += 1;
            let place = Self::at(template, number);
            match fs::create_dir(&place.folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return Ok(made.map(|()| place)?),
            }
        }
    }

    fn at(template: &Path, number: u32) -> Self {
        Self { number, folder: all_fixes(template).join(number.to_string()) }
    }
}

impl Fix {
    pub fn read(template: &Path, number: u32) -> CommandResult<Self> {
        let place = Place::at(template, number);
        let path = place.folder.join(RECORD_FILE);
        let read =
            fs::read(&path).and_then(|bytes| Ok(serde_json::from_value(json::parse(&bytes)?)?));
        let fix = read.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => CommandError::failed(format!("there is no fix {number}")),
            _ => CommandError::failed(format!("cannot read {}: {error}", path.display())),
        })?;
        Ok(Self { place, ..fix })
    }

    pub fn staged(template: &Path) -> Vec<Self> {
        let all = numbers(template).into_iter().filter_map(|it| Self::read(template, it).ok());
        all.filter(|fix| fix.status == Status::Staged).collect()
    }

    pub fn diff(&self) -> String {
        let diffs = self.edit.iter().map(|(name, change)| {
            let diff = TextDiff::from_lines(&change.before, &change.after);
            diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string()
        });
        diffs.collect()
    }

    /// Also adds its lesson to the node's notes.
    pub fn save(&self, template: &Path, target: &Target) -> CommandResult<()> {
        let write = |name, text: String| {
            folder::replace(&self.place.folder.join(name), text.as_bytes(), Flush::Now)
        };
        write("fix.diff", self.diff())?;
        write(RECORD_FILE, json::pretty(self))?;
        let (number, status) = (self.place.number, crate::render::format::word(&self.status));
        let lesson = match self.status {
            Status::Adopted => format!("fix {number} {status}."),
            Status::Staged | Status::Rejected => {
                format!("fix {number} {status} ({}): {}", self.finding, self.summary)
            }
        };
        lessons::add(template, target, &lesson)
    }

    /// Applies the edit, and returns the folder with the files as they were.
    pub fn adopt(&mut self, subject: &Subject) -> CommandResult<PathBuf> {
        let (template, number) = (&subject.plan.folder, self.place.number);
        let refuse =
            |why: String| CommandError::failed(format!("fix {number} is not adopted: {why}"));
        match self.status {
            Status::Staged => {}
            Status::Rejected => {
                return Err(refuse(format!("it was rejected, as {}", self.finding)));
            }
            Status::Adopted => {
                return Err(CommandError::failed(format!("fix {number} is adopted already")));
            }
        }
        let node = subject.plan.node(&self.node);
        let node =
            node.ok_or_else(|| refuse(format!("the template has no node `{}`", self.node)))?;
        let target = Target::of(&subject.plan, node).map_err(refuse)?;
        for (name, change) in &self.edit {
            target.objection_to_file(name).map_or(Ok(()), |why| Err(refuse(why)))?;
            // An adoption that was cut short has written some of its files.
            let now = fs::read_to_string(template.join(name)).ok();
            if now.is_none_or(|now| now != change.before && now != change.after) {
                let stale = refuse(format!("{name} has changed since it was tried"));
                return Err(stale.hint("pass `--fix` to look for a new one"));
            }
        }
        let profiles = BTreeSet::from([subject.plan.profile.as_deref()]);
        target.objection(subject, &profiles, &self.edit)?.map_or(Ok(()), |why| Err(refuse(why)))?;

        let backup = self.place.folder.join("backup");
        for (name, change) in &self.edit {
            folder::replace(&backup.join(name), change.before.as_bytes(), Flush::Now)?;
        }
        for (name, change) in &self.edit {
            let path = template.join(name);
            let permissions = path.metadata()?.permissions();
            folder::replace(&path, change.after.as_bytes(), Flush::Now)?;
            fs::set_permissions(&path, permissions)?;
        }
        self.status = Status::Adopted;
        self.save(template, &target).map(|()| backup)
    }
}

fn all_fixes(template: &Path) -> PathBuf {
    template.join(".pi/optimize")
}

fn numbers(template: &Path) -> BTreeSet<u32> {
    let folders = places::children(&all_fixes(template));
    folders.filter_map(|folder| folder.file_name()?.to_str()?.parse().ok()).collect()
}
