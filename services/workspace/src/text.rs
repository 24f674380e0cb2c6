//! A file's text, and the edits that leave the rest of its bytes alone. Pure.

use std::{borrow::Cow, time::Duration};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use similar::TextDiff;

use crate::error::{Result, refuse};

/// Of the place that a failed edit is shown.
const MAX_SHOWN_LINES: usize = 30;
const MAX_SHOWN_LINE_BYTES: usize = 300;
/// After this, a diff is no longer the shortest one.
const DIFF_PATIENCE: Duration = Duration::from_secs(1);

/// UTF-8, unless a byte order mark says otherwise. `None` for what is no text.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    Some(UTF_8.decode(bytes).0).filter(|text| !text.contains('\0'))
}

/// `bytes` with the one occurrence of `old` replaced.
pub fn edit(bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    let (form, text) = Form::of(bytes)?;
    if old.is_empty() {
        return refuse("`old_text` is empty; give the text to replace, or use write_file");
    }
    // A model writes \n whatever the file has, and one file may have both.
    let (plain, old) = (text.replace("\r\n", "\n"), old.replace("\r\n", "\n"));
    let Some(start) = plain.find(&old) else {
        return refuse(format!("`old_text` is not in the file.{}", nearest(&text, &old)));
    };
    let next = plain.ceil_char_boundary(start + 1);
    if let Some(again) = plain[next..].find(&old) {
        let [first, second] = [start, next + again].map(|at| plain[..at].matches('\n').count() + 1);
        return refuse(format!(
            "`old_text` is in the file more than once, first in lines {first} and {second}; give more of the text around it"
        ));
    }
    let [start, end] = [start, start + old.len()].map(|at| {
        at + text
            .match_indices("\r\n")
            .enumerate()
            .take_while(|(earlier, (place, _))| place - earlier < at)
            .count()
    });
    let form = match old.contains('\n') {
        true => Form { has_crlf: text[start..end].contains("\r\n"), ..form },
        false => form,
    };
    form.encode([&text[..start], form.admit(&form.with_line_ends(new))?, &text[end..]])
}

/// `content` in the encoding and with the line ends of the file that it replaces.
pub fn rewrite(bytes: &[u8], content: &str) -> Result<Vec<u8>> {
    let (form, _) = Form::of(bytes)?;
    form.encode([form.admit(&form.with_line_ends(content.trim_start_matches('\u{feff}')))?])
}

/// In the unified format, without the lines that name the file.
pub fn diff(old: &[u8], new: &[u8]) -> String {
    let Some((old, new)) = decode(old).zip(decode(new)) else { return "(not text)\n".to_owned() };
    if old != new && old.lines().eq(new.lines()) {
        return "(only line ends differ)\n".to_owned();
    }
    TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(&*old, &*new).unified_diff().to_string()
}

/// How a file is written.
struct Form<'a> {
    /// `None` for one that is not known. Its bytes are then taken as they are, each for a character.
    encoding: Option<&'static Encoding>,
    mark: &'a [u8],
    has_crlf: bool,
}

impl<'a> Form<'a> {
    fn of(bytes: &'a [u8]) -> Result<(Self, Cow<'a, str>)> {
        let (encoding, length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (mark, body) = bytes.split_at(length);
        let (encoding, text) =
            match encoding.decode_without_bom_handling_and_without_replacement(body) {
                Some(text) => (Some(encoding), text),
                None => (None, encoding_rs::mem::decode_latin1(body)),
            };
        if text.contains('\0') {
            return refuse("that file is not text");
        }
        let has_crlf = text.matches("\r\n").count() * 2 > text.matches('\n').count();
        Ok((Self { encoding, mark, has_crlf }, text))
    }

    fn with_line_ends(&self, text: &str) -> String {
        if self.has_crlf {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text.to_owned()
        }
    }

    fn admit<'t>(&self, new: &'t str) -> Result<&'t str> {
        match self.encoding.is_some() || new.is_ascii() {
            true => Ok(new),
            false => refuse(
                "that file is not in UTF-8 and does not say what it is in, so only ASCII can be written to it",
            ),
        }
    }

    fn encode<const N: usize>(&self, pieces: [&str; N]) -> Result<Vec<u8>> {
        let (text, mut bytes) = (pieces.concat(), self.mark.to_vec());
        match self.encoding {
            Some(encoding) if encoding == UTF_16LE => {
                bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes))
            }
            Some(encoding) if encoding == UTF_16BE => {
                bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes))
            }
            Some(_) => bytes.extend(text.as_bytes()),
            None => bytes.extend(&*encoding_rs::mem::encode_latin1_lossy(&text)),
        }
        Ok(bytes)
    }
}

