//! `gates`, `judgeGate` and `checkpoint`.
//!
//! Execution gates become ops. A judge is left for its pass, and so is a question that has to
//! wait for one.

use piflow_core::answer;
use piflow_core::plan::{
    Command, Consequence, Escalation, ModelChoice, Question, QuestionKind, Session, Severity,
};
use serde_json::Value;

use super::Lowering;
use super::agent::model_choice;
use super::checks::{Side, Subject};
use super::ops::{Envelope, Family};
use crate::diagnostic::Code;
use crate::source::{Cursor, Place};
use crate::template::authoring::{
    Checkpoint, ExecutionGate, Gate, GatePolicy, Headless, HitlGate, JudgeGate, NonEmpty, OnFail,
    OnFailure, Run,
};
use crate::template::graph::{Approval, Judge, Reroute};

/// A gate's policy with its defaults filled in. Each number counts attempts after the first.
enum Reaction<'a> {
    Block,
    Warn,
    Retry(u32, Session),
    Reroute(u32, Option<&'a NonEmpty>),
    Escalate(u32, ModelChoice),
}

impl Reaction<'_> {
    fn consequence(&self) -> Consequence {
        if matches!(self, Self::Warn) { Consequence::Warn } else { Consequence::Block }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn gates(&mut self, added: &[(&Gate, Cursor<'_>)]) {
        let (spec, at) = (self.spec, self.at);
        let mut judge = spec.judge_gate.as_ref().map(|gate| (gate, at.key("judgeGate")));
        let mut person = spec.checkpoint.as_ref().map(|_| at.key("checkpoint"));
        let (mut hitl, mut retrying) = (None, None);
        let gates = at.key("gates").zip(&spec.gates).chain(added.iter().copied());
        for (index, (gate, at)) in gates.enumerate() {
            match gate {
                Gate::Execution(gate) => {
                    let on_fail = gate.policy.as_ref().and_then(|policy| policy.on_fail);
                    retrying = retrying.or((on_fail == Some(OnFail::Retry)).then_some(at));
                    self.execution_gate(gate, index, at);
                }
                Gate::Agentic(gate) => match judge {
                    Some((_, first)) => self.refuse_second("judge", at, first),
                    None => judge = Some((gate, at)),
                },
                Gate::Hitl(gate) => match person {
                    Some(first) => self.refuse_second("question for a person", at, first),
                    None => (person, hitl) = (Some(at), Some((gate, at))),
                },
            }
        }
        if let Some((gate, at)) = judge {
            self.judge(gate, at);
        }
        if let Some(checkpoint) = &spec.checkpoint {
            self.checkpoint(checkpoint, at.key("checkpoint"));
        }
        if let Some((gate, at)) = hitl {
            if let Some(other) = retrying {
                let message = "a `hitl` gate cannot stand beside an execution gate that retries";
                self.report(Code::ConflictingKeys, at, message)
                    .also(other.key("policy").key("onFail"), "the gate that retries")
                    .help("ask in a node of its own, with a `checkpoint`");
            }
            self.hitl_gate(gate, at);
        }
    }

    fn refuse_second(&mut self, what: &str, at: Cursor<'_>, first: Cursor<'_>) {
        self.report(Code::ConflictingKeys, at, format!("a node can have only one {what}"))
            .also(first, "the first one")
            .help("join the two, or move one to a node of its own");
    }

    fn execution_gate(&mut self, gate: &ExecutionGate, index: usize, at: Cursor<'_>) {
        let keys = [("check", gate.check.is_some()), ("cmd", gate.cmd.is_some())];
        self.exactly_one("an execution gate", &keys, at);
        let reaction = self.reaction(&gate.policy, OnFail::Block, at);
        let on_failure = if gate.advisory { Consequence::Warn } else { reaction.consequence() };
        if let Some(kind) = gate.check {
            let path = gate.path.as_ref().map(NonEmpty::text);
            let warns = on_failure == Consequence::Warn;
            let severity = if warns { Severity::Warn } else { Severity::Fail };
            let subject = Subject { kind, path, param: &gate.param, at };
            self.check(subject, Side::Post, severity, Some(on_failure));
        }
        if gate.cmd.is_some() {
            let ExecutionGate { cmd, args, cwd, .. } = gate.clone();
            if let Some(command) = self.command(&Run { cmd, args, cwd, ..Run::default() }, at) {
                let envelope =
                    Envelope { on_failure, ..Envelope::named(format!("gates[{index}]")) };
                let gate = Command { is_gate: true, is_declared_gate: true, ..command };
                self.run_step(Family::Run, gate, &envelope);
            }
        }
        let retry = match reaction {
            Reaction::Block | Reaction::Warn => None,
            Reaction::Retry(budget, session) => Some((budget, session)),
            // A round that starts at the node itself is a retry in a fresh conversation.
            Reaction::Reroute(budget, None) => Some((budget, Session::Cold)),
            Reaction::Reroute(budget, target) => {
                let at = at.key("policy").key("target");
                let reroute = self.reroute(target, budget.saturating_add(1), at);
                self.draft.sugar.reroute.get_or_insert(Box::new(reroute));
                None
            }
            Reaction::Escalate(retries, model) => {
                let escalation = Escalation { model, evidence: Vec::new() };
                self.draft.node.recovery.escalate.get_or_insert(escalation);
                (retries > 0).then(|| (retries, Session::default()))
            }
        };
        self.reattempts.retry = self.reattempts.retry.or(retry);
    }

    fn judge(&mut self, gate: &JudgeGate, at: Cursor<'_>) {
        if self.spec.tier.as_ref() == Some(&gate.judge_tier) {
            let message = format!("the judge has the tier `{}`, as the node does", gate.judge_tier);
            let own = self.at.key("tier");
            self.report(Code::JudgeSharesTier, at.key("judgeTier"), message)
                .also(own, "the node's tier")
                .help("choose another tier: a model goes easy on its own work");
        }
        let reaction = self.reaction(&gate.policy, OnFail::Reroute, at);
        let on_fail = reaction.consequence();
        let target = gate.policy.as_ref().and_then(|policy| policy.target.as_ref());
        let rounds = match reaction {
            Reaction::Block | Reaction::Warn => None,
            Reaction::Retry(budget, _) | Reaction::Reroute(budget, _) => Some((budget, None)),
            Reaction::Escalate(retries, model) => {
                Some((retries.saturating_add(1), Some((self.draft.node.id.clone(), model))))
            }
        };
        let reroute = rounds.map(|(budget, escalation)| {
            let at = at.key("policy").key("target");
            Reroute { escalation, ..self.reroute(target, budget.saturating_add(1), at) }
        });
        self.draft.sugar.judge = Some(Box::new(Judge {
            tier: gate.judge_tier.0.clone(),
            rubric: gate.rubric.0.clone(),
            threshold: gate.threshold.as_ref().map(|it| it.0.clone()),
            on_fail,
            reroute,
        }));
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint, at: Cursor<'_>) {
        let Checkpoint { kind, prompt, choices, default, headless, timeout_ms } = checkpoint;
        let question = Question {
            default: default.clone(),
            abort_unanswered: *headless == Some(Headless::Abort),
            timeout_ms: *timeout_ms,
            ..self.question(*kind, prompt, choices, at)
        };
        let text = default.as_ref().and_then(Value::as_str);
        let (fits, wanted) = match kind {
            QuestionKind::Confirm => (default.iter().all(Value::is_boolean), "`true` or `false`"),
            QuestionKind::Input => (text.is_some_and(|text| !text.is_empty()), "some text"),
            QuestionKind::Select => {
                (choices.iter().any(|choice| text == Some(choice)), "one of `choices`")
            }
        };
        if default.is_some() && !fits {
            self.report(
                Code::BadValue,
                at.key("default"),
                "`default` does not answer the question",
            )
            .help(format!("make it {wanted}"));
        }
        self.ask(question, None, at.into());
    }

    fn hitl_gate(&mut self, gate: &HitlGate, at: Cursor<'_>) {
        let reaction = self.reaction(&gate.policy, OnFail::Block, at);
        let kind = gate.checkpoint_kind.unwrap_or_default();
        let question = Question {
            needs_approval: true,
            on_refusal: reaction.consequence(),
            ..self.question(kind, &gate.question, &gate.choices, at)
        };
        let can_pass = question.choices.iter().any(|choice| answer::is_approval(choice));
        if kind == QuestionKind::Select && !question.choices.is_empty() && !can_pass {
            self.report(Code::BadValue, at.key("choices"), "no choice would pass this gate")
                .help("call one `approve` or `yes`; to pick among values, use a `checkpoint`");
        }
        let place = Place::from(at.key("policy").key("onFail"));
        let retry = match reaction {
            Reaction::Retry(budget, session) => Some((budget, session)),
            Reaction::Block | Reaction::Warn => None,
            Reaction::Reroute(..) | Reaction::Escalate(..) => {
                self.report(Code::NoEffect, &place, "a person's rejection only blocks under this")
                    .help("use `retry` to have the work done again");
                None
            }
        };
        self.ask(question, retry, place);
    }

    fn question(
        &mut self,
        kind: QuestionKind,
        prompt: &NonEmpty,
        choices: &[NonEmpty],
        at: Cursor<'_>,
    ) -> Question {
        if kind == QuestionKind::Select && choices.is_empty() {
            self.lacks(at, "a `select` question needs `choices`".into(), "list the answers");
        }
        Question {
            kind,
            prompt: prompt.text(),
            choices: choices.iter().map(|choice| choice.0.clone()).collect(),
            default: None,
            abort_unanswered: false,
            timeout_ms: None,
            needs_approval: false,
            on_refusal: Consequence::Block,
            retry_on_refusal: false,
            asked_as: self.draft.node.id.clone(),
        }
    }

    fn ask(&mut self, question: Question, retry: Option<(u32, Session)>, place: Place) {
        let sugar = &mut self.draft.sugar;
        if sugar.judge.is_none() && sugar.subworkflow.is_none() {
            self.reattempts.retry = self.reattempts.retry.or(retry);
            let retry_on_refusal = retry.is_some();
            self.draft.node.question = Some(Question { retry_on_refusal, ..question });
            return;
        }
        // Loops have to nest, so this one starts where the judge's does.
        let inner = sugar.judge.as_ref().and_then(|judge| judge.reroute.as_ref());
        let reroute = retry.map(|(budget, _)| Reroute {
            targets: inner.map_or(vec![self.index], |inner| inner.targets.clone()),
            rounds: budget.saturating_add(1),
            evidence: Vec::new(),
            escalation: None,
            place,
        });
        sugar.approval = Some(Box::new(Approval { question, reroute }));
    }

    fn reaction<'p>(
        &mut self,
        policy: &'p Option<GatePolicy>,
        default: OnFail,
        at: Cursor<'_>,
    ) -> Reaction<'p> {
        let policy = policy.as_ref();
        let budget = policy.and_then(|policy| policy.max.or(policy.retry_max)).unwrap_or(1);
        match policy.and_then(|policy| policy.on_fail).unwrap_or(default) {
            OnFail::Block | OnFail::Stop | OnFail::Halt => Reaction::Block,
            OnFail::Warn | OnFail::Accept => Reaction::Warn,
            OnFail::Retry => {
                Reaction::Retry(budget, policy.and_then(|it| it.session).unwrap_or_default())
            }
            OnFail::Reroute => Reaction::Reroute(budget, policy.and_then(|it| it.target.as_ref())),
            OnFail::Escalate => {
                let to = policy.and_then(|policy| policy.escalate.clone()).unwrap_or_default();
                if let Some(model) = model_choice(&to.model, &to.tier) {
                    return Reaction::Escalate(to.after.unwrap_or(0), model);
                }
                let at = at.key("policy").key("onFail");
                self.consequence(OnFailure::Escalate, at);
                Reaction::Block
            }
        }
    }
}
