//! What the wording of a user's messages hints at: which may begin a game, and which sentences could say something
//! lasting. It only chooses further questions for a model, and hides nothing from it. Pure.
//!
//! A small model finds a fact in almost any fragment, so it is asked only about clauses that speak of the
//! user or set a rule. That filter knows English alone; in other languages the model is asked about all.

use afterword_kit::{steps, text::abridge};

use super::wording::*;

/// Messages after which a game is taken to be over, so that one cue cannot hide a whole conversation.
const FICTION_LASTS: u32 = 8;
const OPENING_BYTES: usize = 500;
const CLAUSE_BREAKS: &[&str] = &[
    ", ",
    "; ",
    ": ",
    " - ",
    " — ",
    "，",
    "、",
    "；",
    " given that ",
    " considering ",
    " seeing as ",
    " because ",
];
const MAX_CLAUSES: usize = 6;
/// In a question, what follows one of these is about the asker: "is it safe for someone like me who…".
const ASIDES_IN_QUESTIONS: &[&str] = &[
    " someone like me ",
    " someone who ",
    " when my ",
    " when i ",
    " when I ",
    " since I ",
    " as I ",
];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Statement {
    /// The whole sentence, so that no condition is lost, but without a question in it.
    pub(super) text: String,
    /// It is worth keeping if any of these is: the whole, or one of its clauses.
    pub(super) clauses: Vec<String>,
}

/// Reads a user's messages in order.
#[derive(Default)]
pub(super) struct Reader {
    is_english: bool,
    /// The messages that may have begun a game, each with how many more it would last for.
    openings: Vec<(String, u32)>,
}

impl Reader {
    /// Takes in the next message. Gives those that may have begun a game which it is part of.
    pub(super) fn read(&mut self, sentences: &[String]) -> Vec<String> {
        let text = sentences.join(" ");
        let all = Words::of(&text);
        // A few plain words show no language, and are taken to be in the last one.
        self.is_english =
            all.is_english() || self.is_english && all.count() <= 12 && all.0.is_ascii();
        self.openings.retain_mut(|(_, left)| {
            *left -= 1;
            *left > 0
        });
        if all.has(END_OF_FICTION) {
            self.openings.clear();
        } else if all.has(FICTION) {
            self.openings.push((abridge(&text, OPENING_BYTES).into_owned(), FICTION_LASTS));
        }
        self.openings.iter().map(|(opening, _)| opening.clone()).collect()
    }

    /// Of some sentences of that message.
    pub(super) fn statements(&self, message: &str, sentences: Vec<String>) -> Vec<Statement> {
        let sentences = join_afterthoughts(message, sentences);
        let earnest =
            sentences.iter().filter(|sentence| !Words::of(sentence).begins_with(SUPPOSING));
        let statements = earnest.filter_map(|sentence| self.statement(sentence));
        statements.map(|(text, clauses)| Statement { text, clauses }).collect()
    }

    fn statement(&self, sentence: &str) -> Option<(String, Vec<String>)> {
        let is_question = sentence.ends_with(['?', '？', '؟']);
        let mut clauses = split_at(sentence, CLAUSE_BREAKS);
        if is_question {
            clauses = clauses.into_iter().flat_map(split_off_aside).collect();
        }
        let is_asking =
            |clause: &&str| Words::of(clause).begins_with(ASKING) || clause.starts_with('¿');
        match clauses.iter().position(is_asking) {
            // What is stated before the question, or else what is added to it.
            Some(0) => {
                clauses = clauses
                    .into_iter()
                    .skip_while(is_asking)
                    .take_while(|c| !is_asking(c))
                    .collect()
            }
            Some(asked) => clauses.truncate(asked),
            None if is_question => drop(clauses.pop()),
            None => {}
        }
        let (first, last) = (offset(sentence, clauses.first()?), clauses.last()?);
        let text =
            sentence[first..offset(sentence, last) + last.len()].trim_end_matches(['?', '？', '؟']);

        let could_last = |clause: &&str| {
            let words = Words::of(clause);
            // "Never send it" and "it always fails" are about the thing at hand.
            let is_local =
                words.begins_with(&["it"]) || words.begins_with(FORBIDDING) && words.has(&["it"]);
            let has_cue = (words.has(SELF) || words.has(STANDING)) && !is_local;
            let is_enough =
                if self.is_english { has_cue && words.count() >= 2 } else { words.count() >= 3 };
            is_enough
                && !words.has(PASSING)
                && !afterword_knowledge::words::roots(clause).is_empty()
        };
        // A small model judges a fragment poorly, and a long sentence by its start. So it is shown both.
        let whole = Some(text).filter(|text| clauses.len() > 1 && could_last(text));
        let lasting: Vec<_> = clauses.into_iter().filter(could_last).take(MAX_CLAUSES).collect();
        let shown =
            whole.iter().chain(&lasting).map(|clause| clause.trim_end_matches('?').to_owned());
        (!lasting.is_empty()).then(|| (text.to_owned(), shown.collect()))
    }
}

