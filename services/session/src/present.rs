//! Stored records as clients see them. Pure. Nothing made here exceeds a gRPC client's default limit.

use afterword_kit::{text::cut, timestamp};
use afterword_proto::{
    internal::v1::{EventEntry, MessageRecord, RunRecord, SessionRecord, event_record},
    v1::{self, Part, RunKind, SessionStatus, event, part::Kind},
};

/// All that one message or run may hold, and how much of that its parts may take.
const CONTENT_BYTES: usize = (4 << 20) - (256 << 10);
const PARTS_BYTES: usize = 3 << 20;

pub(crate) fn session(record: SessionRecord) -> v1::Session {
    let head = record.head.unwrap_or_default();
    let detail = record.detail.unwrap_or_default();
    let activity = detail.activity.unwrap_or_default();
    let displayed = detail.displayed.unwrap_or_default();
    let idle = v1::Session {
        session_id: record.session_id,
        title: detail.title,
        source: record.source,
        status: SessionStatus::Idle.into(),
        active_run_id: String::new(),
        active_review_id: activity.review_run_id,
        pending_user_text: String::new(),
        queued_count: activity.queued_count,
        created_at: Some(timestamp(detail.created_at)),
        updated_at: Some(timestamp(record.updated_at)),
        last_message_at: detail.last_message_at.map(timestamp),
        run_started_at: None,
        revision: head.revision,
        event_seq: head.event_seq,
        message_count: displayed.user + displayed.assistant + displayed.tool,
        model: detail.policy.unwrap_or_default().model,
        usage: Some(v1::SessionUsage {
            turns: Some(detail.turn_usage.unwrap_or_default()),
            reviews: Some(detail.review_usage.unwrap_or_default()),
        }),
    };
    // An open turn whose owner is dead is not running, whether or not anyone has noticed yet.
    if activity.turn_run_id.is_empty() || !record.owner_alive {
        return idle;
    }
    v1::Session {
        status: SessionStatus::Running.into(),
        active_run_id: activity.turn_run_id,
        pending_user_text: activity.turn_preview,
        run_started_at: activity.turn_started_at.map(timestamp),
        ..idle
    }
}

pub(crate) fn message(record: MessageRecord) -> v1::Message {
    let mut text = Part::joined_text(&record.parts);
    let mut parts = record.parts;
    let mut room = Room::new(PARTS_BYTES);
    parts.iter_mut().for_each(|part| room.fit_part(part));
    room.left += CONTENT_BYTES - PARTS_BYTES;
    room.fit(&mut text);
    v1::Message {
        message_id: record.message_id,
        role: record.role,
        parts,
        text,
        turn_id: record.turn_id,
        turn_ordinal: record.turn_ordinal,
        visibility: record.visibility,
        interrupted: record.interrupted,
        rewound: record.rewound_by.is_some(),
        created_at: Some(timestamp(record.created_at)),
        external_id: record.external_id.unwrap_or_default(),
        truncated: room.exceeded,
    }
}

pub(crate) fn run(session_id: &str, record: RunRecord, reply: Option<MessageRecord>) -> v1::Run {
    let mut text = match (record.kind(), reply) {
        (RunKind::Review, _) => record.summary,
        (_, Some(reply)) => Part::joined_text(&reply.parts),
        (_, None) => record.draft_text,
    };
    let mut room = Room::new(CONTENT_BYTES);
    room.fit(&mut text);
    v1::Run {
        run_id: record.run_id,
        session_id: session_id.to_owned(),
        kind: record.kind,
        state: record.state,
        text,
        error: record.error,
        usage: Some(record.usage.unwrap_or_default()),
        changeset_id: record.changeset_id,
        created_at: Some(timestamp(record.created_at)),
        started_at: record.started_at.map(timestamp),
        ended_at: record.ended_at.map(timestamp),
        truncated: room.exceeded,
    }
}

pub(crate) fn partial_reply(turn: &RunRecord) -> v1::PartialReply {
    let (mut text, mut reasoning) = (turn.draft_text.clone(), turn.draft_reasoning.clone());
    let mut room = Room::new(PARTS_BYTES);
    room.fit(&mut text);
    room.fit(&mut reasoning);
    let run_id = turn.run_id.clone();
    v1::PartialReply { run_id, attempt: turn.attempt, text, reasoning, truncated: room.exceeded }
}

/// Live and replayed events both come through here, so they are the same.
pub(crate) fn event(session_id: &str, entry: EventEntry) -> v1::Event {
    use event_record::Kind as Stored;
    let record = entry.event.unwrap_or_default();
    let about = entry.run.unwrap_or_default();
    let kind = record.kind.map(|kind| match kind {
        Stored::RunQueued(queued) => event::Kind::RunQueued(queued),
        Stored::RunStarted(started) => event::Kind::RunStarted(started),
        Stored::HistoryChanged(changed) => event::Kind::HistoryChanged(changed),
        Stored::RunEnded(_) => event::Kind::RunEnded(run(session_id, about, entry.message)),
        Stored::MessageAdded(_) => {
            event::Kind::MessageAdded(message(entry.message.unwrap_or_default()))
        }
        Stored::ReviewSummary(_) => event::Kind::ReviewSummary(v1::ReviewSummary {
            run_id: about.run_id,
            text: about.summary,
            changeset_id: about.changeset_id,
        }),
    });
    v1::Event { seq: record.seq, created_at: Some(timestamp(record.created_at)), kind }
}

/// Bytes that several fields share, first come first served.
struct Room {
    left: usize,
    exceeded: bool,
}

impl Room {
    fn new(bytes: usize) -> Self {
        Self { left: bytes, exceeded: false }
    }

    fn fit(&mut self, text: &mut String) {
        let kept = cut(text, self.left).len();
        self.exceeded |= kept < text.len();
        self.left -= kept;
        text.truncate(kept);
    }

    fn fit_part(&mut self, part: &mut Part) {
        let texts = match &mut part.kind {
            Some(Kind::Text(text) | Kind::Reasoning(text)) => vec![text],
            Some(Kind::ToolCall(call)) => {
                vec![&mut call.call_id, &mut call.name, &mut call.arguments]
            }
            Some(Kind::ToolResult(result)) => vec![&mut result.call_id, &mut result.text],
            None => Vec::new(),
        };
        texts.into_iter().for_each(|text| self.fit(text));
        match self.left.checked_sub(part.provider_data.len()) {
            Some(left) => self.left = left,
            // Half of an opaque value is of no use to anyone.
            None => (part.provider_data, self.exceeded) = (Vec::new(), true),
        }
    }
}
