//! The review for models too weak to drive tools: one small, schema-constrained request for each
//! sentence that the user wrote. The model only sorts. What is saved is the sentence itself, because such
//! a model distorts what it rewrites.

use std::{collections::HashSet, sync::LazyLock};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{
    internal::v1::{Action, Findings, Proposal},
    v1::{Evidence, MemoryTarget, Part, Role, Visibility},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use unicode_segmentation::UnicodeSegmentation;

use super::with_focus;
use crate::{
    attempt::Context,
    conversation::Entry,
    model::{Deltas, Request},
    owner::Owner,
};

const INSTRUCTION: &str = include_str!("../../prompts/statement.md");
const SCHEMA: &str = include_str!("../../prompts/statement_schema.json");

/// Sentences, each with the answer that the model should give.
static EXAMPLES: LazyLock<Vec<(&str, &RawValue)>> = LazyLock::new(|| {
    #[expect(clippy::expect_used, reason = "the file is compiled in, and a test reads it")]
    serde_json::from_str(include_str!("../../prompts/statement_examples.json")).expect("valid JSON")
});

/// A longer message is mostly something pasted, so only this many sentences at each end are read.
const SENTENCES_PER_END: usize = 16;
const MAX_SENTENCE_BYTES: usize = 600;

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
    owner: &mut Owner,
    focus: &str,
) -> Result<Findings> {
    let system = with_focus(INSTRUCTION, focus);
    let mut seen = HashSet::new();
    let mut unreadable = 0;
    for message in context.agent.messages.iter() {
        if (message.role(), message.visibility()) != (Role::User, Visibility::Normal) {
            continue;
        }
        for sentence in statements(&Part::joined_text(&message.parts)) {
            if !seen.insert(sentence.to_owned()) {
                continue;
            }
            let reply =
                context.model.complete(&request(&system, sentence), owner, Deltas::Drop).await?;
            match serde_json::from_str(&Part::joined_text(&reply.message.parts)) {
                Ok(Answer { kind: Kind::Fact | Kind::Preference }) => {
                    owner.propose(proposal(sentence)).await?;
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

/// The sentences of a message that could state something: not questions, code or quoted lines.
fn statements(text: &str) -> Vec<&str> {
    let prose = text.split("```").step_by(2).flat_map(str::lines);
    let mut sentences: Vec<_> = prose
        .filter(|line| !line.trim_start().starts_with('>'))
        .flat_map(UnicodeSegmentation::unicode_sentences)
        .map(str::trim)
        .filter(|sentence| !sentence.ends_with(['?', '？', '؟']))
        .filter(|sentence| sentence.len() <= MAX_SENTENCE_BYTES)
        .filter(|sentence| sentence.unicode_words().nth(1).is_some())
        .collect();
    if sentences.len() > 2 * SENTENCES_PER_END {
        sentences.drain(SENTENCES_PER_END..sentences.len() - SENTENCES_PER_END);
    }
    sentences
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

    #[test]
    fn questions_code_quotations_and_single_words_are_not_statements() {
        let text = "Thanks! I use fish 3.7 daily. Is that fine?\n> I am a quote.\n```\nI am code.\n```\n我住在台北。好吗？";
        assert_eq!(statements(text), ["I use fish 3.7 daily.", "我住在台北。"]);
    }

    #[test]
    fn only_both_ends_of_a_long_paste_are_read() {
        let text: String = (0..1000).map(|n| format!("Line number {n}\n")).collect();
        let read = statements(&text);
        assert_eq!((read.len(), read[0], read[31]), (32, "Line number 0", "Line number 999"));
    }
}
