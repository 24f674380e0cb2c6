//! A session's record is in two parts: the columns that the store guards, and the detail that it only keeps.

use afterword_kit::{Error, Result, SessionId};
use afterword_proto::internal::v1::{self as wire, SessionDetail, SessionRecord};

use super::required;
use crate::session::{Session, Standing, Undone};

impl TryFrom<SessionRecord> for Session {
    type Error = Error;

    fn try_from(record: SessionRecord) -> Result<Self> {
        let detail = required(record.detail, "a session's detail")?;
        let undone = detail.undone.into_iter().map(
            |wire::Undone { rewind, before, turns, rows, restoration, owed_check }| {
                let rewind = required(rewind, "an undo's rewind")?;
                Ok(Undone {
                    rewind,
                    before: required(before, "an undo's standing")?.into(),
                    turns,
                    rows,
                    restoration,
                    owed_check,
                })
            },
        );
        Ok(Self {
            id: required(SessionId::parse(&record.session_id).ok(), "a session's id")?,
            head: required(record.head, "a session's head")?.into(),
            source: record.source,
            source_key: record.source_key,
            origin_session_id: detail.origin_session_id,
            title: detail.title,
            titled: detail.titled,
            owes_check: detail.owes_check,
            curated: detail.curated,
            unread: detail.unread,
            pinned: record.pinned,
            archived: record.archived,
            policy: required(detail.policy, "a session's launch policy")?,
            knowledge_snapshot: record.knowledge_snapshot,
            created_at: detail.created_at,
            updated_at: record.updated_at,
            last_message_at: detail.last_message_at,
            quiet_since: record.quiet_since,
            last_position: record.last_position,
            reset_after: record.reset_after,
            standing: required(detail.standing, "a session's standing")?.into(),
            undone: undone.collect::<Result<_>>()?,
            run_count: detail.run_count,
            usage: detail.usage,
            activity: required(detail.activity, "a session's activity")?,
            has_open_runs: record.has_open_runs,
            owner_alive: record.owner_alive,
        })
    }
}

impl From<Session> for SessionRecord {
    fn from(session: Session) -> Self {
        let undone = session.undone.into_iter().map(
            |Undone { rewind, before, turns, rows, restoration, owed_check }| wire::Undone {
                rewind: Some(rewind),
                before: Some(before.into()),
                turns,
                rows,
                restoration,
                owed_check,
            },
        );
        Self {
            session_id: session.id.into(),
            head: Some((&session.head).into()),
            source: session.source,
            source_key: session.source_key,
            pinned: session.pinned,
            archived: session.archived,
            knowledge_snapshot: session.knowledge_snapshot,
            updated_at: session.updated_at,
            quiet_since: session.quiet_since,
            last_position: session.last_position,
            reset_after: session.reset_after,
            has_open_runs: session.has_open_runs,
            owner_alive: session.owner_alive,
            detail: Some(SessionDetail {
                origin_session_id: session.origin_session_id,
                title: session.title,
                titled: session.titled,
                owes_check: session.owes_check,
                curated: session.curated,
                unread: session.unread,
                policy: Some(session.policy),
                created_at: session.created_at,
                last_message_at: session.last_message_at,
                standing: Some(session.standing.into()),
                undone: undone.collect(),
                run_count: session.run_count,
                usage: session.usage,
                activity: Some(session.activity),
            }),
        }
    }
}

impl From<wire::Standing> for Standing {
    /// A session with no messages may have been stored without counts and marks, which are then zero.
    fn from(record: wire::Standing) -> Self {
        Self {
            turn_id: record.turn_id,
            turn_ordinal: record.turn_ordinal,
            displayed: record.displayed.unwrap_or_default(),
            reviewable_count: record.reviewable_count,
            marks: record.marks.unwrap_or_default(),
            context_tokens: record.context_tokens,
            preview: record.preview,
        }
    }
}

impl From<Standing> for wire::Standing {
    fn from(standing: Standing) -> Self {
        Self {
            turn_id: standing.turn_id,
            turn_ordinal: standing.turn_ordinal,
            displayed: Some(standing.displayed),
            reviewable_count: standing.reviewable_count,
            marks: Some(standing.marks),
            context_tokens: standing.context_tokens,
            preview: standing.preview,
        }
    }
}
