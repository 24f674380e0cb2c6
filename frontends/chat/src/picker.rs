//! A list to choose from by typing.

use afterword_client::{Call, Error, v1::*};

use crate::{
    choices::{self, Entry, Purpose},
    news::News,
    server::{Server, Task},
};

const NOTHING: &str = "Nothing found.";

pub(super) struct Picker {
    pub(super) purpose: Purpose,
    pub(super) query: String,
    pub(super) selected: usize,
    /// Said in place of an empty list.
    pub(super) status: String,
    entries: Vec<Entry>,
    _fetch: Option<Task>,
}

impl Picker {
    pub(super) fn sessions(rows: &[Session], query: &str) -> Self {
        let entries = rows.iter().map(choices::session).collect();
        Self { entries, ..Self::empty(Purpose::Session, query, NOTHING) }
    }

    pub(super) fn profiles(server: &Server, query: &str) -> Self {
        let request = ListProfilesRequest { page_size: 1000, ..Default::default() };
        Self::fetching(Purpose::Profile, query, server, request, choices::profiles)
    }

    /// An edit hides what follows its prompt, so it is made on the very page that it was chosen from.
    pub(super) fn prompts(server: &Server, session_id: &str, query: &str) -> Self {
        let request = ListMessagesRequest {
            profile: server.profile(),
            session_id: session_id.into(),
            newest_first: true,
            page_size: 1000,
            ..Default::default()
        };
        Self::fetching(Purpose::Edit, query, server, request, choices::prompts)
    }

    pub(super) fn search(server: &Server, query: &str) -> Self {
        if query.trim().is_empty() {
            let status = "Type words to find in this profile's conversations.";
            return Self::empty(Purpose::Search, query, status);
        }
        let request =
            SearchRequest { profile: server.profile(), query: query.into(), ..Default::default() };
        Self::fetching(Purpose::Search, query, server, request, choices::hits)
    }

    fn empty(purpose: Purpose, query: &str, status: &str) -> Self {
        let (query, status) = (query.into(), status.into());
        Self { purpose, query, selected: 0, status, entries: Vec::new(), _fetch: None }
    }

    fn fetching<C: Call + 'static>(
        purpose: Purpose,
        query: &str,
        server: &Server,
        request: C,
        entries: fn(C::Response) -> Vec<Entry>,
    ) -> Self {
        let asked = query.to_owned();
        let fetch =
            server.ask(request, move |page| News::Entries(purpose, asked, page.map(entries)));
        Self { _fetch: Some(fetch), ..Self::empty(purpose, query, "…") }
    }

    pub(super) fn change_query(&mut self, server: &Server, change: impl FnOnce(&mut String)) {
        change(&mut self.query);
        self.selected = 0;
        if self.purpose == Purpose::Search {
            *self = Self::search(server, &self.query);
        }
    }

    pub(super) fn select(&mut self, by: isize) {
        let last = self.matches().len().saturating_sub(1);
        self.selected = self.selected.saturating_add_signed(by).min(last);
    }

    pub(super) fn matches(&self) -> Vec<&Entry> {
        let query =
            if self.purpose == Purpose::Search { String::new() } else { self.query.to_lowercase() };
        let has_all = |entry: &&Entry| {
            query.split_whitespace().all(|word| entry.label.to_lowercase().contains(word))
        };
        self.entries.iter().filter(has_all).collect()
    }

    pub(super) fn take(
        &mut self,
        purpose: Purpose,
        query: &str,
        entries: Result<Vec<Entry>, Error>,
    ) {
        if purpose == self.purpose && (purpose != Purpose::Search || query == self.query) {
            (self.entries, self.status) = match entries {
                Ok(entries) if purpose == Purpose::Search => (
                    entries,
                    "No message has all of these as whole words. Ctrl+S finds titles.".into(),
                ),
                Ok(entries) => (entries, NOTHING.into()),
                Err(error) => (Vec::new(), error.message),
            };
        }
    }
}
