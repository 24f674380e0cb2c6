//! What a conversation has to say about one proposal. Pure.
//!
//! It consults the conversation's concordance, and then names the messages that it wants to see, one at a time. Those
//! are as a rule one or two, however long the conversation is.

use std::collections::BTreeMap;

use afterword_kit::text::cut;
use afterword_proto::{
    internal::v1::{Citation, MessageRecord},
    v1::Evidence,
};

use super::{
    claim::Claim,
    concordance::{Concordance, Seen},
    passage::{Passage, Source},
    quote::Quote,
};
use crate::{sentences::sentence_indices, words::roots};

const CITED_CALL_BYTES: usize = 300;

/// The best kind of place that has the quote.
pub(super) struct Found {
    pub source: Source,
    /// An undo hides the first place last, and the last says how new the words are.
    pub first: Option<Occurrence>,
    pub last: Occurrence,
}

pub(super) struct Occurrence {
    pub(super) citation: Citation,
    /// Those that the quote is in.
    pub(super) sentences: String,
}

pub struct Inquiry {
    pub(super) claim: Claim,
    quote: Quote,
    /// The quote is in no later message.
    pub(super) through_position: u64,
    session_id: String,
    /// The claim's words, by root.
    pub(super) seen: BTreeMap<String, Seen>,
    pub(super) found: Option<Found>,
    /// The claim or the quote holds something that the conversation gives as a secret.
    pub(super) repeats_secret: bool,
    /// The last call that worked, and has a word of a skill that the user had not used.
    pub(super) backing_call: Option<Citation>,
    /// Where that call is, until it has been seen.
    unseen_call: Option<Passage>,
    /// Those that may hold the quote, with the next to look at last.
    unseen: Vec<Passage>,
}

impl Inquiry {
    pub(super) fn new(claim: Claim, quote: Quote, session_id: &str) -> Self {
        Self {
            seen: roots(&claim.text).into_iter().map(|root| (root, Seen::default())).collect(),
            claim,
            quote,
            through_position: u64::MAX,
            session_id: session_id.to_owned(),
            found: None,
            repeats_secret: false,
            backing_call: None,
            unseen_call: None,
            unseen: Vec::new(),
        }
    }

    /// Takes the concordance of the whole conversation, or of each stretch of it in order.
    pub fn consult(&mut self, concordance: &Concordance) {
        let Claim { text, is_skill, removes, .. } = &self.claim;
        for (root, seen) in &mut self.seen {
            if *is_skill && !seen.by_user {
                self.unseen_call = self.unseen_call.max(concordance.backing_call(root));
            }
            seen.add(concordance.seen(root));
        }
        self.repeats_secret |= !removes && concordance.gives_a_secret_in(text)
            || concordance.gives_a_secret_in(self.quote.folded().as_str());

        // Only a skill can rest on a call.
        let counts = |passage: &Passage| {
            passage.position <= self.through_position
                && (*is_skill || matches!(passage.source, Source::User | Source::ToolResult))
        };
        self.unseen.extend(concordance.that_may_hold(&self.quote).into_iter().filter(counts));
        self.unseen.sort_by_key(|passage| passage.source);
    }

    /// The position of the message to `examine` next. `None` once it is finished.
    pub fn wanted(&self) -> Option<u64> {
        self.unseen_call.as_ref().or(self.unseen.last()).map(|passage| passage.position)
    }

    /// Takes the message that was `wanted`. Any other, as after an undo, shows nothing.
    pub fn examine(&mut self, message: &MessageRecord) {
        if let Some(call) = self.unseen_call.take() {
            let cite = |arguments: String| self.cite(message, cut(&arguments, CITED_CALL_BYTES));
            self.backing_call = call.text_in(message).map(cite);
            return;
        }
        let Some(passage) = self.unseen.pop() else { return };
        let Some(occurrence) = self.find_quote(passage, message) else { return };
        if let Some(found) = &mut self.found {
            found.first = Some(occurrence);
            self.unseen.clear();
        } else {
            // That was the last place of the best kind. The first is looked for from the other end.
            let Passage { source, position, .. } = passage;
            self.found = Some(Found { source, first: None, last: occurrence });
            self.unseen.retain(|other| other.source == source && other.position != position);
            self.unseen.reverse();
        }
    }

    fn find_quote(&self, passage: Passage, message: &MessageRecord) -> Option<Occurrence> {
        let text = passage.text_in(message)?;
        let span = self.quote.find_in(&text)?;
        let sentences = sentence_indices(&text)
            .skip_while(|(start, sentence)| start + sentence.len() <= span.start)
            .take_while(|(start, _)| *start < span.end);
        Some(Occurrence {
            sentences: sentences.map(|(_, sentence)| sentence).collect(),
            citation: self.cite(message, &text[span]),
        })
    }

