//! `skill.telegram-draft-for-review`: nothing is sent until a person has approved exactly that.

use piflow_core::flow::{Ambient, Reference};
use piflow_core::plan::QuestionKind;
use piflow_core::record::{About, Answer, Asked, CallEnd, Posed};
use piflow_core::token::{placeholders, render};
use serde_json::{Value, json};

use super::call::{Advanced, Item};
use super::tools::Reply;
use crate::clock;
use crate::flow::outbox::Outbox;
use crate::telegram::Bot;

const PATIENCE_MS: u64 = 24 * 3600 * 1000;
const LATER: &str = "later";

struct Draft {
    text: String,
    chat: Option<String>,
    thread: Option<i64>,
}

impl Draft {
    fn of(args: &Value) -> Result<Self, String> {
        let given = |key| {
            args.get(key).filter(|it| !it.is_null()).map(render).filter(|it| !it.trim().is_empty())
        };
        let thread = given("destination_thread_id").map(|it| it.parse()).transpose();
        Ok(Self {
            text: given("draft_text").ok_or("`draft_text` is empty")?.into(),
            chat: given("destination_chat_id").map(Into::into),
            thread: thread.map_err(|_| "`destination_thread_id` must be a whole number")?,
        })
    }

    /// The bot and the chat to send to; absent when there is no bot.
    fn route(&self) -> Result<Option<(&'static Bot, &str)>, String> {
        let nowhere = "`destination_chat_id` has no value: give the flow an `original_chat_id`, or set REVIEW_CHAT_ID";
        Bot::shared()?.map(|bot| Ok((bot, self.chat.as_deref().ok_or(nowhere)?))).transpose()
    }
}

impl Item<'_> {
    pub fn submit_draft(&self, mut args: Value) -> Advanced {
        if let Some(text) = args.get_mut("draft_text") {
            self.mask_unquoted_secrets(text);
        }
        let checked = Draft::of(&args).and_then(|draft| draft.route().map(drop).map(|()| draft));
        let Draft { text, chat, thread } = match checked {
            Ok(draft) => draft,
            Err(issue) => return self.end(CallEnd::Refused(issue)),
        };
        let author = args.get("drafted_by_role").map(|role| format!(" by {}", render(role)));
        let chat = chat.map(|chat| format!(" to chat {chat}"));
        let thread = thread.map(|thread| format!(", thread {thread}"));
        let about: String = [author, chat, thread].into_iter().flatten().collect();
        let asked = Asked {
            kind: QuestionKind::Select,
            prompt: format!("Send this draft{}?\n{text}", about.replace('\n', " ")),
            choices: ["approve", "reject", LATER].map(Into::into).into(),
            needs_approval: true,
            abort_unanswered: true,
            timeout_ms: Some(PATIENCE_MS),
            ..Asked::default()
        };
        self.ask(asked, About::Draft(args))
    }

    /// The reviewer is shown no secret, so cannot approve one. Only a variable that the flow's
    /// author put into the text itself is sent as it is.
    fn mask_unquoted_secrets(&self, text: &mut Value) {
        let authored = render(&self.step.call.args["draft_text"]);
        let variable = |(_, token)| match Reference::parse(token)? {
            Reference::Ambient(Ambient::Env(name)) => Some(name.to_owned()),
            _ => None,
        };
        let quoted: Vec<String> = placeholders(&authored).filter_map(variable).collect();
        self.step.run.secrets.without_values_of(&quoted).mask_value(text);
    }

    /// Follows any answer but an approval.
    pub fn withhold_draft(&self, posed: &Posed, answer: &Answer) -> Advanced {
        let reason = answer.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let issue = match &answer.value {
            Some(value) if value == LATER => {
                let deadline = posed.at + posed.asked.timeout_ms.unwrap_or_default() + PATIENCE_MS;
                let timeout_ms = Some(deadline.saturating_sub(clock::now()));
                return self.ask(Asked { timeout_ms, ..posed.asked.clone() }, posed.about.clone());
            }
            Some(_) => {
                format!("rejected by {}{reason}", answer.by.as_deref().unwrap_or("a person"))
            }
            None => "nobody approved the draft, so it was not sent".into(),
        };
        self.end(CallEnd::Refused(issue))
    }

    pub fn draft_id(&self) -> String {
        format!("{}.{}", self.step.run.settings.run, self.name())
    }

    pub fn send_draft(&self, args: Value) -> Reply {
        let id = self.draft_id();
        let send = || {
            let draft = Draft::of(&args)?;
            let Some((bot, chat)) = draft.route()? else {
                return Ok(self.post_to_outbox(&id, &args));
            };
            Ok(match bot.deliver(chat, draft.thread, &draft.text) {
                Ok(message) => {
                    Reply::Done(json!({"draft_id": id, "status": "sent", "message_id": message}))
                }
                Err(error) if error.may_have_arrived() => Reply::Unknown(error.to_string()),
                Err(error) => Reply::Failed(error.to_string()),
            })
        };
        send().unwrap_or_else(Reply::NotExecuted)
    }

    fn post_to_outbox(&self, id: &str, args: &Value) -> Reply {
        let workspace = self.step.session.runner.workspace();
        let mut line = json!({"ts": clock::iso(clock::now()), "draft_id": id, "flow_id": self.step.run.settings.run});
        for (key, value) in args.as_object().into_iter().flatten() {
            line[key] = value.clone();
        }
        match Outbox::open(workspace).map(|outbox| outbox.post(&line)) {
            Ok(Ok(())) => Reply::Done(json!({"draft_id": id, "status": "approved"})),
            Ok(Err(error)) => Reply::Unknown(error.to_string()),
            Err(error) => Reply::NotExecuted(error.to_string()),
        }
    }
}