fn split_off_aside(clause: &str) -> impl Iterator<Item = &str> {
    let start = ASIDES_IN_QUESTIONS.iter().filter_map(|mark| clause.find(mark)).min();
    let (question, aside) = clause.split_at(start.unwrap_or(clause.len()));
    [question, aside.trim_start()].into_iter().filter(|piece| !piece.is_empty())
}

/// "No jargon. Like, ever." The second sentence makes the first a rule, and means nothing without it.
fn join_afterthoughts(message: &str, sentences: Vec<String>) -> Vec<String> {
    sentences.into_iter().fold(Vec::new(), |mut joined, sentence| {
        let words = Words::of(&sentence);
        let leans_back = words.has(FOR_GOOD) && (words.count() <= 3 || words.has(POINTING_BACK));
        match joined.last_mut().filter(|last| {
            leans_back
                && last.ends_with(['.', '!'])
                && steps::over(message).contains(&format!("{last} {sentence}"))
        }) {
            Some(last) => *last = format!("{last} {sentence}"),
            None => joined.push(sentence),
        }
        joined
    })
}

fn split_at<'a>(text: &'a str, breaks: &[&str]) -> Vec<&'a str> {
    let pieces = breaks.iter().fold(vec![text], |pieces, mark| {
        pieces.into_iter().flat_map(|piece| piece.split(mark)).collect()
    });
    pieces.into_iter().map(str::trim).filter(|piece| !piece.is_empty()).collect()
}

/// Where a slice of `text` begins.
fn offset(text: &str, slice: &str) -> usize {
    slice.as_ptr().addr() - text.as_ptr().addr()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn leads(messages: &[&str]) -> Vec<String> {
        let mut reader = Reader::default();
        let statements = messages.iter().flat_map(|message| {
            let sentences = super::super::sentences::sentences(message);
            reader.read(&sentences);
            reader.statements(message, sentences)
        });
        statements.map(|statement| statement.text).collect()
    }

    #[test]
    fn a_sentence_is_kept_whole_but_for_its_question() {
        assert_eq!(
            leads(&["In Python, always add type hints. Sort this list."]),
            ["In Python, always add type hints."]
        );
        assert_eq!(leads(&["I'm deaf, which phone is best?"]), ["I'm deaf"]);
        assert_eq!(leads(&["Is that safe given that I have asthma?"]), ["I have asthma"]);
        assert_eq!(
            leads(&["Is rye fine for someone who has gout like me?"]),
            ["someone who has gout like me"]
        );
        assert_eq!(leads(&["No jargon. Like, ever."]), ["No jargon. Like, ever."]);
        assert_eq!(leads(&["Soy médica en Lima, ¿qué me recomiendas?"]), ["Soy médica en Lima"]);
    }

    #[test]
    fn tasks_passing_states_and_suppositions_are_not_asked_about() {
        let messages = [
            "Make the title bold. No italics. I am at home today.",
            "If I had a horse, my life would be fine.",
            "I keep bees.",
        ];
        assert_eq!(leads(&messages), ["I keep bees."]);
    }

    #[test]
    fn a_game_may_last_until_it_is_ended() {
        let mut reader = Reader::default();
        let openings = ["Hello.", "Pretend that I am a king.", "I own the sea.", "End scene."]
            .map(|message| reader.read(&[message.to_owned()]).len());
        assert_eq!(openings, [0, 1, 1, 0]);
    }

    #[test]
    fn finding_leads_is_linear() {
        afterword_linear::check(|text| leads(&[text]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_statement_is_always_the_users_own_words(message in "(I |my |what |always |then |tea |é|台|, |: |\\? |\\. |，|\"|1\\. ){0,24}") {
            prop_assert!(leads(&[&message]).iter().all(|text| message.contains(text)));
        }
    }
}
