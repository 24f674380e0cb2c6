//! The pane of what was learned: the profile's changesets, and the rulings on them.

use afterword_client::{Error, v1::*};
use afterword_kit::text::counted;

use crate::{
    news::News,
    server::{Server, Task},
};

#[derive(Default)]
pub(super) struct Learned {
    /// Newest first.
    pub(super) changesets: Vec<Changeset>,
    pub(super) selected: usize,
    /// Of the selected one's lines.
    pub(super) scrolled: usize,
    pub(super) status: String,
    pub(super) pending_count: u64,
    next_page_token: String,
    pub(super) fetch: Option<Task>,
}

#[derive(Clone, Copy)]
pub(super) enum Ruling {
    Approve,
    Reject,
    Revert,
}

impl Learned {
    pub(super) fn take(&mut self, is_more: bool, page: Result<ListChangesetsResponse, Error>) {
        self.fetch = None;
        let page = match page {
            Ok(page) => page,
            Err(error) => return self.status = error.message,
        };
        // A new changeset must not slip under a key that was meant for the selected one.
        let selected =
            self.changesets.get(self.selected).map(|changeset| changeset.changeset_id.clone());
        if !is_more {
            self.changesets.clear();
        }
        self.changesets.extend(page.changesets);
        (self.next_page_token, self.pending_count) = (page.next_page_token, page.pending_count);
        self.selected = self
            .changesets
            .iter()
            .position(|changeset| Some(&changeset.changeset_id) == selected.as_ref())
            .unwrap_or(0);
    }

    /// From the start, and as far as it had got.
    pub(super) fn load(&mut self, server: &Server) {
        let page_size = (self.changesets.len() + 50).try_into().unwrap_or(i32::MAX);
        let request =
            ListChangesetsRequest { profile: server.profile(), page_size, ..Default::default() };
        self.fetch = Some(server.ask(request, |page| News::Changesets(false, page)));
    }

    pub(super) fn select(&mut self, server: &Server, by: isize) {
        self.selected =
            self.selected.saturating_add_signed(by).min(self.changesets.len().saturating_sub(1));
        (self.scrolled, self.status) = Default::default();
        if self.selected + 10 > self.changesets.len()
            && !self.next_page_token.is_empty()
            && self.fetch.is_none()
        {
            let request = ListChangesetsRequest {
                profile: server.profile(),
                page_token: self.next_page_token.clone(),
                ..Default::default()
            };
            self.fetch = Some(server.ask(request, |page| News::Changesets(true, page)));
        }
    }

    pub(super) fn rule(&self, server: &Server, ruling: Ruling) {
        let Some(changeset) = self.changesets.get(self.selected) else { return };
        let (profile, changeset_id) = (server.profile(), changeset.changeset_id.clone());
        let said = |verb: &str, edit_ids: &[String]| {
            format!("{verb} {}.", counted(edit_ids.len(), "edit", "edits"))
        };
        match ruling {
            Ruling::Approve => {
                // With nothing pending, this takes back a rejection or a revert.
                let having = |wanted: &[EditOutcome]| -> Vec<_> {
                    changeset
                        .edits
                        .iter()
                        .filter(|edit| wanted.contains(&edit.outcome()))
                        .map(|edit| edit.edit_id.clone())
                        .collect()
                };
                let pending = Some(having(&[EditOutcome::Pending])).filter(|ids| !ids.is_empty());
                let edit_ids = pending
                    .unwrap_or_else(|| having(&[EditOutcome::Rejected, EditOutcome::Reverted]));
                let request = ApproveChangesetRequest {
                    profile,
                    changeset_id,
                    edit_ids,
                    ..Default::default()
                };
                server.order(request, move |done| {
                    News::Ruled(done.map(|done| said("Applied", &done.edit_ids)))
                });
            }
            Ruling::Reject => {
                let request =
                    RejectChangesetRequest { profile, changeset_id, ..Default::default() };
                server.order(request, move |done| {
                    News::Ruled(done.map(|done| said("Rejected", &done.edit_ids)))
                });
            }
            Ruling::Revert => {
                let describe = move |done: RevertChangesetResponse| match done.overlaps.is_empty() {
                    true => said("Reverted", &done.edit_ids),
                    false => format!(
                        "{} What later changes made of them stays.",
                        said("Reverted", &done.edit_ids)
                    ),
                };
                let request =
                    RevertChangesetRequest { profile, changeset_id, ..Default::default() };
                server.order(request, move |done| News::Ruled(done.map(describe)));
            }
        }
    }
}
