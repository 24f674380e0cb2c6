//! A passage's score is the sum of two z-scores: of its BM25, and of its cosine with the query.

use std::collections::{HashMap, HashSet};

use afterword_kit::steps;

use super::{Passage, Query, Shelf, shelf::Slot};

/// BM25's constants. Length counts for less than it usually does, since a longer message mostly says more.
const K1: f32 = 1.2;
const B: f32 = 0.4;
/// The share of a score that is that of the best passage of its session, which says what the session is about.
const SESSION_SHARE: f32 = 0.25;
/// Less than this, with no word in common, is no hit however little else there is.
const MIN_COSINE: f32 = 0.1;
/// The most that a passage without a vector is given for its meaning. Up to that, its words stand in.
const MAX_PRESUMED: f32 = 3.0;

pub struct Hit<'a, T> {
    pub passage: &'a Passage<T>,
    pub score: f32,
}

/// The best `limit` of the passages that `admits` lets in, best first, and whether there are more.
pub fn rank<'a, T>(
    shelves: &[&'a Shelf<T>],
    query: &Query,
    admits: impl Fn(&T) -> bool,
    limit: usize,
) -> (Vec<Hit<'a, T>>, bool) {
    let slots = shelves.iter().flat_map(|shelf| &shelf.slots);
    let admitted =
        slots.zip(bm25(shelves, query).into_iter().flatten()).filter_map(|(slot, words)| {
            let passage = slot.passage.as_ref().filter(|passage| admits(&passage.origin))?;
            steps::take(1);
            let cosine = query
                .vector
                .as_ref()
                .zip(passage.vector.as_ref())
                .map(|(query, own)| query.cosine(own));
            Some((passage, words, cosine))
        });
    let admitted: Vec<_> = admitted.collect();
    let by_words = standardiser(admitted.iter().map(|(_, words, _)| *words));
    let by_meaning = standardiser(admitted.iter().filter_map(|(_, _, cosine)| *cosine));
    let found = admitted
        .into_iter()
        .filter(|(_, words, cosine)| *words > 0.0 || *cosine >= Some(MIN_COSINE));
    let scored = found.map(|(passage, words, cosine)| {
        let words = by_words(words);
        let presumed = if query.vector.is_some() { words.min(MAX_PRESUMED) } else { 0.0 };
        Hit { passage, score: words + cosine.map_or(presumed, &by_meaning) }
    });
    best(with_sessions(scored.collect()), limit)
}

fn with_sessions<T>(mut hits: Vec<Hit<'_, T>>) -> Vec<Hit<'_, T>> {
    let is_same_session = |a: &Hit<'_, T>, b: &Hit<'_, T>| a.passage.session == b.passage.session;
    let mut tops = HashMap::new();
    for run in hits.chunk_by(is_same_session) {
        let top = tops.entry(run[0].passage.session).or_insert(f32::MIN);
        *top = run.iter().map(|hit| hit.score).fold(*top, f32::max);
    }
    for run in hits.chunk_by_mut(is_same_session).filter(|run| run[0].passage.session.is_some()) {
        let top = tops[&run[0].passage.session];
        run.iter_mut().for_each(|hit| hit.score += SESSION_SHARE * (top - hit.score));
    }
    hits
}

/// By shelf and slot. How rare a word is, is judged over all the shelves.
fn bm25<T>(shelves: &[&Shelf<T>], query: &Query) -> Vec<Vec<f32>> {
    let languages: Vec<_> = shelves.iter().flat_map(|shelf| &shelf.languages).copied().collect();
    let total = shelves.iter().map(|shelf| shelf.passages().count()).sum::<usize>() as f32;
    let mut tallies: Vec<_> = shelves.iter().map(|shelf| Tally::new(shelf)).collect();
    for keys in query.keys(&languages) {
        let having = tallies.iter_mut().map(|tally| tally.count(&keys)).sum::<usize>() as f32;
        let rarity = (1.0 + (total - having + 0.5) / (having + 0.5)).ln();
        tallies.iter_mut().for_each(|tally| tally.score(rarity));
    }
    tallies.into_iter().map(|tally| tally.scores).collect()
}

/// One shelf's scores so far, by slot, and how often its passages have the word at hand.
struct Tally<'a, T> {
    shelf: &'a Shelf<T>,
    scores: Vec<f32>,
    /// How much of a word a passage needs for half of all that the word can give. A long one needs more.
    damping: Vec<f32>,
    counts: Vec<f32>,
    /// The slots whose count is not zero.
    counted: Vec<usize>,
}

