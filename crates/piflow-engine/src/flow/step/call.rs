//! The course of one call. Its intent is on disk before it is sent, so a call that may have run is
//! always known as one, and is repeated only where that is safe or a person says so.

use std::time::Duration;

use piflow_core::flow::{Ambient, Values};
use piflow_core::json::{TOO_DEEP, check_total, is_too_deep, weight};
use piflow_core::plan::{OnError, QuestionKind, Tool};
use piflow_core::record::{About, Answer, Asked, CallEnd, CallEvent, Millis, Posed};
use piflow_core::scheduler::{CallHistory, Stage};
use serde_json::{Value, json};

use super::Step;
use super::tools::Reply;
use crate::clock;
use crate::error::Result;
use crate::flow::must_wait;
use crate::folder::questions::hash_of;
use crate::secrets::MASK;

const RETRIES: u32 = 3;
const FIRST_BACKOFF_MS: u64 = 500;
const REPEAT: &str = "repeat";
const SKIP: &str = "skip";

pub(super) struct Item<'a> {
    pub step: &'a Step<'a>,
    pub position: u32,
    value: Option<&'a Value>,
}

pub(super) enum Standing {
    /// `Unknown` only when the step was stopped during the call.
    Ended(CallEnd),
    /// For a person, a later pass, or this time.
    Waiting(Option<Millis>),
    /// It was not begun, because another item has failed.
    LeftOut,
}

/// Absent when the journal has moved on, and has to be read again.
pub(super) type Advanced = Result<Option<Standing>>;

impl<'a> Item<'a> {
    pub fn new(step: &'a Step<'a>, position: u32, value: Option<&'a Value>) -> Self {
        Self { step, position, value }
    }

    /// `step`, or `step.2` for an item of a list.
    pub fn name(&self) -> String {
        self.step.call.name(self.step.id, self.position)
    }

    /// Takes the call as far as it can go now.
    pub fn advance(&self, may_begin: bool) -> Result<Standing> {
        loop {
            let history = self.step.run.book.read(|state| {
                state
                    .history
                    .node(self.step.id)
                    .calls
                    .get(&self.position)
                    .cloned()
                    .unwrap_or_default()
            });
            if history.stage == Stage::Fresh && !may_begin {
                return Ok(Standing::LeftOut);
            }
            if let Some(standing) = self.take_turn(history)? {
                return Ok(standing);
            }
        }
    }

    fn take_turn(&self, history: CallHistory) -> Advanced {
        let (call, is_child) = (self.step.call, self.step.call.tool.is_child_run());
        let may_retry = call.on_error == OnError::Retry3x && history.failures <= RETRIES;
        let is_in_doubt = history.questions().iter().any(|it| matches!(it.about, About::Doubt(_)));
        let is_replay = self.step.run.script.is_some();
        match &history.stage {
            Stage::Fresh => self.make(&history),
            Stage::InFlight if is_replay => self.make(&history),
            Stage::Ended(CallEnd::Failed(_)) if is_replay && may_retry => self.make(&history),
            Stage::InFlight | Stage::Asking(_) if is_child && !is_in_doubt => {
                self.rejoin_child(&history)
            }
            Stage::InFlight => {
                self.end(CallEnd::Unknown("piflowctl ended while the call was under way".into()))
            }
            Stage::Asking(questions) => match questions.first() {
                Some(posed @ Posed { answer: Some(answer), .. }) => {
                    self.follow(posed, answer, &history)
                }
                Some(_) | None => Ok(Some(Standing::Waiting(None))),
            },
            Stage::Ended(CallEnd::Unknown(_)) if self.is_repeatable() => self.make(&history),
            Stage::Ended(CallEnd::Unknown(_)) if self.step.stop.is_raised() => {
                Ok(Some(Standing::Waiting(None)))
            }
            Stage::Ended(CallEnd::Unknown(why)) => self.doubt(why, history.args.as_ref()),
            Stage::Ended(CallEnd::Failed(why)) if may_retry => {
                let details =
                    json!({"step_id": self.name(), "error": why, "failures": history.failures});
                self.step.session.audit("step_retry", details)?;
                let longest = FIRST_BACKOFF_MS << history.failures;
                let until = history.updated_at + fastrand::u64(longest / 2..=longest);
                self.step.stop.sleep(Duration::from_millis(until.saturating_sub(clock::now())));
                self.make(&history)
            }
            Stage::Ended(end) => Ok(Some(Standing::Ended(end.clone()))),
        }
    }

