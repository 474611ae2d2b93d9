//! Commands that start flows, and telling the chat how they ended.

use piflow_core::flow::CHAT_KEY;
use piflow_core::plan::{Flow, Trigger};
use piflow_core::scheduler::Phase;
use piflow_core::text::shorten;
use piflow_engine::folder::RunFolder;

use super::{Desk, Message, Place, refusal, words};
use crate::Result;
use crate::queue::{Accepted, Origin, order};

const LONGEST_REASON: usize = 500;

impl Desk {
    pub(super) fn on_command(&self, message: &Message<'_>, own_name: &str) -> Result<()> {
        let Some((command, rest)) = words::command(message.text, own_name) else { return Ok(()) };
        // It names the allowed user as its sender, but anybody may have written it.
        if message.is_forwarded {
            self.say(message.place, "Not started: a forwarded message is no command.".into());
            return Ok(());
        }
        let loaded = self.queue.catalog.refreshed()?;
        let Some((plan, _)) = loaded.active().find(|(_, flow)| command_of(flow) == Some(&command))
        else {
            match command.as_str() {
                "/flow" => self.propose(message, rest)?,
                _ => self.say(message.place, self.help(&command)),
            }
            return Ok(());
        };
        let (chat, id) = (message.place.chat, message.id);
        // Message ids are counted by each bot for itself in a private chat.
        let delivery = format!("telegram {own_name} {chat} {id}");
        let accepted = self.queue.accept(Origin::Telegram { chat }, Some(&delivery), || {
            order::of_flow(&self.queue, plan, &order::new_id(), |flow| {
                let given = words::arguments(flow, rest).map_err(|mistake| vec![mistake])?;
                flow.admit_texts(given.into_iter().chain(supplied(chat, id)))
            })
        });
        match accepted {
            Ok(Accepted { is_repeat: true, .. }) => {}
            Ok(Accepted { folder, .. }) => {
                self.say(message.place, self.started(&plan.name, &folder))
            }
            Err(error) => self.say(message.place, refusal(error)?.text),
        }
        Ok(())
    }

    pub(super) fn started(&self, name: &str, folder: &RunFolder) -> String {
        format!("Started {name} as {}.", self.runs.address(folder))
    }

    pub(super) fn report_ending(&self, folder: &RunFolder, chat: i64) {
        let Ok(run) = folder.read() else { return };
        let pass = run.pass();
        let mut text =
            format!("{} {}: {}", pass.settings.name, pass.settings.run, run.status().name());
        for node in pass.selected().filter(|&node| pass.node(node).phase == Phase::Failed) {
            let issues = pass.node(node).issues().join("; ");
            let issues = self.queue.runner.secrets().mask(&issues);
            text += &format!("\n{}: {}", pass.graph[node].id, shorten(&issues, LONGEST_REASON));
        }
        self.say(Place { chat, thread: None }, text);
    }

    fn help(&self, asked: &str) -> String {
        let loaded = self.queue.catalog.current();
        let mut lines = Vec::new();
        if !["/help", "/start"].contains(&asked) {
            lines.push(format!("No flow has the command {asked}."));
        }
        for (plan, flow) in loaded.active() {
            let keys =
                flow.context.iter().filter(|it| flow.supplied_keys().all(|key| key != it.name));
            let keys: String = keys.map(|it| format!(" {}=…", it.name)).collect();
            lines.extend(
                command_of(flow)
                    .map(|command| format!("{command}{keys}\n    {}", plan.description)),
            );
        }
        lines.push("/flow YAML\n    Check a flow, and run it after a confirmation".into());
        lines.join("\n")
    }
}

/// The context that a message brings along.
pub(super) fn supplied(chat: i64, message: i64) -> [(String, String); 2] {
    [(CHAT_KEY.into(), chat.to_string()), ("original_message_id".into(), message.to_string())]
}

fn command_of(flow: &Flow) -> Option<&String> {
    let Trigger::Telegram { command } = &flow.trigger else { return None };
    Some(command)
}
