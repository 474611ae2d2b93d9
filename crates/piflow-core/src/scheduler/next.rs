//! What follows from an attempt: a question, a retry, an escalation, another round, or the end.

use crate::plan::{Consequence, Session};
use crate::record::{Answer, Attempt, AttemptKind, FailureClass, Millis, Tries, Verdict, Vertex};

const FIRST_BACKOFF_MS: u64 = 1_000;
const LONGEST_BACKOFF_MS: u64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Pass,
    Ask,
    /// Not before this time.
    Retry(Retry, Millis),
    Reroute,
    /// The budget has to be raised first.
    Hold,
    Fail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Retry {
    pub tries: Tries,
    /// Start from the failed attempt's files, not from those that it started from.
    pub keep_files: bool,
    /// Set when the attempt is told what failed.
    pub feedback: Option<Session>,
}

pub fn next(vertex: &Vertex, attempt: &Attempt, answer: Option<&Answer>) -> Next {
    let Some(failure) = attempt.failure else {
        return after_passing(vertex, attempt, answer);
    };
    let give_up = match attempt.verdict {
        Verdict::Blocked if vertex.reroutes && failure.class != FailureClass::Setup => {
            Next::Reroute
        }
        Verdict::Ok | Verdict::Gap | Verdict::Blocked | Verdict::Error => Next::Fail,
    };
    let again = |not_before| {
        // Plain retries are for mishaps. They repeat neither a verdict nor an effect.
        let is_final = attempt.vetoed
            || attempt.has_acted()
            || (vertex.retry.is_unrepeatable && attempt.ended_cleanly());
        let is_new_look = |retry: &Retry| retry.feedback.is_some() || !is_final;
        (retry(vertex, attempt).filter(is_new_look).or_else(|| escalate(vertex, attempt)))
            .map_or(give_up, |retry| Next::Retry(retry, not_before))
    };
    match failure.class {
        FailureClass::Stopped | FailureClass::Interrupted => Next::Fail,
        FailureClass::OverBudget => Next::Hold,
        FailureClass::Setup => give_up,
        _ if attempt.kind == AttemptKind::Adopted => give_up,
        _ if vertex.retry.is_unrepeatable && attempt.was_cut_off() => Next::Fail,
        _ if vertex.retry.is_unrepeatable && attempt.kind == AttemptKind::Edited => give_up,
        // A result that fails the gates now does not stand, so the node does its work afresh.
        _ if attempt.kind == AttemptKind::Edited => Next::Retry(Retry::default(), 0),
        FailureClass::Halt => give_up,
        FailureClass::UsageLimit(resets_at) => {
            let same_try = Retry { tries: attempt.tries, ..Retry::default() };
            Next::Retry(same_try, resets_at.max(attempt.ended_at + FIRST_BACKOFF_MS))
        }
        FailureClass::Infra => again(attempt.ended_at + backoff_ms(vertex, attempt)),
        FailureClass::Schema
        | FailureClass::Contract
        | FailureClass::QualityGap
        | FailureClass::Degenerate => again(0),
    }
}

fn after_passing(vertex: &Vertex, attempt: &Attempt, answer: Option<&Answer>) -> Next {
    let wants_retry =
        vertex.retry.on_warn && attempt.kind == AttemptKind::Worked && attempt.has_warnings();
    if let Some(retry) = retry(vertex, attempt).filter(|_| wants_retry) {
        return Next::Retry(retry, 0);
    }
    let Some(policy) = vertex.question.as_ref().filter(|_| attempt.question.is_some()) else {
        return Next::Pass;
    };
    match answer {
        None => Next::Ask,
        Some(answer) if answer.accepted || policy.on_refusal == Consequence::Warn => Next::Pass,
        // Nobody is there, so more rounds would only be refused in the same way.
        Some(Answer { value: None, .. }) => Next::Fail,
        Some(_) => match retry(vertex, attempt).filter(|_| policy.retry_on_refusal) {
            Some(retry) => Next::Retry(retry, 0),
            None if vertex.reroutes => Next::Reroute,
            None => Next::Fail,
        },
    }
}

fn retry(vertex: &Vertex, attempt: &Attempt) -> Option<Retry> {
    let Tries { retries, escalated } = attempt.tries;
    let clean = attempt.ended_cleanly();
    // A conversation that describes files which were rolled back would mislead the agent.
    let feedback = vertex.retry.feedback.map(|session| if clean { session } else { Session::Cold });
    (retries < vertex.retry.retries && !escalated).then(|| Retry {
        tries: Tries { retries: retries + 1, escalated },
        keep_files: clean && feedback.is_some(),
        feedback,
    })
}

fn escalate(vertex: &Vertex, attempt: &Attempt) -> Option<Retry> {
    (vertex.retry.escalates && !attempt.tries.escalated).then_some(Retry {
        tries: Tries { escalated: true, ..attempt.tries },
        keep_files: attempt.ended_cleanly(),
        feedback: Some(Session::Cold),
    })
}

/// Doubles with each retry. The jitter comes from the record, so that a replay agrees.
fn backoff_ms(vertex: &Vertex, attempt: &Attempt) -> u64 {
    let longest = (FIRST_BACKOFF_MS << attempt.tries.retries.min(16)).min(LONGEST_BACKOFF_MS);
    let noise = crate::digest::Digest::of(format!("{} {}", vertex.id, attempt.ended_at)).0[0];
    longest / 2 + longest / 2 * u64::from(noise) / 255
}
