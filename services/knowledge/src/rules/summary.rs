//! A review's or a curation's summary. Pure. It is written from the edits, so it cannot claim what did not happen.

use std::collections::BTreeMap;

use afterword_kit::text::{counted, preview};
use afterword_proto::{
    internal::v1::{EditRecord, Findings, Item},
    v1::{Chore, EditAction, EditOutcome, EditReason, Role},
};

use super::{Draft, reasons};

const LINE_CHARS: usize = 300;

pub(super) fn write(draft: &Draft, findings: &Findings) -> String {
    let with = |outcome| draft.edits().iter().filter(move |edit| edit.outcome() == outcome);
    let (applied, pending) =
        (with(EditOutcome::Applied).count(), with(EditOutcome::Pending).count());
    let mut lines = Vec::new();
    let is_curation = findings.curated.is_some();
    if is_curation {
        let more = if findings.budget_spent { " More are left for the next curation." } else { "" };
        let inspected = counted(findings.inspected, "memory", "memories");
        lines.push(format!("Looked at {inspected}, new or changed.{more}"));
    } else if findings.budget_spent {
        lines.push("The review stopped at its budget.".to_owned());
    }
    match applied {
        0 if is_curation && pending > 0 => {}
        0 if is_curation => lines.push("Nothing to tidy.".to_owned()),
        0 if findings.budget_spent || pending > 0 => lines.push("It saved nothing.".to_owned()),
        0 => lines.push("Nothing to save.".to_owned()),
        count => lines.push(format!("Made {}:", counted(count, "change", "changes"))),
    }
    for edit in with(EditOutcome::Applied) {
        lines.push(format!("- {}", describe(draft, edit, ["Added", "Changed", "Removed"])));
        // A quote would outlive its conversation here.
        if is_curation {
            lines.extend(new_when(edit));
            lines.push(format!("  Why: {}", edit.detail));
            continue;
        }
        lines.extend(edit.evidence().last().map(|evidence| {
            let who = if evidence.role() == Role::User { "You said" } else { "The agent ran" };
            format!("  {who}: \"{}\"", preview(&evidence.quote, LINE_CHARS))
        }));
        if edit.forgets {
            lines.push(format!("  {}", reasons::how_to_erase(edit)));
        }
    }
    if pending > 0 {
        let changes = counted(pending, "change waits", "changes wait");
        lines.push(format!("{changes} for your approval, in changeset {}:", draft.changeset_id()));
    }
    for edit in with(EditOutcome::Pending) {
        lines.push(format!("- {}", describe(draft, edit, ["Add", "Change", "Remove"])));
        lines.extend(new_when(edit));
        lines.push(format!("  Why it waits: {}", reasons::explanation(edit)));
    }

    let mut refusals = BTreeMap::<&str, u64>::new();
    let counted_only = findings
        .refusals
        .iter()
        .map(|(&reason, &count)| (EditReason::try_from(reason).unwrap_or_default(), count));
    // No item is named here, so that each is only in lines that `without` can find.
    let recorded = with(EditOutcome::Refused).map(|edit| (edit.reason(), 1));
    for (reason, count) in counted_only.chain(recorded) {
        *refusals.entry(reasons::label(reason)).or_default() += u64::from(count);
    }
    if !refusals.is_empty() {
        let total = counted(refusals.values().sum::<u64>(), "proposal", "proposals");
        let reasons: Vec<_> =
            refusals.iter().map(|(why, count)| format!("{why} ({count})")).collect();
        lines.push(format!("Refused {total}: {}.", reasons.join(", ")));
    }
    lines.join("\n")
}

fn describe(draft: &Draft, edit: &EditRecord, [add, replace, remove]: [&str; 3]) -> String {
    let (verb, shown) = match edit.action() {
        EditAction::Remove => (
            remove,
            draft.ledger.edits.iter().find(|e| e.edit_id == edit.before_edit_id).unwrap_or(edit),
        ),
        EditAction::Replace => (replace, edit),
        EditAction::Add | EditAction::Unspecified => (add, edit),
    };
    format!("{verb}{}", label(shown.item()))
}

fn new_when(edit: &EditRecord) -> Option<String> {
    let memory = edit.item().as_memory().filter(|_| edit.chore() == Chore::When)?;
    Some(format!("  When: {}", preview(&memory.when, LINE_CHARS)))
}

fn label(item: &Item) -> String {
    let skill = item.as_skill().map(|skill| format!(" skill {}", skill.name));
    format!("{}: {}", skill.unwrap_or_default(), preview(item.gist(), LINE_CHARS))
}

/// A summary without the entries that show this version of an item.
pub fn summary_without(summary: &str, item: &Item) -> String {
    let (label, mut is_erased) = (label(item), false);
    let line = |line| match str::starts_with(line, "  ") {
        true => (!is_erased).then_some(line),
        false => {
            is_erased = line.starts_with("- ") && line.ends_with(&label);
            Some(if is_erased { "- (erased)" } else { line })
        }
    };
    summary.lines().filter_map(line).collect::<Vec<_>>().join("\n")
}
