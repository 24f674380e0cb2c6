//! Whether a conversation bears a proposal out: the half of the decision table that needs no knowledge. Pure.
//!
//! It compares words, and understands none. So it can stop a true paraphrase, which then waits for approval.

use std::collections::BTreeSet;

use afterword_kit::words::{Word, roots, words};
use afterword_proto::v1::EditReason;

use super::inquiry::{Found, Inquiry, Seen, Source};

/// A reason not to apply a proposal, with the words that it is about.
pub(super) type Doubt = (EditReason, String);

const WORDS_NAMED: usize = 5;

pub(super) fn doubt(inquiry: &Inquiry) -> Option<Doubt> {
    let Inquiry { claim, found, repeats_secret, .. } = inquiry;
    if *repeats_secret {
        return Some((EditReason::Secret, String::new()));
    }
    let Some(found) = found else { return Some((EditReason::NotSaid, String::new())) };
    let all = words(&claim.text);
    let new: Vec<_> = all.iter().filter(|word| !claim.granted.contains(word.root())).collect();
    let seen = |word: &Word<'_>| inquiry.seen.get(word.root()).copied().unwrap_or_default();
    let those = |test: &dyn Fn(&Word<'_>, Seen) -> bool| {
        named(new.iter().copied().filter(|word| test(word, seen(word))))
    };

    if claim.is_skill && !claim.removes {
        let failed = those(&|_, seen| seen.in_failed_call && !seen.in_worked_call && !seen.by_user);
        let any_worked = new.iter().any(|word| seen(word).in_worked_call);
        if found.source == Source::FailedCall || failed.is_some() && !any_worked {
            return Some((EditReason::NeverWorked, failed.unwrap_or_default()));
        }
    }
    let from_tool =
        those(&|_, seen| seen.in_result && !seen.by_user && !(claim.is_skill && seen.agents_own));
    let from_tool = from_tool.filter(|_| !claim.removes);
    if from_tool.is_some() || found.source == Source::ToolResult {
        return Some((EditReason::FromTool, from_tool.unwrap_or_default()));
    }

    let unsupported = match (claim.removes, claim.is_skill) {
        (true, _) => {
            let said = roots(&found.message);
            (!all.iter().any(|word| said.contains(word.root()))).then(String::new)
        }
        // A skill is mostly the model's own prose, so little of it need be found, but every address must.
        (false, true) => {
            let is_backed = |seen: Seen| seen.by_user || seen.in_worked_call;
            let backed = all.iter().filter(|word| is_backed(seen(word))).count();
            let is_thin = backed < 5 && backed * 5 < new.len();
            those(&|word, seen| (word.in_address || is_thin) && !is_backed(seen))
        }
        (false, false) => those(&|word, seen| word.exact && !seen.by_user)
            .or_else(|| strays(&claim.text, &all, &new, found))
            .or_else(|| reverses(&all, &found.sentences)),
    };
    unsupported.map(|words| (EditReason::Unsupported, words))
}

/// A memory must share a word with its quote's sentence, and half of its new words with the message.
fn strays(text: &str, all: &[Word<'_>], new: &[&Word<'_>], found: &Found) -> Option<String> {
    let (in_sentences, in_message) = (roots(&found.sentences), roots(&found.message));
    let missing: Vec<_> =
        new.iter().copied().filter(|word| !in_message.contains(word.root())).collect();
    let is_near = match all {
        [] => {
            super::quote::Quote::new(text).is_ok_and(|text| text.find_in(&found.message).is_some())
        }
        _ => all.iter().any(|word| in_sentences.contains(word.root())),
    };
    (!is_near || missing.len() * 2 > new.len()).then(|| named(missing).unwrap_or_default())
}

/// The words of a clause that denies all that the user affirmed of them, or the other way round.
fn reverses(claim: &[Word<'_>], sentences: &str) -> Option<String> {
    let said = words(sentences);
    claim.chunk_by(|one, next| one.clause == next.clause).find_map(|clause| {
        let mut pairs = clause.iter().flat_map(|ours| {
            said.iter()
                .filter(|theirs| theirs.root() == ours.root())
                .map(move |theirs| (ours, theirs))
        });
        let shared = named(pairs.clone().map(|(ours, _)| ours));
        shared.filter(|_| pairs.all(|(ours, theirs)| ours.denied != theirs.denied))
    })
}

/// `None` if there are none.
fn named<'a>(words: impl IntoIterator<Item = &'a Word<'a>>) -> Option<String> {
    let mut roots = BTreeSet::new();
    let distinct = words.into_iter().filter(|word| roots.insert(word.root())).take(WORDS_NAMED);
    let names: Vec<_> =
        distinct.map(|word| afterword_kit::text::preview(word.written, 40)).collect();
    (!names.is_empty()).then(|| names.join(", "))
}
