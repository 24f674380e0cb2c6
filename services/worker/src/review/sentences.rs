//! Finds the sentences of a message that could state something. Pure.
//!
//! Half a sentence can say the opposite of the whole, so in doubt two pieces are left together.

use unicode_segmentation::UnicodeSegmentation;

/// A longer message is mostly something pasted, so only this many sentences at each end are read.
const SENTENCES_PER_END: usize = 16;
const MAX_SENTENCE_BYTES: usize = 600;

/// Not questions, code or quoted lines.
pub(super) fn statements(text: &str) -> Vec<String> {
    let mut sentences: Vec<_> = paragraphs(text)
        .iter()
        .flat_map(|paragraph| split(paragraph))
        .filter(|sentence| !sentence.ends_with(['?', '？', '؟']))
        .filter(|sentence| sentence.len() <= MAX_SENTENCE_BYTES)
        .filter(|sentence| sentence.unicode_words().nth(1).is_some())
        .collect();
    if sentences.len() > 2 * SENTENCES_PER_END {
        sentences.drain(SENTENCES_PER_END..sentences.len() - SENTENCES_PER_END);
    }
    sentences
}

/// The lines of prose, with those that were only wrapped joined again.
fn paragraphs(text: &str) -> Vec<String> {
    let mut paragraphs = vec![String::new()];
    let mut fence = None;
    for line in text.lines().map(str::trim) {
        let mark = ["```", "~~~"].into_iter().find(|mark| line.starts_with(mark));
        let is_prose = fence.is_none() && mark.is_none() && !line.starts_with('>');
        fence = if fence == mark { None } else { fence.or(mark) };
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

fn split(paragraph: &str) -> Vec<String> {
    let mut sentences: Vec<String> = Vec::new();
    for piece in paragraph.split_sentence_bounds() {
        match sentences.last_mut() {
            Some(last) if ends_in_abbreviation(last.trim_end()) => last.push_str(piece),
            _ => sentences.push(piece.to_owned()),
        }
    }
    sentences.iter().map(|sentence| sentence.trim().to_owned()).collect()
}

/// Such as `Dr.`, `Mrs.`, `J.` or `e.g.`.
fn ends_in_abbreviation(text: &str) -> bool {
    let Some(word) = text.strip_suffix('.').and_then(|text| text.rsplit(' ').next()) else {
        return false;
    };
    let is_title = word.chars().count() <= 3
        && word.starts_with(char::is_uppercase)
        && word.chars().skip(1).all(char::is_lowercase);
    is_title || word.contains('.') && word.split('.').all(|letter| letter.chars().count() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_code_quotations_and_single_words_are_not_statements() {
        let text = "Thanks! I use fish 3.7 daily. Is that fine?\n> I am a quote.\n```\nI am code.\n```\n\
                    ~~~\n```\nSo am I.\n~~~\n我住在台北。好吗？";
        assert_eq!(statements(text), ["I use fish 3.7 daily.", "我住在台北。"]);
    }

    #[test]
    fn neither_a_wrapped_line_nor_an_abbreviation_splits_a_sentence() {
        let text = "My doctor is Dr. Smith. I never\neat pork.\nI like tea\nI use tools, e.g. Vim.";
        let expected = [
            "My doctor is Dr. Smith.",
            "I never eat pork.",
            "I like tea",
            "I use tools, e.g. Vim.",
        ];
        assert_eq!(statements(text), expected);
    }

    #[test]
    fn only_both_ends_of_a_long_paste_are_read() {
        let text: String = (0..1000).map(|n| format!("Line number {n}\n")).collect();
        let read = statements(&text);
        assert_eq!((read.len(), &*read[0], &*read[31]), (32, "Line number 0", "Line number 999"));
    }
}
