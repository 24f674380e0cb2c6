//! Sorts the tokens of source code into a few kinds, which each frontend colours in its own way. Pure.

use std::sync::LazyLock;

use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxSet},
};

/// A longer block stays plain, since highlighting it would be felt.
pub const MAX_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Plain,
    Comment,
    Text,
    Constant,
    Keyword,
    Name,
    Builtin,
    Inserted,
    Deleted,
}

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
static TOKENS: LazyLock<Vec<(Scope, Token)>> = LazyLock::new(|| {
    let tokens = [
        ("comment", Token::Comment),
        ("string", Token::Text),
        ("constant", Token::Constant),
        ("keyword.operator", Token::Plain),
        ("keyword", Token::Keyword),
        ("storage", Token::Keyword),
        ("entity.name", Token::Name),
        ("support", Token::Builtin),
        ("markup.inserted", Token::Inserted),
        ("markup.deleted", Token::Deleted),
    ];
    tokens.into_iter().filter_map(|(scope, token)| Some((Scope::new(scope).ok()?, token))).collect()
});

/// `language` is what follows a fence in Markdown. `None` if it is not known, or the code is too long.
pub fn tokens<'a>(language: &str, code: &'a str) -> Option<Vec<(Token, &'a str)>> {
    if language.is_empty() || code.len() > MAX_BYTES {
        return None;
    }
    let language = match language.split([' ', ',']).next()? {
        "ts" | "tsx" | "jsx" | "typescript" => "js",
        "shell" | "console" => "sh",
        other => other,
    };
    let mut parser = ParseState::new(SYNTAXES.find_syntax_by_token(language)?);
    let (mut scopes, mut tokens, mut rest) = (ScopeStack::new(), Vec::new(), code);
    for line in code.split_inclusive('\n') {
        for (text, step) in
            ScopeRegionIterator::new(&parser.parse_line(line, &SYNTAXES).ok()?, line)
        {
            scopes.apply(step).ok()?;
            let token = |scope: &Scope| {
                TOKENS.iter().find(|(known, _)| known.is_prefix_of(*scope)).map(|(_, token)| *token)
            };
            let innermost = scopes.as_slice().iter().rev().find_map(token).unwrap_or(Token::Plain);
            let (text, after) = rest.split_at_checked(text.len())?;
            tokens.extend((!text.is_empty()).then_some((innermost, text)));
            rest = after;
        }
    }
    Some(tokens)
}
