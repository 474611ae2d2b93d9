//! Re-attempts: the actions, and the policies that call for them.

use piflow_core::plan::{
    self, Consequence, Escalation, ModelChoice, Notify, Session, Severity, VerdictRule,
};

use super::Lowering;
use crate::diagnostic::Code;
use crate::source::{Cursor, Place};
use crate::template::authoring::{Action, NonEmpty, OnFailure, OneOrMany, When};
use crate::template::graph::Reroute;

/// What the node's ops and gates have asked for so far.
#[derive(Default)]
pub(super) struct Reattempts {
    /// The first retry with evidence: its budget and session.
    pub retry: Option<(u32, Session)>,
    wants_retry: bool,
    wants_escalation: Option<Place>,
}

impl Lowering<'_, '_> {
    pub(super) fn consequence(&mut self, on_failure: OnFailure, at: Cursor<'_>) -> Consequence {
        match on_failure {
            OnFailure::Warn => return Consequence::Warn,
            OnFailure::Block | OnFailure::Stop => {}
            OnFailure::Retry => self.reattempts.wants_retry = true,
            OnFailure::Escalate => self.reattempts.wants_escalation = Some(at.into()),
        }
        Consequence::Block
    }

    pub(super) fn action(&mut self, action: &Action, when: Option<When>, at: Cursor<'_>) {
        let files = |it: &Option<OneOrMany>| NonEmpty::texts(it.as_deref().unwrap_or_default());
        let recovery = &mut self.draft.node.recovery;
        match action {
            Action::Retry { max, session, on_verdict, .. } if self.reattempts.retry.is_none() => {
                self.reattempts.retry = Some((max.unwrap_or(1), session.unwrap_or_default()));
                recovery.retry_on_warn = *on_verdict == Some(Severity::Warn);
            }
            Action::Escalate { via, evidence } if recovery.escalate.is_none() => {
                let model = ModelChoice::TierOrModel(via.0.clone());
                recovery.escalate = Some(Escalation { model, evidence: files(evidence) });
            }
            Action::RerouteTo { node, max, evidence } if self.draft.sugar.reroute.is_none() => {
                if *max == 1 {
                    let message = "`max` counts the first round too, so no work is ever redone";
                    self.report(Code::NoEffect, at.key("max"), message).help("make it 2 or more");
                }
                let reroute = self.reroute(Some(node), *max, at.key("node"));
                self.draft.sugar.reroute =
                    Some(Box::new(Reroute { evidence: files(evidence), ..reroute }));
            }
            Action::Notify { channel, payload } if recovery.notify.is_none() => {
                let when = match when {
                    Some(When::OnSuccess) => plan::When::Success,
                    Some(When::Always) => plan::When::Always,
                    None | Some(When::Pre | When::Post | When::OnFailure) => plan::When::Failure,
                };
                let (channel, payload) = (channel.0.clone(), payload.clone());
                recovery.notify = Some(Notify { channel, payload, when });
            }
            Action::Retry { .. }
            | Action::Escalate { .. }
            | Action::RerouteTo { .. }
            | Action::Notify { .. } => {
                let message = "only a node's first action of each kind counts";
                self.report(Code::NoEffect, at.key("kind"), message).help("remove this one");
            }
        }
    }

    /// A loop back to `target`, or to this node. It has no targets if the name is unknown.
    pub(super) fn reroute(
        &mut self,
        target: Option<&NonEmpty>,
        rounds: u32,
        at: Cursor,
    ) -> Reroute {
        let target = match target {
            Some(name) => self.names.resolve(name, at, &mut self.compiler.diagnostics),
            None => Some(self.index),
        };
        let targets = target.into_iter().collect();
        Reroute { targets, rounds, evidence: Vec::new(), escalation: None, place: at.into() }
    }

    pub(super) fn settle_reattempts(&mut self) {
        let Reattempts { retry, wants_retry, wants_escalation } =
            std::mem::take(&mut self.reattempts);
        let node = &mut self.draft.node;
        let plain = self.spec.retries.unwrap_or(0);
        let retry = retry.or(wants_retry.then(|| (plain.max(1), Session::default())));
        node.recovery.retries = retry.map_or(plain, |(budget, _)| budget);
        node.recovery.feedback = retry.map(|(_, session)| session);
        if self.draft.sugar.reroute.is_some() {
            let can_fail = !node.contract.artifacts.is_empty()
                || !node.ops.checks.is_empty()
                || node.ops.commands().next().is_some();
            let must_say = node.agent().is_some() && !can_fail;
            node.verdict = if must_say { VerdictRule::Required } else { VerdictRule::Honoured };
        }
        if let (Some(place), None) = (wants_escalation, &node.recovery.escalate) {
            self.report(Code::NoEffect, place, "the node names no model to escalate to")
                .help("add an `escalate` action with `via`; until then a failure only blocks");
        }
    }
}
