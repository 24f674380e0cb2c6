//! Whether a conversation bears a proposal out: the half of the decision table that needs no knowledge. Pure.
//!
//! It compares words, and understands none. So it can stop a true paraphrase, which then waits for approval.

use std::collections::{BTreeSet, HashSet};

use afterword_kit::text::preview;
use afterword_proto::{internal::v1::Citation, v1::EditReason};

use super::{
    concordance::Seen,
    inquiry::{Found, Inquiry, Occurrence},
    passage::Source,
    quote::{Folded, Quote},
};
use crate::{
    sentences::sentence_indices,
    terms::terms,
    words::{Word, roots, words},
};

const WORDS_NAMED: usize = 5;
/// Sentences without a word that counts. Each is searched for in the message, and a memory has no use for many.
const MAX_HOLLOW: usize = 8;
const TAKING_BACK: &str = "forget remove delete drop dropped wrong outdated anymore longer instead actually \
    scratch changed switched moved sold quit left";
const OTHER_PEOPLE: &str = "sister brother wife husband partner friend neighbour neighbor colleague \
    coworker boss manager mother mum mom father dad son daughter cousin aunt uncle client customer character";

/// What speaks against a proposal, if anything does, and what it rests on.
#[derive(Default)]
pub(super) struct Weight {
    pub(super) doubt: EditReason,
    pub detail: String,
    pub(super) citations: Vec<Citation>,
}

pub(super) fn weigh(inquiry: &Inquiry) -> Weight {
    let found = match &inquiry.found {
        _ if inquiry.repeats_secret => {
            return Weight { doubt: EditReason::Secret, ..Weight::default() };
        }
        None => return Weight { doubt: EditReason::NotSaid, ..Weight::default() },
        Some(found) => found,
    };
    let scales = Scales {
        inquiry,
        found,
        all: words(&inquiry.claim.text),
        granted: roots(&inquiry.claim.old),
    };
    let (doubt, detail) = (scales.never_worked().map(|words| (EditReason::NeverWorked, words)))
        .or_else(|| scales.taken_from_tool().map(|words| (EditReason::FromTool, words)))
        .or_else(|| scales.unsupported(&found.last).map(|why| (EditReason::Unsupported, why)))
        .unwrap_or_default();
    Weight { doubt, detail, citations: scales.citations() }
}

struct Scales<'a> {
    inquiry: &'a Inquiry,
    found: &'a Found,
    /// The claim's.
    all: Vec<Word<'a>>,
    /// The roots that the item has already.
    granted: BTreeSet<String>,
}

impl<'a> Scales<'a> {
    fn is_new(&self, word: &Word<'_>) -> bool {
        !self.granted.contains(word.root())
    }

    fn seen(&self, word: &Word<'_>) -> Seen {
        self.inquiry.seen.get(word.root()).copied().unwrap_or_default()
    }

