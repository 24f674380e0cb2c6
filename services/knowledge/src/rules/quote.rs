//! Finds a quote in a message, despite case, spacing and typographic marks. Pure.

use std::{iter, ops::Range};

use afterword_kit::steps;
use afterword_proto::v1::EditReason;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Fewer letters than this are in almost any conversation.
const MIN_LETTERS: usize = 3;
const MAX_BYTES: usize = 2000;

pub(super) struct Quote(Folded);

impl Quote {
    pub(super) fn new(words: &str) -> Result<Self, EditReason> {
        if words.len() > MAX_BYTES {
            return Err(EditReason::Malformed);
        }
        if words.chars().filter(|c| c.is_alphanumeric()).count() < MIN_LETTERS {
            return Err(EditReason::NotSaid);
        }
        Ok(Self(Folded::new(words)))
    }

    pub(super) fn folded(&self) -> &Folded {
        &self.0
    }

    /// Where `text` has the quoted words.
    pub(super) fn find_in(&self, text: &str) -> Option<Range<usize>> {
        let span = Folded::new(text).find(self)?;
        let (mut offset, mut original) = (0, None::<Range<usize>>);
        fold_each(text, |character, source| {
            if span.contains(&offset) {
                original.get_or_insert(source.clone()).end = source.end;
            }
            offset += character.len_utf8();
        });
        original
    }
}

/// A text in lower case, with plain spaces and marks.
pub(super) struct Folded(String);

impl Folded {
    pub(super) fn new(text: &str) -> Self {
        let mut folded = String::with_capacity(text.len());
        fold_each(text, |character, _| folded.push(character));
        Self(folded)
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn find(&self, Quote(Self(quote)): &Quote) -> Option<Range<usize>> {
        // Models put marks around a quote, and end it with a full stop that the user never typed.
        let bare = quote.trim_matches([' ', '"', '\'', '.', ',', '!']);
        [quote.trim(), bare].into_iter().find_map(|wanted| {
            let found = steps::over(&self.0).match_indices(wanted);
            found
                .map(|(start, _)| start..start + wanted.len())
                .find(|span| !splits_word(&self.0, span.start) && !splits_word(&self.0, span.end))
        })
    }

    /// What no quote can begin or end inside of. So a text that has a quote has its words too, in a row.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.as_str();
        iter::from_fn(move || {
            rest = rest.trim_start_matches(|c: char| !is_spaced_letter(c) && !c.is_alphanumeric());
            let spaced = rest.len() - rest.trim_start_matches(is_spaced_letter).len();
            let word;
            (word, rest) = rest.split_at(spaced.max(rest.chars().next()?.len_utf8()));
            Some(steps::over(word))
        })
    }
}

/// Whether two texts say the same but for case, spacing, typography and a final full stop.
pub(super) fn same_words(one: &str, other: &str) -> bool {
    let ends = [' ', '.', '。'];
    Folded::new(one).0.trim_matches(ends) == Folded::new(other).0.trim_matches(ends)
}

/// Gives each character of the folded text, with the bytes of `text` that it came from.
fn fold_each(text: &str, mut emit: impl FnMut(char, Range<usize>)) {
    let mut after_space = false;
    for (start, original) in text.char_indices() {
        steps::take(1);
        decompose_compatible(original, |character| {
            let plain = match character {
                '‘' | '’' | '‚' | 'ʼ' | '′' => '\'',
                '“' | '”' | '„' | '«' | '»' => '"',
                '‐'..='―' | '−' => '-',
                'ς' => 'σ',
                // Markdown's marks, which a model often leaves out.
                '`' | '*' => return,
                _ if character.is_whitespace() => ' ',
                _ => character,
            };
            if !(plain == ' ' && after_space) {
                plain
                    .to_lowercase()
                    .for_each(|lower| emit(lower, start..start + original.len_utf8()));
            }
            after_space = plain == ' ';
        });
    }
}

/// "able to eat nuts" is not a quote from "unable to eat nuts", nor "I can" from "I can't". Scripts without
/// spaces have no such test.
fn splits_word(text: &str, at: usize) -> bool {
    // Past one apostrophe, if a letter follows it.
    fn is_word(mut characters: impl Iterator<Item = char>) -> bool {
        let next =
            characters.next().and_then(|c| if c == '\'' { characters.next() } else { Some(c) });
        next.is_some_and(is_spaced_letter)
    }
    let (before, after) = text.split_at(at);
    after.starts_with(is_combining_mark) || is_word(before.chars().rev()) && is_word(after.chars())
}

fn is_spaced_letter(character: char) -> bool {
    (character.is_alphanumeric() || is_combining_mark(character)) && character < '\u{0E00}'
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[track_caller]
    fn check(quote: &str, text: &str, expected: Option<&str>) {
        let found = Quote::new(quote).ok().and_then(|quote| quote.find_in(text));
        assert_eq!(found.map(|span| &text[span]), expected);
    }

    #[test]
    fn a_quote_is_given_back_as_the_user_wrote_it() {
        check("i'm a  vegan", "Well, I’m a\nVegan now", Some("I’m a\nVegan"));
        check("\"use pnpm.\"", "We use pnpm here", Some("use pnpm"));
        check("I use vim.", "I use vim. Really.", Some("I use vim."));
        check("cafe\u{301} noir", "un CAFÉ noir", Some("CAFÉ noir"));
        check("run cargo fmt first", "Run `cargo fmt` **first**.", Some("Run `cargo fmt` **first"));
        check("住在台北", "我住在台北市", Some("住在台北"));
    }

    #[test]
    fn fragments_and_inventions_are_not_found() {
        check("able to eat nuts", "I am unable to eat nuts", None);
        check("I can", "I can’t eat nuts", None);
        check("cafe", "un café", None);
        check("I like tea", "I like coffee", None);
        check("a", "a b c", None);
        check("...", "well...", None);
    }

    #[test]
    fn finding_a_quote_is_linear() {
        let quotes = ["aaa", "word800"].map(|quote| Quote::new(quote).unwrap());
        afterword_linear::check(|text| quotes.each_ref().map(|quote| quote.find_in(text)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whole_words_are_found_in_any_surroundings(
            before in any::<String>(),
            words in "[a-zé]{3,8}( [A-Z台]{1,8}){0,3}",
            after in any::<String>(),
        ) {
            let text = format!("{before} {words} {after}");
            let found = Quote::new(&words.to_uppercase()).unwrap().find_in(&text);
            prop_assert!(found.is_some_and(|found| same_words(&text[found], &words)));
        }
    }
}
