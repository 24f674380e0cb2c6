//! A changeset from an export. It was decided where it was made, so it is only fitted to the histories that its items
//! have here. Pure.

use afterword_kit::{Error, Result};
use afterword_proto::{
    internal::v1::{ChangesetRecord, EditRecord},
    v1::{EditOutcome, SkillFile},
};

use super::Draft;

impl Draft {
    /// Whether an exported edit would bring back what was erased here, or take another edit's version.
    pub fn clashes_with(&self, edit: &EditRecord) -> bool {
        let has_its_version =
            |other: &EditRecord| other.version() == edit.version() && other.edit_id != edit.edit_id;
        let is_stored = self.ledger.of(edit.item()).any(|other| other.edit_id == edit.edit_id);
        let ruled_at = edit.ruling.unwrap_or_default().ruled_at;
        let is_erased = self.ledger.erased_at(edit.item()).is_some_and(|erased| erased >= ruled_at);
        !is_stored
            && (is_erased || edit.version() > 0 && self.ledger.of(edit.item()).any(has_its_version))
    }

    /// Makes this draft that changeset.
    pub fn import(&mut self, changeset: ChangesetRecord, edits: Vec<EditRecord>) -> Result<()> {
        (self.changeset, self.is_imported) = (changeset, true);
        for mut edit in edits {
            let history = Vec::from_iter(self.ledger.of(edit.item()));
            // Any other id may be of another item, or another profile.
            if !history.iter().any(|earlier| earlier.edit_id == edit.before_edit_id) {
                edit.before_edit_id.clear();
            }
            let is_at_hand = |file: &&SkillFile| {
                file.data.len() as u64 == file.size
                    || history
                        .iter()
                        .flat_map(|edit| files(edit))
                        .any(|known| known.sha256 == file.sha256)
            };
            let lacking = files(&edit).iter().find(|file| !is_at_hand(file));
            if let Some(file) = lacking.filter(|_| edit.outcome() != EditOutcome::Refused) {
                let advice = format!(
                    "lacks the data of `{}`; import the changesets before it first",
                    file.path
                );
                return Err(Error::invalid("changeset", advice));
            }
            self.push(edit);
        }
        Ok(())
    }
}

fn files(edit: &EditRecord) -> &[SkillFile] {
    edit.item().as_skill().map_or(&[], |skill| &skill.files)
}