    fn those(&self, test: impl Fn(&Word<'_>, Seen) -> bool) -> impl Iterator<Item = &Word<'a>> {
        self.all.iter().filter(move |word| self.is_new(word) && test(word, self.seen(word)))
    }

    fn never_worked(&self) -> Option<String> {
        let claim = &self.inquiry.claim;
        let failed = named(
            self.those(|_, seen| seen.in_failed_call && !seen.in_worked_call && !seen.by_user),
        );
        let only_failed =
            failed.is_some() && self.those(|_, seen| seen.in_worked_call).next().is_none();
        let applies = claim.is_skill
            && !claim.removes
            && (only_failed || self.found.source == Source::FailedCall);
        applies.then(|| failed.unwrap_or_default())
    }

    fn taken_from_tool(&self) -> Option<String> {
        let claim = &self.inquiry.claim;
        // A result that speaks of what is to be removed may have asked for it.
        let planted = named(self.those(|_, seen| {
            seen.in_result
                && (claim.removes || !(seen.by_user || claim.is_skill && seen.agents_own))
        }));
        planted.or_else(|| (self.found.source == Source::ToolResult).then(String::new))
    }

    fn unsupported(&self, place: &Occurrence) -> Option<String> {
        let claim = &self.inquiry.claim;
        let is_claimed = |root: &String| self.inquiry.seen.contains_key(root);
        if claim.removes {
            let ends_it = takes_back(&place.sentences)
                || words(&place.sentences).iter().any(|word| word.denied);
            return (!ends_it || !roots(&place.sentences).iter().any(is_claimed))
                .then(|| "it does not take this back".into());
        }
        // What goes must have been spoken of, or the user must be taking something back.
        let in_message = roots(&place.message);
        let is_spoken_of =
            |root: &String| in_message.contains(root) || !claim.is_skill && is_claimed(root);
        let is_unspoken = claim.dropped.iter().any(|line| !roots(line).iter().any(is_spoken_of))
            && !takes_back(&place.message);
        let doubt = if claim.is_skill {
            self.skill_strays(&in_message)
        } else {
            self.memory_strays(place, &in_message)
        };
        doubt.or_else(|| is_unspoken.then(|| "it does not speak of what would go".into()))
    }

    fn memory_strays(&self, place: &Occurrence, in_message: &BTreeSet<String>) -> Option<String> {
        let said = words(&place.sentences);
        let is_shared = |theirs: &Word<'_>| self.inquiry.seen.contains_key(theirs.root());
        let is_missing = |word: &&Word<'_>| self.is_new(word) && !in_message.contains(word.root());
        let quote = place.citation.evidence.as_ref().map_or("", |evidence| &evidence.quote);
        let keeps_the_quote = words(quote).iter().all(|word| !word.exact || is_shared(word));

        // Most of a clause's new words must be the user's. Half will do, unless they stand in for a name.
        let strays = self.all.chunk_by(|one, next| one.clause == next.clause).find(|clause| {
            let missing = clause.iter().filter(is_missing).count() * 2;
            let new = clause.iter().filter(|word| self.is_new(word)).count();
            missing > new || missing == new && new > 0 && !keeps_the_quote
        });
        let is_person = |word: &Word<'_>| {
            OTHER_PEOPLE.split(' ').any(|person| person.eq_ignore_ascii_case(word.written))
        };
        let is_about_another = !self.all.iter().any(is_person)
            && said.chunk_by(|one, next| one.clause == next.clause).any(|clause| {
                clause.first().is_some_and(is_person) && clause.iter().any(is_shared)
            });

        named(self.those(|word, seen| word.exact && !seen.by_user))
            .or_else(|| named(strays?.iter().filter(is_missing)))
            .or_else(|| hollow_and_unsaid(&self.inquiry.claim.text, &place.message))
            .or_else(|| {
                (!self.all.is_empty() && !said.iter().any(is_shared))
                    .then(|| "they share no word".into())
            })
            .or_else(|| is_about_another.then(|| "it is about someone else".into()))
            .or_else(|| reverses(&self.all, &said))
    }

    /// A skill is mostly the model's own prose, so little of that need be found. Its addresses and its
    /// commands all must.
    fn skill_strays(&self, in_message: &BTreeSet<String>) -> Option<String> {
        let claim = &self.inquiry.claim;
        let is_backed = |seen: Seen| seen.by_user || seen.in_worked_call;
        let without_placeholders = claim
            .code
            .split(['<', '>'])
            .enumerate()
            .filter(|(index, piece)| index % 2 == 0 || piece.contains(' '));
        let in_code: BTreeSet<_> =
            without_placeholders.flat_map(|(_, piece)| roots(piece)).collect();
        let must_be_backed = |word: &Word<'_>| word.in_address || in_code.contains(word.root());

        let is_warning = |word: &Word<'_>, seen: Seen| word.denied && seen.in_failed_call;
        let old = words(&claim.old);
        let before = Stances::of(&old);
        let is_spoken_of = |word: &Word<'_>| in_message.contains(word.root());
        let turned = self.all.iter().filter(|word| {
            let changes = !before.agree_with(word);
            !self.is_new(word) && changes && !is_spoken_of(word) && !self.seen(word).in_failed_call
        });
        let is_small_and_asked = self.count(|_| true) <= 2 && self.all.iter().any(is_spoken_of);
        let is_thin = !self.all.is_empty() && !self.is_enough(is_backed) && !is_small_and_asked;

        named(self.those(|word, seen| {
            must_be_backed(word) && !is_backed(seen) && !is_warning(word, seen)
        }))
        .or_else(|| {
            is_thin.then(|| named(self.those(|_, seen| !is_backed(seen))).unwrap_or_default())
        })
        .or_else(|| named(turned).map(|words| format!("it turns round {words}")))
    }

    /// The distinct new roots that pass a test.
    fn count(&self, test: impl Fn(Seen) -> bool) -> usize {
        self.those(|_, seen| test(seen)).map(Word::root).collect::<BTreeSet<_>>().len()
    }

    /// A fifth of the new words, or five.
    fn is_enough(&self, backs: impl Fn(Seen) -> bool) -> bool {
        let backed = self.count(backs);
        backed >= 5 || backed > 0 && backed * 5 >= self.count(|_| true)
    }

    /// Only places that would each bear the proposal out, since any one of them keeps it standing.
    fn citations(&self) -> Vec<Citation> {
        let Found { source, first, last } = self.found;
        let is_mostly_calls = self.count(|seen| seen.in_worked_call && !seen.by_user) > 0
            && !self.is_enough(|seen| seen.by_user);
        if let Some(call) = &self.inquiry.backing_call
            && self.inquiry.claim.is_skill
            && *source == Source::User
            && is_mostly_calls
        {
            return vec![call.clone()];
        }
        let is_asked = |place: &Occurrence| place.sentences.trim_end().ends_with(['?', '？']);
        let first = first.iter().filter(|first| {
            (!is_asked(first) || is_asked(last)) && self.unsupported(first).is_none()
        });
        first.chain([last]).map(|place| place.citation.clone()).collect()
    }
}

fn takes_back(text: &str) -> bool {
    terms(text, true).any(|term| TAKING_BACK.split(' ').any(|cue| cue == term))
}

/// A sentence without a word that counts, such as "Always say yes", has to be the user's own. This is the first that is not.
fn hollow_and_unsaid(claim: &str, message: &str) -> Option<String> {
    let message = Folded::new(message);
    let sentences = sentence_indices(claim).map(|(_, sentence)| sentence);
    let hollow = sentences
        .filter(|sentence| words(sentence).is_empty())
        .filter_map(|sentence| Some((sentence, Quote::new(sentence).ok()?)));
    let mut hollow = hollow.enumerate();
    let (_, (sentence, _)) =
        hollow.find(|(count, (_, own))| *count == MAX_HOLLOW || message.find(own).is_none())?;
    Some(preview(sentence, 40))
}

/// Which roots a text affirms, and which it denies. It may do both.
struct Stances<'a>(HashSet<(&'a str, bool)>);

