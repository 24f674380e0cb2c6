//! What has to be hidden in a stored session, and what added, for it to be as its source is now. Pure.
//!
//! What the user has done here is respected: a turn that they undid stays undone, and none that they added is hidden. An
//! older copy of the source changes nothing.

use std::collections::{HashMap, HashSet};

use afterword_client::v1::{Message, Role, Visibility};
use afterword_kit::micros;

/// After a key, with the count, for a message that has been hidden and is stored anew.
const AGAIN: char = '#';

pub(super) struct Stored {
    message_id: String,
    /// Empty if it was said here.
    key: String,
    stands: bool,
    is_prompt: bool,
    said_at: Option<i64>,
}

impl From<&Message> for Stored {
    fn from(message: &Message) -> Self {
        let key =
            message.external_id.rsplit_once(AGAIN).map_or(&*message.external_id, |(key, _)| key);
        Self {
            message_id: message.message_id.clone(),
            key: key.to_owned(),
            stands: !message.rewound,
            said_at: message.created_at.map(micros),
            is_prompt: is_prompt(message),
        }
    }
}

fn is_prompt(message: &Message) -> bool {
    (message.role(), message.visibility()) == (Role::User, Visibility::Normal) && !message.steering
}

/// A message of the source.
pub(super) struct Offered {
    key: String,
    is_abandoned: bool,
    is_prompt: bool,
    said_at: Option<i64>,
}

