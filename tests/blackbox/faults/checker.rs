//! Compares what clients were told with what is stored. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
    time::Instant,
};

use regex::Regex;

use super::clients::PROFILES;
use crate::prelude::*;

#[derive(Clone, Default)]
pub(crate) struct History {
    pub(super) sessions: Vec<Record>,
    pub(super) knowledge: Vec<Knowledge>,
    /// The arguments of each call that reached the tool's server.
    pub(super) tool_calls: Vec<String>,
    /// Model requests that held words of both profiles.
    pub(super) mixed_requests: Vec<String>,
}

/// One session.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) profile: &'static str,
    pub(super) told: Vec<Told>,
    pub(super) watched: Vec<Event>,
    /// As they are stored in the end.
    pub(super) audit: Vec<Message>,
    pub(super) runs: Vec<Run>,
    pub(super) events: Vec<Event>,
    pub(super) children: Vec<Child>,
    pub(super) schedules: Vec<Schedule>,
}

#[derive(Clone)]
pub(super) struct Child {
    pub(super) audit: Vec<Message>,
    pub(super) runs: Vec<Run>,
    pub(super) events: Vec<Event>,
}

#[derive(Clone, Debug)]
pub(super) enum Told {
    /// The prompt with this word was taken.
    Stored {
        word: String,
    },
    /// To be sent once.
    Scheduled {
        prompt: String,
    },
    /// The turn of this prompt was undone or edited.
    Hidden {
        message_id: String,
        at: Instant,
    },
    Displayed {
        asked_at: Instant,
        messages: Vec<Message>,
    },
    Ended(Box<Run>),
}

#[derive(Clone)]
pub(super) struct Knowledge {
    pub(super) profile: String,
    pub(super) changesets: Vec<Changeset>,
    pub(super) memories: Vec<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Broken {
    Lost,
    Doubled,
    NeverAcknowledged,
    UndoneReturned,
    ToolRanTwice,
    NotOneEnd,
    WatchGap,
    PartialChangeset,
    ProfilesMixed,
    TurnGivenUp,
    ApprovalLost,
    ChildAstray,
    FiringLost,
    FiringDoubled,
    FiringsOverlap,
}

/// The prompts' words in a text.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(amber|birch)s\d[pq]\d+").unwrap());
    WORD.find_iter(text).map(|found| found.as_str())
}

pub(super) fn violations(history: &History) -> Vec<(Broken, String)> {
    let mut found = Findings::default();
    for record in &history.sessions {
        found.prompts(record);
        found.hidden_turns(record);
        found.runs(record);
        found.lasting_work(record);
        let is_whole =
            record.events.iter().map(|event| event.seq).eq(1..=record.events.len() as u64);
        // An event shows its message as it is now, which an undo changes.
        let outline = |event: &Event| {
            (event.seq, event.created_at, event.kind.as_ref().map(std::mem::discriminant))
        };
        let is_same = record.watched.iter().map(outline).eq(record.events.iter().map(outline));
        found.unless(is_whole && is_same, Broken::WatchGap, record.profile);
        found.only_own(
            record.profile,
            &(&record.told, &record.watched, &record.audit, &record.runs),
        );
    }
    for knowledge in &history.knowledge {
        found.changesets(knowledge, history);
        found.only_own(&knowledge.profile, &(&knowledge.changesets, &knowledge.memories));
    }
    for (arguments, times) in tally(&history.tool_calls) {
        found.unless(times == 1, Broken::ToolRanTwice, arguments);
    }
    found.0.extend(history.mixed_requests.iter().map(|text| (Broken::ProfilesMixed, text.clone())));
    found.0
}

#[derive(Default)]
pub(super) struct Findings(Vec<(Broken, String)>);

impl Findings {
    pub(super) fn unless(&mut self, holds: bool, broken: Broken, subject: &str) {
        self.0.extend((!holds).then(|| (broken, subject.to_owned())));
    }

    fn prompts(&mut self, record: &Record) {
        let prompts = record
            .audit
            .iter()
            .filter(|message| message.role() == Role::User && !message.automatic);
        let mut stored =
            tally(prompts.map(|message| words(&message.text).next().unwrap_or_default()));
        for told in &record.told {
            if let Told::Stored { word } = told {
                let times = stored.remove(word.as_str()).unwrap_or(0);
                self.unless(times > 0, Broken::Lost, word);
                self.unless(times < 2, Broken::Doubled, word);
            }
        }
        stored.keys().for_each(|word| self.unless(false, Broken::NeverAcknowledged, word));

        // So is every message that anyone was shown, the replies included.
        let texts: BTreeMap<_, _> =
            record.audit.iter().map(|message| (&message.message_id, &message.text)).collect();
        let watched = record.watched.iter().filter_map(|event| match &event.kind {
            Some(event::Kind::MessageAdded(message)) => Some(message),
            _ => None,
        });
        for message in watched.chain(record.displays().flat_map(|(_, messages)| messages)) {
            self.unless(
                texts.get(&message.message_id) == Some(&&message.text),
                Broken::Lost,
                &message.text,
            );
        }
        let replies = record.audit.iter().filter(|message| {
            message.role() == Role::Assistant && !message.text.is_empty() && !message.interrupted
        });
        for (turn_id, times) in tally(replies.map(|message| &message.turn_id)) {
            self.unless(times == 1, Broken::Doubled, turn_id);
        }
    }

