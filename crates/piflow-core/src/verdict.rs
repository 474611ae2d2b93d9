//! From what an attempt left behind to its verdict. The first failing rule decides; all of them
//! are reported.

use crate::record::{Attempt, CheckResult, Failure, FailureClass, StepResult, Verdict};
use crate::returned::{Report, SelfReport};

/// Starts the issue that comes after those of every check and gate.
pub const REPORTS_BLOCKED: &str = "the agent reports that it is blocked";

/// What was found besides the check and step results that the attempt itself holds.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The agent failed or something was killed, so nothing was verified.
    pub broken: Option<(FailureClass, String)>,
    /// Why the node's tools could not be bound, so that no agent started.
    pub unbound: Option<String>,
    /// One sentence for each artifact that does not count, or other breach of the contract.
    pub missing: Vec<String>,
    /// The node's own verdict was not a pass.
    pub rejection: Option<String>,
    /// That verdict was an agent's, in so many words.
    pub is_veto: bool,
    /// A command's program is not on `PATH`, which no further work would mend.
    pub lacks_program: bool,
    pub lacks_return: bool,
    /// Long texts that only the next attempt is shown, such as a failed command's output.
    pub details: Vec<String>,
}

pub fn settle(attempt: &mut Attempt, findings: Findings) {
    let report = attempt.returned.as_ref().map(Report::of).unwrap_or_default();
    let faults = faults(attempt, &findings, &report);
    let halts = findings.broken.is_none() && lacks_input(&report);
    let producer_failed = attempt.steps.iter().any(|step| step.blocks && !step.is_gate);
    let has_worked = faults.first().is_none_or(|(_, class, _)| *class != FailureClass::Setup);
    let mendable = has_worked && findings.broken.is_none() && !producer_failed && !halts;

    let passing = if report.status == SelfReport::Gap { Verdict::Gap } else { Verdict::Ok };
    attempt.verdict = faults.first().map_or(passing, |(verdict, ..)| *verdict);
    attempt.failure = faults.first().map(|&(_, class, _)| Failure {
        class: match (halts, findings.lacks_program) {
            (true, _) => FailureClass::Halt,
            (false, true) if findings.broken.is_none() => FailureClass::Setup,
            (false, _) => class,
        },
        mendable,
    });
    attempt.vetoed =
        findings.is_veto && faults.first().map(|(.., issue)| issue) == findings.rejection.as_ref();

    let notes = std::mem::take(&mut attempt.issues);
    let problems = faults.into_iter().map(|(.., issue)| issue).chain(warnings(attempt));
    attempt.issues = problems.chain(report.issues).collect();
    if attempt.failure.is_some() || attempt.has_warnings() {
        let listed = attempt.issues.iter().map(|issue| format!("- {issue}")).collect::<Vec<_>>();
        let parts: Vec<_> = [listed.join("\n")].into_iter().chain(findings.details).collect();
        attempt.evidence = parts.join("\n\n");
    }
    attempt.issues.extend(notes);
    attempt.summary = report.summary;
}

