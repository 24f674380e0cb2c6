//! `afterword changes`.

use afterword_client::v1::*;
use afterword_kit::text::counted;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::ColorChoice;

use super::Remote;
use crate::{
    args::{ChangeAction, Changes, Edits},
    output::{self, indented, local_time},
};

pub(super) async fn run(remote: &Remote, args: Changes) -> Result<()> {
    let (profile, mut knowledge, output) =
        (remote.profile(), remote.client.knowledge(), remote.output);
    let print = |changeset: &Changeset| match output.json {
        true => output.item(changeset, |_| String::new()),
        false => print(changeset, args.color),
    };
    let ruled = |verb: &str, edit_ids: &[String]| {
        format!("{verb} {}.", counted(edit_ids.len(), "edit", "edits"))
    };
    match args.action {
        None => {
            let session_id = args.session.unwrap_or_default();
            let request = ListChangesetsRequest {
                profile,
                pending_only: args.pending,
                session_id,
                ..Default::default()
            };
            let fetch = async |page_size, page_token| {
                let request = ListChangesetsRequest { page_size, page_token, ..request.clone() };
                let page = remote.client.knowledge().list_changesets(request).await?.into_inner();
                Ok((page.changesets, page.next_page_token))
            };
            if Remote::walk(args.limit, fetch, print).await? == 0 {
                output::note(if args.pending {
                    "Nothing waits for approval."
                } else {
                    "No changes yet."
                });
            }
            Ok(())
        }
        Some(ChangeAction::Show { id }) => {
            let found =
                knowledge.get_changeset(GetChangesetRequest { profile, changeset_id: id }).await?;
            print(&found.into_inner().changeset.unwrap_or_default())
        }
        Some(ChangeAction::Approve { edits: Edits { id, edit_ids }, force }) => {
            let request = ApproveChangesetRequest {
                profile,
                changeset_id: id,
                edit_ids,
                force,
                ..Default::default()
            };
            output.item(knowledge.approve_changeset(request).await?.get_ref(), |done| {
                ruled("Applied", &done.edit_ids)
            })
        }
        Some(ChangeAction::Reject(Edits { id, edit_ids })) => {
            let request = RejectChangesetRequest {
                profile,
                changeset_id: id,
                edit_ids,
                ..Default::default()
            };
            output.item(knowledge.reject_changeset(request).await?.get_ref(), |done| {
                ruled("Rejected", &done.edit_ids)
            })
        }
        Some(ChangeAction::Revert(Edits { id, edit_ids })) => {
            let request = RevertChangesetRequest {
                profile,
                changeset_id: id,
                edit_ids,
                ..Default::default()
            };
            output.item(knowledge.revert_changeset(request).await?.get_ref(), |done| {
                done.overlaps.iter().fold(ruled("Reverted", &done.edit_ids), |text, Overlap { item, later_changeset_id, .. }| {
                    format!("{text}\n{item} stays as the later changeset {later_changeset_id} left it.")
                })
            })
        }
    }
}

fn print(changeset: &Changeset, color: ColorChoice) -> Result<()> {
    let line = |style, text: &str| output::styled_line(color, style, text);
    let (plain, tinted) = (Style::new(), |color: AnsiColor| color.on_default());
    let by = match changeset.session_id.as_str() {
        "" => made_by(changeset.author()).to_owned(),
        session_id => format!("learned in session {session_id}"),
    };
    line(
        plain.bold(),
        &format!(
            "changeset {}  {}  {by}",
            changeset.changeset_id,
            local_time(changeset.created_at)
        ),
    )?;
    for edit in &changeset.edits {
        let word = |name: &str| name.rsplit('_').next().unwrap_or_default().to_lowercase();
        let item = match &edit.item {
            Some(edit::Item::SkillName(name)) => format!(" skill {name}"),
            Some(edit::Item::MemoryId(_)) => " a memory".to_owned(),
            None => String::new(),
        };
        let (outcome, action) =
            (word(edit.outcome().as_str_name()), word(edit.action().as_str_name()));
        let style = if edit.outcome() == EditOutcome::Pending {
            tinted(AnsiColor::Yellow).bold()
        } else {
            plain
        };
        line(style, &format!("  {outcome}: {action}{item}  (edit {})", edit.edit_id))?;
        if !matches!(edit.reason(), EditReason::ByUser | EditReason::Supported) {
            line(plain, &format!("    why: {}", indented(&edit.explanation)))?;
        }
        evidence_lines(&edit.evidence).try_for_each(|text| line(plain, &format!("  {text}")))?;
        if edit.diff.is_empty() && !edit.content.is_empty() {
            line(plain.dimmed(), &format!("    {}", indented(&edit.content)))?;
        }
        // A memory is one short text, and needs no headers.
        let headers = if matches!(edit.item, Some(edit::Item::MemoryId(_))) { 3 } else { 0 };
        for text in edit.diff.lines().skip(headers) {
            let style = match text.bytes().next() {
                Some(b'+') => tinted(AnsiColor::Green),
                Some(b'-') => tinted(AnsiColor::Red),
                Some(b'@') => tinted(AnsiColor::Cyan),
                _ => plain,
            };
            line(style, &format!("    {text}"))?;
        }
        if edit.truncated {
            line(plain.bold(), "    (the rest is too long to show)")?;
        }
    }
    line(plain, "")
}

pub(super) fn evidence_lines(evidence: &[Evidence]) -> impl Iterator<Item = String> {
    evidence.iter().map(|evidence| {
        let source = match evidence.role() {
            Role::Assistant => "a tool call in ",
            Role::Tool => "a tool's result in ",
            Role::User | Role::Unspecified => "",
        };
        format!(
            "  evidence: \"{}\" ({source}session {})",
            indented(&evidence.quote),
            evidence.session_id
        )
    })
}

/// Where an item's version came from.
pub(super) fn origin(
    author: Author,
    time: Option<prost_types::Timestamp>,
    changeset_id: &str,
) -> String {
    format!("{} {}, changeset {changeset_id}", made_by(author), local_time(time))
}

pub(super) fn made_by(author: Author) -> &'static str {
    match author {
        Author::User | Author::Unspecified => "written by you",
        Author::Agent => "learned",
        Author::Imported => "imported",
    }
}
