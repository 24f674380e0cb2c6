//! A passage's score is the sum of two z-scores: of its BM25, and of its cosine with the query.

use std::collections::{HashMap, HashSet};

use afterword_kit::steps;

use super::{Passage, Query, Shelf, bm25};

/// The share of a score that is that of the best passage of its session, which says what the session is about.
const SESSION_SHARE: f32 = 0.25;
/// Less than this, with no word in common, is no hit however little else there is.
const MIN_COSINE: f32 = 0.1;
/// How far behind the nearest a selective query's hit may be, in standard deviations.
const MAX_LAG: f32 = 2.5;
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
    let mut admitted = Vec::with_capacity(shelves.iter().map(|shelf| shelf.count()).sum());
    for (shelf, scores) in shelves.iter().zip(bm25::scores(shelves, query)) {
        for (passage, words) in shelf.passages.iter().zip(scores) {
            let Some(passage) = passage.as_ref().filter(|passage| admits(&passage.origin)) else {
                continue;
            };
            steps::take(1);
            let vectors = query.vector.as_ref().zip(passage.vector.as_ref());
            admitted.push((passage, words, vectors.map(|(query, own)| query.cosine(own))));
        }
    }
    let by_words = standardiser(admitted.iter().map(|(_, words, _)| *words));
    let by_meaning = standardiser(admitted.iter().filter_map(|(_, _, cosine)| *cosine));
    let nearest = admitted.iter().filter_map(|(_, _, cosine)| *cosine).fold(0.0, f32::max);
    let least = if query.is_selective { by_meaning(nearest) - MAX_LAG } else { f32::MIN };
    let is_near = |cosine| cosine >= MIN_COSINE && by_meaning(cosine) >= least;
    let found = admitted
        .into_iter()
        .filter(|(_, words, cosine)| *words > 0.0 || cosine.is_some_and(is_near));
    let scored = found.map(|(passage, words, cosine)| {
        let words = by_words(words);
        let presumed = if query.vector.is_some() { words.min(MAX_PRESUMED) } else { 0.0 };
        Hit { passage, score: words + cosine.map_or(presumed, &by_meaning) }
    });
    best(with_sessions(scored.collect()), limit)
}

fn with_sessions<T>(mut hits: Vec<Hit<'_, T>>) -> Vec<Hit<'_, T>> {
    let (mut tops, mut runs) = (HashMap::new(), Vec::new());
    for run in hits.chunk_by_mut(|a, b| a.passage.session == b.passage.session) {
        if let Some(session) = run[0].passage.session {
            let top = tops.entry(session).or_insert(f32::MIN);
            *top = run.iter().map(|hit| hit.score).fold(*top, f32::max);
            runs.push((session, run));
        }
    }
    for (session, run) in runs {
        let top = tops[&session];
        run.iter_mut().for_each(|hit| hit.score += SESSION_SHARE * (top - hit.score));
    }
    hits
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
        if chosen.len() == limit {
            more |= rest.iter().any(|hit| !seen.contains(&hit.passage.identity));
            rest.clear();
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
    use crate::recall::{Bag, Place, Vector};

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
    fn a_removed_session_leaves_no_trace_in_the_scores() {
        let [kept, gone] =
            [["tea and rice", "more tea"], ["tea", "a long talk about tea and other things"]]
                .map(|texts| Vec::from(texts.map(String::from)));
        let (mut worn, fresh) = (shelf(&[kept.clone(), gone]), shelf(&[kept]));
        [2, 3].into_iter().for_each(|place| worn.remove(Place(place)));
        let scores = |shelf| bm25::scores(&[shelf], &Query::new("tea", None)).concat();
        assert_eq!(scores(&worn), [scores(&fresh), vec![0.0; 2]].concat());
        assert_eq!(worn.without_vectors(), 2);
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

    #[test]
    fn a_selective_query_drops_the_crowd_only_behind_a_clear_answer() {
        let hits = |best: f32| {
            let mut shelf = Shelf::default();
            let crowd = (0..100_u8).map(|number| 0.15 + f32::from(number) / 1000.0);
            for (identity, cosine) in (0..).zip(crowd.chain([best])) {
                let vector = Some(Vector::new(&[cosine, (1.0 - cosine * cosine).sqrt()]));
                let passage = Passage { origin: (), identity, session: None, vector };
                shelf.push(passage, &Bag::of("tent"), None);
            }
            let query = Query::new("key", Some(Vector::new(&[1.0, 0.0]))).selective(true);
            rank(&[&shelf], &query, |()| true, 40).0.len()
        };
        assert_eq!([hits(0.6), hits(0.26)], [1, 40]);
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
