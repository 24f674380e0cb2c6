//! Adds messages from elsewhere to a transcript, and sorts them into turns.

use afterword_kit::new_id;
use afterword_proto::{
    internal::v1::{MessageRecord, event_record::Kind as Event},
    v1::{HistoryChanged, Role, Visibility},
};

use super::Change;

impl Change {
    pub(crate) fn import(&mut self, messages: Vec<MessageRecord>) {
        if messages.is_empty() {
            return;
        }
        self.review_gives_way();
        // A turn that was undone before the import has its own id, and leaves its ordinal to the next.
        let mut rewound_turn = None;
        for message in messages {
            let detail = &mut self.state.detail;
            let starts_turn =
                (message.role(), message.visibility()) == (Role::User, Visibility::Normal);
            match (starts_turn, message.rewound_by.is_some()) {
                (true, true) => rewound_turn = Some((new_id(), detail.turn_ordinal + 1)),
                (true, false) => {
                    (detail.turn_id, detail.turn_ordinal) = (new_id(), detail.turn_ordinal + 1)
                }
                (false, _) => {}
            }
            if message.rewound_by.is_none() {
                rewound_turn = None;
            }
            let (turn_id, turn_ordinal) = rewound_turn
                .clone()
                .unwrap_or_else(|| (detail.turn_id.clone(), detail.turn_ordinal));
            self.append(MessageRecord { turn_id, turn_ordinal, ..message });
        }
        self.emit(Event::HistoryChanged(HistoryChanged { revision: self.state.head.revision.0 }));
    }
}
