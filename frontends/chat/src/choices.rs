//! What there is to choose from: sessions, profiles, earlier prompts and search hits, each as a line of a list. Pure.

use std::ops::Range;

use afterword_client::{v1::*, wording::local_time};
use afterword_kit::text::preview;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Session,
    Profile,
    Edit,
    Search,
}

#[derive(Clone)]
pub(super) enum Choice {
    Session(String),
    Profile(String),
    Hit { session_id: String, message_id: String },
    Prompt { message_id: String, text: String, revision: u64 },
}

pub(super) struct Entry {
    pub(super) label: String,
    pub(super) highlights: Vec<Range<usize>>,
    pub(super) aside: String,
    pub(super) choice: Choice,
}

impl Entry {
    fn new(label: String, aside: String, choice: Choice) -> Self {
        Self { label, highlights: Vec::new(), aside, choice }
    }
}

pub(super) fn title(row: &Session) -> &str {
    let otherwise = if row.session_id.is_empty() { "New session" } else { "Untitled" };
    [&row.title, &row.preview]
        .into_iter()
        .find(|text| !text.is_empty())
        .map_or(otherwise, |text| text)
}

pub(super) fn session(row: &Session) -> Entry {
    let aside = if row.archived { "archived".to_owned() } else { local_time(row.updated_at) };
    Entry::new(title(row).to_owned(), aside, Choice::Session(row.session_id.clone()))
}

pub(super) fn profiles(page: ListProfilesResponse) -> Vec<Entry> {
    let entry = |name: String| Entry::new(name.clone(), String::new(), Choice::Profile(name));
    page.profiles.into_iter().map(|profile| entry(profile.name)).collect()
}

pub(super) fn prompts(page: ListMessagesResponse) -> Vec<Entry> {
    let is_editable =
        |message: &Message| message.role() == Role::User && !message.steering && !message.truncated;
    let entry = |Message { message_id, text, turn_ordinal, .. }| {
        let (label, aside) = (preview(&text, 300), format!("turn {turn_ordinal}"));
        Entry::new(label, aside, Choice::Prompt { message_id, text, revision: page.revision })
    };
    page.messages.into_iter().filter(is_editable).map(entry).collect()
}

pub(super) fn hits(page: SearchResponse) -> Vec<Entry> {
    let entry = |hit: SearchHit| Entry {
        label: hit.snippet,
        highlights: hit.highlights.iter().map(|at| at.start as usize..at.end as usize).collect(),
        aside: match &*hit.session_title {
            "" => local_time(hit.created_at),
            title => preview(title, 24),
        },
        choice: Choice::Hit { session_id: hit.session_id, message_id: hit.message_id },
    };
    page.hits.into_iter().map(entry).collect()
}