    fn hidden_turns(&mut self, record: &Record) {
        let mut hidden = BTreeMap::new();
        for told in &record.told {
            if let Told::Hidden { message_id, at } = told
                && let Some(prompt) =
                    record.audit.iter().find(|message| message.message_id == *message_id)
            {
                self.unless(
                    hidden.insert(&prompt.turn_id, at).is_none(),
                    Broken::UndoneReturned,
                    &prompt.text,
                );
            }
        }
        for message in &record.audit {
            let was_hidden = hidden.contains_key(&message.turn_id);
            self.unless(message.rewound || !was_hidden, Broken::UndoneReturned, &message.text);
            self.unless(!message.rewound || was_hidden, Broken::Lost, &message.text);
        }
        for (asked_at, messages) in record.displays() {
            for message in messages {
                let is_due = hidden.get(&message.turn_id).is_none_or(|at| *at > asked_at);
                self.unless(is_due, Broken::UndoneReturned, &message.text);
            }
        }
    }

    fn runs(&mut self, record: &Record) {
        let ends = tally(record.events.iter().filter_map(|event| match &event.kind {
            Some(event::Kind::RunEnded(run)) => Some(&run.run_id),
            _ => None,
        }));
        for run in &record.runs {
            self.unless(
                !run.state().is_open() && ends.get(&run.run_id) == Some(&1),
                Broken::NotOneEnd,
                &run.run_id,
            );
        }
        let mut unheard_of: BTreeMap<_, _> = record
            .runs
            .iter()
            .filter(|run| run.schedule_id.is_empty())
            .map(|run| (&run.run_id, run))
            .collect();
        for told in &record.told {
            if let Told::Ended(run) = told {
                self.unless(record.runs.contains(run), Broken::NotOneEnd, &run.run_id);
                unheard_of.remove(&run.run_id);
            }
        }
        unheard_of.keys().for_each(|run_id| self.unless(false, Broken::NeverAcknowledged, run_id));
    }

    fn changesets(&mut self, knowledge: &Knowledge, history: &History) {
        for changeset in &knowledge.changesets {
            let edits =
                format!("{:?}", changeset.edits.iter().map(|edit| &edit.diff).collect::<Vec<_>>());
            let added = |verb| -> BTreeSet<_> {
                words(&edits).filter(|word| edits.contains(&format!("{word}{verb}"))).collect()
            };
            let is_whole = !added("grow").is_empty() && added("grow") == added("sell");
            self.unless(is_whole, Broken::PartialChangeset, &edits);
        }
        let edits = knowledge.changesets.iter().flat_map(|changeset| &changeset.edits);
        let applied = tally(
            edits.filter(|edit| edit.outcome() == EditOutcome::Applied).map(|edit| &edit.content),
        );
        self.unless(
            applied == tally(knowledge.memories.iter().map(|memory| &memory.content)),
            Broken::PartialChangeset,
            "the memories",
        );
        // A changeset and the end of its review are one commit.
        let own = history.sessions.iter().filter(|record| record.profile == knowledge.profile);
        let named: BTreeSet<_> = own
            .flat_map(|record| &record.runs)
            .map(|run| &run.changeset_id)
            .filter(|id| !id.is_empty())
            .collect();
        let stored: BTreeSet<_> =
            knowledge.changesets.iter().map(|changeset| &changeset.changeset_id).collect();
        named
            .symmetric_difference(&stored)
            .for_each(|id| self.unless(false, Broken::PartialChangeset, id));
    }

    fn only_own(&mut self, profile: &str, seen: &dyn std::fmt::Debug) {
        let seen = format!("{seen:?}");
        for other in PROFILES.iter().filter(|other| **other != profile) {
            self.unless(!seen.contains(other), Broken::ProfilesMixed, profile);
        }
    }
}

impl Record {
    fn displays(&self) -> impl Iterator<Item = (&Instant, &Vec<Message>)> {
        self.told.iter().filter_map(|told| match told {
            Told::Displayed { asked_at, messages } => Some((asked_at, messages)),
            _ => None,
        })
    }
}

impl History {
    pub(super) fn summary(&self) -> String {
        let count = |pick: fn(&Told) -> bool| {
            self.sessions.iter().flat_map(|record| &record.told).filter(|told| pick(told)).count()
        };
        format!(
            "{} prompts, {} undone or edited, {} tool calls, {} changesets, {} events watched, {} children, {} firings, {} turns started again; runs: {:?}",
            count(|told| matches!(told, Told::Stored { .. })),
            count(|told| matches!(told, Told::Hidden { .. })),
            self.tool_calls.len(),
            self.knowledge.iter().map(|knowledge| knowledge.changesets.len()).sum::<usize>(),
            self.sessions.iter().map(|record| record.watched.len()).sum::<usize>(),
            self.sessions.iter().map(|record| record.children.len()).sum::<usize>(),
            self.sessions.iter().flat_map(|record| &record.schedules).map(|schedule| schedule.firing_count).sum::<u64>(),
            self.sessions.iter().flat_map(|record| &record.events).filter(|event| matches!(&event.kind, Some(event::Kind::RunStarted(run)) if run.kind() == RunKind::Turn && run.attempt == 2)).count(),
            tally(self.sessions.iter().flat_map(|record| &record.runs).map(|run| {
                (run.kind(), run.error.as_ref().map_or(run.state().as_str_name(), |error| &error.reason))
            })),
        )
    }
}

pub(super) fn tally<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
