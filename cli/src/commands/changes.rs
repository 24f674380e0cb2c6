//! `afterword changes`.

use afterword_client::{v1::*, wording, wording::Tone};
use afterword_kit::text::counted;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::ColorChoice;

use super::Remote;
use crate::{
    args::{ChangeAction, ChangeFilter, Changes, Edits, Pending},
    output,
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
        None => list(remote, args.filter, print).await,
        Some(ChangeAction::List(filter)) => list(remote, filter.or(args.filter), print).await,
        Some(ChangeAction::Show { id }) => {
            let found =
                knowledge.get_changeset(GetChangesetRequest { profile, changeset_id: id }).await?;
            print(&found.into_inner().changeset.unwrap_or_default())
        }
        Some(ChangeAction::Approve { pending, force }) => {
            for (changeset_id, edit_ids, all_pending) in each(pending) {
                let request = ApproveChangesetRequest {
                    profile: remote.profile(),
                    changeset_id,
                    edit_ids,
                    force,
                    all_pending,
                    ..Default::default()
                };
                let done = knowledge.approve_changeset(request).await?.into_inner();
                output.item(&done, |done| ruled("Applied", &done.edit_ids))?;
                for id in done.conflicting_changeset_ids {
                    output::note(&format!(
                        "Changeset {id} still waits: its item has changed since. Reject it, or use --force."
                    ));
                }
            }
            Ok(())
        }
        Some(ChangeAction::Reject(pending)) => {
            for (changeset_id, edit_ids, all_pending) in each(pending) {
                let request = RejectChangesetRequest {
                    profile: remote.profile(),
                    changeset_id,
                    edit_ids,
                    all_pending,
                    ..Default::default()
                };
                output.item(knowledge.reject_changeset(request).await?.get_ref(), |done| {
                    ruled("Rejected", &done.edit_ids)
                })?;
            }
            Ok(())
        }
        Some(ChangeAction::Revert(Edits { id: changeset_id, edit_ids })) => {
            let request =
                RevertChangesetRequest { profile, changeset_id, edit_ids, ..Default::default() };
            output.item(knowledge.revert_changeset(request).await?.get_ref(), |done| {
                done.overlaps.iter().fold(ruled("Reverted", &done.edit_ids), |text, Overlap { item, later_changeset_id, .. }| {
                    format!("{text}\n{item} stays as the later changeset {later_changeset_id} left it.")
                })
            })
        }
    }
}

/// For each request: its changeset, its edits, and whether it is for all.
fn each(
    Pending { mut ids, edit_ids, all }: Pending,
) -> impl Iterator<Item = (String, Vec<String>, bool)> {
    ids.extend(all.then(String::new));
    ids.into_iter().map(move |id| (id, edit_ids.clone(), all))
}

/// Says how many edits wait, if any does.
pub(super) async fn note_pending(remote: &Remote) -> Result<()> {
    let request = ListChangesetsRequest {
        profile: remote.profile(),
        pending_only: true,
        page_size: 1,
        ..Default::default()
    };
    let count = remote.client.call(request).await?.pending_count;
    if count > 0 {
        output::note(&format!(
            "{} for approval; see `afterword changes --pending`.",
            counted(count, "edit waits", "edits wait")
        ));
    }
    Ok(())
}

async fn list(
    remote: &Remote,
    filter: ChangeFilter,
    print: impl Fn(&Changeset) -> Result<()>,
) -> Result<()> {
    let request = ListChangesetsRequest {
        profile: remote.profile(),
        pending_only: filter.pending,
        session_id: filter.session.clone().unwrap_or_default(),
        ..Default::default()
    };
    if remote.walk(filter.limit(), request, print).await? == 0 {
        output::note(if filter.pending {
            "Nothing waits for approval."
        } else {
            "No changes yet."
        });
    }
    note_pending(remote).await
}

fn print(changeset: &Changeset, color: ColorChoice) -> Result<()> {
    for (tone, text) in wording::changeset(changeset) {
        let style = match tone {
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Faint => Style::new().dimmed(),
            Tone::Pending => AnsiColor::Yellow.on_default().bold(),
            Tone::Added => AnsiColor::Green.on_default(),
            Tone::Removed => AnsiColor::Red.on_default(),
            Tone::Place => AnsiColor::Cyan.on_default(),
        };
        output::styled_line(color, style, &text)?;
    }
    output::line("")
}