impl From<Message> for Offered {
    fn from(message: Message) -> Self {
        let (is_prompt, said_at) = (is_prompt(&message), message.created_at.map(micros));
        Self { key: message.external_id, is_abandoned: message.rewound, is_prompt, said_at }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Known,
    /// With its `external_id`.
    New(String),
    /// It is new, and more of a turn that was undone here.
    Undone,
    /// It belongs before messages that are stored, and history can only be added to at its end.
    TooLate,
}

/// The source has gone back to before something that was said here.
#[derive(Debug)]
pub(super) struct Diverged;

pub(super) struct Plan {
    /// The first stored message to hide.
    pub(super) rewind_from: Option<String>,
    /// For each of the source's messages.
    pub(super) verdicts: Vec<Verdict>,
}

pub(super) fn plan(stored: &[Stored], offered: &[Offered]) -> Result<Plan, Diverged> {
    let mut copies = HashMap::<&str, u32>::new();
    stored.iter().for_each(|row| *copies.entry(&row.key).or_default() += 1);
    let standing = Vec::from_iter(stored.iter().filter(|row| row.stands));
    if is_older(&standing, offered) {
        let verdict = |row: &Offered| {
            if copies.contains_key(&*row.key) { Verdict::Known } else { Verdict::TooLate }
        };
        return Ok(Plan { rewind_from: None, verdicts: offered.iter().map(verdict).collect() });
    }
    let gone_from = first_gone(&standing, offered, &copies);
    let (kept, gone) = standing.split_at(gone_from.unwrap_or(standing.len()));
    if gone.iter().any(|row| row.key.is_empty()) {
        return Err(Diverged);
    }
    let kept: HashSet<_> = kept.iter().map(|row| &row.key).collect();
    let end_of_kept = offered.iter().rposition(|row| !row.is_abandoned && kept.contains(&row.key));
    // A hidden row on the way to the first that goes was undone here.
    let fork = gone.first().and_then(|first| offered.iter().position(|row| row.key == first.key));
    let mut is_undone = false;
    let verdict = |(place, row): (usize, &Offered)| {
        let is_early = Some(place) <= end_of_kept;
        let verdict = match copies.get(&*row.key) {
            None if is_early && !row.is_abandoned => Verdict::TooLate,
            None => Verdict::New(row.key.clone()),
            Some(_) if is_early || Some(place) < fork || row.is_abandoned || gone.is_empty() => {
                Verdict::Known
            }
            Some(count) => Verdict::New(format!("{}{AGAIN}{}", row.key, count + 1)),
        };
        if row.is_prompt && !row.is_abandoned {
            is_undone = verdict == Verdict::Known && !kept.contains(&row.key);
        }
        match verdict {
            Verdict::New(key) if is_undone && key == row.key => Verdict::Undone,
            verdict => verdict,
        }
    };
    Ok(Plan {
        rewind_from: gone.first().map(|row| row.message_id.clone()),
        verdicts: offered.iter().enumerate().map(verdict).collect(),
    })
}

/// Whether this copy of the source lacks the newest stored row, and ends before that was said.
fn is_older(standing: &[&Stored], offered: &[Offered]) -> bool {
    let newest = standing.iter().rfind(|row| !row.key.is_empty());
    let end = offered.iter().filter_map(|row| row.said_at).max();
    newest.is_some_and(|newest| {
        end.is_some() && end < newest.said_at && offered.iter().all(|row| row.key != newest.key)
    })
}

/// The first standing row that the source has abandoned, or has put something new in the place of.
fn first_gone(
    standing: &[&Stored],
    offered: &[Offered],
    copies: &HashMap<&str, u32>,
) -> Option<usize> {
    let is_abandoned: HashMap<_, _> =
        offered.iter().map(|row| (&row.key, row.is_abandoned)).collect();
    let taken = || offered.iter().filter(|row| !row.is_abandoned);
    let shared: HashSet<_> =
        taken().map(|row| &row.key).take_while(|key| copies.contains_key(&***key)).collect();
    let has_news = taken().any(|row| !copies.contains_key(&*row.key));
    let last_shared = standing.iter().rposition(|row| shared.contains(&row.key));
    // Only what is in a turn can be hidden.
    let mut in_turns = standing.iter().enumerate().skip_while(|(_, row)| !row.is_prompt);
    let (place, _) = in_turns.find(|(place, row)| match is_abandoned.get(&row.key) {
        Some(is_abandoned) => *is_abandoned,
        None => has_news && !row.key.is_empty() && Some(*place) > last_shared,
    })?;
    Some(place)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// Keys between spaces. One that begins with `-` is hidden or abandoned, and `here` was said here.
    fn rows(text: &str) -> impl Iterator<Item = (String, bool)> {
        text.split_whitespace()
            .map(|word| (word.trim_start_matches('-').replace("here", ""), word.starts_with('-')))
    }

    fn stored(text: &str) -> Vec<Stored> {
        let row = |(place, (key, is_hidden)): (usize, (String, bool))| Stored {
            message_id: place.to_string(),
            key,
            stands: !is_hidden,
            is_prompt: true,
            said_at: None,
        };
        rows(text).enumerate().map(row).collect()
    }

    fn after(before: &str, source: &str) -> Result<String, Diverged> {
        let offered = Vec::from_iter(rows(source).map(|(key, is_abandoned)| Offered {
            key,
            is_abandoned,
            is_prompt: true,
            said_at: None,
        }));
        let plan = plan(&stored(before), &offered)?;
        let from = plan.rewind_from.map_or(usize::MAX, |id| id.parse().unwrap());
        let old = before.split_whitespace().enumerate().map(|(place, word)| match place >= from {
            true => format!("-{}", word.trim_start_matches('-')),
            false => word.to_owned(),
        });
        let new = source
            .split_whitespace()
            .zip(plan.verdicts)
            .filter(|(_, verdict)| matches!(verdict, Verdict::New(_)));
        Ok(Vec::from_iter(old.chain(new.map(|(word, _)| word.to_owned()))).join(" "))
    }

    #[test]
    fn each_change_in_the_source_is_followed() {
        for (before, source, expected) in [
            ("a b", "a b c", "a b c"),
            ("a b", "a -b", "a -b"),
            ("a b", "a -b c", "a -b c"),
            ("a b", "a c", "a -b c"),
            ("a -b c", "a -c b", "a -b -c b"),
            ("a b c", "a b", "a b c"),
            ("a -b", "a b c", "a -b c"),
            ("a -b c", "a b -c d", "a -b -c d"),
            ("a here", "a b", "a here b"),
            ("a c", "a b c d", "a c d"),
            ("a b c", "a c d", "a b c d"),
        ] {
            assert_eq!(after(before, source).unwrap(), expected, "{before} to {source}");
        }
    }

    #[test]
    fn an_older_copy_that_ends_in_half_a_reply_hides_nothing() {
        let stored = Vec::from_iter(
            stored("a whole z")
                .into_iter()
                .zip(0..)
                .map(|(row, at)| Stored { said_at: Some(at), ..row }),
        );
        let offered = [("a", 0), ("half", 1)].map(|(key, at)| Offered {
            key: key.into(),
            is_abandoned: false,
            is_prompt: true,
            said_at: Some(at),
        });
        let plan = plan(&stored, &offered).unwrap();
        assert_eq!(
            (plan.rewind_from, plan.verdicts),
            (None, vec![Verdict::Known, Verdict::TooLate])
        );
    }

    #[test]
    fn what_was_said_here_is_never_hidden() {
        assert!(after("a b here", "a -b c").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_session_follows_a_source_that_grows_and_goes_back(steps in vec((0..4_usize, 0..3_usize), 1..12)) {
            let (mut source, mut session) = (Vec::<String>::new(), String::new());
            let standing = |text: &str| Vec::from_iter(rows(text).filter(|row| !row.1));
            for (dropped, added) in steps {
                source.iter_mut().rev().filter(|word| !word.starts_with('-')).take(dropped).for_each(|word| word.insert(0, '-'));
                source.extend(Vec::from_iter((0..added).map(|n| format!("m{}", source.len() + n))));
                let source = source.join(" ");
                session = after(&session, &source).unwrap();
                prop_assert_eq!(standing(&session), standing(&source));
                prop_assert_eq!(&after(&session, &source).unwrap(), &session);
            }
        }
    }
}