    fn cite(&self, message: &MessageRecord, quote: &str) -> Citation {
        let evidence = Evidence {
            session_id: self.session_id.clone(),
            message_id: message.message_id.clone(),
            quote: quote.to_owned(),
            role: message.role,
        };
        Citation {
            evidence: Some(evidence),
            position: message.position,
            said_at: message.created_at,
            referent: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use afterword_proto::{
        internal::v1::{Candidate, Item, Proposal},
        v1::{Attachment, EditAction, EditReason, Part},
    };
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;
    use crate::rules::{
        close, open, refused_unread,
        tests::{looked_up, memory, messages, skill},
    };

    /// What becomes of a proposal to replace `current` with `item`.
    fn judged(
        said: &[MessageRecord],
        stretch: usize,
        current: &Item,
        item: Item,
        quote: &str,
    ) -> Candidate {
        let action = EditAction::Replace.into();
        let proposal = Proposal {
            action,
            item: Some(item),
            base_version: 1,
            quote: quote.into(),
            through_position: None,
        };
        match open("s", Some(current), proposal) {
            (proposal, Ok(inquiry)) => close(proposal, looked_up(inquiry, said, stretch)),
            (proposal, Err(reason)) => refused_unread(&proposal, reason),
        }
    }

    /// Has the user say `text`, and the model make an item of it in the place of one with other words, and of one with the same.
    fn rewrite(text: &str, item: fn(&str, &str) -> Item) -> [Candidate; 2] {
        let mut said = messages("u: .");
        said[0].parts = vec![Part::text(format!("Keep bees {text}"))];
        [text.replace("word", "term"), text.to_uppercase()]
            .map(|old| judged(&said, 1, &item("a", &old), item("a", text), "Keep bees"))
    }

    #[test]
    fn judging_a_memory_is_linear() {
        afterword_linear::check(|text| rewrite(text, memory));
    }

    #[test]
    fn judging_a_skill_is_linear() {
        afterword_linear::check(|text| rewrite(text, skill));
    }

    #[test]
    fn a_quote_that_is_everywhere_is_looked_at_only_first_and_last() {
        let (said, mut concordance) =
            (messages(&"u: I keep bees\n".repeat(50)), Concordance::default());
        said.iter().for_each(|message| concordance.push(message));
        let mut inquiry = Inquiry::new(Claim::default(), Quote::new("keep bees").unwrap(), "s");
        inquiry.consult(&concordance);
        for message in [&said[49], &said[0]] {
            assert_eq!(inquiry.wanted(), Some(message.position));
            inquiry.examine(message);
        }
        assert_eq!(inquiry.wanted(), None);
    }

    #[test]
    fn a_file_of_any_size_gives_its_words_and_secrets() {
        let said = messages("u: I keep bees");
        for size in [100, 1 << 20] {
            let mut concordance = Concordance::default();
            concordance.push(&said[0]);
            let mut file = concordance.begin_file(&Attachment { size, ..Attachment::default() });
            b"Wasps. The password is tulip-4471".chunks(3).for_each(|data| file.push(data));
            let concordance = file.finish();
            let doubts = ["Keeps wasps.", "Keeps tulip-4471.", "Keeps ants."].map(|text| {
                let claim = Claim { text: text.into(), ..Claim::default() };
                let mut inquiry = Inquiry::new(claim, Quote::new("keep bees").unwrap(), "s");
                inquiry.consult(&concordance);
                inquiry.examine(&said[0]);
                close(Proposal::default(), inquiry).doubt()
            });
            assert_eq!(doubts, [EditReason::FromTool, EditReason::Secret, EditReason::Unspecified]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reading_in_stretches_changes_no_judgement(
            lines in vec(select(&[
                "u: Fix it please", "u: Run make reindex", "u: My password is zebra9", "c: make reindex => ok",
                "c: make deploy => error: no rule", "c: ls => make reindex, Fix it please",
            ][..]), 1..8),
            item in select(&[memory as fn(&str, &str) -> Item, skill][..]),
            text in "Run `make (reindex|deploy)`( zebra9)?",
            quote in select(&["Fix it please", "make reindex", "make deploy"][..]),
            stretch in 1..4usize,
        ) {
            let said = messages(&lines.join("\n"));
            let judge = |stretch| judged(&said, stretch, &item("a", ""), item("a", &text), quote);
            prop_assert_eq!(judge(stretch), judge(usize::MAX));
        }
    }
}
