//! The project's Telegram bot: one poller for every command and answer, and one thread that posts
//! questions.

mod answers;
mod commands;
mod pasted;
mod prompts;
pub(crate) mod words;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use piflow_engine::runtime;
use piflow_engine::telegram::{Address, Bot, BotError, review_chat, setting};
use serde_json::{Value, json};

use self::answers::Receipt;
use crate::queue::Queue;
use crate::runs::Runs;
use crate::{Error, Kind, Result};

const POLL_SECONDS: u64 = 50;
/// Reactions come only if they are asked for by name.
const UPDATE_KINDS: [&str; 3] = ["message", "callback_query", "message_reaction"];
const LONGEST_PAUSE_SECONDS: u64 = 60;
const NO_QUESTION: &str =
    "Not taken: that message is no question. If a question has several parts, answer the last.";

pub struct Settings {
    bot: &'static Bot,
    allowed: Vec<i64>,
}

struct Desk {
    bot: &'static Bot,
    allowed: Vec<i64>,
    queue: Arc<Queue>,
    runs: Arc<Runs>,
    /// Held from sending a part of a question until that is noted. It is fair, unlike `std`'s.
    posting: tokio::sync::Mutex<()>,
}

/// A message from an allowed user.
struct Message<'a> {
    id: i64,
    place: Place,
    text: &'a str,
    is_forwarded: bool,
}

/// A chat, and the topic if it is a forum.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
struct Place {
    chat: i64,
    thread: Option<i64>,
}

impl Settings {
    /// Absent without a bot token.
    pub fn from_environment() -> Result<Option<Self>> {
        let Some(bot) = Bot::shared().map_err(|it| Kind::Invalid.because(it))? else {
            return Ok(None);
        };
        let listed = setting("TELEGRAM_ALLOWED_USERS").unwrap_or_default();
        let id = |word: &str| {
            let unfit =
                format!("TELEGRAM_ALLOWED_USERS holds `{word}`, which is not a numeric user id");
            word.parse().map_err(|_| Kind::Invalid.because(unfit))
        };
        let allowed = listed.split([',', ' ']).filter(|it| !it.is_empty()).map(id);
        Ok(Some(Self { bot, allowed: allowed.collect::<Result<_>>()? }))
    }
}

pub fn start(Settings { bot, allowed }: Settings, queue: &Arc<Queue>, runs: &Arc<Runs>) {
    if allowed.is_empty() {
        (queue.log)("warning: TELEGRAM_ALLOWED_USERS is empty, so nobody can use the bot");
    }
    if review_chat().is_none() {
        (queue.log)("warning: REVIEW_CHAT_ID is not set, so no question is posted to Telegram");
    }
    let posting = tokio::sync::Mutex::default();
    let desk = Arc::new(Desk { bot, allowed, queue: queue.clone(), runs: runs.clone(), posting });
    let (poster, news) = (desk.clone(), queue.news());
    thread::spawn(move || poster.post_questions(&news));
    thread::spawn(move || desk.poll());
}

impl Desk {
    /// Telegram keeps an update until a later offset is asked for, and that happens only once what
    /// it asked for is on disk. So no offset is stored: after a crash the unconfirmed updates come
    /// again, and each is recognised by its message.
    fn poll(&self) {
        let (mut name, mut offset, mut failures) = (None, None, 0);
        loop {
            let Err((why, wait)) = self.poll_once(&mut name, &mut offset) else {
                failures = 0;
                continue;
            };
            self.log(&format!("error: {why}"));
            let pause = wait.unwrap_or(LONGEST_PAUSE_SECONDS.min(1 << failures.min(6)));
            failures += 1;
            thread::sleep(Duration::from_secs(pause));
        }
    }

    /// Fails with the cause, and the seconds to wait if they are known.
    fn poll_once(
        &self,
        name: &mut Option<String>,
        offset: &mut Option<i64>,
    ) -> Result<(), (String, Option<u64>)> {
        let call = |method, body: Value| {
            runtime::block_on(self.bot.call::<Value>(method, &body)).map_err(|error| match &error {
                BotError::Refused { advice, .. } => {
                    (error.to_string(), advice.retry_after.map(u64::from))
                }
                _ => (error.to_string(), None),
            })
        };
        let name = match name {
            Some(name) => name,
            None => name
                .insert(call("getMe", json!({}))?["username"].as_str().unwrap_or_default().into()),
        };
        let mut request = json!({"timeout": POLL_SECONDS, "allowed_updates": UPDATE_KINDS});
        offset.iter().for_each(|offset| request["offset"] = json!(offset));
        let updates = call("getUpdates", request)?;
        // It has served its purpose, and after a quiet week Telegram numbers updates afresh.
        *offset = None;
        for update in updates.as_array().into_iter().flatten() {
            self.handle(update, name).map_err(|error| (error.message, Some(2)))?;
            *offset = update["update_id"].as_i64().map(|id| id + 1);
        }
        Ok(())
    }

