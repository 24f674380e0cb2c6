//! Cuts a stream into its JSON values without parsing them, so that one which is broken or huge costs only itself.
//!
//! They stand one on each line, or in a list, or one after another over many lines, as a formatter leaves them.

use std::io::{BufRead, Read};

use afterword_kit::json::mended;
use anyhow::{Result, anyhow, ensure};

/// Of one conversation, or one row.
const MAX_VALUE_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(super) struct Values<R> {
    reader: R,
    layout: Layout,
    offset: u64,
    line: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Lines,
    /// With whether it is a list that has not been closed yet.
    Nested {
        is_open: bool,
    },
}

/// Where a value is in its stream.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) offset: u64,
    pub(super) length: u64,
    pub(super) line: u64,
}

pub(super) struct Found {
    pub(super) span: Span,
    pub(super) text: Result<String>,
    /// The stream ends in it, so its writer may still be at it.
    pub(super) is_unfinished: bool,
}

/// How far a scan has come in one value.
#[derive(Default)]
struct Nesting {
    depth: u64,
    in_string: bool,
    is_escaped: bool,
}

impl<R: BufRead> Values<R> {
    pub(super) fn new(reader: R) -> Result<Self> {
        let mut values = Self { reader, layout: Layout::Lines, offset: 0, line: 1 };
        let start = values.reader.fill_buf()?;
        ensure!(
            !matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]),
            "it is UTF-16; save it as UTF-8"
        );
        if start.starts_with(BYTE_ORDER_MARK) {
            values.advance(BYTE_ORDER_MARK.len(), 0);
        }
        values.pass(|byte| byte.is_ascii_whitespace())?;
        match values.reader.fill_buf()? {
            [b'[', ..] => {
                values.advance(1, 0);
                values.layout = Layout::Nested { is_open: true };
            }
            [b'{', b'\r' | b'\n', ..] => values.layout = Layout::Nested { is_open: false },
            _ => {}
        }
        Ok(values)
    }

    /// How many bytes have been read.
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The outer error is the stream's, and the inner one that value's own.
    pub(super) fn next(&mut self) -> Result<Option<Found>> {
        let is_nested = self.layout != Layout::Lines;
        match self.pass(|byte| byte.is_ascii_whitespace() || is_nested && byte == b',')? {
            Some(b']') if is_nested => {
                self.advance(1, 0);
                self.layout = Layout::Nested { is_open: false };
                ensure!(
                    self.pass(|byte| byte.is_ascii_whitespace())?.is_none(),
                    "line {} comes after the end of its list, and is not read",
                    self.line
                );
                Ok(None)
            }
            Some(_) => self.value().map(Some),
            None if self.layout == (Layout::Nested { is_open: true }) => {
                Err(anyhow!("it is cut off at line {}; download or copy it again", self.line))
            }
            None => Ok(None),
        }
    }

    fn value(&mut self) -> Result<Found> {
        let (offset, line) = (self.offset, self.line);
        let (mut bytes, mut nesting) = (Vec::new(), Nesting::default());
        let is_unfinished = loop {
            let buffer = self.reader.fill_buf()?;
            let end = match self.layout {
                _ if buffer.is_empty() => break true,
                Layout::Lines => buffer.iter().position(|byte| *byte == b'\n'),
                Layout::Nested { .. } => nesting.end(buffer),
            };
            let piece = &buffer[..end.unwrap_or(buffer.len())];
            if bytes.len() <= MAX_VALUE_BYTES {
                bytes.extend_from_slice(piece);
            }
            let (length, lines) = (piece.len(), newlines(piece));
            self.advance(length, lines);
            if end.is_some() {
                break false;
            }
        };
        let span = Span { offset, length: self.offset - offset, line };
        Ok(Found { span, text: text(bytes), is_unfinished })
    }

    /// Gives the first byte that is not to be passed.
    fn pass(&mut self, is_passed: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            let buffer = self.reader.fill_buf()?;
            let length = buffer.iter().take_while(|byte| is_passed(**byte)).count();
            let (next, lines) = (buffer.get(length).copied(), newlines(&buffer[..length]));
            self.advance(length, lines);
            if next.is_some() || length == 0 {
                return Ok(next);
            }
        }
    }

    fn advance(&mut self, bytes: usize, lines: u64) {
        self.reader.consume(bytes);
        (self.offset, self.line) = (self.offset + bytes as u64, self.line + lines);
    }
}

impl Nesting {
    /// The length of what is left of the value, if it ends in these bytes. Anything but an object or a list ends before a comma.
    fn end(&mut self, bytes: &[u8]) -> Option<usize> {
        for (place, byte) in bytes.iter().enumerate() {
            match (self.in_string, byte) {
                (true, _) if self.is_escaped => self.is_escaped = false,
                (true, b'\\') => self.is_escaped = true,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b'{' | b'[') => self.depth += 1,
                (false, b',' | b']') if self.depth == 0 => return Some(place),
                (false, b'}' | b']') if self.depth <= 1 => return Some(place + 1),
                (false, b'}' | b']') => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}

impl Span {
    /// Reads it again, from a reader that stands at its start.
    pub(super) fn read(self, reader: impl Read) -> Result<String> {
        let mut bytes = Vec::with_capacity(self.length.try_into()?);
        reader.take(self.length).read_to_end(&mut bytes)?;
        text(bytes)
    }
}

fn newlines(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|byte| **byte == b'\n').count() as u64
}

fn text(bytes: Vec<u8>) -> Result<String> {
    ensure!(bytes.len() <= MAX_VALUE_BYTES, "it is over {} MiB", MAX_VALUE_BYTES >> 20);
    let text =
        String::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8; save the file as that"))?;
    Ok(match mended(&text) {
        std::borrow::Cow::Owned(mended) => mended,
        std::borrow::Cow::Borrowed(_) => text,
    })
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &str, buffer: usize) -> Result<Vec<Found>> {
        let mut values = Values::new(BufReader::with_capacity(buffer, text.as_bytes()))?;
        std::iter::from_fn(|| values.next().transpose()).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_layout_gives_the_same_values(texts in vec(r#"[\]\[{},"\\é\n ]{0,8}"#, 0..5), buffer in 8..40_usize) {
            let objects = Vec::from_iter(texts.iter().map(|text| json!({"a": [text, {"b": text}]})));
            for file in [
                json!(objects).to_string(),
                format!("\u{feff}{:#}\n", json!(objects)).replace('\n', "\r\n"),
                objects.iter().map(|object| format!("{object}\r\n\n")).collect(),
                objects.iter().map(|object| format!("{object:#}\n")).collect(),
            ] {
                let again = |found: Found| found.span.read(&file.as_bytes()[usize::try_from(found.span.offset).unwrap()..]).unwrap();
                let found = read(&file, buffer).unwrap().into_iter().map(again);
                prop_assert_eq!(&Vec::from_iter(found.map(|text| serde_json::from_str::<Value>(&text).unwrap())), &objects);
            }
        }

        #[test]
        fn any_text_comes_to_an_end(text in r#"[\]\[{},"\\a\n]{0,24}"#) {
            prop_assert!(read(&text, 8).map_or(0, |found| found.len()) <= text.len());
        }
    }

    #[test]
    fn a_list_that_is_cut_off_says_so() {
        let error = read("[{},\n{}", 8).err().unwrap();
        assert_eq!(error.to_string(), "it is cut off at line 2; download or copy it again");
    }
}