fn faults(
    attempt: &Attempt,
    findings: &Findings,
    report: &Report,
) -> Vec<(Verdict, FailureClass, String)> {
    use FailureClass::{Contract, Degenerate, QualityGap, Schema, Setup};
    let mut faults = Vec::new();
    faults.extend(findings.broken.clone().map(|(class, issue)| (Verdict::Error, class, issue)));
    let mut block = |class, issue| faults.push((Verdict::Blocked, class, issue));
    findings.unbound.iter().for_each(|issue| block(Setup, issue.clone()));
    check_problems(&attempt.pre_checks, true).for_each(|it| block(Setup, format!("pre {it}")));
    // A command that should have made the files is the cause of their absence, so it comes first.
    let class = if findings.missing.is_empty() { QualityGap } else { Contract };
    let (gates, makers): (Vec<_>, Vec<_>) = attempt.steps.iter().partition(|step| step.is_gate);
    step_problems(makers, true).for_each(|issue| block(class, issue));
    findings.missing.iter().for_each(|issue| block(Contract, issue.clone()));
    for invalid in &attempt.schema_invalid {
        let errors = invalid.errors.join("; ");
        block(Schema, format!("`{}` violates the schema: {errors}", invalid.path));
    }
    check_problems(&attempt.checks, true).for_each(|issue| block(QualityGap, issue));
    step_problems(gates, true).for_each(|issue| block(QualityGap, issue));
    if !attempt.return_schema_invalid.is_empty() {
        let errors = attempt.return_schema_invalid.join("; ");
        block(Schema, format!("the return violates its schema: {errors}"));
    }
    findings.rejection.iter().for_each(|issue| block(QualityGap, issue.clone()));
    if report.status == SelfReport::Blocked {
        let summary = report.summary.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        block(QualityGap, format!("{REPORTS_BLOCKED}{summary}"));
    }
    if findings.lacks_return {
        let issue = "the agent ended without a return, and this node requires one";
        faults.push((Verdict::Error, Degenerate, issue.into()));
    }
    faults
}

fn warnings(attempt: &Attempt) -> Vec<String> {
    let checks = check_problems(&attempt.pre_checks, false).map(|issue| format!("pre {issue}"));
    (checks
        .chain(check_problems(&attempt.checks, false))
        .chain(step_problems(&attempt.steps, false)))
    .map(|issue| format!("warning: {issue}"))
    .collect()
}

fn check_problems(checks: &[CheckResult], blocking: bool) -> impl Iterator<Item = String> {
    checks.iter().filter(move |check| check.blocks == blocking).filter_map(|check| {
        let place = check.path.as_ref().map(|path| format!(" on `{path}`")).unwrap_or_default();
        Some(format!("check {}{place} failed: {}", check.kind, check.problem.as_ref()?))
    })
}

fn step_problems<'a>(
    steps: impl IntoIterator<Item = &'a StepResult>,
    blocking: bool,
) -> impl Iterator<Item = String> {
    let steps = steps.into_iter().filter(move |step| step.blocks == blocking);
    steps.filter_map(|step| Some(format!("{}: {}", step.name, step.problem.as_ref()?)))
}

/// Whether the agent blames what it was given. Only whole words count, so that a file called
/// `upstream.md` does not.
fn lacks_input(report: &Report) -> bool {
    let blames = |text: &String| {
        let text = text.to_lowercase();
        let words: Vec<_> =
            text.split_whitespace().map(|it| it.trim_matches([',', '.', ':', ';', '!'])).collect();
        words.contains(&"upstream")
            || words.windows(2).any(|pair| matches!(pair, ["missing", "input" | "inputs"]))
    };
    report.status == SelfReport::Blocked && report.summary.iter().chain(&report.issues).any(blames)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settled(returned: serde_json::Value, findings: Findings) -> (Verdict, Option<FailureClass>) {
        let mut attempt = Attempt { returned: Some(returned), ..Attempt::default() };
        settle(&mut attempt, findings);
        (attempt.verdict, attempt.class())
    }

    #[test]
    fn what_is_on_disk_outranks_what_the_agent_says() {
        let missing = Findings { missing: vec!["gone".into()], ..Findings::default() };
        let expected = (Verdict::Blocked, Some(FailureClass::Contract));
        assert_eq!(settled(json!({"status": "ok"}), missing), expected);
    }

    #[test]
    fn a_file_name_does_not_make_a_halt() {
        let class = |summary| {
            settled(json!({"status": "blocked", "summary": summary}), Findings::default()).1
        };
        assert_eq!(class("Upstream gave me nothing."), Some(FailureClass::Halt));
        assert_eq!(class("cannot parse notes/upstream.md"), Some(FailureClass::QualityGap));
    }
}
