//! Questions to a person, as files that any program can read and answer: the driver writes
//! `checkpoints/<id>.json` and waits for `checkpoints/<id>.reply.json`.
//!
//! A question's hash names one asking of one attempt, so no reply ever answers a later one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use piflow_core::plan::QuestionKind;
use piflow_core::record::{About, Answer, Asked, CallEvent, Event, Millis, NodeIx, Posed};
use piflow_core::scheduler::{Pass, Phase, State, Upstream};
use piflow_core::{answer, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{Flush, RunFolder, Snapshot, replace};
use crate::clock;
use crate::error::{At, EngineError, Result};
use crate::files::{LARGEST_SETTINGS, read_at_most};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marker {
    pub node_id: String,
    pub label: String,
    pub kind: QuestionKind,
    pub prompt: String,
    pub headless: Headless,
    pub status: MarkerStatus,
    pub asked_at: jiff::Timestamp,
    pub hash: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// It is a `hitl` gate, which passes only on a word of approval.
    pub approval: bool,
    /// The absolute paths of the files under review.
    pub files: Vec<String>,
    /// The decision, once the driver has taken it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<Reply>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Headless {
    Default,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MarkerStatus {
    Pending,
    Resolved,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    pub node_id: String,
    pub hash: String,
    pub value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// In any form, since other programs write it too.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub at: Value,
}

/// What a person typed, and about which question.
#[derive(Clone, Debug, Default)]
pub struct Typed<'a> {
    pub id: &'a str,
    pub text: &'a str,
    pub reason: Option<String>,
    pub by: Option<String>,
    /// The hash of the question that they saw, if that is known.
    pub hash: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplyError {
    #[error("`{0}` has asked no question")]
    NotAsked(String),
    #[error("`{0}` is asking a newer question than the one answered")]
    Outdated(String),
    #[error("`{}` was answered already{}: {}", .0.node_id, .0.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default(), .0.value)]
    Answered(Box<Reply>),
    #[error("`{text}` does not answer the question; give {expected}")]
    Unfit { text: String, expected: String },
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// Stores an answer durably. The first one wins, whichever processes they come from.
pub fn reply(folder: &RunFolder, typed: Typed<'_>) -> Result<Reply, ReplyError> {
    let marker = find(folder, &typed).ok_or_else(|| ReplyError::NotAsked(typed.id.into()))?;
    let questions = folder.record("checkpoints");
    let turn = fs::create_dir_all(&questions).and_then(|()| File::open(&questions));
    let turn = turn.at("open", &questions)?;
    turn.lock().at("lock", &questions)?;
    // Another process may have held the lock for long enough for its answer to lead to a new question.
    let stored = Marker::read(&marker_path(folder, &marker.node_id));
    let marker = match stored.filter(|it| it.hash == marker.hash || it.asked_at > marker.asked_at) {
        Some(stored) if stored.hash != marker.hash => {
            return Err(ReplyError::Outdated(marker.node_id));
        }
        stored => stored.unwrap_or(marker),
    };
    if typed.hash.is_some_and(|hash| hash != marker.hash) {
        return Err(ReplyError::Outdated(marker.node_id));
    }
    if let Some(first) = marker.reply.clone().or_else(|| marker.waiting_reply(folder)) {
        return Err(ReplyError::Answered(Box::new(first)));
    }
    let value = marker.parse(typed.text).ok_or_else(|| ReplyError::Unfit {
        text: typed.text.into(),
        expected: marker.expected(),
    })?;
    let reply = Reply {
        node_id: marker.node_id.clone(),
        hash: marker.hash.clone(),
        value,
        reason: typed.reason,
        by: typed.by,
        at: clock::iso(clock::now()).into(),
    };
    replace(&marker.reply_path(folder), json::pretty(&reply).as_bytes(), Flush::Now)?;
    Ok(reply)
}

/// The question as its marker has it. A driven run shows a question a flush before it writes that,
/// so the journal is read if the marker is not that of the question meant.
fn find(folder: &RunFolder, typed: &Typed<'_>) -> Option<Marker> {
    let written = Some(typed.id)
        .filter(|id| !id.contains('/'))
        .and_then(|id| Marker::read(&marker_path(folder, id)));
    let is_meant = |it: &Marker| typed.hash.map_or(it.reply.is_none(), |hash| hash == it.hash);
    if written.as_ref().is_some_and(is_meant) {
        return written;
    }
    let open = folder.read().iter().flat_map(Marker::open_in).find(|it| it.node_id == typed.id);
    let is_newer = |open: &Marker| written.as_ref().is_none_or(|it| it.hash != open.hash);
    open.filter(is_newer).or(written)
}

/// Takes back a question that has no answer.
pub(crate) fn withdraw(folder: &RunFolder, id: &str) -> Result<()> {
    let path = marker_path(folder, id);
    match fs::remove_file(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.at("remove", &path),
    }
}

/// Names an asking by all that it is bound to.
pub(crate) fn hash_of(bound: &impl Serialize) -> String {
    let hash = Sha256::digest(json::pretty(bound));
    hash.iter().fold("sha256:".into(), |hex, byte| format!("{hex}{byte:02x}"))
}

fn marker_path(folder: &RunFolder, id: &str) -> PathBuf {
    folder.record("checkpoints").join(format!("{id}.json"))
}

impl Marker {
    /// The marker for a node that is asking.
    pub fn of(state: &State, node: NodeIx) -> Option<Self> {
        let pass = state.pass();
        let (vertex, attempt) = (&pass.graph[node], pass.node(node).attempt.as_ref()?);
        let asked: &Asked = attempt.question.as_ref()?;
        let answers = &state.history.node(&vertex.id).answers;
        let earlier: Vec<_> = answers.iter().filter(|it| it.0 == attempt.number).collect();
        // The answer just given belongs to this asking; only those before it tell askings apart.
        let asking = earlier.len().saturating_sub(usize::from(pass.node(node).answer.is_some()));
        let outputs = Upstream::of(attempt);
        let bound = (asked, &vertex.id, attempt.number, attempt.ended_at, asking, &attempt.key);
        let hash = hash_of(&(bound, outputs.in_run, outputs.elsewhere));
        let asked_at = if asking == 0 { attempt.ended_at } else { pass.opened_at };
        Some(Self::new(pass, node, &vertex.question.as_ref()?.asked_as, asked, asked_at, hash))
    }

    /// What a node is waiting to be told. A step of a flow may ask several things at once.
    pub fn open(state: &State, node: NodeIx) -> Vec<Self> {
        let pass = state.pass();
        let posed = state.history.node(&pass.graph[node].id).questions().map(|(_, posed)| posed);
        (posed.filter(|posed| posed.answer.is_none()))
            .map(|it| Self::new(pass, node, &it.id, &it.asked, it.at, it.hash.clone()))
            .chain(
                (pass.node(node).phase == Phase::Asking).then(|| Self::of(state, node)).flatten(),
            )
            .collect()
    }

    fn new(pass: &Pass, node: NodeIx, id: &str, asked: &Asked, at: Millis, hash: String) -> Self {
        Self {
            node_id: id.into(),
            label: pass.graph[node].label.clone(),
            kind: asked.kind,
            prompt: asked.prompt.clone(),
            headless: if asked.abort_unanswered { Headless::Abort } else { Headless::Default },
            status: MarkerStatus::Pending,
            asked_at: clock::timestamp(at),
            hash,
            choices: asked.choices.clone(),
            default: asked.default.clone(),
            timeout_ms: asked.timeout_ms,
            approval: asked.needs_approval,
            files: asked.files.iter().map(|key| pass.settings.roots.path(key)).collect(),
            reply: None,
        }
    }

    /// The same question, for the parent of this run to ask under `id`.
    pub(crate) fn posed_as(self, id: String) -> Posed {
        let asked = Asked {
            kind: self.kind,
            prompt: self.prompt,
            choices: self.choices,
            default: self.default,
            abort_unanswered: self.headless == Headless::Abort,
            timeout_ms: self.timeout_ms,
            needs_approval: self.approval,
            files: self.files,
        };
        let at = self.asked_at.as_millisecond().unsigned_abs();
        Posed { id, hash: self.hash, at, asked, about: About::Child(self.node_id), answer: None }
    }

    /// The questions that a run waits on, whether or not a reply lies ready.
    pub fn open_in(run: &Snapshot) -> Vec<Self> {
        if run.status().is_finished() { Vec::new() } else { Self::open_anywhere(&run.state) }
    }

    pub fn open_anywhere(state: &State) -> Vec<Self> {
        state.pass().selected().flat_map(|node| Self::open(state, node)).collect()
    }

    /// For a reply that names no hash, and so means the question that is open.
    pub fn hash_among<'m>(open: &'m [Self], id: &str) -> Option<&'m str> {
        open.iter().find(|it| it.node_id == id).map(|it| it.hash.as_str())
    }

    /// The latest question of each node, answered or not.
    pub fn all(folder: &RunFolder) -> Vec<Self> {
        let entries = fs::read_dir(folder.record("checkpoints")).into_iter().flatten().flatten();
        let mut markers: Vec<_> = entries.filter_map(|it| Self::read(&it.path())).collect();
        markers.sort_by(|a, b| a.node_id.cmp(&b.node_id));
        markers
    }

    /// What counts as an answer, in words.
    pub fn expected(&self) -> String {
        match self.kind {
            QuestionKind::Confirm => "yes or no".into(),
            QuestionKind::Input if self.approval => "`approve`, or what is wrong".into(),
            QuestionKind::Input => "some text".into(),
            QuestionKind::Select => format!("one of: {}", self.choices.join(", ")),
        }
    }

    /// The value that typed text stands for.
    pub fn parse(&self, text: &str) -> Option<Value> {
        match self.kind {
            QuestionKind::Confirm => answer::sense(text).map(Into::into),
            QuestionKind::Input => (!text.trim().is_empty()).then(|| text.into()),
            QuestionKind::Select => answer::named(&self.choices, text)
                .or_else(|| answer::meant(&self.choices, text).filter(|_| self.approval))
                .map(|choice| choice.as_str().into()),
        }
    }

    pub fn accepts(&self, value: &Value) -> bool {
        match value {
            Value::String(text) if self.approval => answer::is_approval(text),
            Value::String(text) => !answer::is_objection(text),
            Value::Bool(yes) => *yes,
            _ => !self.approval,
        }
    }

    /// A reply that is unreadable, unfit, or meant for another question is not one.
    pub fn waiting_reply(&self, folder: &RunFolder) -> Option<Reply> {
        let content =
            json::parse(&read_at_most(&self.reply_path(folder), LARGEST_SETTINGS).ok()?).ok()?;
        let reply: Reply = serde_json::from_value(content).ok()?;
        let fits = match (&reply.value, self.kind) {
            (Value::Bool(_), kind) => kind == QuestionKind::Confirm || self.approval,
            (Value::String(text), QuestionKind::Select) => self.choices.contains(text),
            (Value::String(text), kind) => {
                !text.trim().is_empty() && (kind == QuestionKind::Input || self.approval)
            }
            _ => false,
        };
        (fits && reply.hash == self.hash).then_some(reply)
    }

    /// Why the question could not be posted to a chat, if it could not.
    pub fn undelivered(&self, folder: &RunFolder) -> Option<String> {
        let note = fs::read_to_string(self.note_path(folder)).ok()?;
        Some(note.strip_prefix(&self.hash)?.trim().to_owned()).filter(|why| !why.is_empty())
    }

    /// An empty reason takes the note back.
    pub fn note_undelivered(&self, folder: &RunFolder, why: &str) -> Result<()> {
        replace(&self.note_path(folder), format!("{} {why}\n", self.hash).as_bytes(), Flush::Later)
    }

    /// When its default is taken.
    pub fn deadline(&self) -> Option<Millis> {
        let asked_at = self.asked_at.as_millisecond().unsigned_abs();
        self.timeout_ms.map(|limit| asked_at.saturating_add(limit))
    }

    pub(crate) fn answer(&self, reply: Reply, now: Millis) -> Answer {
        let Reply { value, reason, by, .. } = reply;
        Answer { accepted: self.accepts(&value), value: Some(value), reason, by, at: now }
    }

    /// The event that answers `node`; absent if a step no longer asks this.
    pub fn answered(&self, state: &State, node: NodeIx, answer: &Answer) -> Option<Event> {
        let (vertex, answer) = (&state.pass().graph[node], answer.clone());
        if vertex.question.is_some() {
            return Some(Event::Answered { node, answer });
        }
        let mut posed = state.history.node(&vertex.id).questions();
        let (item, _) = posed.find(|(_, it)| it.id == self.node_id && it.hash == self.hash)?;
        let event = CallEvent::Answered { id: self.node_id.clone(), answer };
        Some(Event::Call { node, item, event })
    }

    /// The answer when nobody gives one.
    pub fn fallback(&self, now: Millis) -> Answer {
        let value = self.default.clone().filter(|_| self.headless == Headless::Default);
        let accepted = value.as_ref().is_some_and(|value| self.accepts(value));
        Answer { value, accepted, reason: None, by: Some("default".into()), at: now }
    }

    pub fn is_overdue(&self, now: Millis) -> bool {
        self.deadline().is_some_and(|deadline| now >= deadline)
    }

    pub(crate) fn resolve(&mut self, answer: &Answer) {
        self.status = MarkerStatus::Resolved;
        self.reply = Some(Reply {
            node_id: self.node_id.clone(),
            hash: self.hash.clone(),
            value: answer.value.clone().unwrap_or_default(),
            reason: answer.reason.clone(),
            by: answer.by.clone(),
            at: clock::iso(answer.at).into(),
        });
    }

    pub(crate) fn write(&self, folder: &RunFolder) -> Result<()> {
        replace(&marker_path(folder, &self.node_id), json::pretty(self).as_bytes(), Flush::Later)
    }

    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    fn note_path(&self, folder: &RunFolder) -> PathBuf {
        folder.record("checkpoints").join(format!("{}.undelivered", self.node_id))
    }

    pub fn reply_path(&self, folder: &RunFolder) -> PathBuf {
        folder.record("checkpoints").join(format!("{}.reply.json", self.node_id))
    }
}