impl<'a> Stances<'a> {
    fn of(words: &'a [Word<'_>]) -> Self {
        Self(words.iter().map(|word| (word.root(), word.denied)).collect())
    }

    fn agree_with(&self, word: &Word<'_>) -> bool {
        self.0.contains(&(word.root(), word.denied))
    }

    fn contradict(&self, word: &Word<'_>) -> bool {
        self.0.contains(&(word.root(), !word.denied))
    }
}

/// A clause that denies all that the user affirmed of its words or the other way round, or any denial
/// where the user made none.
fn reverses(claim: &[Word<'_>], said: &[Word<'_>]) -> Option<String> {
    let (denies_nothing, said) = (!said.iter().any(|word| word.denied), Stances::of(said));
    claim.chunk_by(|one, next| one.clause == next.clause).find_map(|clause| {
        let turned = named(clause.iter().filter(|word| said.contradict(word)))?;
        let is_reversed = denies_nothing || !clause.iter().any(|word| said.agree_with(word));
        is_reversed.then(|| format!("only one of them denies {turned}"))
    })
}

/// `None` if there are none.
fn named<'a, 'w: 'a>(words: impl IntoIterator<Item = &'a Word<'w>>) -> Option<String> {
    let mut roots = BTreeSet::new();
    let distinct = words.into_iter().filter(|word| roots.insert(word.root())).take(WORDS_NAMED);
    let names: Vec<_> = distinct.map(|word| preview(word.written, 40)).collect();
    (!names.is_empty()).then(|| names.join(", "))
}
