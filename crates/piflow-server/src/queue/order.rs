//! A run that somebody asks for, checked against its workflow.

use std::sync::Arc;

use piflow_core::plan::{Flow, Plan};
use piflow_core::record::{Budget, Settings};
use piflow_core::token;
use piflow_core::usage::Usage;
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

/// What the server gives each of its runs.
#[derive(Clone, Debug)]
pub struct Defaults {
    /// Like `model`, for the agents that name none.
    pub provider: Option<String>,
    pub model: Option<String>,
    pub budget: Budget,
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
    request.fleet = queue.runner.fleet();
    driver::check_agents(&request)?;
    Ok(Start { settings: request.settings, ..start })
}

fn blank(queue: &Queue, plan: &Arc<Plan>, id: &str) -> Start {
    let mut start = queue.runner.start(plan.clone(), id);
    let Defaults { provider, model, budget } = queue.defaults.clone();
    let settings = &mut start.settings;
    (settings.provider, settings.model, settings.budget) = (provider, model, budget);
    start
}

/// `YYMMDD-HHMMSS-random`. Counting a day's runs, as the command line does, would cost a look at
/// all of them.
pub fn new_id() -> String {
    let random: String = std::iter::repeat_with(|| fastrand::digit(36)).take(7).collect();
    format!("{}-{random}", clock::timestamp(clock::now()).strftime("%y%m%d-%H%M%S"))
}

impl Defaults {
    /// For a run that somebody asks to go on, perhaps after restarting the server to mend it.
    pub(super) fn renew(&self, settings: &mut Settings, spent: &Usage) {
        // `None` is the least, so a run without a cap gets the server's, and none is ever lifted.
        settings.budget.nano_usd = settings.budget.nano_usd.max(self.budget.nano_usd);
        settings.budget.tokens = settings.budget.tokens.max(self.budget.tokens);
        // Another model would make the agents that have finished run again.
        if *spent == Usage::default() && settings.provider.is_none() && settings.model.is_none() {
            (settings.provider, settings.model) = (self.provider.clone(), self.model.clone());
        }
    }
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
