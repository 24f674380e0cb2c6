//! What counts as a word, for search and for learning alike.
//!
//! A term is letters and digits, without case or Latin accents, or one emoji. So a query holds nothing
//! that an engine could take for syntax. Scripts without spaces are taken by single characters and by
//! pairs, which finds any run of them without a dictionary.

use std::{iter, mem::replace, ops::Range};

use afterword_kit::{steps, text::cut};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

const MAX_TERM_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Gap,
    Spaced,
    Unspaced,
    Emoji,
}

fn classify(character: char) -> Class {
    match character {
        '\u{2600}'..='\u{27BF}' | '\u{1F000}'..='\u{1FAFF}' => Class::Emoji,
        _ if !character.is_alphanumeric() => Class::Gap,
        // Thai and its neighbours; then Hangul, whose words take endings, kana and Han.
        '\u{0E00}'..='\u{11FF}' | '\u{1780}'..='\u{17FF}' => Class::Unspaced,
        '\u{2E80}'..='\u{9FFF}'
        | '\u{AC00}'..='\u{FAFF}'
        | '\u{FF66}'..='\u{FFDC}'
        | '\u{20000}'.. => Class::Unspaced,
        _ => Class::Spaced,
    }
}

/// Words, and single characters of the other classes, each with its combining marks.
fn units(text: &str) -> impl Iterator<Item = (Class, Range<usize>)> {
    let characters = text.char_indices().inspect(|_| steps::take(1));
    let mut characters = characters.map(|(at, c)| (at, c, classify(c))).peekable();
    iter::from_fn(move || {
        let (start, first, class) = characters.find(|(_, _, class)| *class != Class::Gap)?;
        let joins = |&(_, character, next): &(usize, char, Class)| {
            (class, next) == (Class::Spaced, Class::Spaced)
                || class != Class::Emoji && is_combining_mark(character)
        };
        let (at, last, _) =
            iter::from_fn(|| characters.next_if(joins)).last().unwrap_or((start, first, class));
        Some((class, start..at + last.len_utf8()))
    })
}

/// Where each term is. A query needs no single character that one of its pairs holds.
pub fn spans(text: &str, for_query: bool) -> impl Iterator<Item = Range<usize>> {
    let (mut units, mut ends_pair) = (units(text).peekable(), false);
    let each = iter::from_fn(move || {
        let (class, span) = units.next()?;
        let pair = match (class, units.peek()) {
            (Class::Unspaced, Some((Class::Unspaced, next))) if next.start == span.end => {
                Some(span.start..next.end)
            }
            _ => None,
        };
        let is_paired = replace(&mut ends_pair, pair.is_some()) || pair.is_some();
        Some((!(for_query && is_paired)).then_some(span).into_iter().chain(pair))
    });
    each.flatten()
}

/// The term for one of the `spans`. It may be empty.
pub fn term(word: &str) -> String {
    // Most words are, and need none of Unicode's tables.
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return cut(word, MAX_TERM_BYTES).to_ascii_lowercase();
    }
    let is_accent = |c: &char| matches!(c, '\u{0300}'..='\u{036F}' | '\u{064B}'..='\u{0652}');
    let mut term = String::new();
    let folded = word.nfkd().flat_map(char::to_lowercase).filter(|c| !is_accent(c));
    for character in folded.take(MAX_TERM_BYTES) {
        match character {
            'ß' => term.push_str("ss"),
            'ς' => term.push('σ'),
            // Unicode does not take these strokes for accents, and people do.
            'ł' => term.push('l'),
            'ø' => term.push('o'),
            'đ' => term.push('d'),
            'ı' => term.push('i'),
            // Decomposing can bring back spaces and punctuation, as it does for ½.
            _ if character.is_ascii() && !character.is_ascii_alphanumeric() => {}
            _ => term.push(character),
        }
    }
    cut(&term, MAX_TERM_BYTES).to_owned()
}

pub fn terms(text: &str, for_query: bool) -> impl Iterator<Item = String> {
    spans(text, for_query).map(|span| term(&text[span])).filter(|term| !term.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_linear() {
        afterword_linear::check(|text| terms(text, false).count());
    }
}
