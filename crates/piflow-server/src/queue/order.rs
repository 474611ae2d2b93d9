//! A run that somebody asks for, checked against its workflow.

use std::sync::Arc;

use piflow_core::plan::{Flow, Plan};
use piflow_core::token;
use piflow_engine::clock;
use piflow_engine::driver::{self, Request};
use piflow_engine::flow::Start;
use piflow_engine::folder::{RunFolder, places};
use serde_json::{Map, Value};

use super::Queue;
use crate::{Kind, Result};

type Context = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Api,
    Cron,
    Webhook,
    Event,
    Telegram { chat: i64 },
}

/// For the agents that name none.
#[derive(Clone, Debug)]
pub struct DefaultModel {
    pub provider: Option<String>,
    pub name: Option<String>,
}

/// A run of a flow. `admit` is one of the flow's ways to take in a context.
pub fn of_flow(
    queue: &Queue,
    plan: &Arc<Plan>,
    id: &str,
    admit: impl FnOnce(&Flow) -> Result<Context, Vec<String>>,
) -> Result<Start> {
    let flow = plan.flow.as_ref().ok_or_else(|| Kind::Internal.because("bug: it is no flow"))?;
    let context = admit(flow).map_err(|mistakes| {
        Kind::Invalid.because(mistakes.join("; ")).with("mistakes", mistakes)
    })?;
    Ok(Start { context, ..blank(queue, plan, id) })
}

/// A run of a template, in the `runs/` beside it.
pub fn of_workflow(queue: &Queue, plan: &Arc<Plan>, id: &str, args: &Context) -> Result<Start> {
    let start = blank(queue, plan, id);
    let mut request = Request::new(plan.clone(), start.settings.clone())?;
    request.settings.args.insert("run".into(), id.into());
    for (key, value) in args.iter().filter(|(_, value)| !value.is_null()) {
        if !token::is_key(key) {
            let message = format!("{key:?} is no argument name: use letters, digits and `_`");
            return Err(Kind::Invalid.because(message));
        }
        request.settings.args.insert(key.clone(), token::render(value).into());
    }
    let runs = places::beside(&plan.folder).unwrap_or_else(|| queue.runner.runs());
    request.place(&RunFolder::at(runs.join(id)))?;
    driver::check_args(plan, &request.settings)?;
    driver::check_agents(&request)?;
    Ok(Start { settings: request.settings, ..start })
}

fn blank(queue: &Queue, plan: &Arc<Plan>, id: &str) -> Start {
    let mut start = queue.runner.start(plan.clone(), id);
    let DefaultModel { provider, name } = queue.model.clone();
    (start.settings.provider, start.settings.model) = (provider, name);
    start
}

/// `YYMMDD-HHMMSS-random`. Counting a day's runs, as the command line does, would cost a look at
/// all of them.
pub fn new_id() -> String {
    let random: String = std::iter::repeat_with(|| fastrand::digit(36)).take(7).collect();
    format!("{}-{random}", clock::timestamp(clock::now()).strftime("%y%m%d-%H%M%S"))
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Api => "api",
            Self::Cron => "cron",
            Self::Webhook => "webhook",
            Self::Event => "event",
            Self::Telegram { .. } => "telegram",
        }
    }

    pub fn chat(self) -> Option<i64> {
        match self {
            Self::Telegram { chat } => Some(chat),
            Self::Api | Self::Cron | Self::Webhook | Self::Event => None,
        }
    }
}
