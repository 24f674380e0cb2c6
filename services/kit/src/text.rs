//! Shortening and counting in text that people will read.

use std::borrow::Cow;

use crate::steps;

/// The longest start of `text` that has at most `bytes` bytes and splits no character.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Both ends of a `text` that has more than `bytes` bytes, with a mark between them.
pub fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    const MARK: &str = "\n[…]\n";
    if text.len() <= bytes {
        return text.into();
    }
    let each = bytes.saturating_sub(MARK.len()) / 2;
    format!("{}{MARK}{}", cut(text, each), &text[text.ceil_char_boundary(text.len() - each)..])
        .into()
}

/// `text` on one line of at most `chars` characters, with an ellipsis if there was more.
pub fn preview(text: &str, chars: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).map(steps::over);
    let (mut line, mut left) = (String::with_capacity(text.len().min(chars)), chars);
    for word in words.filter(|word| !word.is_empty()) {
        for piece in [if line.is_empty() { "" } else { " " }, word] {
            if let Some((end, _)) = piece.char_indices().nth(left) {
                line.push_str(&piece[..end]);
                line.pop();
                return line + "…";
            }
            line.push_str(piece);
            left -= piece.chars().count();
        }
    }
    line
}

/// Such as `1 memory` or `3 memories`.
pub fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {}", if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_preview_joins_lines_and_marks_what_it_leaves_out() {
        assert_eq!(preview(" a\n\tb\0c ", 5), "a b c");
        assert_eq!(preview("日本語のテキスト", 4), "日本語…");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_preview_is_one_short_line(text in any::<String>(), chars in 1..40usize) {
            let line = preview(&text, chars);
            prop_assert!(line.chars().count() <= chars);
            prop_assert!(!line.chars().any(char::is_control));
        }
    }
}
