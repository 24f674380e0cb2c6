//! Feeds a scanner long runs and repeats, and holds its [`steps`] to a linear count.
//!
//! It sees the steps that are reported: by the scanner, and by the functions for terms, words, quotes and sentences that
//! it is built from. It cannot see into a library.

use afterword_kit::steps;
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{RngSeed, TestRunner},
};

const FEW: usize = 100;
const TIMES: usize = 8;
/// A quadratic scanner takes 64 times the steps. A linear one is not held to 8, since the text's numbers get longer.
const MAX_GROWTH: u64 = 14;

/// `#` stands for the number of the repeat.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", "\n", ".", ". ", ", ", ")", "\"", "'", "`", "```\n", "*", "- ", "> ", "<", "\\", "\\ud83d", "#. ", "#",
    "a", "word#", "word# ", "Name#, ", "not ", "and ", "I always say yes. ", "My sister ", "Dr. ", "then ", "é", "\u{301}", "台",
    "https://a#.example/", "password: pw#x ", "<think>", "</think>",
];

/// Some fragments, and then two runs that each repeat some more.
#[derive(Clone, Debug)]
struct Pattern {
    opening: String,
    runs: [String; 2],
}

impl Pattern {
    fn text(&self, repeats: usize) -> String {
        let runs = self
            .runs
            .iter()
            .flat_map(|run| (1..=repeats).map(move |number| run.replace('#', &number.to_string())));
        runs.fold(self.opening.clone(), |text, repeat| text + &repeat)
    }

    fn check(&self, scan: impl Fn(&str)) -> Result<(), TestCaseError> {
        let outgrows = |repeats| {
            let [short, long] = [repeats, repeats * TIMES].map(|repeats| self.text(repeats));
            let [few, many] = [&short, &long].map(|text| steps::count(|| scan(text)).1);
            // A scanner may do next to nothing with a short text, as long as it does not do much more with a long one.
            many > few.max(short.len() as u64) * MAX_GROWTH
        };
        // One jump may be a text that takes another path, as when only the short one looks like a key.
        prop_assert!(!(outgrows(FEW) && outgrows(FEW * TIMES)), "not linear on {self:?}");
        Ok(())
    }
}

/// Panics unless `scan` reports steps, and these are linear for a run of each fragment and for seeded mixtures of them.
#[track_caller]
pub fn check<T>(scan: impl Fn(&str) -> T) {
    let scan = |text: &str| drop(scan(text));
    assert!(
        steps::count(|| scan("<think>A word on `bees`, \\u0041.")).1 > 0,
        "it reports no steps"
    );

    let plain = FRAGMENTS.iter().try_for_each(|fragment| {
        let runs = [(*fragment).to_owned(), String::new()];
        Pattern { opening: "I play the oboe. ".to_owned(), runs }.check(scan)
    });
    assert!(plain.is_ok(), "{plain:?}");

    let fragments = || vec(select(FRAGMENTS), 0..3).prop_map(|fragments| fragments.concat());
    let patterns = (fragments(), [fragments(), fragments()]);
    let mut runner = TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 32,
        max_shrink_iters: 32,
        failure_persistence: None,
        ..ProptestConfig::default()
    });
    let mixed = runner.run(&patterns, |(opening, runs)| Pattern { opening, runs }.check(scan));
    assert!(mixed.is_ok(), "{mixed:?}");
}

#[cfg(test)]
mod tests {
    use afterword_kit::{json, text};

    use super::*;

    #[test]
    #[should_panic = "not linear"]
    fn a_scanner_that_looks_ahead_from_each_word_fails() {
        check(|text| {
            text.match_indices("word")
                .filter(|(at, _)| steps::over(&text[*at..]).contains('!'))
                .count()
        });
    }

    #[test]
    #[should_panic = "no steps"]
    fn a_scanner_that_reports_nothing_fails() {
        check(str::len);
    }

    // The kit's own tests cannot depend on this crate, which depends on the kit.

    #[test]
    fn previews_are_linear() {
        check(|text| text::preview(text, usize::MAX));
    }

    #[test]
    fn mending_json_is_linear() {
        check(|text| json::mended(text).len());
    }

    #[test]
    fn quoting_numbers_is_linear() {
        check(|text| json::exact(text).len());
    }
}
