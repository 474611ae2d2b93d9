//! Posting open questions to the review chat, each once. One that cannot be posted stays open.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use piflow_core::plan::QuestionKind;
use piflow_engine::folder::questions::Marker;
use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_engine::telegram::{Address, review_chat, split};
use piflow_engine::{clock, runtime};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{Desk, keyboard, short_id};
use crate::queue::News;
use crate::{Kind, Result, store};

pub(super) const BUTTON: &str = "answer";
pub(super) const VERDICTS: [&str; 2] = ["approve", "reject"];
/// With more choices than this, the answer is typed.
const MOST_BUTTONS: usize = 50;
const SHORTEST_SEARCH_INTERVAL: Duration = Duration::from_secs(2);
/// Searching takes at most one part in this many of a core.
const REST_PER_SEARCH: u32 = 50;
const RETRY_AFTER_MS: u64 = 30_000;

/// What a button, a reaction or a reply refers to.
#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    /// The run's folder, within the project.
    pub run: String,
    pub node: String,
    pub hash: String,
    pub choices: Vec<String>,
    /// It can be answered with a thumb.
    pub takes_verdict: bool,
}

/// What spares the search from reading and trying the same again and again.
#[derive(Default)]
struct Memory {
    /// Runs, each as of an update, whose questions are all posted.
    posted: HashSet<(String, String)>,
    retry_at: HashMap<String, u64>,
}

impl Desk {
    /// The server's own runs announce their questions. The search finds those of runs from the
    /// command line, those from before a restart, and those that could not be posted.
    pub(super) fn post_questions(&self, news: &Receiver<News>) {
        let (mut memory, mut next_search) = (Memory::default(), Instant::now());
        loop {
            match news.recv_timeout(next_search.saturating_duration_since(Instant::now())) {
                Ok(News::Asks(folder)) => drop(self.post_all(&folder, &mut memory)),
                Ok(News::Ended { folder, chat }) => self.report_ending(&folder, chat),
                Err(_) => {
                    let start = Instant::now();
                    let runs = self.runs.all();
                    let rest = SHORTEST_SEARCH_INTERVAL.max(start.elapsed() * REST_PER_SEARCH);
                    let may_ask =
                        [RunStatus::AwaitingInput, RunStatus::Running].map(RunStatus::name);
                    let before = std::mem::take(&mut memory.posted);
                    for run in runs.iter().filter(|run| may_ask.contains(&run.status)) {
                        let moment = (run.run.clone(), run.updated_at.clone());
                        if before.contains(&moment)
                            || self.post_all(&RunFolder::at(&run.folder), &mut memory)
                        {
                            memory.posted.insert(moment);
                        }
                    }
                    memory.retry_at.retain(|_, at| *at > clock::now());
                    next_search = Instant::now() + rest;
                }
            }
        }
    }

    pub(super) fn prompt(&self, id: &str) -> Result<Option<Question>> {
        let id = id.to_owned();
        self.question(move |db| {
            db.query_one("SELECT question FROM prompts WHERE id = ?", [id], |row| row.get(0))
        })
    }

    pub(super) fn prompt_at(&self, chat: i64, message: i64) -> Result<Option<Question>> {
        let query = "SELECT question FROM prompts WHERE chat = ? AND message = ? ORDER BY at DESC";
        let find =
            || self.question(move |db| db.query_row(query, [chat, message], |row| row.get(0)));
        if let Some(question) = find()? {
            return Ok(Some(question));
        }
        // An answer can overtake Telegram's receipt for the message that it answers.
        drop(self.posting.blocking_lock());
        find()
    }

    fn question(
        &self,
        find: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<String> + Send + 'static,
    ) -> Result<Option<Question>> {
        self.queue.store.call(|db| find(db).optional())?.map(|it| store::decode(&it)).transpose()
    }

