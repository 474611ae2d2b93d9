//! Seeds: skeletons copied into place before the work.

use std::fs;

use piflow_core::plan::Seed;
use piflow_core::scope;
use piflow_core::transform::drill;

use super::Trial;
use crate::attempt::Bound;
use crate::attempt::reach::{Access, Reach};
use crate::error::Result;
use crate::files::names::to_path;
use crate::files::{copy_tree, stat};

/// The sources of a node's seeds. The files that were read to find them join `consulted`.
pub(in crate::attempt) fn sources(bound: &Bound, consulted: &mut Vec<String>) -> Vec<String> {
    let seeds = &bound.node.ops.seeds;
    let Some(Ok(reach)) = (!seeds.is_empty()).then(|| Reach::of(bound)) else { return Vec::new() };
    seeds.iter().map(|seed| source(bound, &reach, seed, consulted)).collect()
}

fn source(bound: &Bound, reach: &Reach, seed: &Seed, consulted: &mut Vec<String>) -> String {
    bound.absolute(&drill(&bound.text(&seed.from), &mut |file| {
        let path = scope::absolute(&bound.run.settings.roots.workspace, file);
        consulted.push(path.clone());
        reach.read_json(&path).ok()
    }))
}

impl Trial<'_> {
    /// The inner error says why a seed was refused.
    pub(super) fn plant(&mut self, seed: &Seed) -> Result<Result<(), String>> {
        let (bound, reach) = (self.bound, self.reach);
        let named = source(bound, reach, seed, &mut Vec::new());
        let paths = stays_inside(bound, seed, &named).and_then(|()| {
            Ok((reach.follow(&named, Access::Read)?, reach.target(&bound.path(&seed.to))?))
        });
        let (from, to) = match paths {
            Ok(paths) => paths,
            Err(cause) => return Ok(Err(format!("seed of `{}`: {cause}", seed.to))),
        };
        let key = bound.run.key(&to);
        if stat(&from).is_none() {
            self.attempt
                .issues
                .push(format!("skipped the seed of `{key}`: {named} does not exist"));
        } else if !is_filled(&from, &to) {
            self.watch.admit(&key)?;
            if let Err(error) = copy_tree(&from, &to) {
                return Ok(Err(format!("seed of `{key}`: {error}")));
            }
        }
        Ok(Ok(()))
    }
}

/// A looked-up value comes from a node's file, so it may pick a source but not leave the folder
/// that the author wrote before it.
fn stays_inside(bound: &Bound, seed: &Seed, source: &str) -> Result<(), String> {
    let written = bound.text(&seed.from);
    let Some((fixed, _)) = written.split_once('{') else { return Ok(()) };
    let folder = bound.absolute(fixed.rsplit_once('/').map_or("", |(folder, _)| folder));
    let in_workspace =
        fixed.is_empty() && scope::contains(&bound.run.settings.roots.workspace, source);
    if scope::contains(&folder, source) || in_workspace {
        return Ok(());
    }
    Err(format!("its look-up leads out of {folder}, to {source}"))
}

fn is_filled(from: &str, to: &str) -> bool {
    let Some(target) = stat(to) else { return false };
    if !target.is_folder() {
        return target.bytes > 0;
    }
    let mut names = fs::read_dir(to_path(from)).into_iter().flatten().flatten().peekable();
    names.peek().is_some()
        && names.all(|it| to_path(to).join(it.file_name()).symlink_metadata().is_ok())
}
