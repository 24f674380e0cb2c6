//! What the user has sent and the server has not acknowledged. Nothing in it is lost, or sent twice. Pure.

use afterword_client::{new_request_id, v1::Attachment};

/// A prompt, an edit or a command, with where it is going.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Letter {
    pub(super) profile: String,
    pub(super) session_id: String,
    pub(super) text: String,
    pub(super) attachments: Vec<Attachment>,
    /// The prompt that it replaces, and the revision at which that was chosen.
    pub(super) editing: Option<(String, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    OnItsWay,
    /// It waits for an empty input in its session.
    Failed {
        may_have_arrived: bool,
    },
    /// The user has it back, and it may have arrived.
    Returned,
}

/// Oldest first, each with its request id.
#[derive(Default)]
pub(super) struct Outbox(Vec<(String, Letter, Stage)>);

impl Outbox {
    /// Returns the request id to send it under: its old one, if it may have arrived before.
    pub(super) fn send(&mut self, letter: Letter) -> String {
        let earlier = self
            .0
            .extract_if(.., |(_, old, stage)| *stage == Stage::Returned && *old == letter)
            .next();
        let request_id = earlier.map_or_else(new_request_id, |(request_id, ..)| request_id);
        self.0.push((request_id.clone(), letter, Stage::OnItsWay));
        request_id
    }

    pub(super) fn settle(&mut self, request_id: &str) {
        self.0.retain(|(id, ..)| id != request_id);
    }

    pub(super) fn fail(&mut self, request_id: &str, may_have_arrived: bool) -> Option<&Letter> {
        let (_, letter, stage) = self.0.iter_mut().find(|(id, ..)| id == request_id)?;
        *stage = Stage::Failed { may_have_arrived };
        Some(letter)
    }

    /// The oldest that has failed in this session.
    pub(super) fn take_back(&mut self, profile: &str, session_id: &str) -> Option<Letter> {
        let is_here =
            |letter: &Letter| letter.profile == profile && letter.session_id == session_id;
        let place = self.0.iter().position(|(_, letter, stage)| {
            matches!(stage, Stage::Failed { .. }) && is_here(letter)
        })?;
        let (_, letter, stage) = &mut self.0[place];
        if *stage == (Stage::Failed { may_have_arrived: true }) {
            *stage = Stage::Returned;
            return Some(letter.clone());
        }
        Some(self.0.remove(place).1)
    }

    /// Those that the user has not had back.
    pub(super) fn unsent(&self) -> impl Iterator<Item = &Letter> {
        self.0.iter().filter(|(.., stage)| *stage != Stage::Returned).map(|(_, letter, _)| letter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_letters_come_back_in_order_where_they_were_going_and_keep_an_id_that_may_be_in_use() {
        let letter = |text: &str| Letter {
            profile: "p".into(),
            session_id: "s".into(),
            text: text.into(),
            editing: None,
            attachments: Vec::new(),
        };
        let mut outbox = Outbox::default();
        let ids = ["lost", "refused", "taken"].map(|text| outbox.send(letter(text)));
        outbox.fail(&ids[0], true);
        outbox.fail(&ids[1], false);
        outbox.settle(&ids[2]);
        assert!(
            outbox.take_back("other", "s").is_none() && outbox.take_back("p", "other").is_none()
        );
        assert_eq!(outbox.unsent().count(), 2);

        for (text, id, keeps_it) in [("lost", &ids[0], true), ("refused", &ids[1], false)] {
            assert_eq!(outbox.take_back("p", "s").unwrap().text, text);
            assert_eq!(outbox.send(letter(text)) == *id, keeps_it);
        }
        assert!(outbox.take_back("p", "s").is_none());
        assert_ne!(outbox.send(letter("lost")), ids[0]);
    }
}
