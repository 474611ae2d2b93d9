//! Regular expressions in JavaScript's syntax, with a bound on the work that a search may do.

mod translate;

use fancy_regex::{Regex, RegexBuilder};

/// The backtracking steps that any search may take, and those that each byte of text adds.
const BASE_STEPS: usize = 1_000_000;
const STEPS_PER_BYTE: usize = 64;

#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    /// The same for an engine that never backtracks, where only `\b` kept `regex` from using it.
    linear: Option<regex::Regex>,
    seeks_carriage_return: bool,
}

impl Pattern {
    /// Reads a pattern as `new RegExp(js)` would: unanchored and without flags.
    pub fn new(js: &str) -> Result<Self, String> {
        let translated = translate::translate(js)?;
        let regex = build(&translated.source, BASE_STEPS)?;
        let linear = translate::with_plain_boundaries(&translated.source)
            .and_then(|it| regex::Regex::new(&it).ok());
        Ok(Self { regex, linear, seeks_carriage_return: translated.seeks_carriage_return })
    }

    /// Where the first match starts, or why the search gave up.
    pub fn find(&self, text: &str) -> Result<Option<usize>, String> {
        if let Some(linear) = &self.linear {
            return Ok(linear.find(text).map(|found| found.start()));
        }
        let search = |regex: &Regex| regex.find(text).map(|found| found.map(|it| it.start()));
        // The limit is fixed when a regex is built, so only a search that hits it pays for another.
        search(&self.regex).or_else(|_| {
            let steps = BASE_STEPS.saturating_add(text.len().saturating_mul(STEPS_PER_BYTE));
            search(&build(self.regex.as_str(), steps)?)
                .map_err(|_| "the pattern backtracks too much on this text; simplify it".into())
        })
    }

    /// Whether the pattern asks for `\r` by name, and so is about line endings.
    pub fn seeks_carriage_return(&self) -> bool {
        self.seeks_carriage_return
    }
}

/// False only if a search takes linear time: there is no look-around, back-reference or `\B`.
pub fn may_backtrack(js: &str) -> bool {
    js.as_bytes().windows(2).any(|pair| matches!(pair, [b'\\', b'B' | b'k' | b'1'..=b'9']))
        || js.split("(?").skip(1).any(|group| !group.starts_with(':'))
}

fn build(source: &str, steps: usize) -> Result<Regex, String> {
    RegexBuilder::new(source).backtrack_limit(steps).build().map_err(|error| match error {
        // The position would be one in the translation.
        fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
        other => other.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_javascript() {
        let cases = [
            (r"^\d+$", "123", "١٢٣"),
            (r"^\w+$", "a_1", "é"),
            (r"^[^\W\d]$", "a", "1"),
            (r"\bcaf\b", "café", "cafe"),
            (r"a\B", "ab", "aé"),
            (r"^\s$", "\u{feff}", "\u{85}"),
            (r"a[^]b", "a\nb", "ab"),
            (r"a[]|b", "b", "a"),
            (r"a.b", "a-b", "a\rb"),
            (r"^end$", "end", "end\n"),
            (r"{{name}}", "{{name}}", "name"),
            (r"^a{,2}$", "a{,2}", "aa"),
            (r"^a{2,3}?$", "aaa", "a"),
            (r"^[[:alpha:]]$", "a]", "b"),
            (r"^[a&&b]$", "&", "c"),
            (r"^[\d-x]$", "-", "a"),
            (r"^[a-c-]$", "-", "d"),
            (r"[\b]", "\u{8}", "b"),
            (r"\<\A\z\/\e", "<Az/e", "<"),
            (r"\x41\u0042\cJ\0\101", "AB\n\0A", "AB"),
            (r"\uD83D\uDE00", "😀", "😁"),
            (r"^(a)?b\1$", "b", "ab"),
            (r"^(a)\1\x30$", "aa0", "a0"),
            (r#"(?<q>['"]).*\k<q>"#, "'a'", "'a\""),
            (r"(?<=\$\d*)x(?!y)", "$12x", "$12xy"),
            (r"(?i:todo)X", "ToDoX", "todox"),
            (r"(?m:^b$)", "a\nb\nc", "ab"),
            (r"(?s:a.b)", "a\nb", "ab"),
            (r"a #b", "a #b", "a"),
            (r"^(?:)*a(|b)$", "a", "b"),
        ];
        for (js, matching, other) in cases {
            let pattern = Pattern::new(js).unwrap_or_else(|error| panic!("{js}: {error}"));
            assert!(pattern.find(matching).unwrap().is_some(), "{js} on {matching:?}");
            assert!(pattern.find(other).unwrap().is_none(), "{js} on {other:?}");
        }
    }

    #[test]
    fn what_javascript_refuses_is_refused() {
        for js in ["(", ")", "[a", "a++", "*a", "^*", "{1}", "a{3,1}", "[z-a]", "\\", "(?>a)"] {
            assert!(Pattern::new(js).is_err(), "{js}");
        }
        assert!(Pattern::new("(?i)a").unwrap_err().contains("(?i:"));
    }

    #[test]
    fn a_runaway_search_ends_but_a_long_text_is_searched() {
        let runaway = Pattern::new(r"^(a|aa)+\1$").unwrap();
        assert!(runaway.find(&format!("{}b", "a".repeat(60))).is_err());
        let text = format!("{}TODO", "some words ".repeat(100_000));
        assert_eq!(Pattern::new(r"\bTODO\b").unwrap().find(&text), Ok(Some(text.len() - 4)));
        assert_eq!(Pattern::new(r"\bwords\b[\s\S]*DONE").unwrap().find(&text), Ok(None));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn escaped_text_matches_itself(text in "[ -~é]{0,12}") {
            let escape = |c: char| if c.is_alphanumeric() { c.into() } else { format!("\\{c}") };
            let js = format!("^{}$", text.chars().map(escape).collect::<String>());
            let pattern = Pattern::new(&js).unwrap();
            prop_assert_eq!(pattern.find(&text), Ok(Some(0)));
            prop_assert_eq!(pattern.find(&(text + "x")), Ok(None));
        }
    }
}
