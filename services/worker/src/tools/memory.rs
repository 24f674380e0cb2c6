//! The `memory` tool. A call is only a proposal: the session's owner decides it.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::Proposal,
    v1::{EditAction, EditOutcome, Memory, MemoryTarget},
};
use serde::Deserialize;

use super::{Outcome, Toolbox};
use crate::context::Context;

#[derive(Deserialize)]
pub(super) struct Arguments {
    action: Verb,
    target: Option<Target>,
    content: Option<String>,
    id: Option<String>,
    evidence: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Add,
    Replace,
    Remove,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Target {
    User,
    Notes,
}

impl Toolbox {
    pub(super) async fn memory(
        &mut self,
        context: &Context<'_>,
        arguments: Arguments,
    ) -> Result<Outcome> {
        let action = match arguments.action {
            Verb::Add => EditAction::Add,
            Verb::Replace => EditAction::Replace,
            Verb::Remove => EditAction::Remove,
        };
        let target = match arguments.target {
            Some(Target::User) => MemoryTarget::User,
            Some(Target::Notes) => MemoryTarget::Notes,
            None => MemoryTarget::Unspecified,
        };
        let (memory_id, content) =
            (arguments.id.unwrap_or_default(), arguments.content.unwrap_or_default());
        let proposal = Proposal {
            action: action.into(),
            base_version: self.memory_versions.get(&memory_id).copied().unwrap_or(0),
            item: Some(
                Memory { memory_id, target: target.into(), content, ..Memory::default() }.into(),
            ),
            quote: arguments.evidence,
        };
        let (outcome, edit) = self.propose(context, proposal).await?;
        if let Some(edit) = edit.filter(|edit| edit.outcome() == EditOutcome::Applied) {
            self.memory_versions.insert(edit.item().name().to_owned(), edit.version());
        }
        Ok(outcome)
    }
}
