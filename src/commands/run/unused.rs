//! Arguments that a template never uses.

use std::collections::BTreeSet;

use piflow_core::plan::Plan;
use piflow_core::record::Settings;
use piflow_core::token::{self, Token};
use piflow_spec::diagnostic::{alternatives, closest};

use crate::error::{CommandError, CommandResult};
use crate::terminal::{Style, complain};

/// The run's record shows these, whether a node uses them or not.
const RECORDED: [&str; 3] = ["run", "prompt", "promptId"];

/// Refuses one if the run would go on with a remembered or replayed value that it may have been
/// meant to replace. Any other does no harm, since a profile may have removed its node.
pub fn check(plan: &Plan, settings: &Settings, given: &[(String, String)]) -> CommandResult<()> {
    let given: BTreeSet<_> = given.iter().map(|(name, _)| name.as_str()).collect();
    if given.is_empty() {
        return Ok(());
    }
    let used = used_by(plan);
    let is_kept =
        |name: &&str| *name != "run" && settings.args.contains_key(*name) && !given.contains(name);
    let kept: Vec<_> = used.iter().map(String::as_str).filter(is_kept).collect();
    for name in given.iter().filter(|name| !used.contains(**name) && !RECORDED.contains(name)) {
        let problem = format!("the template never uses `--arg {name}`");
        if !kept.is_empty() {
            let meant = closest(name, kept.iter().copied()).map_or(kept.clone(), |it| vec![it]);
            let hint = format!("did you mean {}?", alternatives(meant));
            return Err(CommandError::usage(problem).hint(hint));
        }
        complain!("{}: {problem}", Style::Notice.on_stderr("warning"));
    }
    Ok(())
}

fn used_by(plan: &Plan) -> BTreeSet<String> {
    let mut used = BTreeSet::new();
    let mut note = |token: Token<'_>| {
        if let Token::Arg(name) = token {
            used.insert(name.to_owned());
        }
    };
    for node in &plan.nodes {
        node.each_token(&mut note);
        token::each_string(&node.recovery.notify, &mut |text| {
            token::tokens(text).for_each(&mut note);
        });
    }
    used
}