    /// An error means that the update has to be handled again later.
    fn handle(&self, update: &Value, own_name: &str) -> Result<()> {
        let [message, press, reaction] = UPDATE_KINDS.map(|kind| &update[kind]);
        let mut senders = [&message["from"], &press["from"], &reaction["user"]].into_iter();
        let Some(user) = senders.find_map(|user| user["id"].as_i64()) else { return Ok(()) };
        // Whoever writes in a group's or a channel's name has the same stand-in user in every chat.
        if message["sender_chat"].is_object() {
            if is_command(message) {
                self.log("ignored a command from an anonymous administrator or a channel");
            }
            return Ok(());
        }
        if !self.allowed.contains(&user) {
            if press.is_object() {
                self.acknowledge(press, "You are not allowed to answer this.");
            }
            if press.is_object() || is_command(message) {
                self.log(&format!("ignored user {user}, who is not in TELEGRAM_ALLOWED_USERS"));
            }
            return Ok(());
        }
        if press.is_object() {
            return self.on_press(press, user);
        }
        if reaction.is_object() {
            return self.on_reaction(reaction, user);
        }
        let Some(incoming) = Message::of(message) else { return Ok(()) };
        let place = incoming.place;
        let replied_to = &message["reply_to_message"];
        let prompt = replied_to["message_id"].as_i64().map(|it| self.prompt_at(place.chat, it));
        match prompt.transpose()?.flatten() {
            Some(question) => self.say(place, self.decide(&question, incoming.text, user).text),
            None if replied_to["from"]["username"] == own_name && !is_command(message) => {
                self.say(place, NO_QUESTION.into())
            }
            None => self.on_command(&incoming, own_name)?,
        }
        Ok(())
    }

    /// Sends in the background, since a chat takes only one message a second.
    fn say(&self, to: Place, text: String) {
        let (bot, log) = (self.bot, self.queue.log.clone());
        let text = self.queue.runner.secrets().mask(&text).into_owned();
        runtime::handle().spawn(async move {
            let chat = to.chat.to_string();
            if let Err(error) =
                bot.send_all(Address { chat: &chat, thread: to.thread }, &text).await
            {
                log(&format!("Telegram: error: cannot write to chat {chat}: {error}"));
            }
        });
    }

    fn log(&self, text: &str) {
        (self.queue.log)(&format!("Telegram: {text}"));
    }
}

impl<'a> Message<'a> {
    fn of(message: &'a Value) -> Option<Self> {
        // Outside a forum, `message_thread_id` names a chain of replies, which takes no messages.
        let thread =
            message["message_thread_id"].as_i64().filter(|_| message["is_topic_message"] == true);
        let place = Place { chat: message["chat"]["id"].as_i64()?, thread };
        let (id, text) = (message["message_id"].as_i64()?, message["text"].as_str()?);
        Some(Self { id, place, text, is_forwarded: message["forward_origin"].is_object() })
    }
}

fn is_command(message: &Value) -> bool {
    message["text"].as_str().is_some_and(|text| text.starts_with('/'))
}

/// What to tell the sender of a request that was refused. A failure of the server stays an error,
/// so that the request is tried again. A full queue does not: updates come in order, and Telegram
/// drops those that wait too long, so it would hold back every answer.
fn refusal(error: Error) -> Result<Receipt> {
    match error.kind {
        Kind::Internal | Kind::Stopping => Err(error),
        _ => Ok(Receipt::refused("Not started", &error)),
    }
}

/// One button to a row, each with the data `<prefix> <position>`, which has to fit in 64 bytes.
fn keyboard(prefix: &str, labels: &[impl AsRef<str>]) -> Value {
    let button = |(position, label): (usize, &str)| json!([{"text": piflow_core::text::shorten(label, 60), "callback_data": format!("{prefix} {position}")}]);
    json!({"inline_keyboard": labels.iter().map(AsRef::as_ref).enumerate().map(button).collect::<Vec<_>>()})
}

/// An id for buttons that names one thing for good, also if the database is made afresh.
fn short_id(of: &impl serde::Serialize) -> String {
    piflow_core::digest::Digest::of_json(of).to_string()[..24].into()
}