impl<'a, T> Tally<'a, T> {
    fn new(shelf: &'a Shelf<T>) -> Self {
        let length = |slot: &Slot<T>| {
            let borrowed =
                shelf.around(slot).map(|(other, weight)| weight * shelf.slots[other].length as f32);
            slot.passage.as_ref().map_or(0.0, |_| slot.length as f32 + borrowed.sum::<f32>())
        };
        let mut damping: Vec<_> = shelf.slots.iter().map(length).collect();
        let sum = damping.iter().copied().map(f64::from).sum::<f64>();
        let mean = narrow(sum / shelf.passages().count().max(1) as f64).max(1.0);
        damping.iter_mut().for_each(|length| *length = K1 * (1.0 - B + B * *length / mean));
        let zeros = vec![0.0; damping.len()];
        Self { shelf, scores: zeros.clone(), damping, counts: zeros, counted: Vec::new() }
    }

    /// Counts a word that has these keys, and returns how many passages have it or borrow it.
    fn count(&mut self, keys: &[u64]) -> usize {
        let mut own: Vec<_> = keys.iter().flat_map(|key| self.shelf.having(*key)).collect();
        steps::take(own.len());
        // A text may have the word under two languages.
        own.sort_by_key(|(slot, count)| (*slot, std::cmp::Reverse(*count)));
        own.dedup_by_key(|(slot, _)| *slot);
        for (index, count) in own {
            let (shelf, slot) = (self.shelf, &self.shelf.slots[index]);
            if slot.passage.is_some() {
                self.add(index, count as f32);
                shelf
                    .around(slot)
                    .for_each(|(other, weight)| self.add(other, weight * count as f32));
            }
        }
        self.counted.len()
    }

    fn add(&mut self, slot: usize, count: f32) {
        if self.counts[slot] == 0.0 {
            self.counted.push(slot);
        }
        self.counts[slot] += count;
    }

    fn score(&mut self, rarity: f32) {
        for slot in self.counted.drain(..) {
            let count = std::mem::take(&mut self.counts[slot]);
            self.scores[slot] += rarity * count * (K1 + 1.0) / (count + self.damping[slot]);
        }
    }
}

/// Gives a value's distance from the mean of `values`, in their standard deviations.
fn standardiser(values: impl Iterator<Item = f32>) -> impl Fn(f32) -> f32 + 'static {
    let add =
        |(count, sum, squares), value: f64| (count + 1.0, sum + value, squares + value * value);
    let (count, sum, squares) = values.map(f64::from).fold((f64::MIN_POSITIVE, 0.0, 0.0), add);
    let (mean, variance) = (sum / count, squares / count - (sum / count).powi(2));
    let (mean, deviation) = (narrow(mean), narrow(variance.max(1e-6).sqrt()));
    move |value| (value - mean) / deviation
}

#[expect(clippy::cast_possible_truncation, reason = "only a sum needs the precision")]
fn narrow(value: f64) -> f32 {
    value as f32
}

