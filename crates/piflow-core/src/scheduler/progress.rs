//! Where one node stands in a pass.

use std::sync::Arc;

use serde::Serialize;

use super::Retry;
use crate::record::{Answer, Attempt, AttemptKind, Millis, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub phase: Phase,
    /// Its latest attempt in this pass, made or reused.
    pub attempt: Option<Arc<Attempt>>,
    pub reused: bool,
    /// The number and start of the attempt that is running.
    pub running: Option<(u32, Millis)>,
    /// Why it ran again.
    pub reason: Option<String>,
    pub answer: Option<Answer>,
    /// How its next attempt differs from a first one.
    pub retry: Option<Retry>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Something that it waits for has not finished.
    #[default]
    Waiting,
    /// It lacks only a slot, or a path that a running node holds.
    Ready,
    /// The host has it, and it holds its slot and its paths.
    Dispatched,
    /// It has failed and tries again at this time.
    Sleeping(Millis),
    /// Its work has passed, and its promotes wait for a person.
    Asking,
    /// It needs a model, and the budget is spent.
    Held,
    Passed,
    /// It was blocked, and the next round takes over.
    Rerouted,
    /// Its round was not needed.
    Skipped,
    Failed,
    /// Something that it depends on has failed.
    Abandoned,
    /// It lies past `--until`.
    LeftOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Pending,
    Running,
    Ok,
    Gap,
    Blocked,
    Error,
    Reused,
    /// A step of a flow that called nothing.
    Skipped,
    AwaitingInput,
    Dry,
}

impl Progress {
    pub fn status(&self) -> Status {
        let verdict = self.attempt.as_ref().map(|attempt| attempt.verdict);
        let adopted = self.attempt.as_ref().is_some_and(|it| it.kind == AttemptKind::Adopted);
        let skipped = self.attempt.as_ref().is_some_and(|it| it.kind == AttemptKind::Skipped);
        let unanswered = self.answer.as_ref().is_some_and(|answer| answer.value.is_none());
        let needs_approval = self.question().is_some_and(|asked| asked.needs_approval);
        match (self.phase, verdict) {
            (Phase::Dispatched, _) if self.running.is_some() => Status::Running,
            (Phase::Asking, _) => Status::AwaitingInput,
            (Phase::Skipped, _) => Status::Reused,
            (Phase::Passed, _) if skipped => Status::Skipped,
            (Phase::Passed, _) if self.reused || adopted => Status::Reused,
            (Phase::Passed, Some(Verdict::Gap)) => Status::Gap,
            (Phase::Passed, _) => Status::Ok,
            (Phase::Failed, None | Some(Verdict::Error)) => Status::Error,
            (Phase::Failed, _) if unanswered && !needs_approval => Status::Error,
            (Phase::Failed | Phase::Rerouted, _) => Status::Blocked,
            (
                Phase::Waiting
                | Phase::Ready
                | Phase::Dispatched
                | Phase::Sleeping(_)
                | Phase::Held
                | Phase::Abandoned
                | Phase::LeftOut,
                _,
            ) => Status::Pending,
        }
    }

    pub fn question(&self) -> Option<&crate::record::Asked> {
        self.attempt.as_ref()?.question.as_ref()
    }

    /// What a person said against the work, in words.
    pub fn refusal(&self) -> Option<String> {
        let answer = self.answer.as_ref().filter(|answer| !answer.accepted)?;
        let Some(value) = &answer.value else {
            return Some("nobody answered its question, and there is no default to take".into());
        };
        let who = answer.by.as_deref().unwrap_or("a person");
        Some(match answer.reason.as_deref().or(value.as_str()) {
            Some(reason) => format!("rejected by {who}: {reason}"),
            None => format!("rejected by {who}"),
        })
    }

    pub fn issues(&self) -> Vec<String> {
        let found = self.attempt.iter().flat_map(|attempt| attempt.issues.iter().cloned());
        self.refusal().into_iter().chain(found).collect()
    }

    /// What its next attempt, or the next round, is told.
    pub fn evidence(&self) -> String {
        let found = self.attempt.iter().map(|attempt| attempt.evidence.clone());
        let refusal = self.refusal().map(|refusal| format!("The work was {refusal}"));
        let parts: Vec<_> = refusal.into_iter().chain(found).filter(|it| !it.is_empty()).collect();
        parts.join("\n\n")
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Gap => "gap",
            Self::Blocked => "blocked",
            Self::Error => "error",
            Self::Reused => "reused",
            Self::Skipped => "skipped",
            Self::AwaitingInput => "awaiting-input",
            Self::Dry => "dry",
        }
    }
}
