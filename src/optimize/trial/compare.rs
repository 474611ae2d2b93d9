//! Whether an edit does strictly better.

use std::collections::BTreeMap;

use piflow_core::usage::Usage;

/// A smaller saving could be chance, since no two conversations are equally long.
const LEAST_SAVING: f64 = 0.2;

/// The sum of the trials of one version on one case.
#[derive(Clone, Default)]
pub struct Score {
    pub trials: usize,
    /// The trials in which every node passed.
    pub clean: usize,
    /// In how many trials each node passed.
    pub passes: BTreeMap<String, usize>,
    /// Attempts that failed, reported a gap or drew a warning, but for those below.
    pub setbacks: usize,
    /// Attempts of the edited node that fell short only by its own word. Fewer are no gain, since
    /// an edit can simply tell it to keep quiet.
    pub admissions: usize,
    /// The trials that such an attempt failed.
    pub vetoes: usize,
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    FewerFailures,
    LowerCost,
}

/// Both versions on one case.
pub struct Pair<'a> {
    pub run: &'a str,
    /// The run showed the failure that is to be mended.
    pub had_failed: bool,
    pub before: &'a Score,
    pub after: Score,
}

impl Score {
    pub fn add(&mut self, other: &Self) {
        self.trials += other.trials;
        self.clean += other.clean;
        self.setbacks += other.setbacks;
        self.admissions += other.admissions;
        self.vetoes += other.vetoes;
        self.usage += other.usage;
        for (id, passes) in &other.passes {
            *self.passes.entry(id.clone()).or_default() += passes;
        }
    }

    /// Whether anything went wrong that a gate could show to be mended.
    pub fn has_measurable_flaw(&self) -> bool {
        self.clean + self.vetoes < self.trials || self.setbacks > 0
    }

    pub fn shortfalls(&self) -> usize {
        self.setbacks + self.admissions
    }

    /// A node that passed less often than in `other`.
    fn loss_against<'a>(&self, other: &'a Self) -> Option<&'a str> {
        let is_lost =
            |(id, passes): &(&String, &usize)| self.passes.get(*id).unwrap_or(&0) < passes;
        other.passes.iter().find(is_lost).map(|(id, _)| id.as_str())
    }
}

impl Pair<'_> {
    /// No gain elsewhere makes up for one.
    pub fn regression(&self) -> Option<String> {
        if self.after.vetoes < self.before.vetoes {
            let run = self.run;
            return Some(format!(
                "the agent's own \"no\" on the case `{run}` is gone, which is no proof"
            ));
        }
        let node = self.after.loss_against(self.before)?;
        Some(format!("`{node}` passes less often on the case `{}`", self.run))
    }
}

/// In what way the edit is better, or why it is not.
pub fn judge(goal: Goal, pairs: &[Pair]) -> Result<String, String> {
    if let Some(regression) = pairs.iter().find_map(Pair::regression) {
        return Err(regression);
    }
    let totals = |only_failed: bool| {
        let (mut before, mut after) = (Score::default(), Score::default());
        for pair in pairs.iter().filter(|pair| pair.had_failed || !only_failed) {
            before.add(pair.before);
            after.add(&pair.after);
        }
        (before, after)
    };
    let ((before, after), (failed_before, failed_after)) = (totals(false), totals(true));
    if let Some(node) = failed_before.loss_against(&failed_after) {
        return Ok(match after.clean > before.clean {
            true => {
                format!("{} of {} trials pass, up from {}", after.clean, after.trials, before.clean)
            }
            false => format!("`{node}` passes more often, although its trials still fail later on"),
        });
    }
    let (now, then) = (after.shortfalls(), before.shortfalls());
    let setbacks = format!("{now} attempts fall short, against {then}");
    match goal {
        _ if now > then || after.setbacks > before.setbacks => Err(setbacks),
        Goal::FewerFailures
            if failed_after.setbacks < failed_before.setbacks
                && after.setbacks < before.setbacks
                && failed_after.clean > 0 =>
        {
            Ok(setbacks)
        }
        Goal::FewerFailures => Err("it does no better on the failing cases".into()),
        // To fail sooner is cheaper too.
        Goal::LowerCost if after.clean < after.trials => Err("not every trial passes".into()),
        Goal::LowerCost => saving(&before.usage, &after.usage),
    }
}

fn saving(before: &Usage, after: &Usage) -> Result<String, String> {
    let (unit, before, after) = match before.cost().zip(after.cost()) {
        Some((before, after)) if before > 0.0 => ("cost", before, after),
        Some(_) | None => ("tokens", before.tokens() as f64, after.tokens() as f64),
    };
    let share = 1.0 - after / before;
    if share >= LEAST_SAVING {
        return Ok(format!("it saves {:.0}% of the {unit}", share * 100.0));
    }
    Err(format!("it saves less than {:.0}% of the {unit}", LEAST_SAVING * 100.0))
}
