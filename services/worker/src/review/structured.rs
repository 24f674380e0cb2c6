//! The review for models too weak to drive tools: one small, schema-constrained request for each
//! sentence that the user wrote. The model only sorts. What is saved is the sentence itself, because such
//! a model distorts what it rewrites.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{Action, Findings, MessageRecord, Proposal},
    v1::{Evidence, MemoryTarget, Part, Role, Visibility},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{sentences::statements, with_focus};
use crate::{
    context::Context,
    conversation::Entry,
    model::{Deltas, Request},
};

const INSTRUCTION: &str = include_str!("../../prompts/statement.md");
const SCHEMA: &str = include_str!("../../prompts/statement_schema.json");

/// Sentences, each with the answer that the model should give.
static EXAMPLES: LazyLock<Vec<(&str, &RawValue)>> = LazyLock::new(|| {
    #[expect(clippy::expect_used, reason = "the file is compiled in, and a test reads it")]
    serde_json::from_str(include_str!("../../prompts/statement_examples.json")).expect("valid JSON")
});

#[derive(Deserialize)]
struct Answer {
    kind: Kind,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Task,
    Passing,
    Chat,
    Fact,
    Preference,
}

pub(super) async fn review(
    context: &Context<'_>,
    messages: &[Arc<MessageRecord>],
    focus: &str,
) -> Result<Findings> {
    let system = with_focus(INSTRUCTION, focus);
    let mut seen = HashSet::new();
    let mut unreadable = 0;
    for message in messages {
        if (message.role(), message.visibility()) != (Role::User, Visibility::Normal) {
            continue;
        }
        for sentence in statements(&Part::joined_text(&message.parts)) {
            if !seen.insert(sentence.clone()) {
                continue;
            }
            let reply = context
                .model
                .complete(&request(&system, &sentence), context.owner, Deltas::Drop)
                .await?;
            reply.require_whole()?;
            match serde_json::from_str(&Part::joined_text(&reply.message.parts)) {
                Ok(Answer { kind: Kind::Fact | Kind::Preference }) => {
                    context.owner.propose(proposal(&sentence)).await?;
                }
                Ok(Answer { kind: Kind::Task | Kind::Passing | Kind::Chat }) => {}
                Err(_) => unreadable += 1,
            }
        }
    }

    let mut findings = Findings::default();
    if unreadable > 0 {
        if unreadable as usize == seen.len() {
            return Err(Error::new(
                Reason::ModelRejected,
                "the model never answered in the JSON that was asked for; use a server that supports \
                 `response_format` with a schema, or set the model's `review_mode` to `tools`",
            ));
        }
        findings.refusals.insert("malformed".into(), unreadable);
    }
    Ok(findings)
}

fn request<'a>(system: &'a str, sentence: &str) -> Request<'a> {
    // Labelled, or the model would answer the sentence rather than sort it.
    let ask = |sentence| Entry::User(format!("Sentence: \"{sentence}\"").into());
    let examples =
        EXAMPLES.iter().flat_map(|&(said, answer)| [ask(said), Entry::reply(answer.get())]);
    Request {
        system,
        entries: examples.chain([ask(sentence)]).collect(),
        tools: Vec::new(),
        schema: Some(SCHEMA),
    }
}

fn proposal(sentence: &str) -> Proposal {
    Proposal {
        action: Action::Add.into(),
        target: MemoryTarget::User.into(),
        content: format!("The user said: {sentence}"),
        evidence: Some(Evidence { quote: sentence.to_owned(), ..Evidence::default() }),
        ..Proposal::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_is_an_answer_that_the_review_can_read() {
        assert!(!EXAMPLES.is_empty());
        for (_, answer) in EXAMPLES.iter() {
            serde_json::from_str::<Answer>(answer.get()).unwrap();
        }
    }
}
