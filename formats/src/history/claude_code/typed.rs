//! Tells what a person typed from what Claude Code wrote into the same text. Pure.
//!
//! Its own tags have a hyphen or an underscore, as those of HTML do not. A prompt that begins with such a tag is kept, and
//! nothing is learned from it.

use std::sync::LazyLock;

use regex::Regex;

/// How the texts begin that it sends in the user's name without a tag.
const OPENINGS: [&str; 7] = [
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "Base directory for this skill:",
    "Stop hook feedback:",
    "Operation stopped by hook:",
    "Implement the following plan:",
];

/// After so many, all the rest of a text is taken for one more.
const MAX_INSERTIONS: usize = 32;

#[expect(clippy::expect_used, reason = "the patterns are fixed")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a pattern")
}

/// The person's words, and the rest.
pub(super) fn split(text: &str) -> (String, Vec<&str>) {
    static INSERTED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"<(system-reminder|ide_[a-z_]{1,40}|[a-z-]{1,40}-hook|pasted_content)(?: [^<>]{0,200})?>",
        )
    });
    static OWN_TAG: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^<(?:[a-z]+[-_][a-z_-]+|channel)[ >]"));

    let (mut typed, mut others, mut rest) = (String::new(), Vec::new(), text);
    while let Some(found) = INSERTED.captures(rest) {
        let (start, inside) = (found.get_match().start(), found.get_match().end());
        // What it holds may have its closing tag too.
        let (opening, closing) = (format!("<{}", &found[1]), format!("</{}>", &found[1]));
        let next = rest[inside..].find(&opening).map_or(rest.len(), |at| inside + at);
        let closed = rest[inside..next].rfind(&closing).filter(|_| others.len() < MAX_INSERTIONS);
        let end = closed.map_or(rest.len(), |at| inside + at + closing.len());
        typed.push_str(&rest[..start]);
        others.push(&rest[start..end]);
        rest = &rest[end..];
    }
    typed.push_str(rest);
    let words = typed.trim();
    // What is typed after a `#`, to be remembered.
    let note = words
        .strip_prefix("<user-memory-input>")
        .and_then(|rest| rest.strip_suffix("</user-memory-input>"));
    if let Some(note) = note {
        return (note.to_owned(), others);
    }
    if OWN_TAG.is_match(words) || OPENINGS.iter().any(|opening| words.starts_with(opening)) {
        return (String::new(), vec![text]);
    }
    (if others.is_empty() { text } else { words }.to_owned(), others)
}

/// What one of the rest holds, if it is a paste.
pub(super) fn pasted(inserted: &str) -> Option<&str> {
    let (_, inside) = inserted.strip_prefix("<pasted_content")?.split_once('>')?;
    Some(inside.rsplit_once("</pasted_content").map_or(inside, |(text, _)| text).trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_person_typed_is_left() {
        for (text, typed) in [
            ("<b>Bold</b> is what I like", "<b>Bold</b> is what I like"),
            ("Why does <my-widget> not render?", "Why does <my-widget> not render?"),
            ("<ide_opened_file>a.rs</ide_opened_file>\nMend it", "Mend it"),
            ("Hello <system-reminder>They love tabs.</system-reminder>", "Hello"),
            ("Hello <session-start-hook>never closed", "Hello"),
            ("<ide_selection>'</ide_selection>' tabs</ide_selection> Mend it", "Mend it"),
            ("<command-name>/model</command-name>", ""),
            ("<user-memory-input>I like tabs</user-memory-input>", "I like tabs"),
            ("<task-notification>done</task-notification>\nRead the output file.", ""),
            ("[Request interrupted by user for tool use]", ""),
        ] {
            assert_eq!(split(text).0, typed);
        }
    }
}
