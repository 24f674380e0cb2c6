//! Stored records as clients see them. Pure. All but the `whole_` ones fit a gRPC client's default limit.

use afterword_kit::{Result, SessionId, text::cut, timestamp};
use afterword_knowledge::rules;
use afterword_proto::{
    internal::v1::{
        ChangesetEntry, EventRecord, MessageRecord, changeset_entry::Step, event_record,
    },
    shown::{self, CONTENT_BYTES, PARTS_BYTES, Room},
    v1::{self, EditOutcome, Part, RunKind, SessionStatus, event},
};

use crate::{
    record::{lacks, required},
    run::{Life, Run, RunEntry, Turn},
    session::Session,
};

pub(crate) fn session(session: Session) -> v1::Session {
    let Session { activity, standing, .. } = session;
    let (marks, usage) = (standing.marks, session.usage.unwrap_or_default());
    let zero_if_none = |usage: Option<v1::Usage>| Some(usage.unwrap_or_default());
    let idle = v1::Session {
        session_id: session.id.into(),
        title: session.title,
        source: session.source,
        status: SessionStatus::Idle.into(),
        active_run_id: String::new(),
        active_review_id: activity.review_run_id,
        pending_user_text: String::new(),
        queued_count: activity.queued_count,
        created_at: Some(timestamp(session.created_at)),
        updated_at: Some(timestamp(session.updated_at)),
        last_message_at: session.last_message_at.map(timestamp),
        run_started_at: None,
        revision: session.head.revision.0,
        event_seq: session.head.event_seq.0,
        message_count: standing.displayed.total(),
        model: session.policy.model,
        usage: Some(v1::SessionUsage {
            turns: zero_if_none(usage.turns),
            reviews: zero_if_none(usage.reviews),
            compactions: zero_if_none(usage.compactions),
            side_runs: zero_if_none(usage.side_runs),
        }),
        pinned: session.pinned,
        archived: session.archived,
        unread: session.unread,
        parent_session_id: session
            .policy
            .parent
            .map(|parent| parent.session_id)
            .unwrap_or_default(),
        preview: standing.preview,
        source_key: session.source_key.unwrap_or_default(),
        origin_session_id: session.origin_session_id,
        project: session.policy.project,
        workspace: session.policy.workspace.map(|workspace| workspace.path).unwrap_or_default(),
        unreviewed: standing.reviewable_count > 0 && marks.reviewed_through < marks.last_active,
    };
    // An open turn whose owner is dead is not running, whether or not anyone has noticed yet.
    if activity.turn_run_id.is_empty() || !session.owner_alive {
        return idle;
    }
    let status =
        if activity.awaits_approval { SessionStatus::Waiting } else { SessionStatus::Running };
    v1::Session {
        status: status.into(),
        active_run_id: activity.turn_run_id,
        pending_user_text: activity.turn_preview,
        run_started_at: activity.turn_started_at.map(timestamp),
        ..idle
    }
}

pub(crate) fn prefill(prompt: &MessageRecord) -> String {
    cut(&Part::joined_text(&prompt.parts), CONTENT_BYTES).to_owned()
}

pub(crate) fn run(entry: RunEntry) -> v1::Run {
    let mut run = whole_run(entry);
    let mut room = Room::new(CONTENT_BYTES);
    room.fit(&mut run.text);
    room.fit(&mut run.prompt);
    v1::Run { truncated: room.exceeded, ..run }
}

/// Uncut. It may be too large for one response.
pub(crate) fn whole_run(RunEntry { session_id, run, reply }: RunEntry) -> v1::Run {
    let shared = |life: Life, kind: RunKind, text: String| v1::Run {
        run_id: life.id.into(),
        session_id: session_id.into(),
        kind: kind.into(),
        state: life.state.into(),
        text,
        error: life.error,
        usage: Some(life.usage),
        created_at: Some(timestamp(life.created_at)),
        started_at: life.started_at.map(timestamp),
        ended_at: life.ended_at.map(timestamp),
        warnings: life.warnings,
        ..v1::Run::default()
    };
    match run {
        Run::Turn(turn) => {
            let text = reply.map_or(turn.draft.text, |reply| Part::joined_text(&reply.parts));
            v1::Run {
                prompt: Part::labelled_text(&turn.prompt),
                sampling: turn.manner.sampling.map(|sampling| *sampling),
                automatic: turn.manner.automatic,
                schedule_id: turn.manner.schedule_id,
                steered_into_run_id: turn.steered_into.map_or_else(String::new, String::from),
                ..shared(turn.life, RunKind::Turn, text)
            }
        }
        Run::Review(review) => {
            let (kind, changeset_id, automatic) =
                (review.kind(), review.changeset_id, review.automatic);
            v1::Run { changeset_id, automatic, ..shared(review.life, kind, review.summary) }
        }
        Run::Compaction(run) => shared(run.life, RunKind::Compaction, run.report),
        Run::Side(side) => {
            v1::Run { prompt: side.prompt, ..shared(side.life, side.kind.into(), side.answer) }
        }
    }
}

