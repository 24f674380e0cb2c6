//! A review's summary. Pure. It is written from the edits, so it cannot claim what did not happen.

use std::collections::BTreeMap;

use afterword_kit::text::{counted, preview};
use afterword_proto::internal::v1::Edit;

const LINE_CHARS: usize = 300;

pub(super) fn write(
    edits: &[Edit],
    refusals: &BTreeMap<String, u32>,
    budget_spent: bool,
) -> String {
    let mut lines = Vec::new();
    if budget_spent {
        lines.push("The review stopped at its budget of steps.".to_owned());
    }
    lines.push(match edits.len() {
        0 if budget_spent => "It saved nothing.".to_owned(),
        0 => "Nothing to save.".to_owned(),
        count => format!("Made {} to memory:", counted(count, "change", "changes")),
    });
    for edit in edits {
        let (verb, memory) = match (&edit.before, &edit.after) {
            (None, Some(after)) => ("Added", after),
            (Some(_), Some(after)) => ("Changed", after),
            (Some(before), None) => ("Removed", before),
            (None, None) => continue,
        };
        lines.push(format!("- {verb}: {}", preview(&memory.content, LINE_CHARS)));
        let quote = edit.evidence.iter().map(|evidence| preview(&evidence.quote, LINE_CHARS));
        lines.extend(quote.map(|quote| format!("  You said: \"{quote}\"")));
    }
    if !refusals.is_empty() {
        let total: u64 = refusals.values().copied().map(u64::from).sum();
        let reasons: Vec<_> =
            refusals.iter().map(|(why, count)| format!("{why} ({count})")).collect();
        lines.push(format!(
            "Refused {}: {}.",
            counted(total, "proposal", "proposals"),
            reasons.join(", ")
        ));
    }
    lines.join("\n")
}
