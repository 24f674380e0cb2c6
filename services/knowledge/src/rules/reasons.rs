//! What each reason leads to, and how it is put to people and to models. Pure.

use afterword_proto::{
    handle,
    internal::v1::EditRecord,
    v1::{EditOutcome, EditReason, Opinion},
};

/// The outcome, a few words for people, and advice for the model.
fn row(reason: EditReason) -> (EditOutcome, &'static str, &'static str) {
    use EditOutcome::{Applied, Pending, Refused};
    use EditReason::*;
    match reason {
        ByUser => (Applied, "made by the user", ""),
        Supported => (Applied, "rests on its evidence", ""),
        Curated => (Applied, "curated", ""),

        NotSaid => (
            Refused,
            "not the user's words",
            "`evidence` is not in any of the user's messages; copy their exact words.",
        ),
        Secret => (
            Refused,
            "holds a secret",
            "Leave passwords and keys out of the content and of `evidence`.",
        ),
        Malformed | Unspecified => (Refused, "malformed", ""),
        Duplicate => (Refused, "already known", "Change that one if it needs it."),
        Outdated => (Refused, "replaced or taken back since", "Leave it."),
        NotRead => {
            (Refused, "changes a skill that was not read", "Read it with `skill_view` first.")
        }
        NeverWorked => (Refused, "made of calls that failed", "Save only what worked."),
        NotAllowed => (Refused, "a tool that may not be used here", ""),
        TooMany => (Refused, "too much for one review", "Stop here."),

        FromTool => {
            (Pending, "has words from a tool's result or a file that the user never used", "")
        }
        Unsupported => (Pending, "its quote does not bear it out", ""),
        UsersOwn => (Pending, "changes what the user wrote or pinned", ""),
        Shrinks => (Pending, "removes much of an item", ""),
        Stale => (Pending, "the item has changed since the model saw it", ""),
        ApprovalRequired => (Pending, "this profile asks for approval", ""),
        Unchecked => (Pending, "it has had no second opinion", ""),
        Unquoted => (Pending, "another agent proposed it, with no quote to check", ""),
    }
}

pub(super) fn outcome(reason: EditReason) -> EditOutcome {
    row(reason).0
}

/// Whether it bears an edit out, and a few words for people.
fn opinion_row(opinion: Opinion) -> (bool, &'static str) {
    match opinion {
        Opinion::Stated => (true, "that it was said, and lasts"),
        Opinion::NoLongerTrue => (true, "that what goes is no longer true"),
        Opinion::AskedToForget => (true, "that it was asked to be forgotten"),
        Opinion::DoesNotFollow => (false, "that it does not follow from the quote"),
        Opinion::SomeoneElse => (false, "that the quote is about someone else"),
        Opinion::Imagined => (false, "that the quote is a supposition or a role"),
        Opinion::Passing => (false, "that it holds only for the moment"),
        Opinion::EndedSince => (false, "that a later conversation shows it to be over"),
        Opinion::Unclear | Opinion::Unspecified => (false, "no clear answer"),
    }
}

pub(super) fn bears_out(opinion: Opinion) -> bool {
    opinion_row(opinion).0
}

pub(super) fn label(reason: EditReason) -> &'static str {
    row(reason).1
}

pub fn explanation(edit: &EditRecord) -> String {
    let mut text = label(edit.reason()).to_owned();
    if !edit.detail.is_empty() {
        text = format!("{text}: {}", edit.detail);
    }
    match edit.opinion() {
        Opinion::Unspecified => text,
        opinion => format!("{text} (a second opinion found {})", opinion_row(opinion).1),
    }
}

/// For a memory that is no longer used, and whose text is still stored.
pub(super) fn how_to_erase(edit: &EditRecord) -> String {
    format!(
        "`afterword memory delete --erase {}` erases the memory's text too, and `afterword sessions delete` a conversation.",
        handle(edit.item().name())
    )
}

pub(super) fn for_model(edit: &EditRecord) -> String {
    let goes = edit.removes() && edit.item().as_memory().is_some();
    match edit.reason() {
        EditReason::Supported | EditReason::Unchecked if goes => {
            format!("If the user asked to forget it, tell them that {}", how_to_erase(edit))
        }
        EditReason::Supported | EditReason::Unchecked => String::new(),
        reason => format!("{}. {}", explanation(edit), row(reason).2).trim_end().to_owned(),
    }
}
