//! Finds the sentences of a message that are the user's own prose. Pure.
//!
//! Half a sentence can say the opposite of the whole, so in doubt two pieces are left together.

use afterword_kit::steps;
use afterword_knowledge::{
    markdown::{self, Code},
    sentences::sentence_indices,
};
use unicode_segmentation::UnicodeSegmentation;

/// A longer message is mostly something pasted, so only this many sentences at each end are read.
const SENTENCES_PER_END: usize = 16;
const MAX_SENTENCE_BYTES: usize = 600;
/// A longer quotation is no phrase that the user mentions, but a text that they pass on.
const QUOTED_WORDS: usize = 8;
/// Fewer numbers in a row are no list.
const MIN_ITEMS: usize = 3;
/// More than any abbreviation has.
const TAIL_BYTES: usize = 64;

/// Not code, and not what is quoted.
pub(super) fn sentences(text: &str) -> Vec<String> {
    let mut sentences: Vec<_> = paragraphs(text)
        .iter()
        .flat_map(|paragraph| list_items(without_long_quotation(paragraph)))
        .flat_map(split)
        .filter(|sentence| sentence.len() <= MAX_SENTENCE_BYTES)
        .filter(|sentence| sentence.unicode_words().next().is_some())
        .collect();
    if sentences.len() > 2 * SENTENCES_PER_END {
        sentences.drain(SENTENCES_PER_END..sentences.len() - SENTENCES_PER_END);
    }
    sentences
}

/// The lines of prose, with those that were only wrapped joined again.
fn paragraphs(text: &str) -> Vec<String> {
    let mut paragraphs = vec![String::new()];
    for line in without_code_blocks(text).lines().map(str::trim) {
        // By Markdown's rules a quotation would run on into the reply that people type right under it.
        let is_prose = !line.starts_with('>');
        match paragraphs.last_mut() {
            Some(last) if is_prose && !last.is_empty() && line.starts_with(char::is_lowercase) => {
                last.push(' ');
                last.push_str(line);
            }
            _ => paragraphs.push(if is_prose { line.to_owned() } else { String::new() }),
        }
    }
    paragraphs
}

/// With an empty line in the place of each.
fn without_code_blocks(text: &str) -> String {
    let (mut prose, mut end) = (String::new(), 0);
    for code in markdown::code(text) {
        if let Code::Block { whole, .. } = code {
            prose.extend([&text[end..whole.start], "\n\n"]);
            end = whole.end;
        }
    }
    prose + &text[end..]
}

/// A paragraph up to where it begins to quote whole sentences, which are someone else's.
fn without_long_quotation(paragraph: &str) -> &str {
    let Some((before, rest)) = paragraph.split_once(['"', '“', '«', '„', '「']) else {
        return paragraph;
    };
    let quoted = rest.split(['"', '”', '»', '“', '」']).next().unwrap_or(rest);
    if quoted.unicode_words().nth(QUOTED_WORDS).is_some() { before } else { paragraph }
}

/// A numbered list that was typed on one line, item by item; any other paragraph whole.
fn list_items(paragraph: &str) -> Vec<&str> {
    let (mut starts, mut number, mut at) = (vec![0], "1".to_owned(), 0);
    for word in paragraph.split_inclusive(' ').map(steps::over) {
        if matches!(word.strip_prefix(&number), Some(". " | ") ")) {
            starts.push(at);
            number = starts.len().to_string();
        }
        at += word.len();
    }
    if starts.len() <= MIN_ITEMS {
        return vec![paragraph];
    }
    starts.push(paragraph.len());
    starts.windows(2).map(|bounds| &paragraph[bounds[0]..bounds[1]]).collect()
}

fn split(paragraph: &str) -> Vec<String> {
    let mut sentences: Vec<String> = Vec::new();
    // Unicode's rules want a capital after a full stop, and many people type none.
    for piece in sentence_indices(paragraph).flat_map(|(_, piece)| piece.split_inclusive(". ")) {
        match sentences.last_mut() {
            Some(last) if ends_in_abbreviation(last) => last.push_str(piece),
            _ => sentences.push(piece.to_owned()),
        }
    }
    sentences.iter().map(|sentence| sentence.trim().to_owned()).collect()
}

/// Such as `Dr.`, `Mrs.`, `J.` or `e.g.`.
fn ends_in_abbreviation(text: &str) -> bool {
    let tail = &text[text.floor_char_boundary(text.len().saturating_sub(TAIL_BYTES))..];
    let text = steps::over(tail).trim_end();
    let Some(word) = text.strip_suffix('.').and_then(|text| text.rsplit(' ').next()) else {
        return false;
    };
    let is_title = word.chars().count() <= 3
        && word.starts_with(char::is_uppercase)
        && word.chars().skip(1).all(char::is_lowercase)
        && !["No", "Ok", "Yes", "Yep", "Hi", "Oh", "Ah", "Ha", "Hm", "Hmm", "Ja"].contains(&word);
    // The number of a list's item stays with the item.
    let is_title = is_title || text.len() <= 3 && word.parse::<u8>().is_ok();
    is_title
        || ["etc", "vs", "approx", "incl", "ca", "bzw"].contains(&word)
        || word.contains('.') && word.split('.').all(|letter| letter.chars().count() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_quotations_are_not_the_users_sentences() {
        let text = "No. I use \"fish\" daily.\n> I am a quote.\n```\nI am code.\n```\n~~~\n```\nSo am I.\n~~~\n\
                    Shorten: “I am a pilot. I live on a boat by the sea.”\n我住在台北。好吗？";
        assert_eq!(
            sentences(text),
            ["No.", "I use \"fish\" daily.", "Shorten:", "我住在台北。", "好吗？"]
        );
    }

    #[test]
    fn neither_a_wrapped_line_nor_an_abbreviation_splits_a_sentence() {
        let text = "My doctor is Dr. Smith. I never\neat pork.\nI like tea. and cake\nI use tools, e.g. Vim.";
        let expected = [
            "My doctor is Dr. Smith.",
            "I never eat pork.",
            "I like tea.",
            "and cake",
            "I use tools, e.g. Vim.",
        ];
        assert_eq!(sentences(text), expected);
    }

    #[test]
    fn a_reply_right_under_a_quotation_is_the_users() {
        assert_eq!(sentences("> Any pets?\nI keep bees."), ["I keep bees."]);
    }

    #[test]
    fn only_both_ends_of_a_long_paste_are_read() {
        let text: String = (0..1000).map(|n| format!("Line number {n}\n")).collect();
        let read = sentences(&text);
        assert_eq!((read.len(), &*read[0], &*read[31]), (32, "Line number 0", "Line number 999"));
    }
}
