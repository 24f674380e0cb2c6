//! A profile's sessions.

use std::{cmp::Reverse, collections::HashMap};

use super::age;
use crate::v1::{Session, watch_sessions_response::Item};

/// What [`Client::watch_sessions`](crate::Client::watch_sessions) has delivered so far.
#[derive(Clone, Debug, Default)]
pub struct SessionList {
    rows: Vec<Session>,
    /// A snapshot's pages. The old rows stay on show until it is whole.
    incoming: Vec<Session>,
}

impl SessionList {
    /// Pinned ones first, and then the most recently active. Archived ones are among them.
    pub fn rows(&self) -> &[Session] {
        &self.rows
    }

    pub fn get(&self, session_id: &str) -> Option<&Session> {
        self.rows.iter().find(|row| row.session_id == session_id)
    }

    pub fn apply(&mut self, item: Item) {
        match item {
            Item::Snapshot(page) => {
                if page.first {
                    self.incoming.clear();
                }
                self.incoming.extend(page.sessions);
                if page.last {
                    self.adopt_snapshot();
                }
            }
            Item::Changed(row) => {
                if let Some(place) =
                    self.rows.iter().position(|old| old.session_id == row.session_id)
                {
                    if age(&row) < age(&self.rows[place]) {
                        return;
                    }
                    self.rows.remove(place);
                }
                self.rows
                    .insert(self.rows.partition_point(|other| order(other) < order(&row)), row);
            }
            Item::RemovedSessionId(id) => self.rows.retain(|row| row.session_id != id),
        }
    }

    fn adopt_snapshot(&mut self) {
        let mut old: HashMap<_, _> =
            self.rows.drain(..).map(|row| (row.session_id.clone(), row)).collect();
        let newer = |row: Session| {
            old.remove(&row.session_id).filter(|old| age(old) > age(&row)).unwrap_or(row)
        };
        self.rows = self.incoming.drain(..).map(newer).collect();
        self.rows.sort_by(|a, b| order(a).cmp(&order(b)));
    }
}

fn order(row: &Session) -> impl Ord {
    Reverse((row.pinned, row.updated_at.map(|time| (time.seconds, time.nanos)), &row.session_id))
}
