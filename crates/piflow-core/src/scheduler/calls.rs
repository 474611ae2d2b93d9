//! Where each call of a flow's step stands. A step without `for_each` has one call, item 0.

use serde_json::Value;

use crate::record::{About, CallEnd, CallEvent, Millis, Posed};

#[derive(Clone, Debug, Default)]
pub struct CallHistory {
    pub stage: Stage,
    /// Known failures since a person last started the run.
    pub failures: u32,
    /// Those of the latest try, masked.
    pub args: Option<Value>,
    /// The draft that a person approved.
    pub approved: Option<Value>,
    pub started_at: Millis,
    pub updated_at: Millis,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Stage {
    #[default]
    Fresh,
    /// Found outside the call itself, this means that its driver was lost.
    InFlight,
    Asking(Vec<Posed>),
    Ended(CallEnd),
}

impl CallHistory {
    pub fn questions(&self) -> &[Posed] {
        match &self.stage {
            Stage::Asking(questions) => questions,
            Stage::Fresh | Stage::InFlight | Stage::Ended(_) => &[],
        }
    }

    pub(super) fn apply(&mut self, event: &CallEvent, now: Millis) {
        if self.started_at == 0 {
            self.started_at = now;
        }
        self.updated_at = now;
        match event {
            CallEvent::Sent(args) => {
                (self.stage, self.args) = (Stage::InFlight, Some(args.clone()))
            }
            CallEvent::Withdrawn => self.stage = Stage::Fresh,
            CallEvent::Asked(questions) => self.stage = Stage::Asking(questions.clone()),
            CallEvent::Answered { id, answer } => {
                let Stage::Asking(questions) = &mut self.stage else { return };
                for posed in questions.iter_mut().filter(|it| it.id == *id && it.answer.is_none()) {
                    posed.answer = Some(answer.clone());
                    if let (About::Draft(draft), true) = (&posed.about, answer.accepted) {
                        self.approved = Some(draft.clone());
                    }
                }
            }
            CallEvent::Ended(end) => {
                self.failures += u32::from(matches!(end, CallEnd::Failed(_)));
                self.stage = Stage::Ended(end.clone());
            }
        }
    }

    /// A failure stands through crashes and pauses, but not once it has ended the run: then it is
    /// a person who starts the run again, in order to try again.
    pub(super) fn forgive(&mut self) {
        self.failures = 0;
        self.stage = match std::mem::take(&mut self.stage) {
            Stage::Ended(CallEnd::Failed(_) | CallEnd::Refused(_)) => Stage::Fresh,
            Stage::Ended(CallEnd::Aborted(why)) => Stage::Ended(CallEnd::Unknown(why)),
            stage => stage,
        };
    }
}