/// While other sessions have hits, none takes more than two thirds.
fn best<T>(mut rest: Vec<Hit<'_, T>>, limit: usize) -> (Vec<Hit<'_, T>>, bool) {
    // Among equals the greater identity, which for messages is the newer, so that the order never depends on a shelf's.
    let order = |a: &Hit<'_, T>, b: &Hit<'_, T>| {
        let key =
            |hit: &Hit<'_, T>| (hit.passage.identity, hit.passage.session.map(std::cmp::Reverse));
        b.score.total_cmp(&a.score).then_with(|| key(b).cmp(&key(a)))
    };
    let (mut chosen, mut crowded_out) = (Vec::new(), Vec::new());
    let (mut seen, mut taken, share) =
        (HashSet::new(), HashMap::<i64, usize>::new(), (2 * limit).div_ceil(3));
    let mut more = false;
    while chosen.len() < limit && !rest.is_empty() {
        let next = rest.len().min(4 * limit);
        rest.select_nth_unstable_by(next - 1, order);
        let mut round: Vec<_> = rest.drain(..next).collect();
        round.sort_by(order);
        for hit in round.into_iter().filter(|hit| seen.insert(hit.passage.identity)) {
            let count = hit.passage.session.map(|session| taken.entry(session).or_default());
            match count.map_or(0, |count| std::mem::replace(count, *count + 1)) < share
                && chosen.len() < limit
            {
                true => chosen.push(hit),
                false => crowded_out.push(hit),
            }
        }
        // A session with enough to fill the hits alone has nothing more to add.
        let before = rest.len();
        rest.retain(|hit| !seen.contains(&hit.passage.identity));
        let unseen = rest.len();
        rest.retain(|hit| {
            hit.passage
                .session
                .and_then(|session| taken.get(&session))
                .is_none_or(|count| *count < limit)
        });
        more |= rest.len() < unseen;
        steps::take(before);
    }
    let filling = crowded_out.len().min(limit - chosen.len());
    chosen.extend(crowded_out.drain(..filling));
    chosen.sort_by(order);
    (chosen, more || !crowded_out.is_empty() || !rest.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::recall::{Bag, Vector};

    /// Each session is its messages in order.
    fn shelf(sessions: &[Vec<String>]) -> Shelf<String> {
        let (mut shelf, mut identity) = (Shelf::default(), 0);
        for (session, texts) in (0..).zip(sessions) {
            texts.iter().fold(None, |after, text| {
                identity += 1;
                let passage = Passage {
                    origin: text.clone(),
                    identity,
                    session: Some(session),
                    vector: None,
                };
                Some(shelf.push(passage, &Bag::of(text), after))
            });
        }
        shelf
    }

    fn found(sessions: &[&[&str]], query: &str, limit: usize) -> Vec<String> {
        let sessions: Vec<_> =
            sessions.iter().map(|texts| texts.iter().map(|&text| text.into()).collect()).collect();
        let shelf = shelf(&sessions);
        let (hits, _) = rank(&[&shelf], &Query::new(query, None), |_| true, limit);
        hits.iter().map(|hit| hit.passage.origin.clone()).collect()
    }

    #[test]
    fn an_answer_is_found_by_its_question() {
        let sessions = [&["Which boiler?", "The Vaillant."][..], &["Good morning."]];
        assert_eq!(found(&sessions, "boiler", 10), ["Which boiler?", "The Vaillant."]);
    }

    #[test]
    fn a_noisy_session_leaves_room_for_a_weaker_hit() {
        let sessions =
            [&["heat heat heat"; 500][..], &["We decided on a heat pump for the old house."]];
        assert!(found(&sessions, "heat", 10).iter().any(|text| text.contains("decided")));
    }

    #[test]
    fn meaning_finds_what_shares_no_word() {
        let mut shelf = Shelf::default();
        for (identity, (text, vector)) in
            (0..).zip([("Is vegetarian.", [1.0, 0.0]), ("Uses Fedora.", [0.0, 1.0])])
        {
            shelf.push(
                Passage {
                    origin: text,
                    identity,
                    session: None,
                    vector: Some(Vector::new(&vector)),
                },
                &Bag::of(text),
                None,
            );
        }
        let (hits, more) =
            rank(&[&shelf], &Query::new("dinner", Some(Vector::new(&[1.0, 0.0]))), |_| true, 10);
        assert_eq!((hits.len(), hits[0].passage.origin, more), (1, "Is vegetarian.", false));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_hits_are_as_many_as_there_can_be_and_in_order(sessions in vec(vec("(tea |rice ){1,4}", 1..40), 1..4), limit in 1..12_usize) {
            let (shelf, query) = (shelf(&sessions), Query::new("tea", None));
            let ((hits, more), (all, _)) = (rank(&[&shelf], &query, |_| true, limit), rank(&[&shelf], &query, |_| true, 1000));
            prop_assert_eq!((hits.len(), more), (all.len().min(limit), all.len() > limit));
            prop_assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
            prop_assert_eq!(hits.first().map(|hit| hit.score), all.first().map(|hit| hit.score));
        }
    }
}
