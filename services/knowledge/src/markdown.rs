//! Where a Markdown text has code.

use std::ops::Range;

use afterword_kit::steps;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// Bytes of list and quotation marks at the start of a line. The parser goes through every open list for each line.
const MAX_NESTING: usize = 80;

#[derive(Debug, PartialEq, Eq)]
pub enum Code {
    /// With its backticks.
    Span(Range<usize>),
    Block {
        /// With its fences, if it has any.
        whole: Range<usize>,
        content: Range<usize>,
    },
}

/// In the order of the text.
pub fn code(text: &str) -> Vec<Code> {
    let (mut found, mut content) = (Vec::new(), None);
    for (event, range) in Parser::new(&plain(text)).into_offset_iter() {
        steps::take(1);
        match event {
            Event::Code(_) => found.push(Code::Span(range)),
            Event::Start(Tag::CodeBlock(_)) => content = None,
            Event::Text(_) => content.get_or_insert(range.clone()).end = range.end,
            Event::End(TagEnd::CodeBlock) => {
                let content = content.take().unwrap_or(range.end..range.end);
                found.push(Code::Block { whole: range, content });
            }
            _ => {}
        }
    }
    found
}

/// `text` with every byte in its place, but without deep nesting, HTML or links. A model takes code for code inside
/// those too, where a parser would not.
fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive(['\n', '\r']).map(steps::over) {
        let nesting = line.bytes().take_while(|byte| b" \t>-+*.)0123456789".contains(byte)).count();
        plain.extend(line.char_indices().map(|(at, character)| match character {
            '<' | '[' | ']' => ',',
            _ if at == MAX_NESTING && at < nesting => ',',
            _ => character,
        }));
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, expected: &[&str]) {
        let shown = |(Code::Span(range) | Code::Block { content: range, .. })| &text[range];
        assert_eq!(code(text).into_iter().map(shown).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn finding_code_is_linear() {
        afterword_linear::check(code);
    }

    #[test]
    fn a_block_ends_only_at_its_own_fence() {
        check("So:\n````sh\n```\nls\n````\nThen `pwd`.", &["```\nls\n", "`pwd`"]);
    }

    #[test]
    fn tags_and_links_hide_no_code() {
        check("<steps>\nRun `ls <dir>`\n```\npwd\n```\n</steps>", &["`ls <dir>`", "pwd\n"]);
        check("[a]: b \"`ls`\"", &["`ls`"]);
    }

    #[test]
    fn lists_nest_only_so_deep() {
        check(&format!("{}```\n", "- ".repeat(MAX_NESTING / 2)), &[""]);
        check(&format!("{}```\n", "- ".repeat(MAX_NESTING)), &[]);
    }
}