    /// Returns whether none is left.
    fn post_all(&self, folder: &RunFolder, memory: &mut Memory) -> bool {
        let Ok(run) = folder.read() else { return false };
        // A replay sends nothing outside.
        if run.pass().settings.replay.is_some() {
            return true;
        }
        // The kill switch holds back every message.
        if piflow_engine::flow::is_paused(self.queue.runner.workspace()) {
            return false;
        }
        let (heading, mut is_done) =
            (format!("{} {}", run.pass().settings.name, self.runs.address(folder)), true);
        for marker in Marker::open_in(&run).iter().filter(|it| it.waiting_reply(folder).is_none()) {
            let id = short_id(&(self.queue.key(folder), &marker.hash));
            if memory.retry_at.get(&id).is_some_and(|at| *at > clock::now()) {
                is_done = false;
                continue;
            }
            let why = self.post(&id, folder, &heading, marker).err().map(|error| error.message);
            if let Some(why) = &why {
                memory.retry_at.insert(id, clock::now() + RETRY_AFTER_MS);
                is_done = false;
                if marker.undelivered(folder).as_ref() != Some(why) {
                    self.log(&format!("error: cannot post the question of {heading}: {why}"));
                }
            }
            if why != marker.undelivered(folder) {
                let _ = marker.note_undelivered(folder, &why.unwrap_or_default());
            }
        }
        is_done
    }

    /// Goes on after the parts that an earlier try sent. The buttons come with the last part, so
    /// nobody approves a text that arrived only in part.
    fn post(&self, id: &str, folder: &RunFolder, heading: &str, marker: &Marker) -> Result<()> {
        let chat =
            review_chat().ok_or_else(|| Kind::Invalid.because("REVIEW_CHAT_ID is not set"))?;
        let question = Question::of(self.queue.key(folder), marker);
        let row =
            (id.to_owned(), serde_json::json!(question).to_string(), clock::now().cast_signed());
        let sent: u32 = self.queue.store.call(move |db| {
            let upsert = "INSERT INTO prompts VALUES (?1, ?2, 0, NULL, NULL, ?3)
                ON CONFLICT (id) DO UPDATE SET at = ?3 RETURNING parts_sent";
            db.query_one(upsert, params![row.0, row.1, row.2], |row| row.get(0))
        })?;
        let text = wording(heading, marker, &question, self.queue.runner.workspace());
        let text = self.queue.runner.secrets().mask(&text);
        let (parts, buttons) =
            (split(&text), keyboard(&format!("{BUTTON} {id}"), &question.choices));
        for (count, part) in (1_u32..).zip(&parts).skip(sent as usize) {
            let is_last = count as usize == parts.len();
            let buttons = (is_last && !question.choices.is_empty()).then_some(&buttons);
            let _posting = self.posting.blocking_lock();
            let sent = runtime::block_on(self.bot.send(
                Address { chat: &chat, thread: None },
                part,
                buttons,
            ));
            let sent = sent.map_err(|error| Kind::Internal.because(error))?;
            let (id, message) = (id.to_owned(), is_last.then_some(sent.message_id));
            self.queue.store.call(move |db| {
                let update =
                    "UPDATE prompts SET parts_sent = ?, chat = ?, message = ? WHERE id = ?";
                db.execute(update, params![count, sent.chat.id, message, id])
            })?;
        }
        Ok(())
    }
}

impl Question {
    fn of(run: String, marker: &Marker) -> Self {
        let takes_verdict = marker.approval || marker.kind == QuestionKind::Confirm;
        let choices = match marker.kind {
            QuestionKind::Select if marker.choices.len() <= MOST_BUTTONS => marker.choices.clone(),
            QuestionKind::Confirm | QuestionKind::Input if takes_verdict => {
                VERDICTS.map(String::from).into()
            }
            QuestionKind::Confirm | QuestionKind::Input | QuestionKind::Select => Vec::new(),
        };
        Self {
            run,
            node: marker.node_id.clone(),
            hash: marker.hash.clone(),
            choices,
            takes_verdict,
        }
    }
}

/// It holds no link, since whatever opens one would have to be kept from deciding.
fn wording(heading: &str, marker: &Marker, question: &Question, workspace: &Path) -> String {
    let mut text = format!("{heading}, {}:\n\n{}", marker.node_id, marker.prompt);
    for file in marker.files.iter().map(Path::new) {
        text += &format!("\nSee {}", file.strip_prefix(workspace).unwrap_or(file).display());
    }
    if question.choices.is_empty() || marker.kind == QuestionKind::Input {
        text += &format!("\n\nReply to this message with {}.", marker.expected());
    }
    text
}
