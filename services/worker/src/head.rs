//! What stands at the head of a user's message: the time, once it has moved on, and what its turn recalled. Pure.
//!
//! It follows from the stored messages up to that one, so a later request begins with the same bytes.

use afterword_proto::v1::RecalledItem;

use crate::{calendar::Calendar, conversation::Said, prompt};

const AUTOMATIC: &str = include_str!("../prompts/automatic.md");
const RECALLED: &str = include_str!("../prompts/recalled.md");
/// The time is told once in each quarter of an hour. In every zone, a day begins with one.
const QUARTER_MICROS: i64 = 15 * 60 * 1_000_000;
/// The most that the time and the tags take, and that a line takes beside its item's text.
const FRAME_BYTES: usize = 64;
const LINE_BYTES: usize = 32;

/// Writes the heads of one request's prompts, in their order.
pub(crate) struct Heads<'a> {
    calendar: &'a Calendar,
    has_tools: bool,
    told: Option<i64>,
}

impl<'a> Heads<'a> {
    pub(crate) fn new(calendar: &'a Calendar, has_tools: bool) -> Self {
        Self { calendar, has_tools, told: None }
    }

    pub(crate) fn next(&mut self, prompt: &Said<'_>) -> Option<String> {
        let mut lines = Vec::new();
        if let Some(time) = prompt.said_at
            && self.told.replace(time.div_euclid(QUARTER_MICROS)) != self.told
        {
            lines.push(format!("Now: {}", self.calendar.moment(time)));
        }
        lines.extend(prompt.is_automatic.then(|| AUTOMATIC.trim_end().to_owned()));
        if !prompt.recalled.is_empty() {
            lines.push(RECALLED.trim_end().to_owned());
            lines.extend(
                prompt
                    .recalled
                    .iter()
                    .map(|item| prompt::item_line(item, self.calendar, self.has_tools)),
            );
        }
        (!lines.is_empty()).then(|| format!("<context>\n{}\n</context>", lines.join("\n")))
    }
}

/// About the most that a head with these items takes.
pub(crate) fn bytes(recalled: &[RecalledItem]) -> usize {
    FRAME_BYTES
        + if recalled.is_empty() {
            0
        } else {
            RECALLED.len() + recalled.iter().map(line_bytes).sum::<usize>()
        }
}

pub(crate) fn line_bytes(item: &RecalledItem) -> usize {
    item.text.len() + item.skill_name.len() + LINE_BYTES
}
