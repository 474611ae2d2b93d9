//! `/flow`: a flow pasted into the chat is checked, shown, and run after a confirmation.

use std::sync::Arc;

use piflow_core::plan::{Plan, Work};
use piflow_core::record::Millis;
use piflow_engine::telegram::{Address, split};
use piflow_engine::{clock, runtime};
use piflow_spec::diagnostic::Level;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::answers::Receipt;
use super::commands::supplied;
use super::{Desk, Message, Place, keyboard, refusal, short_id};
use crate::catalog::sources;
use crate::queue::{Accepted, Origin, order};
use crate::{Result, store};

pub(super) const BUTTON: &str = "flow";
const CHOICES: [&str; 2] = ["Run it", "Discard it"];
const OPEN_FOR_MS: Millis = 24 * 3_600_000;

#[derive(Serialize, Deserialize)]
struct Proposal {
    plan: Arc<Plan>,
    place: Place,
    message: i64,
}

impl Desk {
    pub(super) fn propose(&self, message: &Message<'_>, text: &str) -> Result<()> {
        let proposal = match self.check(message, text) {
            Ok(plan) => Proposal { plan: plan.into(), place: message.place, message: message.id },
            Err(why) => {
                self.say(message.place, why);
                return Ok(());
            }
        };
        let id = short_id(&(message.place.chat, message.id, text));
        let row = (id.clone(), serde_json::json!(proposal).to_string(), clock::now().cast_signed());
        self.queue.store.call(move |db| {
            db.execute(
                "INSERT OR IGNORE INTO pasted VALUES (?, ?, ?)",
                params![row.0, row.1, row.2],
            )
        })?;
        let (outline, chat) = (outline(&proposal.plan), message.place.chat.to_string());
        let (parts, buttons) = (split(&outline), keyboard(&format!("{BUTTON} {id}"), &CHOICES));
        let to = Address { chat: &chat, thread: message.place.thread };
        for (position, part) in parts.iter().enumerate() {
            let buttons = (position + 1 == parts.len()).then_some(&buttons);
            if let Err(error) = runtime::block_on(self.bot.send(to, part, buttons)) {
                self.log(&format!("error: cannot show a pasted flow: {error}"));
                break;
            }
        }
        Ok(())
    }

    pub(super) fn confirm(&self, id: &str, choice: usize) -> Result<Receipt> {
        let delivery = format!("pasted {id}");
        if let Some(folder) = self.queue.delivered(&delivery)? {
            let run = self.runs.address(&folder);
            return Ok(Receipt::settled(format!("It was started already, as {run}.")));
        }
        let (key, since) = (id.to_owned(), clock::now().saturating_sub(OPEN_FOR_MS).cast_signed());
        let stored: Option<String> = self.queue.store.call(move |db| {
            if choice != 0 {
                // The row stays, so that the same update cannot propose it again after a crash.
                db.execute("UPDATE pasted SET proposal = '' WHERE id = ?", [&key])?;
            }
            let query = "SELECT proposal FROM pasted WHERE id = ? AND at > ? AND proposal != ''";
            db.query_one(query, params![key, since], |row| row.get(0)).optional()
        })?;
        let Some(stored) = stored else {
            return Ok(Receipt::settled("It is discarded, and will not run."));
        };
        let Proposal { plan, place, message } = store::decode(&stored)?;
        let accepted =
            self.queue.accept(Origin::Telegram { chat: place.chat }, Some(&delivery), || {
                let given = supplied(place.chat, message);
                order::of_flow(&self.queue, &plan, &order::new_id(), |it| it.admit_texts(given))
            });
        let started = accepted.map(|Accepted { folder, .. }| self.started(&plan.name, &folder));
        started.map(Receipt::settled).or_else(refusal)
    }

    /// Fails with what to tell the sender.
    fn check(&self, message: &Message<'_>, text: &str) -> Result<Plan, String> {
        let text = without_fence(text);
        if text.trim().is_empty() {
            return Err("Paste a flow's YAML after /flow, in the same message.".into());
        }
        let runner = &self.queue.runner;
        let options = sources::options(runner.workspace());
        let label = runner.workspace().join("flows/pasted.yaml");
        let compiled =
            piflow_spec::flow::compile_text(&label, text, &options, &runner.catalog(true));
        let Some(plan) = compiled.plan else {
            let errors = compiled.diagnostics.iter().filter(|it| it.level == Level::Error);
            let lines =
                errors.map(|it| it.to_string().replace(&format!("{}:", label.display()), "line "));
            return Err(format!(
                "That flow does not load:\n{}",
                lines.collect::<Vec<_>>().join("\n")
            ));
        };
        if let Some(flow) = &plan.flow {
            if let Some(name) = flow.env.first() {
                return Err(format!("A pasted flow may not use `env`, and this one reads {name}."));
            }
            let given = supplied(message.place.chat, message.id);
            flow.admit_texts(given)
                .map_err(|it| format!("Give its context defaults: {}", it.join("; ")))?;
        }
        Ok(plan)
    }
}

/// A client that does not format Markdown leaves the fence in the text.
fn without_fence(text: &str) -> &str {
    let fenced = || text.trim().strip_prefix("```")?.strip_suffix("```")?.split_once('\n');
    fenced()
        .map_or_else(|| text.trim_start_matches(' ').trim_start_matches(['\r', '\n']), |it| it.1)
}

fn outline(plan: &Plan) -> String {
    let mut text = format!("{} loads. It would run once, now:", plan.name);
    for (number, node) in (1..).zip(&plan.nodes) {
        if let Work::Call(call) = &node.work {
            text += &format!("\n{number}. {}: {} {}", node.id, call.address, call.args);
        }
    }
    text
}
