//! Files as the run's store keeps them. A path is only a key into the journal, and is never opened.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use piflow_core::record::Version;
use piflow_core::text;
use piflow_engine::folder::Contents;
use piflow_engine::secrets::Secrets;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use similar::TextDiff;

use super::bounds::{self, LONGEST_TEXT, MARGIN};
use super::{Place, Run, records};
use crate::{Kind, Result};

const LARGEST_IMAGE: u64 = 4 << 20;
/// SVG is left out, because it can hold scripts.
const IMAGES: [(&str, &str); 5] = [
    (".png", "image/png"),
    (".jpg", "image/jpeg"),
    (".jpeg", "image/jpeg"),
    (".gif", "image/gif"),
    (".webp", "image/webp"),
];
const MOST_COMPARED: usize = 50;
/// Of all patches in one answer, in bytes. The patch that passes it is the last.
const LONGEST_DIFF: usize = 1 << 20;
/// For one file. After it the patch is still right, but longer than it has to be.
const DIFF_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    #[serde(rename = "file")]
    path: String,
}

/// The earlier attempt, which may be of another round's node.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Against {
    #[serde(rename = "since_node")]
    node: Option<String>,
    #[serde(rename = "since")]
    attempt: u32,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Content {
    Text {
        text: String,
        is_cut: bool,
    },
    Image {
        url: String,
    },
    /// There is nothing to show, for this reason.
    Note {
        text: String,
    },
}

/// The latest version that the run knows, which is the one that a question is about.
pub fn current(run: &Run, Named { path }: Named) -> Result<Value> {
    show(run, &path, run.snapshot.state.history.files.current(&path))
}

pub fn written(place: &Place<'_>, Named { path }: Named) -> Result<Value> {
    let version = place.attempt().and_then(|attempt| attempt.outputs.get(&path)?.as_ref());
    show(place.run, &path, version)
}

pub fn diff(new: &Place<'_>, against: Against) -> Result<Value> {
    let Run { folder, secrets, .. } = new.run;
    let old = new.run.place(against.node.as_deref().unwrap_or(new.id), against.attempt)?;
    let (Some(before), Some(after)) = (old.attempt(), new.attempt()) else {
        return Err(Kind::Conflict.because("an attempt has no files until it ends"));
    };
    let is_file = |version: Option<&Option<Version>>| {
        version.is_some_and(|version| *version != Some(Version::Folder))
    };
    let keys: BTreeSet<_> = before.outputs.keys().chain(after.outputs.keys()).collect();
    let pairs = keys.into_iter().map(|key| (key, before.outputs.get(key), after.outputs.get(key)));
    let differing: Vec<_> =
        pairs.filter(|&(_, old, new)| old != new && (is_file(old) || is_file(new))).collect();

    let (store, mut files, mut length) = (folder.contents(), Vec::new(), 0);
    for &(key, old, new) in differing.iter().take(MOST_COMPARED) {
        if length > LONGEST_DIFF {
            break;
        }
        let text = |version: Option<&Option<Version>>| match version.and_then(Option::as_ref) {
            None => Some(String::new()),
            Some(version) => match content(&store, key, version, secrets) {
                Content::Text { text, is_cut: false } => Some(text),
                Content::Text { .. } | Content::Image { .. } | Content::Note { .. } => None,
            },
        };
        let change = match (old, new) {
            (_, None) => "unwritten",
            (_, Some(None)) => "deleted",
            (None | Some(None), _) => "new",
            (Some(_), Some(_)) => "changed",
        };
        // What an attempt did not write may well have stayed as it was.
        let patch = new.and_then(|_| Some(patch(&text(old)?, &text(new)?)));
        length += patch.as_ref().map_or(0, String::len);
        files.push(json!({"path": secrets.mask(key), "change": change, "patch": patch}));
    }
    let prompts = records::prompt_text(&old)?.zip(records::prompt_text(new)?);
    let prompt = prompts.map(|((old, _), (new, _))| patch(&old, &new));
    Ok(json!({"omitted": differing.len() - files.len(), "files": files, "prompt": prompt}))
}

fn show(run: &Run, key: &str, version: Option<&Version>) -> Result<Value> {
    let unknown = || Kind::NotFound.because(format!("the run's record has no file `{key}`"));
    let version = version.ok_or_else(unknown)?;
    Ok(json!(content(&run.folder.contents(), key, version, &run.secrets)))
}

fn content(store: &Contents, key: &str, version: &Version, secrets: &Secrets) -> Content {
    let note = |text: &str| Content::Note { text: secrets.mask(text).into() };
    let bytes = match version {
        Version::File { bytes, .. } => *bytes,
        Version::Link(target) => return note(&format!("a link to {target}")),
        Version::Folder => return note("a folder"),
    };
    let name = key.to_ascii_lowercase();
    let image = IMAGES.iter().find(|it| name.ends_with(it.0) && bytes <= LARGEST_IMAGE);
    let limit = if image.is_some() { LARGEST_IMAGE } else { (LONGEST_TEXT + MARGIN) as u64 };
    let Some(start) = store.start_of(version, limit) else {
        return note("the run keeps no copy of it");
    };
    match (image, text::decode(&start)) {
        (Some((_, kind)), _) => {
            Content::Image { url: format!("data:{kind};base64,{}", BASE64_STANDARD.encode(&start)) }
        }
        (None, Err(why)) => note(why),
        (None, Ok(text)) if text.contains('\0') => note("it is not text"),
        (None, Ok(text)) => {
            let (text, is_cut) = bounds::head(&text, bytes, secrets);
            Content::Text { text, is_cut }
        }
    }
}

/// The hunks of a unified diff.
fn patch(old: &str, new: &str) -> String {
    let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(old, new);
    diff.unified_diff().missing_newline_hint(false).to_string()
}
