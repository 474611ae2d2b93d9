//! Asking on the terminal. An answer goes the same way as `piflowctl reply`, so the first one wins
//! wherever it is given.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use piflow_core::plan::QuestionKind;
use piflow_engine::folder::RunFolder;
use piflow_engine::folder::questions::{Marker, ReplyError, Typed, reply};
use piflow_engine::sync::lock;

use crate::render::ending;
use crate::terminal::{plain, say};

pub struct Asker(Arc<Shared>);

struct Shared {
    folder: RunFolder,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    /// The first is the one on the screen.
    questions: VecDeque<Marker>,
    is_reading: bool,
}

impl Asker {
    pub fn on_terminal(folder: &RunFolder) -> Option<Self> {
        let is_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        is_terminal
            .then(|| Self(Arc::new(Shared { folder: folder.clone(), open: Mutex::default() })))
    }

    pub fn ask(&mut self, marker: Marker) {
        let mut open = self.0.open();
        open.questions.retain(|earlier| earlier.node_id != marker.node_id);
        open.questions.push_back(marker);
        if open.questions.len() == 1 {
            show(&open.questions[0]);
        }
        if !std::mem::replace(&mut open.is_reading, true) {
            let shared = self.0.clone();
            std::thread::spawn(move || shared.read_answers());
        }
    }

    /// Drops a question that was settled elsewhere. Returns whether the screen is free.
    pub fn withdraw(&mut self, id: &str) -> bool {
        let mut open = self.0.open();
        let was_shown = open.questions.front().is_some_and(|shown| shown.node_id == id);
        open.questions.retain(|marker| marker.node_id != id);
        open.questions.front().filter(|_| was_shown).into_iter().for_each(show);
        open.questions.is_empty()
    }
}

impl Shared {
    fn read_answers(&self) {
        let mut line = String::new();
        while std::io::stdin().read_line(&mut line).is_ok_and(|length| length > 0) {
            let mut open = self.open();
            if let Some(marker) = open.questions.front() {
                match self.answer(marker, line.trim()) {
                    Err(error @ ReplyError::Unfit { .. }) => prompt(&error.to_string()),
                    settled => {
                        settled
                            .err()
                            .into_iter()
                            .for_each(|error| say!("    {}", plain(&error.to_string())));
                        open.questions.pop_front();
                        open.questions.front().into_iter().for_each(show);
                    }
                }
            }
            if open.questions.is_empty() {
                open.is_reading = false;
                return;
            }
            line.clear();
        }
        let folder = crate::runs::typed(self.folder.root());
        for marker in &self.open().questions {
            say!("\n    answer with: {}", ending::reply_command(marker, &folder));
        }
    }

    fn answer(&self, marker: &Marker, line: &str) -> Result<(), ReplyError> {
        let with_reason = line.split_once([' ', ',', ':']).filter(|(word, _)| {
            marker.kind == QuestionKind::Confirm && marker.parse(word) == Some(false.into())
        });
        let (text, reason) =
            with_reason.map_or((line, None), |(no, why)| (no, Some(why.trim().into())));
        let by = std::env::var("USER").ok();
        reply(
            &self.folder,
            Typed { id: &marker.node_id, text, reason, by, hash: Some(&marker.hash) },
        )
        .map(drop)
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        lock(&self.open)
    }
}

fn show(marker: &Marker) {
    say!("{}", ending::question(marker));
    match marker.kind {
        QuestionKind::Confirm => prompt("yes, or no and why"),
        QuestionKind::Input | QuestionKind::Select => prompt(&marker.expected()),
    }
}

fn prompt(text: &str) {
    let mut stdout = std::io::stdout();
    let _ = write!(stdout, "    {} > ", plain(text)).and_then(|()| stdout.flush());
}
