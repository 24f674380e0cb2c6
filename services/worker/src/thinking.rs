//! Thinking that a model writes into its text, between tags, because its server does not take it out. Pure.
//!
//! Only a tag with which a reply begins opens a thought. Anywhere else the model is talking about the tag.

use afterword_kit::steps;
use afterword_proto::internal::v1::attempt_response::Item;

const THINK: (&str, &str) = ("<think>", "</think>");
const TAGS: [(&str, &str); 6] = [
    THINK,
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];

/// A whole text's thinking and its answer, if it has any thinking.
///
/// A thought that is never closed is one only if the reply `was_cut`: otherwise the reply merely begins with the tag.
pub(crate) fn split(text: &str, was_cut: bool) -> Option<(String, &str)> {
    let (mut thinking, mut rest) = (None::<String>, text);
    while let Some((inside, close)) = opened(rest) {
        let (thought, after) = match inside.split_once(close) {
            Some(closed) => closed,
            None if was_cut => (inside, ""),
            None => break,
        };
        thinking.get_or_insert_default().push_str(steps::over(thought));
        rest = after.trim_start();
    }
    thinking.map(|thinking| (thinking, rest)).or_else(|| opened_by_template(text))
}

/// `text` without the thinking that it begins with.
pub(crate) fn answer(text: &str) -> &str {
    split(text, false).map_or(text, |(_, answer)| answer)
}

/// What follows the tag that `text` begins with, and the tag that will close it.
fn opened(text: &str) -> Option<(&str, &'static str)> {
    let text = text.trim_start();
    TAGS.iter().find_map(|(open, close)| Some((text.strip_prefix(open)?, *close)))
}

/// Some templates end the prompt with the opening tag. The reply then has only the closing one, on a line of its own
/// before an empty line.
fn opened_by_template(text: &str) -> Option<(String, &str)> {
    let (open, close) = THINK;
    let (thought, after) = steps::over(text).contains(close).then(|| text.split_once(close))??;
    let stands_alone = thought.ends_with('\n') && after.starts_with("\n\n");
    let is_quoted = thought.contains(open)
        || thought.trim_end().ends_with([':', '：'])
        || thought.matches("```").count() % 2 == 1;
    (stands_alone && !is_quoted).then(|| (thought.to_owned(), after.trim_start()))
}

/// Sorts text into thinking and answer as it streams, holding back only what may be part of a tag.
#[derive(Default)]
pub(crate) struct Sorter {
    stage: Stage,
    /// White space before the first word. It is the answer's only if no thought comes.
    blank: String,
    has_thought: bool,
    held: String,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Undecided,
    Thinking {
        close: &'static str,
    },
    Answering,
}

impl Sorter {
    /// Deltas other than text pass through.
    pub(crate) fn push(&mut self, delta: Item) -> Vec<Item> {
        match delta {
            Item::TextDelta(text) if !matches!(self.stage, Stage::Answering) => {
                self.held.push_str(&text);
                let held = std::mem::take(&mut self.held);
                self.sort(steps::over(&held))
            }
            other => vec![other],
        }
    }

    /// What is still held at the end of the stream.
    pub(crate) fn finish(self) -> Option<Item> {
        let rest = Some(self.blank + &self.held).filter(|rest| !rest.is_empty())?;
        Some(match self.stage {
            Stage::Thinking { .. } => Item::ReasoningDelta(rest),
            Stage::Undecided | Stage::Answering => Item::TextDelta(rest),
        })
    }

    fn sort(&mut self, mut rest: &str) -> Vec<Item> {
        let (mut thinking, mut answer) = (String::new(), String::new());
        loop {
            if let Stage::Thinking { close } = self.stage {
                let Some((thought, after)) = rest.split_once(close) else {
                    let starts = (1..close.len()).rev().filter_map(|bytes| close.get(..bytes));
                    let thought = starts.filter_map(|start| rest.strip_suffix(start)).next();
                    let (thought, held) = rest.split_at(thought.unwrap_or(rest).len());
                    thinking.push_str(thought);
                    self.held.push_str(held);
                    break;
                };
                thinking.push_str(thought);
                (self.stage, rest) = (Stage::Undecided, after);
            }
            if let Some((inside, close)) = opened(rest) {
                (self.stage, self.has_thought, rest) = (Stage::Thinking { close }, true, inside);
                self.blank.clear();
                continue;
            }
            let (blank, words) = rest.split_at(rest.len() - rest.trim_start().len());
            self.blank.push_str(if self.has_thought { "" } else { blank });
            if TAGS.iter().any(|(open, _)| open.starts_with(words)) {
                self.held.push_str(words);
            } else {
                (self.stage, answer) = (Stage::Answering, std::mem::take(&mut self.blank) + words);
            }
            break;
        }
        let said = |text: String| Some(text).filter(|text| !text.is_empty());
        let deltas = [said(thinking).map(Item::ReasoningDelta), said(answer).map(Item::TextDelta)];
        deltas.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_reply_that_begins_with_a_thought_loses_it() {
        for text in [
            "<think>hm</think>Eggs",
            "\n <thinking>hm</thinking>\n\nEggs",
            "[THINK]h[/THINK]<think>m</think> Eggs",
            "hm\n</think>\n\nEggs",
        ] {
            let (thinking, answer) = split(text, false).unwrap();
            assert_eq!((thinking.trim(), answer), ("hm", "Eggs"), "{text}");
        }
    }

    #[test]
    fn a_reply_that_talks_about_a_tag_keeps_it() {
        for text in [
            "Qwen writes <think>this</think> first.",
            "`<think>` opens it and `</think>` closes it.",
            "<think> is the tag that opens a thought.",
            "It ends with </think>\nand then answers.",
            "It looks so:\n<think>\nhm\n</think>\nEggs",
            "Add this line to the template:\n</think>\n\nThat is all.",
            "The last line is\n</think>\nand that is all.",
            "It ends so:\n```\n</think>\n```",
        ] {
            assert_eq!(split(text, false), None, "{text}");
        }
    }

    #[test]
    fn splitting_a_reply_is_linear() {
        afterword_linear::check(|text| split(text, true).is_some());
    }

    #[test]
    fn sorting_a_stream_is_linear() {
        afterword_linear::check(|text| {
            let mut sorter = Sorter::default();
            text.chars().for_each(|delta| drop(sorter.push(Item::TextDelta(delta.into()))));
        });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_stream_is_sorted_as_its_whole_text_is_however_it_is_split(
            words in vec(select(vec!["<think>", "</think>", "◁think▷", "◁/think▷", "<", "</th", " ", "é"]), 0..9),
            step in 1..9usize,
        ) {
            let text = words.concat();
            let (mut sorter, mut deltas) = (Sorter::default(), Vec::new());
            for piece in text.chars().collect::<Vec<_>>().chunks(step) {
                deltas.extend(sorter.push(Item::TextDelta(piece.iter().collect())));
            }
            let (mut thinking, mut answer) = (String::new(), String::new());
            for delta in deltas.into_iter().chain(sorter.finish()) {
                match delta {
                    Item::ReasoningDelta(more) => thinking.push_str(&more),
                    Item::TextDelta(more) => answer.push_str(&more),
                    _ => unreachable!(),
                }
            }
            prop_assert_eq!((thinking, &*answer), split(&text, true).unwrap_or((String::new(), &text)));
        }
    }
}
