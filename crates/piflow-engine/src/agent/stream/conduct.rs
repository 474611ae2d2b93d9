//! Counts what an agent did from its log, so that every executor is measured alike.

use std::path::Path;

use piflow_core::record::Conduct;
use piflow_core::text::shorten;

use super::repeats::Repeats;
use crate::agent::transcript::{self, Entry};
use crate::folder::Tail;

/// A model can ask for tools that do not exist, and the journal keeps their names.
const MOST_TOOLS: usize = 200;
const LONGEST_NAME: usize = 100;

/// `record` is an attempt's folder.
pub fn conduct(record: &Path) -> Conduct {
    let (mut conduct, mut repeats) = (Conduct::default(), Repeats::default());
    let mut has_failed = false;
    let mut log = Tail::new(record.join(transcript::EVENTS_FILE));
    for entry in log.lines().flat_map(|line| transcript::entries(&line)) {
        if matches!(entry, Entry::Stderr(_) | Entry::Raw(_)) {
            continue;
        }
        conduct.provider_retries += u32::from(has_failed);
        has_failed = matches!(entry, Entry::Error(_));
        let Entry::ToolCall { name, arguments } = entry else { continue };
        let times = repeats.count(&name, &arguments);
        let name = shorten(&name, LONGEST_NAME).into_owned();
        if conduct.most_repeated.as_ref().is_none_or(|(_, most)| times > *most) {
            conduct.most_repeated = Some((name.clone(), times));
        }
        let has_room = conduct.tool_calls.len() < MOST_TOOLS;
        let name =
            if has_room || conduct.tool_calls.contains_key(&name) { name } else { "…".into() };
        *conduct.tool_calls.entry(name).or_default() += 1;
    }
    conduct
}