/// The run of lines that has most of the words of `wanted`.
fn nearest(text: &str, wanted: &str) -> String {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
    }
    let (sought, lines): (std::collections::HashSet<_>, Vec<_>) =
        (words(wanted).collect(), text.lines().collect());
    let score = |line: &&str| {
        words(line).map(|word| if sought.contains(word) { 2 } else { -1 }).sum::<i64>()
    };
    let scores: Vec<_> = lines.iter().map(score).collect();
    let height = wanted.lines().count().clamp(1, MAX_SHOWN_LINES).min(lines.len().max(1));
    let sums = scores.windows(height).map(|window| window.iter().sum::<i64>()).enumerate();
    let Some((first, 1..)) = sums.rev().max_by_key(|(_, sum)| *sum) else {
        return " Nothing in it is like that; read it again".to_owned();
    };
    let shown = lines[first..first + height]
        .iter()
        .map(|line| &line[..line.floor_char_boundary(MAX_SHOWN_LINE_BYTES)]);
    format!(
        " The nearest place begins in line {}:\n{}",
        first + 1,
        Vec::from_iter(shown).join("\n")
    )
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn utf16(text: &str) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn an_edit_keeps_the_encoding_and_the_line_ends() {
        for (before, after) in [
            (b"a\r\nb\r\nc".to_vec(), b"x\r\ny\r\nc".to_vec()),
            (b"\xef\xbb\xbfa\nb\n".to_vec(), b"\xef\xbb\xbfx\ny\n".to_vec()),
            (b"\xe9\na\nb\x81".to_vec(), b"\xe9\nx\ny\x81".to_vec()),
            (b"\r\n\r\n\r\na\nb".to_vec(), b"\r\n\r\n\r\nx\ny".to_vec()),
            (b"\r\n\n\na\r\nb\n".to_vec(), b"\r\n\n\nx\r\ny\n".to_vec()),
            (utf16("é\r\na\r\nb"), utf16("é\r\nx\r\ny")),
        ] {
            assert_eq!(edit(&before, "a\nb", "x\ny").unwrap(), after);
        }
    }

    #[test]
    fn a_failed_edit_says_where_to_look() {
        let why = |bytes: &[u8], old, new| edit(bytes, old, new).unwrap_err().to_string();
        let code = b"fn a() {}\n\tlet total = price * 2;\nfn b() {}\n";
        assert!(
            why(code, "  let total = price*2;", "").ends_with("line 2:\n\tlet total = price * 2;")
        );
        assert!(why(code, "() {}", "").contains("lines 1 and 3"));
        assert!(why(b"aaa", "aa", "").contains("more than once"));
        assert!(why(b"\xe9 a", "a", "é").contains("only ASCII"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_edit_changes_no_byte_outside_its_place(ends in any::<[Vec<u8>; 2]>()) {
            let around = |middle: &[u8]| [&ends[0], middle, &ends[1]].concat();
            if let Ok(edited) = edit(&around(b"needle"), "needle", "pin") {
                prop_assert_eq!(edited, around(b"pin"));
            }
        }
    }
}
