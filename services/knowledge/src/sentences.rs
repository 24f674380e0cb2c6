//! Unicode's sentences, in linear time.
//!
//! The library looks ahead afresh at each space or bracket that follows a full stop. So it is never shown a long run of
//! those: a full stop with one after it ends a sentence, whatever comes next.

use std::iter;

use afterword_kit::steps;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

const FULL_STOPS: [char; 4] = ['.', '․', '﹒', '．'];
/// In characters.
const MAX_GAP: usize = 32;

/// Each sentence with where it begins. Together they are the whole text.
pub fn sentence_indices(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    let stretches = iter::from_fn(move || {
        let start = end;
        end += stretch_len(&text[start..]);
        (start < end).then(|| (start, &text[start..end]))
    });
    stretches.flat_map(|(start, stretch)| {
        let sentences = stretch.split_sentence_bound_indices();
        sentences.map(move |(at, sentence)| (start + at, steps::over(sentence)))
    })
}

/// How much of `text` comes before a gap after a full stop grows too long.
fn stretch_len(text: &str) -> usize {
    let mut gap = None;
    let too_long = text.char_indices().find(|(_, character)| {
        steps::take(1);
        gap = match character {
            _ if FULL_STOPS.contains(character) => Some(0),
            _ => gap.filter(|_| !ends_gap(*character)).map(|gap| gap + 1),
        };
        gap > Some(MAX_GAP)
    });
    too_long.map_or(text.len(), |(at, _)| at)
}

/// The library passes over marks, also those that count as letters.
fn ends_gap(character: char) -> bool {
    character.is_alphanumeric() && !is_combining_mark(character) && !matches!(character, 'ﾞ' | 'ﾟ')
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn sentences_are_linear() {
        afterword_linear::check(|text| sentence_indices(text).count());
    }

    #[test]
    fn a_full_stop_with_a_long_gap_after_it_ends_a_sentence() {
        for filler in [" ", ")", " ा"] {
            let text = format!("I play the oboe.{}and more", filler.repeat(100));
            let (_, first) = sentence_indices(&text).next().unwrap();
            assert_eq!(first.chars().count(), "I play the oboe.".len() + MAX_GAP);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn other_text_is_split_as_unicode_says(text in "(I|tea|3|台|[ .?)。\n]){0,32}") {
            prop_assert!(sentence_indices(&text).eq(text.split_sentence_bound_indices()));
        }
    }
}
