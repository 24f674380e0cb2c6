//! The `memory` tool. A call is only a proposal: the session's owner decides it.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{Action, Proposal, verdict},
    v1::{Evidence, Memory, MemoryTarget},
};
use serde::Deserialize;

use super::Outcome;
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

pub(super) async fn run(
    context: &Context<'_>,
    arguments: Arguments,
    shown: &[Memory],
) -> Result<Outcome> {
    let action = match arguments.action {
        Verb::Add => Action::Add,
        Verb::Replace => Action::Replace,
        Verb::Remove => Action::Remove,
    };
    let target = match arguments.target {
        Some(Target::User) => MemoryTarget::User,
        Some(Target::Notes) => MemoryTarget::Notes,
        None => MemoryTarget::Unspecified,
    };
    let memory_id = arguments.id.unwrap_or_default();
    let proposal = Proposal {
        action: action.into(),
        target: target.into(),
        content: arguments.content.unwrap_or_default(),
        base_version: shown.iter().find(|m| m.memory_id == memory_id).map_or(0, |m| m.version),
        memory_id,
        evidence: Some(Evidence { quote: arguments.evidence, ..Evidence::default() }),
    };
    Ok(match context.owner.propose(proposal).await? {
        verdict::Outcome::Accepted(memory_id) => {
            Outcome::Done(format!("Accepted (id {memory_id})."))
        }
        verdict::Outcome::Refused(why) => Outcome::Refused(why),
    })
}