pub(crate) fn partial_reply(turn: &Turn) -> v1::PartialReply {
    let (mut text, mut reasoning) = (turn.draft.text.clone(), turn.draft.reasoning.clone());
    let mut room = Room::new(PARTS_BYTES);
    room.fit(&mut text);
    room.fit(&mut reasoning);
    let (run_id, attempt) = (turn.life.id.to_string(), turn.life.attempt);
    v1::PartialReply { run_id, attempt, text, reasoning, truncated: room.exceeded }
}

/// With the run and the message that it refers to. Live and replayed events both come through here, so they
/// are the same.
pub(crate) fn event(
    session_id: &SessionId,
    record: EventRecord,
    about: Option<Run>,
    said: Option<MessageRecord>,
) -> Result<v1::Event> {
    use event_record::Kind as Stored;
    let (seq, created_at) = (record.seq, Some(timestamp(record.created_at)));
    // One of a kind that only a newer release knows still takes its place in the sequence.
    let Some(kind) = record.kind else { return Ok(v1::Event { seq, created_at, kind: None }) };
    let kind = match kind {
        Stored::RunQueued(queued) => event::Kind::RunQueued(queued),
        Stored::RunStarted(started) => event::Kind::RunStarted(started),
        Stored::HistoryChanged(changed) => event::Kind::HistoryChanged(changed),
        Stored::SessionUpdated(updated) => event::Kind::SessionUpdated(updated),
        Stored::ApprovalRequested(approval) => event::Kind::ApprovalRequested(approval),
        Stored::ApprovalResolved(approval) => event::Kind::ApprovalResolved(approval),
        Stored::RunEnded(_) => event::Kind::RunEnded(run(RunEntry {
            session_id: session_id.clone(),
            run: required(about, "an event's run")?,
            reply: said,
        })),
        Stored::MessageAdded(_) => {
            event::Kind::MessageAdded(shown::message(required(said, "an event's message")?))
        }
        Stored::ReviewSummary(_) => {
            let Some(Run::Review(review)) = about else { return Err(lacks("an event's review")) };
            event::Kind::ReviewSummary(v1::ReviewSummary {
                run_id: review.life.id.into(),
                text: review.summary,
                changeset_id: review.changeset_id,
                automatic: review.automatic,
            })
        }
    };
    Ok(v1::Event { seq, created_at, kind: Some(kind) })
}

pub(crate) fn changeset(entry: ChangesetEntry) -> v1::Changeset {
    let record = entry.changeset.unwrap_or_default();
    let share = PARTS_BYTES / 2 / entry.steps.len().max(1);
    v1::Changeset {
        changeset_id: record.changeset_id,
        author: record.author,
        session_id: record.session_id,
        run_id: record.run_id,
        created_at: Some(timestamp(record.created_at)),
        edits: entry.steps.into_iter().map(|step| edit(step, Room::new(share))).collect(),
    }
}

fn edit(Step { edit, before }: Step, mut room: Room) -> v1::Edit {
    let edit = edit.unwrap_or_default();
    let after = Some(edit.item()).filter(|_| !edit.removes());
    let mut evidence = edit.evidence();
    evidence.iter_mut().for_each(|evidence| room.fit(&mut evidence.quote));
    let mut diff = match edit.outcome() {
        EditOutcome::Refused => String::new(),
        _ => rules::diff(before.as_ref(), after),
    };
    room.fit(&mut diff);
    let name = Some(edit.item().name().to_owned()).filter(|name| !name.is_empty());
    v1::Edit {
        action: edit.action,
        item: name.map(if edit.item().as_skill().is_some() {
            v1::edit::Item::SkillName
        } else {
            v1::edit::Item::MemoryId
        }),
        content: after.or(before.as_ref()).map(|item| item.gist().to_owned()).unwrap_or_default(),
        outcome: edit.outcome().into(),
        reason: edit.reason,
        explanation: rules::explanation(&edit),
        opinion: edit.opinion,
        chore: edit.chore,
        diff,
        truncated: room.exceeded,
        evidence,
        version: edit.version(),
        edit_id: edit.edit_id,
    }
}
