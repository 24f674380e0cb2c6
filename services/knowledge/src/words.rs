//! The words that carry a text's meaning. They show where a text may have come from, and never what it means.
//!
//! The lists are fullest for English. In another language more words count.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
    sync::LazyLock,
};

use afterword_kit::{steps, text::cut};
use rust_stemmers::{Algorithm, Stemmer};

use crate::terms::{spans, term, terms};

/// Two longer words count as one if they begin alike, as "allergy" and "allergic" do.
const ROOT_CHARS: usize = 6;
/// How far from a word the rest of its address is looked for.
const TOKEN_REACH_BYTES: usize = 100;

type List = LazyLock<HashSet<String>>;

/// Grammar, and the words that any memory is framed in.
static FILLERS: List = LazyLock::new(|| terms(include_str!("words/fillers.txt"), true).collect());
static DENIALS: List = LazyLock::new(|| terms(include_str!("words/denials.txt"), true).collect());
const CONJUNCTIONS: &[&str] =
    &["and", "but", "so", "because", "since", "y", "pero", "et", "mais", "und", "aber"];
const NUMBERS: &[&str] = &[
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
    "eleven", "twelve",
];

#[derive(Clone, Debug)]
pub struct Word<'a> {
    pub written: &'a str,
    /// Without case, accents or a common ending.
    stem: String,
    /// It follows a "not" or the like in its clause.
    pub denied: bool,
    pub in_address: bool,
}

impl Word<'_> {
    pub fn root(&self) -> &str {
        steps::take(1);
        let is_prose = self.stem.chars().all(char::is_alphabetic);
        let end = self.stem.char_indices().nth(ROOT_CHARS).filter(|_| is_prose);
        end.map_or(&self.stem, |(end, _)| &self.stem[..end])
    }
}

pub fn words(text: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    each_word(text, |word| words.push(word));
    words
}

/// As `words`, for a text of any length.
pub(crate) fn each_word<'a>(text: &'a str, mut visit: impl FnMut(Word<'a>)) {
    // The latest word is held back, since a "-free" may follow it.
    let (mut latest, mut token) = (None, Token::default());
    let (mut denied, mut end, mut previous) = (false, 0, String::new());
    for span in spans(text, true) {
        let gap = text.get(end..span.start).unwrap_or_default();
        let (written, is_first) = (&text[span.clone()], end == 0);
        let term = term(written);
        end = span.end;

        let parts = |marks: &str| {
            gap.contains(|c| marks.contains(c)) && !matches!(gap, "." | "," | ":" | "://")
        };
        if parts(".!?;:,\n。！？，；、—") || CONJUNCTIONS.contains(&&*term) {
            denied = false;
        }
        token.move_to(text, span.start);
        let in_address = token.is_address;
        if let Some(host) = token.host.filter(|host| host.as_ptr() == written.as_ptr()) {
            let stem = host.to_lowercase();
            let word = Word { written: host, stem, denied, in_address };
            latest.replace(word).into_iter().for_each(&mut visit);
        }

        let begins_line = is_first || gap.contains('\n');
        match (&*std::mem::replace(&mut previous, term.clone()), &*term) {
            // "Don't forget" and "no, I…" deny nothing.
            (_, "forget") if denied => denied = false,
            ("no", "i" | "we" | "my" | "our" | "it" | "actually") => denied = false,
            (_, "free") if gap == "-" => latest.iter_mut().for_each(|word| word.denied ^= true),
            (_, "t") if matches!(gap, "'" | "’") => denied = true,
            _ if DENIALS.contains(&term) => denied = true,
            // The number of a list's item.
            _ if begins_line && term.parse::<u8>().is_ok() && text[end..].starts_with(". ") => {}
            _ if FILLERS.contains(&term) => {}
            // A single letter counts if it is a name, as C and R are.
            _ if term.len() == 1 && written == term && term.parse::<u8>().is_err() => {}
            _ => {
                let word = Word { written, stem: stem(term), denied, in_address };
                latest.replace(word).into_iter().for_each(&mut visit);
            }
        }
        // Chinese is taken in pairs of characters, so its denials are parts of terms.
        denied |= written.ends_with(['不', '没', '别', '沒', '別']);
    }
    latest.into_iter().for_each(visit);
}

/// The distinct roots of the words that count.
pub fn roots(text: &str) -> BTreeSet<String> {
    let mut roots = BTreeSet::new();
    each_word(text, |word| {
        roots.insert(word.root().to_owned());
    });
    roots
}

/// The distinct stems of the words that count. They tell more words apart than roots do.
pub fn stems(text: &str) -> BTreeSet<String> {
    words(text).into_iter().map(|word| word.stem).collect()
}

fn stem(term: String) -> String {
    if let Some(number) = NUMBERS.iter().position(|name| *name == term) {
        return number.to_string();
    }
    // English has no other endings, and most words in a table of figures are spared the search for one.
    if !term.ends_with(|c: char| c.is_ascii_alphabetic()) {
        return term;
    }
    Stemmer::create(Algorithm::English).stem(&term).into_owned()
}

/// What stands between the spaces around a word, within reason.
#[derive(Default)]
struct Token<'a> {
    range: Range<usize>,
    host: Option<&'a str>,
    is_address: bool,
}

impl<'a> Token<'a> {
    fn move_to(&mut self, text: &'a str, at: usize) {
        // All the words of a short one see the same.
        if self.range.contains(&at) && self.range.len() < TOKEN_REACH_BYTES - char::MAX.len_utf8() {
            return;
        }
        let before = &text[text.floor_char_boundary(at.saturating_sub(TOKEN_REACH_BYTES))..at];
        let after = cut(&text[at..], TOKEN_REACH_BYTES);
        let start = at - before.rsplit(char::is_whitespace).next().map_or(0, str::len);
        let range = start..at + after.split(char::is_whitespace).next().map_or(0, str::len);
        let token = &text[range.clone()];
        let host = host(token);
        let is_address = token.contains("://")
            || host.is_some_and(|host| host.contains('@') || token.contains(&format!("{host}/")));
        *self = Self { range, host, is_address };
    }
}

/// A dotted name or an e-mail address, which is one word too: a lookalike shares all of its parts.
fn host(token: &str) -> Option<&str> {
    let rest = token.split_once("://").map_or(token, |(_, rest)| rest);
    let rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
    let host = rest
        .split(|c: char| !c.is_alphanumeric() && !"@.-_".contains(c))
        .next()?
        .trim_end_matches('.');
    let (_, ending) = host.rsplit_once('.')?;
    (ending.len() >= 2 && ending.chars().all(char::is_alphabetic)).then_some(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_roots_is_linear() {
        afterword_linear::check(roots);
    }

    #[test]
    fn forms_of_a_word_share_a_root() {
        assert_eq!(roots("runs planned studies"), roots("running plans studying"));
    }
}
