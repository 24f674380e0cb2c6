//! Highlights code, in the terminal's own colours. Pure.

use std::{cell::RefCell, collections::HashMap, sync::LazyLock};

use ratatui::{
    style::{Color, Style},
    text::Span,
};
use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxSet},
};

use super::{FAINT, GOOD};

/// A longer block stays plain, since highlighting it would be felt.
const MAX_BYTES: usize = 16 << 10;
const MAX_REMEMBERED: usize = 64;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let of = |color| Style::new().fg(color);
    let styles = [
        ("comment", FAINT),
        ("string", GOOD),
        ("constant", of(Color::Yellow)),
        ("keyword.operator", Style::new()),
        ("keyword", of(Color::Magenta)),
        ("storage", of(Color::Magenta)),
        ("entity.name", of(Color::Blue)),
        ("support", of(Color::Cyan)),
        ("markup.inserted", GOOD),
        ("markup.deleted", of(Color::Red)),
    ];
    styles.into_iter().filter_map(|(scope, style)| Some((Scope::new(scope).ok()?, style))).collect()
});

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
    let language = match language.split([' ', ',']).next()? {
        "ts" | "tsx" | "jsx" | "typescript" => "js",
        "shell" | "console" => "sh",
        other => other,
    };
    let mut parser = ParseState::new(SYNTAXES.find_syntax_by_token(language)?);
    let (mut scopes, mut spans) = (ScopeStack::new(), Vec::new());
    for line in code.split_inclusive('\n') {
        for (text, step) in
            ScopeRegionIterator::new(&parser.parse_line(line, &SYNTAXES).ok()?, line)
        {
            scopes.apply(step).ok()?;
            let style = |scope: &Scope| {
                STYLES.iter().find(|(known, _)| known.is_prefix_of(*scope)).map(|(_, style)| *style)
            };
            let innermost = scopes.as_slice().iter().rev().find_map(style);
            spans.extend(
                (!text.is_empty())
                    .then(|| Span::styled(text.to_owned(), innermost.unwrap_or_default())),
            );
        }
    }
    Some(spans)
}
