//! Buttons and reactions. Each names one asking of one question, so an old one decides nothing.

use piflow_core::text::shorten;
use piflow_engine::runtime;
use serde_json::{Value, json};

use super::prompts::{Question, VERDICTS};
use super::{Desk, Place, pasted, prompts};
use crate::runs::Answer;
use crate::{Error, Kind, Result};

/// In the order of [`VERDICTS`].
const THUMBS: [&str; 2] = ["👍", "👎"];
/// Half of what Telegram allows, since an emoji may count twice.
const LONGEST_NOTICE: usize = 99;

/// What a person is told about their request.
pub(super) struct Receipt {
    pub text: String,
    /// Asking again would change nothing, so the buttons can go.
    is_settled: bool,
}

impl Receipt {
    pub fn settled(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_settled: true }
    }

    pub fn refused(verdict: &str, error: &Error) -> Self {
        match error.kind {
            Kind::Internal | Kind::QueueFull | Kind::Stopping => {
                Self { text: format!("{verdict}, so try again: {error}"), is_settled: false }
            }
            _ => Self::settled(format!("{verdict}: {error}")),
        }
    }
}

impl Desk {
    pub(super) fn on_press(&self, press: &Value, user: i64) -> Result<()> {
        let data: Vec<_> = press["data"].as_str().unwrap_or_default().split(' ').collect();
        let position = data.last().and_then(|it| it.parse::<usize>().ok());
        let outcome = match (&data[..], position) {
            ([prompts::BUTTON, id, _], Some(position)) => self.prompt(id)?.and_then(|question| {
                Some(self.decide(&question, question.choices.get(position)?, user))
            }),
            ([pasted::BUTTON, id, _], Some(position)) => Some(self.confirm(id, position)?),
            _ => None,
        };
        let outcome = outcome.unwrap_or(Receipt::settled("This button is no longer known."));
        self.acknowledge(press, &outcome.text);
        let message = &press["message"];
        if let Some(chat) = message["chat"]["id"].as_i64().filter(|_| outcome.is_settled) {
            // Without `reply_markup`, this takes the buttons away.
            self.try_to(
                "editMessageReplyMarkup",
                json!({"chat_id": chat, "message_id": message["message_id"]}),
            );
        }
        Ok(())
    }

    pub(super) fn on_reaction(&self, reaction: &Value, user: i64) -> Result<()> {
        let has = |list: &str, thumb: &str| {
            reaction[list].as_array().into_iter().flatten().any(|it| it["emoji"] == thumb)
        };
        let added = THUMBS
            .into_iter()
            .zip(VERDICTS)
            .filter(|(it, _)| has("new_reaction", it) && !has("old_reaction", it));
        let place = reaction["chat"]["id"].as_i64().zip(reaction["message_id"].as_i64());
        let (Some((chat, message)), [(_, verdict)]) = (place, &added.collect::<Vec<_>>()[..])
        else {
            return Ok(());
        };
        if let Some(question) = self.prompt_at(chat, message)?.filter(|it| it.takes_verdict) {
            self.say(Place { chat, thread: None }, self.decide(&question, verdict, user).text);
        }
        Ok(())
    }

    pub(super) fn decide(&self, question: &Question, text: &str, user: i64) -> Receipt {
        let answer = Answer {
            id: Some(question.node.clone()),
            value: text.into(),
            reason: None,
            by: Some(format!("telegram:{user}")),
            hash: Some(question.hash.clone()),
        };
        match self.runs.reply(&self.queue.folder(&question.run), answer) {
            Ok(_) => Receipt::settled(format!("Answered `{}`: {text}", question.node)),
            Err(error) => Receipt::refused("Not taken", &error),
        }
    }

    /// A pressed button spins until this comes.
    pub(super) fn acknowledge(&self, press: &Value, text: &str) {
        let body = json!({"callback_query_id": press["id"], "text": shorten(text, LONGEST_NOTICE)});
        self.try_to("answerCallbackQuery", body);
    }

    /// For courtesies, which Telegram refuses once the press is old or the buttons are gone.
    fn try_to(&self, method: &'static str, body: Value) {
        let bot = self.bot;
        runtime::handle().spawn(async move { bot.call::<Value>(method, &body).await });
    }
}
