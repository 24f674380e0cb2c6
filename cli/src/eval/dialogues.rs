//! A file of dated conversations, with facts from them and questions about them, as LoCoMo has. Pure.

use afterword_client::v1::{Message, Role};
use afterword_kit::timestamp;
use anyhow::{Context, Result};
use jiff::{civil::DateTime, tz::TimeZone};
use serde::Deserialize;

/// For the speakers of made-up facts.
const STAND_INS: [&str; 10] =
    ["Ingrid", "Tomasz", "Priya", "Mateo", "Yuki", "Femi", "Lucia", "Anders", "Noor", "Kofi"];

#[derive(Deserialize)]
pub(super) struct Dialogues {
    pub(super) conversations: Vec<Dialogue>,
}

#[derive(Deserialize)]
pub(super) struct Dialogue {
    /// The first is the user.
    speakers: [String; 2],
    pub(super) sessions: Vec<Sitting>,
    pub(super) observations: Vec<Observation>,
    pub(super) questions: Vec<Question>,
}

#[derive(Deserialize)]
pub(super) struct Sitting {
    date: String,
    turns: Vec<Turn>,
}

#[derive(Deserialize)]
struct Turn {
    id: String,
    speaker: String,
    text: String,
}

#[derive(Deserialize)]
pub(super) struct Observation {
    text: String,
    evidence: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Question {
    pub(super) question: String,
    /// Turns' ids.
    pub(super) evidence: Vec<String>,
}

impl Dialogues {
    /// The observations, and if those are too few, copies of them about other people.
    pub(super) fn facts(&self) -> impl Iterator<Item = String> {
        let any = self.conversations.iter().any(|dialogue| !dialogue.observations.is_empty());
        let rounds = (0..)
            .take_while(move |_| any)
            .flat_map(|round| self.conversations.iter().map(move |dialogue| (round, dialogue)));
        rounds.enumerate().flat_map(|(number, (round, dialogue))| {
            let renamed = move |fact: &Observation| {
                let speakers = (0..).zip(&dialogue.speakers).filter(|_| round > 0);
                speakers.fold(fact.text.clone(), |text, (side, name)| {
                    text.replace(name, STAND_INS[(2 * number + round + side) % STAND_INS.len()])
                })
            };
            dialogue.observations.iter().map(renamed)
        })
    }
}

impl Dialogue {
    /// Each has its turn's id as its own.
    pub(super) fn messages(&self, sitting: &Sitting) -> Result<Vec<Message>> {
        let date = DateTime::strptime("%I:%M %p on %d %B, %Y", &sitting.date)
            .and_then(|date| TimeZone::UTC.to_timestamp(date));
        let date = date.with_context(|| {
            format!("`{}` is no date such as `1:56 pm on 8 May, 2023`", sitting.date)
        })?;
        let message = |Turn { id, speaker, text }: &Turn| Message {
            message_id: id.clone(),
            role: if *speaker == self.speakers[0] { Role::User } else { Role::Assistant }.into(),
            text: format!("{speaker}: {text}"),
            created_at: Some(timestamp(date.as_microsecond())),
            ..Message::default()
        };
        Ok(sitting.turns.iter().map(message).collect())
    }

    /// The fact that a question needs, if it has one turn for evidence and exactly one fact cites that.
    pub(super) fn needed(&self, question: &Question) -> Option<&str> {
        let [turn] = &question.evidence[..] else { return None };
        let mut citing = self.observations.iter().filter(|fact| fact.evidence.contains(turn));
        citing.next().filter(|_| citing.next().is_none()).map(|fact| &*fact.text)
    }
}
