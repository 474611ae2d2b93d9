//! A Bot API server that refuses what Telegram's documentation says it refuses.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::loopback::Loopback;

pub const BOT_TOKEN: &str = "4242:invented-token";
const BOT_NAME: &str = "piflow_test_bot";
const SECOND: Duration = Duration::from_secs(1);

/// Stops when dropped.
pub struct BotServer {
    server: Loopback,
    state: Arc<Mutex<Telegram>>,
}

#[derive(Default)]
struct Telegram {
    unconfirmed: Vec<Value>,
    last_update: i64,
    last_message: i64,
    /// Kept from one poll to the next. Empty stands for the usual kinds, which leave out reactions.
    wanted_kinds: Vec<Value>,
    /// Counts the polls, so that a newer one ends an older.
    polls: usize,
    ignores_offsets: bool,
    /// Each `sendMessage` that was taken, with its `message_id`.
    sent: Vec<(Instant, Value)>,
    /// The ids of the messages whose buttons were taken away.
    stripped: Vec<Value>,
    /// By the id of each press; absent until it is answered.
    notices: HashMap<String, Option<String>>,
    /// An error for the next so many messages.
    scripted: Option<(usize, Value)>,
    violations: Vec<String>,
}

impl BotServer {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(Telegram { last_update: 69, ..Telegram::default() }));
        let app = Router::new().route("/{bot}/{method}", post(call)).with_state(state.clone());
        Self { server: Loopback::serve(app), state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// A user writes in a chat, perhaps in reply to a message of the bot's.
    pub fn write(&self, user: i64, chat: i64, text: &str, reply_to: Option<&Value>) {
        let more = reply_to.map_or(json!({}), |it| json!({"reply_to_message": as_received(it)}));
        self.write_with(user, chat, text, more);
    }

    /// The same, for a message that has the fields of `message` too.
    pub fn write_with(&self, user: i64, chat: i64, text: &str, mut message: Value) {
        let mut state = self.state.lock().unwrap();
        state.last_message += 1;
        (message["message_id"], message["date"]) = (state.last_message.into(), 1.into());
        (message["from"], message["chat"]) = (person(user), json!({"id": chat}));
        message["text"] = text.into();
        state.push("message", message);
    }

    /// Presses the button with this label. Returns the id of the press.
    pub fn press(&self, user: i64, message: &Value, label: &str) -> String {
        let button = buttons(message).find(|it| it["text"] == label).expect("no such button");
        let mut state = self.state.lock().unwrap();
        let id = format!("press-{}", state.last_update);
        state.notices.insert(id.clone(), None);
        let press = json!({
            "id": id, "from": person(user), "chat_instance": "1", "message": as_received(message),
            "data": button["callback_data"],
        });
        state.push("callback_query", press);
        id
    }

    pub fn react(&self, user: i64, message: &Value, emoji: &str) {
        let mut reaction = as_received(message);
        (reaction["user"], reaction["old_reaction"]) = (person(user), json!([]));
        reaction["new_reaction"] = json!([{"type": "emoji", "emoji": emoji}]);
        self.state.lock().unwrap().push("message_reaction", reaction);
    }

    /// What the presser of a button was told.
    pub fn notice(&self, press: &str) -> Option<String> {
        self.state.lock().unwrap().notices[press].clone()
    }

    /// The messages that the bot has sent to a chat.
    pub fn sent_to(&self, chat: i64) -> Vec<Value> {
        let state = self.state.lock().unwrap();
        state.sent.iter().map(|it| &it.1).filter(|it| chat_of(it) == Some(chat)).cloned().collect()
    }

    /// How often the bot has taken the buttons of `message` away.
    pub fn times_stripped(&self, message: &Value) -> usize {
        let state = self.state.lock().unwrap();
        state.stripped.iter().filter(|id| **id == message["message_id"]).count()
    }

    pub fn unconfirmed(&self) -> usize {
        self.state.lock().unwrap().unconfirmed.len()
    }

    /// While this holds, it is as if every confirmation were lost in a crash, and polls that bring
    /// one get nothing.
    pub fn ignore_offsets(&self, ignores: bool) {
        self.state.lock().unwrap().ignores_offsets = ignores;
    }

    /// Refuses the next `count` messages. `parameters` may hold `retry_after`, for instance.
    pub fn refuse(&self, count: usize, code: u16, description: &str, parameters: Value) {
        let mut refusal = error(code, description);
        refusal["parameters"] = parameters;
        self.state.lock().unwrap().scripted = Some((count, refusal));
    }

    /// The documented limits that the bot has broken.
    pub fn violations(&self) -> Vec<String> {
        self.state.lock().unwrap().violations.clone()
    }
}

async fn call(
    State(state): State<Arc<Mutex<Telegram>>>,
    Path((bot, method)): Path<(String, String)>,
    Json(body): Json<Value>,
) -> (StatusCode, Json<Value>) {
    let outcome = match method.as_str() {
        _ if bot != format!("bot{BOT_TOKEN}") => Err(error(401, "Unauthorized")),
        "getMe" => Ok(the_bot()),
        "getUpdates" => poll(&state, &body).await,
        "sendMessage" => state.lock().unwrap().send(body),
        "answerCallbackQuery" => state.lock().unwrap().answer(&body),
        "editMessageReplyMarkup" => {
            state.lock().unwrap().stripped.push(body["message_id"].clone());
            Ok(as_received(&body))
        }
        _ => Err(error(404, "Not Found")),
    };
    let answer = outcome.map_or_else(|error| error, |result| json!({"ok": true, "result": result}));
    let status = answer["error_code"].as_u64().unwrap_or(200) as u16;
    (StatusCode::from_u16(status).unwrap(), Json(answer))
}

