//! Where a proposal's words come from. These rules hold in any language, and no model can overrule them. Pure.

use std::collections::BTreeSet;

use afterword_kit::text::preview;
use afterword_proto::{internal::v1::Citation, v1::EditReason};

use super::{
    concordance::Seen,
    inquiry::{Found, Inquiry, Occurrence},
    passage::Source,
    quote::same_words,
};
use crate::words::{Word, roots, words};

const WORDS_NAMED: usize = 5;

/// What speaks against a proposal, if anything does, and what it rests on.
#[derive(Default)]
pub(super) struct Weight {
    pub(super) doubt: EditReason,
    pub(super) detail: String,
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
    let granted = roots(&inquiry.claim.old);
    let mut new = words(&inquiry.claim.text);
    new.retain(|word| !granted.contains(word.root()));
    let scales = Scales { inquiry, found, new };
    let (doubt, detail) = (scales.never_worked().map(|words| (EditReason::NeverWorked, words)))
        .or_else(|| scales.taken_from_tool().map(|words| (EditReason::FromTool, words)))
        .or_else(|| scales.made_up().map(|words| (EditReason::Unsupported, words)))
        .unwrap_or_default();
    Weight { doubt, detail, citations: scales.citations() }
}

struct Scales<'a> {
    inquiry: &'a Inquiry,
    found: &'a Found,
    /// The claim's words, but for those that the item has already.
    new: Vec<Word<'a>>,
}

impl<'a> Scales<'a> {
    fn those(&self, test: impl Fn(&Word<'_>, Seen) -> bool) -> impl Iterator<Item = &Word<'a>> {
        let seen =
            |word: &Word<'_>| self.inquiry.seen.get(word.root()).copied().unwrap_or_default();
        self.new.iter().filter(move |word| test(word, seen(word)))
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

    /// The words of an address, or of a skill's code, that neither the user gave nor a call that worked.
    fn made_up(&self) -> Option<String> {
        let claim = &self.inquiry.claim;
        let without_placeholders = claim
            .code
            .split(['<', '>'])
            .enumerate()
            .filter(|(index, piece)| index % 2 == 0 || piece.contains(' '));
        let in_code: BTreeSet<_> =
            without_placeholders.flat_map(|(_, piece)| roots(piece)).collect();
        named(self.those(|word, seen| {
            let is_warning = word.denied && seen.in_failed_call;
            let is_given = seen.by_user || claim.is_skill && (seen.in_worked_call || is_warning);
            !claim.removes && !is_given && (word.in_address || in_code.contains(word.root()))
        }))
    }

    /// The distinct new roots that pass a test.
    fn count(&self, test: impl Fn(Seen) -> bool) -> usize {
        self.those(|_, seen| test(seen)).map(Word::root).collect::<BTreeSet<_>>().len()
    }

    /// Any one of them keeps the edit standing. So an earlier place counts only if it says the same as the last, or just the quote.
    fn citations(&self) -> Vec<Citation> {
        let Found { source, first, last } = self.found;
        let by_user = self.count(|seen| seen.by_user);
        let is_mostly_calls = self.count(|seen| seen.in_worked_call && !seen.by_user) > 0
            && by_user < 5
            && by_user * 5 < self.count(|_| true);
        if let Some(call) = &self.inquiry.backing_call
            && self.inquiry.claim.is_skill
            && *source == Source::User
            && is_mostly_calls
        {
            return vec![call.clone()];
        }
        let says_the_same = |first: &&Occurrence| {
            let quote = first.citation.evidence.as_ref().map_or("", |evidence| &evidence.quote);
            same_words(&first.sentences, &last.sentences) || same_words(&first.sentences, quote)
        };
        let first = first.iter().filter(says_the_same);
        first.chain([last]).map(|place| place.citation.clone()).collect()
    }
}

/// `None` if there are none.
fn named<'a, 'w: 'a>(words: impl IntoIterator<Item = &'a Word<'w>>) -> Option<String> {
    let mut roots = BTreeSet::new();
    let distinct = words.into_iter().filter(|word| roots.insert(word.root())).take(WORDS_NAMED);
    let names: Vec<_> = distinct.map(|word| preview(word.written, 40)).collect();
    (!names.is_empty()).then(|| names.join(", "))
}
