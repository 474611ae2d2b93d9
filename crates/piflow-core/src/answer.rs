//! What a person's words mean. One rule decides both which choice they pick and whether it passes.

use crate::text::is_among;

const APPROVALS: [&str; 10] =
    ["approve", "approved", "accept", "accepted", "ok", "yes", "y", "pass", "lgtm", "confirm"];
/// These stop a run whatever was asked.
const OBJECTIONS: [&str; 6] = ["no", "reject", "rejected", "deny", "denied", "abort"];

pub fn is_approval(text: &str) -> bool {
    is_among(text, &APPROVALS)
}

pub fn is_objection(text: &str) -> bool {
    is_among(text, &OBJECTIONS)
}

/// Yes, no, or neither.
pub fn sense(text: &str) -> Option<bool> {
    let is_yes = is_approval(text) || is_among(text, &["true", "1"]);
    (is_yes || is_objection(text) || is_among(text, &["n", "false", "0"])).then_some(is_yes)
}

/// The choice that `text` names.
pub fn named<'c>(choices: &'c [String], text: &str) -> Option<&'c String> {
    let is_alike = |choice: &&String| choice.trim().to_lowercase() == text.trim().to_lowercase();
    choices.iter().find(|choice| *choice == text).or_else(|| choices.iter().find(is_alike))
}

/// The choice of an approval that a yes or a no stands for, wherever it is in the list.
pub fn meant<'c>(choices: &'c [String], text: &str) -> Option<&'c String> {
    let is_yes = sense(text)?;
    let agreeing = || choices.iter().filter(move |choice| is_approval(choice) == is_yes);
    agreeing().find(|choice| sense(choice) == Some(is_yes)).or_else(|| agreeing().next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_no_never_picks_an_approval_nor_a_yes_anything_else() {
        let words = ["Reject", "Approve", "Revise", "No", "Yes", "later", "1"];
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut choices = words.map(String::from).to_vec();
            dice.shuffle(&mut choices);
            choices.truncate(dice.usize(1..=4));
            for (text, is_yes) in [("no", false), ("DENY", false), ("yes", true), (" ok", true)] {
                let picked = meant(&choices, text).map(|choice| is_approval(choice));
                let can_pick = choices.iter().any(|choice| is_approval(choice) == is_yes);
                assert_eq!(picked, can_pick.then_some(is_yes), "{text} of {choices:?}");
            }
        }
    }
}