async fn poll(state: &Mutex<Telegram>, body: &Value) -> Result<Value, Value> {
    let deadline = Instant::now() + SECOND * body["timeout"].as_u64().unwrap_or(0) as u32;
    let offset = body["offset"].as_i64().unwrap_or(0);
    let is_later = |update: &Value| update["update_id"].as_i64() >= Some(offset);
    let number = {
        let mut state = state.lock().unwrap();
        body["allowed_updates"]
            .as_array()
            .into_iter()
            .for_each(|it| state.wanted_kinds = it.clone());
        if !state.ignores_offsets {
            state.unconfirmed.retain(is_later);
        }
        state.polls += 1;
        state.polls
    };
    loop {
        {
            let state = state.lock().unwrap();
            if state.polls != number {
                return Err(error(409, "Conflict: terminated by other getUpdates request"));
            }
            let updates: Vec<_> =
                state.unconfirmed.iter().filter(|it| is_later(it)).take(100).collect();
            if !updates.is_empty() || Instant::now() >= deadline {
                return Ok(json!(updates));
            }
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

impl Telegram {
    fn push(&mut self, kind: &str, content: Value) {
        let is_usual = self.wanted_kinds.is_empty() && kind != "message_reaction";
        if is_usual || self.wanted_kinds.contains(&kind.into()) {
            self.last_update += 1;
            self.unconfirmed.push(json!({"update_id": self.last_update, kind: content}));
        }
    }

    fn send(&mut self, mut message: Value) -> Result<Value, Value> {
        if let Some((left @ 1.., refusal)) = &mut self.scripted {
            *left -= 1;
            return Err(refusal.clone());
        }
        let chat = chat_of(&message).ok_or_else(|| error(400, "Bad Request: chat not found"))?;
        let text = message["text"].as_str().unwrap_or_default();
        let is_unfit = |button: &Value| {
            !(1..=64).contains(&button["callback_data"].as_str().map_or(0, str::len))
        };
        let within = |span, chat: Option<i64>| {
            let recent = self.sent.iter().filter(|(at, _)| at.elapsed() < span);
            recent.filter(|(_, it)| chat.is_none() || chat_of(it) == chat).count()
        };
        let is_flood = within(SECOND, Some(chat)) >= 1
            || within(SECOND, None) >= 30
            || (chat < 0 && within(SECOND * 60, Some(chat)) >= 20);
        let fault = if text.trim().is_empty() {
            Some((400, "Bad Request: message text is empty"))
        } else if text.encode_utf16().count() > 4096 {
            Some((400, "Bad Request: message is too long"))
        } else if message.get("parse_mode").is_some() && text.matches('_').count() % 2 == 1 {
            Some((400, "Bad Request: can't parse entities"))
        } else if buttons(&message).any(is_unfit) {
            Some((400, "Bad Request: BUTTON_DATA_INVALID"))
        } else {
            is_flood.then_some((429, "Too Many Requests: retry after 1"))
        };
        if let Some((code, description)) = fault {
            return Err(self.violate(code, description));
        }
        self.last_message += 1;
        message["message_id"] = self.last_message.into();
        self.sent.push((Instant::now(), message.clone()));
        Ok(as_received(&message))
    }

    fn answer(&mut self, body: &Value) -> Result<Value, Value> {
        let text = body["text"].as_str().unwrap_or_default();
        if text.encode_utf16().count() > 200 {
            return Err(self.violate(400, "Bad Request: MESSAGE_TOO_LONG"));
        }
        match self.notices.get_mut(body["callback_query_id"].as_str().unwrap_or_default()) {
            Some(notice @ None) => *notice = Some(text.into()),
            _ => return Err(error(400, "Bad Request: query is too old or query ID is invalid")),
        }
        Ok(true.into())
    }

    fn violate(&mut self, code: u16, description: &str) -> Value {
        self.violations.push(description.into());
        let mut refusal = error(code, description);
        if code == 429 {
            refusal["parameters"] = json!({"retry_after": 1});
        }
        refusal
    }
}

fn error(code: u16, description: &str) -> Value {
    json!({"ok": false, "error_code": code, "description": description})
}

fn the_bot() -> Value {
    json!({"id": 4242, "is_bot": true, "first_name": "Test", "username": BOT_NAME})
}

fn person(id: i64) -> Value {
    json!({"id": id, "is_bot": false, "first_name": "User"})
}

fn chat_of(message: &Value) -> Option<i64> {
    message["chat_id"].as_i64().or_else(|| message["chat_id"].as_str()?.parse().ok())
}

fn as_received(sent: &Value) -> Value {
    json!({"message_id": sent["message_id"], "date": 1, "from": the_bot(), "chat": {"id": chat_of(sent)}})
}

fn buttons(message: &Value) -> impl Iterator<Item = &Value> {
    let rows = message["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
    rows.filter_map(Value::as_array).flatten()
}
