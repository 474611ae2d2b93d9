//! A client of Telegram's Bot API. The token is part of every URL, so no message repeats one.

mod split;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use reqwest::{Client, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

pub use self::split::split;
use crate::sync::lock;
use crate::{http, runtime};

const PUBLIC_API: &str = "https://api.telegram.org";
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Telegram asks for at most one message a second in a chat, 20 a minute in a group, and 30 a
/// second in all.
const CHAT_GAP: Duration = Duration::from_secs(1);
const GROUP_GAP: Duration = Duration::from_secs(3);
const OVERALL_GAP: Duration = Duration::from_millis(35);
/// A longer `retry_after` is left to the caller.
const MOST_WAITED: Duration = Duration::from_secs(120);

pub struct Bot {
    /// Ends in `/bot<token>/`.
    base: Url,
    client: Client,
    /// When each chat may get its next message. Whoever holds a chat's lock is sending to it.
    chats: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Instant>>>>,
    next_to_any: Mutex<Instant>,
}

/// Where a message goes.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    /// A number, or `@name`.
    pub chat: &'a str,
    pub thread: Option<i64>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Sent {
    pub message_id: i64,
    pub chat: Chat,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Chat {
    pub id: i64,
}

#[derive(Debug, thiserror::Error)]
pub enum BotError {
    #[error("Telegram answered {code}: {description}")]
    Refused { code: u16, description: String, advice: Advice },
    #[error("cannot reach Telegram: {0}")]
    Unreachable(String),
    #[error("no usable answer came from Telegram: {0}")]
    Unanswered(String),
    #[error("the text is empty")]
    Empty,
    #[error("{sent} of {parts} parts were sent, then {cause}")]
    Partial { sent: usize, parts: usize, cause: Box<BotError> },
}

/// What Telegram says would mend a refused request.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Advice {
    /// Seconds.
    pub retry_after: Option<u32>,
    migrate_to_chat_id: Option<i64>,
}

#[derive(Deserialize)]
struct Envelope<T> {
    result: Option<T>,
    error_code: Option<u16>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Advice,
}

impl Bot {
    /// The process's one bot, so that its pace holds across runs. Absent without a token.
    pub fn shared() -> Result<Option<&'static Self>, String> {
        static BOT: LazyLock<Result<Option<Bot>, String>> = LazyLock::new(|| {
            let url = setting("TELEGRAM_API_URL").unwrap_or(PUBLIC_API.into());
            setting("TELEGRAM_BOT_TOKEN").map(|token| Bot::new(&url, &token)).transpose()
        });
        BOT.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    pub fn new(url: &str, token: &str) -> Result<Self, String> {
        if !token.chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c)) {
            return Err("TELEGRAM_BOT_TOKEN does not look like `123456:letters`".into());
        }
        let base = http::parse_url(&format!("{}/bot{token}/", url.trim_end_matches('/')))
            .map_err(|_| "TELEGRAM_API_URL is not an http:// or https:// address")?;
        let (client, next_to_any) = (http::client(&base)?, Mutex::new(Instant::now()));
        Ok(Self { base, client, chats: Mutex::default(), next_to_any })
    }

    /// Sends all of `text` and returns the id of its last message. It blocks.
    pub fn deliver(&self, chat: &str, thread: Option<i64>, text: &str) -> Result<i64, BotError> {
        runtime::block_on(self.send_all(Address { chat, thread }, text))
    }

    pub async fn send_all(&self, to: Address<'_>, text: &str) -> Result<i64, BotError> {
        let (parts, mut last) = (split(text), Err(BotError::Empty));
        for (sent, part) in parts.iter().enumerate() {
            let message = self.send(to, part, None).await.map_err(|cause| match sent {
                0 => cause,
                _ => BotError::Partial { sent, parts: parts.len(), cause: Box::new(cause) },
            })?;
            last = Ok(message.message_id);
        }
        last
    }

    /// Sends one part as plain text. It tries again only where Telegram says that nothing was sent.
    pub async fn send(
        &self,
        to: Address<'_>,
        part: &str,
        markup: Option<&Value>,
    ) -> Result<Sent, BotError> {
        // For a preview, Telegram would fetch an address that an agent wrote and nobody approved.
        let no_preview = json!({"is_disabled": true});
        let mut body =
            json!({"chat_id": to.chat, "text": part, "link_preview_options": no_preview});
        to.thread.into_iter().for_each(|thread| body["message_thread_id"] = thread.into());
        markup.into_iter().for_each(|markup| body["reply_markup"] = markup.clone());
        let is_private = to.chat.parse::<u64>().is_ok();
        let chat = self.turn_of(to.chat);
        let mut next = chat.lock().await;
        let (started, mut has_moved) = (Instant::now(), false);
        loop {
            sleep_until(*next).await;
            sleep_until(self.next_slot()).await;
            let outcome = self.call("sendMessage", &body).await;
            *next = Instant::now() + if is_private { CHAT_GAP } else { GROUP_GAP };
            let Err(BotError::Refused { advice, .. }) = &outcome else { return outcome };
            let wait = advice.retry_after.map(|seconds| Duration::from_secs(seconds.into()));
            match (advice.migrate_to_chat_id, wait) {
                (Some(id), _) if !has_moved => (body["chat_id"], has_moved) = (id.into(), true),
                (_, Some(wait)) if started.elapsed() + wait <= MOST_WAITED => sleep(wait).await,
                _ => return outcome,
            }
        }
    }

    /// Calls a method once. A `timeout` in the body is the seconds of a long poll.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        body: &Value,
    ) -> Result<T, BotError> {
        let patience = TIME_LIMIT + Duration::from_secs(body["timeout"].as_u64().unwrap_or(0));
        let request = self.client.post(format!("{}{method}", self.base)).json(body);
        let response = request.timeout(patience).send().await.map_err(|error| {
            let kind =
                if error.is_connect() { BotError::Unreachable } else { BotError::Unanswered };
            kind(http::cause(&error))
        })?;
        let status = response.status();
        let unusable = || BotError::Unanswered(format!("the status was {status}"));
        match response.json().await.map_err(|_| unusable())? {
            Envelope { result: Some(result), .. } => Ok(result),
            // After a server error the message may have gone out all the same.
            Envelope { error_code: Some(code @ ..500), description, parameters, .. } => {
                Err(BotError::Refused { code, description, advice: parameters })
            }
            Envelope { .. } => Err(unusable()),
        }
    }

    fn turn_of(&self, chat: &str) -> Arc<tokio::sync::Mutex<Instant>> {
        let mut chats = lock(&self.chats);
        chats.entry(chat.into()).or_insert_with(|| Arc::new(Instant::now().into())).clone()
    }

    fn next_slot(&self) -> Instant {
        let mut next = lock(&self.next_to_any);
        let slot = Instant::now().max(*next);
        *next = slot + OVERALL_GAP;
        slot
    }
}

impl BotError {
    /// Whether sending again could make the text arrive twice.
    pub fn may_have_arrived(&self) -> bool {
        match self {
            Self::Unanswered(_) | Self::Partial { .. } => true,
            Self::Refused { .. } | Self::Unreachable(_) | Self::Empty => false,
        }
    }
}

/// The chat that gets questions, drafts and notifications.
pub fn review_chat() -> Option<String> {
    setting("REVIEW_CHAT_ID")
}

/// Posts a notification to that chat.
pub(crate) fn notify(text: &str) -> Result<(), String> {
    let bot = Bot::shared()?.ok_or("TELEGRAM_BOT_TOKEN is not set")?;
    let chat = review_chat().ok_or("REVIEW_CHAT_ID is not set")?;
    bot.deliver(&chat, None, text).map(drop).map_err(|error| error.to_string())
}

/// A variable of the environment, unless it is blank.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|it| !it.is_empty())
}
