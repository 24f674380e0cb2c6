//! What a structured review shows of a conversation: the user's prose, in pieces that a small model can take in. Pure.

use std::{collections::BTreeSet, sync::Arc};

use afterword_kit::text::abridge;
use afterword_knowledge::{rules::FOLLOW_UP_BYTES, words::roots};
use afterword_proto::{
    internal::v1::MessageRecord,
    v1::{Part, Role, Visibility},
};

use super::{
    cues::{Reader, Statement},
    sentences::sentences,
};

const PASSAGE_BYTES: usize = 1200;
/// Of each of the two texts before one.
const EARLIER_BYTES: usize = 500;

/// Some sentences in a row, of one of the user's messages.
pub(super) struct Passage {
    pub(super) position: u64,
    pub(super) text: String,
    sentences: Vec<String>,
    /// Those that could say something lasting.
    pub(super) statements: Vec<Statement>,
    pub(super) before: Exchange,
    /// The messages that may have begun a game which it is part of.
    pub(super) openings: Vec<String>,
}

#[derive(Clone, Default)]
pub(super) struct Exchange {
    pub(super) message: String,
    pub(super) reply: String,
}

/// Those of the messages from a position on. The earlier ones are only what the first may refer to.
pub(super) fn passages(messages: &[Arc<MessageRecord>], from_position: u64) -> Vec<Passage> {
    let (mut passages, mut before, mut reader) =
        (Vec::new(), Exchange::default(), Reader::default());
    let is_said =
        |m: &&Arc<MessageRecord>| m.visibility() == Visibility::Normal && m.role() != Role::Tool;
    for message in messages.iter().filter(is_said) {
        let text = Part::joined_text(&message.parts);
        let short = abridge(&text, EARLIER_BYTES).into_owned();
        if message.role() == Role::User {
            let mut read = sentences(&text);
            let openings = reader.read(&read);
            read.retain(|_| message.position >= from_position);
            passages.extend(pieces(read).into_iter().map(|sentences| Passage {
                position: message.position,
                text: sentences.join(" "),
                statements: reader.statements(&text, sentences.clone()),
                sentences,
                before: before.clone(),
                openings: openings.clone(),
            }));
            before = Exchange { message: short, reply: String::new() };
        } else if !short.is_empty() {
            before.reply = short;
        }
    }
    passages
}

/// The places of the claims that some passage has half the words of, each with that of the one that has most.
pub(super) fn likeliest(passages: &[Passage], claims: &[String]) -> Vec<(usize, usize)> {
    let said = Vec::from_iter(passages.iter().map(|passage| roots(&passage.text)));
    let likeliest = |(number, claim): (usize, &String)| {
        let claimed = roots(claim);
        let shared = said.iter().map(|roots| roots.intersection(&claimed).count()).enumerate();
        let (place, most) = shared.max_by_key(|(_, shared)| *shared)?;
        (most > 0 && 2 * most >= claimed.len()).then_some((number, place))
    };
    claims.iter().enumerate().filter_map(likeliest).collect()
}

fn pieces(sentences: Vec<String>) -> Vec<Vec<String>> {
    let (mut pieces, mut room) = (Vec::<Vec<String>>::new(), 0);
    for sentence in sentences {
        if sentence.len() > room {
            pieces.push(Vec::new());
            room = PASSAGE_BYTES;
        }
        room = room.saturating_sub(sentence.len() + 1);
        pieces.last_mut().into_iter().for_each(|piece| piece.push(sentence.clone()));
    }
    pieces
}

impl Passage {
    /// Empty unless it is needed to make sense of the passage.
    pub(super) fn reply_before(&self) -> &str {
        if self.text.len() <= FOLLOW_UP_BYTES { &self.before.reply } else { "" }
    }

    /// Whether it has parts enough to be a list of steps.
    pub(super) fn has_parts(&self) -> bool {
        self.sentences.len() + self.text.matches([',', ';', '，', '、', '；']).count() > 2
    }

    /// The sentence that most likely says this: the one with most of its words, or else a long one that asks nothing.
    pub(super) fn quote_for(&self, claim: &str) -> String {
        let claimed: BTreeSet<_> = roots(claim);
        let fit = |sentence: &&String| {
            let shared = roots(sentence).intersection(&claimed).count();
            (shared, !sentence.ends_with(['?', '？', '؟']), sentence.len())
        };
        self.sentences.iter().max_by_key(fit).cloned().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<Passage> {
        let (role, visibility) = (Role::User.into(), Visibility::Normal.into());
        let message =
            MessageRecord { role, visibility, parts: vec![Part::text(text)], ..Default::default() };
        passages(&[Arc::new(message)], 0)
    }

    #[test]
    fn reading_a_message_is_linear() {
        afterword_linear::check(|text| read(text).len());
    }

    #[test]
    fn a_long_message_is_read_in_pieces_that_lose_no_sentence() {
        let text = format!("{} bees. ", "Very".repeat(100)).repeat(7);
        let lengths: Vec<_> = read(&text).iter().map(|passage| passage.sentences.len()).collect();
        assert_eq!(lengths, [2, 2, 2, 1]);
    }

    #[test]
    fn a_translated_fact_quotes_the_statement_and_not_the_question() {
        let passage = &read("Soy celíaca. ¿Qué harina me recomiendas para hacer empanadas?")[0];
        assert_eq!(passage.quote_for("The user cannot eat gluten."), "Soy celíaca.");
    }
}
