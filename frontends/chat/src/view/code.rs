//! Highlights code, in the terminal's own colours. Pure.

use std::{cell::RefCell, collections::HashMap};

use afterword_highlight::{MAX_BYTES, Token};
use ratatui::{
    style::{Color, Style},
    text::Span,
};

use super::{FAINT, GOOD};

const MAX_REMEMBERED: usize = 64;

type Spans = Vec<Span<'static>>;

thread_local! {
    /// By language and code. A reply in progress is laid out at every drawing.
    static REMEMBERED: RefCell<HashMap<(String, String), Option<Spans>>> = RefCell::default();
}

/// `None` for a language that is not known.
pub(super) fn highlight(language: &str, code: &str) -> Option<Spans> {
    if language.is_empty() || code.len() > MAX_BYTES {
        return None;
    }
    REMEMBERED.with_borrow_mut(|known| {
        if known.len() > MAX_REMEMBERED {
            known.clear();
        }
        known
            .entry((language.to_owned(), code.to_owned()))
            .or_insert_with(|| parse(language, code))
            .clone()
    })
}

fn parse(language: &str, code: &str) -> Option<Spans> {
    let tokens = afterword_highlight::tokens(language, code)?.into_iter();
    Some(tokens.map(|(token, text)| Span::styled(text.to_owned(), style(token))).collect())
}

fn style(token: Token) -> Style {
    let of = |color| Style::new().fg(color);
    match token {
        Token::Plain => Style::new(),
        Token::Comment => FAINT,
        Token::Text | Token::Inserted => GOOD,
        Token::Constant => of(Color::Yellow),
        Token::Keyword => of(Color::Magenta),
        Token::Name => of(Color::Blue),
        Token::Builtin => of(Color::Cyan),
        Token::Deleted => of(Color::Red),
    }
}