    fn make(&self, history: &CallHistory) -> Advanced {
        let (step, run) = (self.step, self.step.run);
        if self.must_wait() {
            return Ok(Some(Standing::Waiting(None)));
        }
        let (args, shown) =
            match history.approved.clone().map_or_else(|| self.args(), |it| Ok((it.clone(), it))) {
                Ok(both) => both,
                Err(issue) => return self.end(CallEnd::Refused(issue)),
            };
        // Before the call and never after it, so that no result of an effect is lost.
        let total = run.book.read(|state| state.history.weight_of_calls) + weight(&shown);
        if let Err(issue) = check_total("the run's arguments and results", total) {
            return self.end(CallEnd::Refused(issue));
        }
        if step.call.tool == Tool::Review && history.approved.is_none() {
            return self.submit_draft(args);
        }
        if let Some(script) = &run.script {
            return self.stand_in(script, history.failures, shown);
        }
        if step.call.tool.is_child_run() {
            return self.start_child(args, shown);
        }
        let limit = self.limit();
        let reply = match self.prepare(limit) {
            // Starting a server takes a while, in which the switch may have been thrown.
            Ok(_) if self.must_wait() => return Ok(Some(Standing::Waiting(None))),
            Ok(tool) => {
                self.note_sent(shown)?;
                run.book.flush()?;
                tool.call(args, limit)
            }
            Err(cause) => Reply::NotExecuted(cause),
        };
        let is_stopped = step.stop.is_raised();
        match reply {
            Reply::Done(result) => self.succeed(result),
            Reply::NotExecuted(_) if is_stopped => step
                .record(self.position, CallEvent::Withdrawn)
                .map(|()| Some(Standing::Waiting(None))),
            Reply::Unknown(why) if is_stopped => {
                self.end(CallEnd::Unknown(why.clone()))?;
                Ok(Some(Standing::Ended(CallEnd::Unknown(format!(
                    "its outcome is unknown: {why}"
                )))))
            }
            Reply::Unknown(why) if !self.is_repeatable() => self.end(CallEnd::Unknown(why)),
            Reply::Failed(why) | Reply::NotExecuted(why) | Reply::Unknown(why) => {
                self.end(CallEnd::Failed(why))
            }
        }
    }

    pub fn must_wait(&self) -> bool {
        self.step.stop.is_raised() || must_wait(self.step.run)
    }

    /// The arguments, and the same with each variable masked however short its value.
    fn args(&self) -> Result<(Value, Value), String> {
        let authored = &self.step.call.args;
        self.step.with_values(self.value, |values| {
            let args = values.resolve(authored)?.unwrap_or_default();
            if is_too_deep(&args) {
                return Err(format!("an argument {TOO_DEEP}"));
            }
            let ambient = &|ambient: Ambient<'_>| match ambient {
                Ambient::Env(_) => Some(MASK.into()),
                Ambient::UtcNow | Ambient::Date | Ambient::UserTz => (values.ambient)(ambient),
            };
            Ok((args, Values { ambient, ..*values }.resolve(authored)?.unwrap_or_default()))
        })
    }

    pub fn note_sent(&self, mut shown: Value) -> Result<()> {
        self.step.run.secrets.mask_value(&mut shown);
        self.step.record(self.position, CallEvent::Sent(shown))
    }

    pub fn succeed(&self, result: Value) -> Advanced {
        if is_too_deep(&result) {
            return self.end(CallEnd::Refused(format!("its result {TOO_DEEP}")));
        }
        // The record of the step's own end comes next, and holds the same value.
        if self.value.is_none() && self.step.call.emit.is_none() {
            return Ok(Some(Standing::Ended(CallEnd::Done(result))));
        }
        self.end(CallEnd::Done(result))
    }

    pub fn end(&self, end: CallEnd) -> Advanced {
        self.step.record(self.position, CallEvent::Ended(end)).map(|()| None)
    }

    pub fn ask(&self, mut asked: Asked, about: About) -> Advanced {
        let (id, at) = (self.name(), clock::now());
        asked.prompt = self.step.run.secrets.mask(&asked.prompt).into_owned();
        let hash = hash_of(&(&self.step.run.settings.run, &id, &asked, at, fastrand::u64(..)));
        self.pose(vec![Posed { id, hash, at, asked, about, answer: None }])?;
        Ok(None)
    }

    pub fn pose(&self, questions: Vec<Posed>) -> Result<()> {
        for Posed { id, .. } in &questions {
            self.step
                .session
                .audit("question", json!({"step_id": self.step.id, "question": id}))?;
        }
        self.step.record(self.position, CallEvent::Asked(questions))
    }

    fn doubt(&self, why: &str, args: Option<&Value>) -> Advanced {
        let args = args.map(Value::to_string).unwrap_or_default();
        let prompt = format!(
            "The outcome of `{}` is unknown: {why}\nArguments: {}\nLook whether it took effect. \
             Then `repeat` the call, `skip` it and go on, or `abort` the run.",
            self.step.call.address,
            piflow_core::text::shorten(&args, 2_000),
        );
        let choices = [REPEAT, SKIP, "abort"].map(Into::into).into();
        let asked = Asked {
            kind: QuestionKind::Select,
            prompt,
            choices,
            abort_unanswered: true,
            ..Asked::default()
        };
        self.ask(asked, About::Doubt(why.into()))
    }

    fn follow(&self, posed: &Posed, answer: &Answer, history: &CallHistory) -> Advanced {
        match (&posed.about, answer.value.as_ref().and_then(Value::as_str)) {
            (About::Doubt(_), Some(REPEAT)) => self.make(history),
            (About::Doubt(_), Some(SKIP)) => self.end(CallEnd::Skipped),
            (About::Doubt(why), _) => self.end(CallEnd::Aborted(why.clone())),
            (About::Draft(_), _) if answer.accepted => self.make(history),
            (About::Draft(_), _) => self.withhold_draft(posed, answer),
            (About::Child(_), _) => self.rejoin_child(history),
        }
    }
}
