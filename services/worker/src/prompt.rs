//! The system prompt. Pure, and free of clocks and counters, so that providers' caches stay warm.

use afterword_kit::text::preview;
use afterword_proto::v1::{Memory, MemoryTarget};

use crate::model::ModelOptions;

const OPENING: &str = include_str!("../prompts/system.md");
const MEMORIES: &str = include_str!("../prompts/memories.md");

/// Memories may fill this share of the model's window; the newest are kept.
const MEMORY_SHARE: usize = 4;

pub(crate) fn system(instructions: &str, memories: &[Memory], model: &ModelOptions) -> String {
    let opening = if instructions.is_empty() { OPENING.trim_end() } else { instructions };
    match memory_list(memories.iter(), model) {
        Some(list) => format!("{opening}\n\n{MEMORIES}{list}"),
        None => opening.to_owned(),
    }
}

/// One line for each memory that fits, so that no content can pass for a heading or another entry.
pub(crate) fn memory_list<'a>(
    memories: impl DoubleEndedIterator<Item = &'a Memory>,
    model: &ModelOptions,
) -> Option<String> {
    let line = |memory: &Memory| {
        let content = preview(&memory.content, usize::MAX);
        let target = if memory.target() == MemoryTarget::Notes { "notes" } else { "user" };
        // Ids are for the memory tool. A model without it would only repeat them.
        if model.tools {
            format!("- {content} ({target}, id {})", memory.memory_id)
        } else {
            format!("- {content}")
        }
    };
    let mut room = model.window_bytes() / MEMORY_SHARE;
    let fits = |line: &String| room.checked_sub(line.len()).map(|left| room = left).is_some();
    let mut lines: Vec<_> = memories.rev().map(line).take_while(fits).collect();
    lines.reverse();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
