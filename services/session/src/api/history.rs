//! The mutators of history.
//!
//! Those that depend on messages read them first, away from the actor, and then commit only if the
//! revision is still the one that they read. What the read found wrong is reported last, so that a busy
//! or changed session says so rather than, say, that there is nothing to undo.

use afterword_kit::{Error, Head, MessageId, Reason, Result, SessionId};
use afterword_proto::{
    internal::v1::{self as internal, MessageRecord, Rows, Span},
    v1::*,
};
use prost::Message as _;

use super::{
    Call, attachments, input,
    runs::MAX_FOCUS_BYTES,
    sessions::MAX_TITLE_BYTES,
    workspace::{Reversal, Rewrite},
};
use crate::{
    learning,
    plan::{Change, Files, Reach, Survey, Tail, Transcript},
    route::Route,
    session::Session,
};

const MAX_SURVIVING_IDS: u32 = 10_000;

/// Something that was worked out from the transcript at one revision.
#[derive(Clone)]
pub(super) struct Read<T> {
    at: Head,
    pub(super) found: Result<T>,
}

impl<T> Read<T> {
    pub(super) fn verify(self, change: &Change, expected_revision: Option<u64>) -> Result<T> {
        change.require_revision(expected_revision)?;
        change.require_unchanged_since(&self.at)?;
        self.found
    }
}

impl Read<Tail> {
    fn rewrite(
        &self,
        call: Call,
        session_id: SessionId,
        route: Route,
        keep_files: bool,
    ) -> Rewrite {
        let calls = self.found.as_ref().map(|tail| tail.calls.clone()).unwrap_or_default();
        Rewrite { call, session_id, route, reversal: Reversal::Calls(calls), keep_files }
    }
}

/// A response, with what became of the files.
macro_rules! with_files {
    ($response:ident, $rest:expr, $files:expr) => {{
        let (rest, Files { restored_files, conflicts, irreversible_calls, copies }) =
            ($rest, $files);
        Ok($response { restored_files, conflicts, irreversible_calls, copies, ..rest })
    }};
}

pub(crate) async fn undo(call: Call, request: UndoRequest) -> Result<UndoResponse> {
    let reach = match (request.turns, MessageId::parse_optional(&request.message_id)?) {
        (turns, None) => Reach::Turns(turns),
        (0, Some(message_id)) => Reach::Message(message_id),
        _ => return Err(Error::invalid("turns", "cannot go with `message_id`; give one of them")),
    };
    let session_id = SessionId::parse(&request.session_id)?;
    let expected_revision = request.expected_revision;
    let read = survey(&call, &session_id, reach).await?;
    let (rewrite, rehearsed) =
        (read.rewrite(call, session_id, Route::Undo, request.keep_files), read.clone());
    let commit = move |call: Call, session_id, restoration: Option<_>| async move {
        learning::until_committed(|| async {
            let (tail, restoration) = (read.clone(), restoration.clone());
            let from = tail.found.as_ref().map_or(u64::MAX, |tail| tail.prompt.position);
            let withdrawn = call.store.preview_rewind(&session_id, from).await?;
            call.mutate(&session_id, Route::Undo, move |change| {
                let tail = tail.verify(change, expected_revision)?;
                with_files!(
                    UndoResponse,
                    change.undo(&tail, withdrawn),
                    change.commit_restoration(restoration)?.and_schedules(&tail)
                )
            })
            .await
        })
        .await
    };
    rewrite.run(move |change| rehearsed.verify(change, expected_revision), commit).await
}

pub(crate) async fn redo(call: Call, request: RedoRequest) -> Result<RedoResponse> {
    let RedoRequest { session_id, expected_revision, keep_files, .. } = request;
    let session_id = SessionId::parse(&session_id)?;
    let number =
        call.store.session(&session_id).await?.undone.last().map_or(0, |undone| undone.restoration);
    let plan = move |change: &mut Change| {
        change.require_revision(expected_revision)?;
        change.require_last_restoration(number)?;
        change.redo()
    };
    let commit = move |call: Call, session_id, restoration| async move {
        let plan = move |change: &mut Change| {
            with_files!(RedoResponse, plan(change)?, change.commit_restoration(restoration)?)
        };
        call.mutate(&session_id, Route::Redo, plan).await
    };
    let reversal = Reversal::Restoration(number);
    Rewrite { call, session_id, route: Route::Redo, reversal, keep_files }.run(plan, commit).await
}

pub(crate) async fn edit(call: Call, request: EditTurnRequest) -> Result<EditTurnResponse> {
    let EditTurnRequest {
        session_id,
        message_id,
        text,
        expected_revision,
        expected_ordinal,
        attachments: added,
        drop_attachments,
        keep_files,
        settings,
        ..
    } = request;
    let settings = input::settings(settings)?;
    let (session_id, message_id) = (SessionId::parse(&session_id)?, MessageId::parse(&message_id)?);
    let max_bytes = call.node.options.limits.prompt_bytes;
    input::text("text", &text, max_bytes)?;
    let added = attachments::accept(&call, &session_id, added).await?;
    if expected_revision.is_none() {
        return Err(Error::invalid(
            "expected_revision",
            "is required; give the revision that is on screen",
        ));
    }
    let tail = survey(&call, &session_id, Reach::Message(message_id.clone())).await?;
    let before = tail.found.as_ref().map_or(0, |tail| tail.prompt.position);
    let surviving_user_message_ids =
        call.store.user_message_ids(&session_id, before, MAX_SURVIVING_IDS).await?;
    let models = call.models().await;

    let rewrite = tail.rewrite(call, session_id, Route::Edit, keep_files);
    let plan = move |change: &mut Change| {
        let tail = tail.verify(change, expected_revision)?;
        if tail.prompt.message_id != message_id.as_str() {
            return Err(Error::invalid(
                "message_id",
                "is not the prompt that starts a turn; name that one",
            ));
        }
        let ordinal = tail.prompt.turn_ordinal;
        if expected_ordinal.is_some_and(|expected| expected != ordinal) {
            let message =
                format!("that message starts turn {ordinal}; list the messages again, then edit");
            return Err(Error::new(Reason::RevisionConflict, message));
        }
        let manner = change.adopt(settings, &models)?;
        let kept = tail
            .prompt
            .parts
            .iter()
            .filter(|part| !drop_attachments && part.as_attachment().is_some());
        let prompt = attachments::prompt(text, kept.cloned().chain(added).collect(), max_bytes)?;
        let run_id = change.edit(&tail, prompt, manner).into();
        Ok((EditTurnResponse { run_id, surviving_user_message_ids, ..Default::default() }, tail))
    };
    let rehearsal = plan.clone();
    let commit = move |call: Call, session_id, restoration| async move {
        let plan = move |change: &mut Change| {
            let (response, tail) = plan(change)?;
            with_files!(
                EditTurnResponse,
                response,
                change.commit_restoration(restoration)?.and_schedules(&tail)
            )
        };
        call.mutate(&session_id, Route::Edit, plan).await
    };
    rewrite.run(rehearsal, commit).await
}

pub(crate) async fn retry(call: Call, request: RetryRequest) -> Result<RetryResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    let settings = input::settings(request.settings)?;
    let tail = survey(&call, &session_id, Reach::Turns(1)).await?;
    let models = call.models().await;
    let rewrite = tail.rewrite(call, session_id, Route::Retry, request.keep_files);
    let plan = move |change: &mut Change| {
        let tail = tail.verify(change, request.expected_revision)?;
        let manner = change.adopt(settings, &models)?;
        let run_id = change.retry(&tail, manner).into();
        Ok((RetryResponse { run_id, ..RetryResponse::default() }, tail))
    };
    let rehearsal = plan.clone();
    let commit = move |call: Call, session_id, restoration| async move {
        let plan = move |change: &mut Change| {
            let (response, tail) = plan(change)?;
            with_files!(
                RetryResponse,
                response,
                change.commit_restoration(restoration)?.and_schedules(&tail)
            )
        };
        call.mutate(&session_id, Route::Retry, plan).await
    };
    rewrite.run(rehearsal, commit).await
}

pub(crate) async fn compact(call: Call, request: CompactRequest) -> Result<CompactResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    input::text("focus", &request.focus, MAX_FOCUS_BYTES)?;
    let models = call.models().await;
    call.mutate(&session_id, Route::Compact, move |change| {
        change.require_revision(request.expected_revision)?;
        change.require_model(&models)?;
        Ok(CompactResponse { run_id: change.compact(request.focus.trim().to_owned()).into() })
    })
    .await
}

pub(crate) async fn reset(call: Call, request: ResetRequest) -> Result<ResetResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    call.mutate(&session_id, Route::Reset, move |change| {
        change.require_revision(request.expected_revision)?;
        change.reset();
        Ok(ResetResponse { session: Some(change.session()) })
    })
    .await
}

pub(crate) async fn fork(call: Call, request: ForkRequest) -> Result<ForkResponse> {
    let session_id = SessionId::parse(&request.session_id)?;
    let last_id = MessageId::parse_optional(&request.message_id)?;
    input::text("title", &request.title, MAX_TITLE_BYTES)?;
    let fork_id =
        SessionId::parse_optional(&request.fork_session_id)?.unwrap_or_else(SessionId::fresh);
    let session = call.store.session(&session_id).await?;
    let copy = Read { at: session.head.clone(), found: copy(&call, &session, last_id).await };
    call.mutate(&session_id, Route::Fork, move |change| {
        let transcript = copy.verify(change, request.expected_revision)?;
        Ok(ForkResponse { session: Some(change.fork(fork_id, request.title, transcript)) })
    })
    .await
}

/// Reads back from the newest row, in pages that grow, so that an undo costs what it hides.
pub(super) async fn survey(
    call: &Call,
    session_id: &SessionId,
    reach: Reach,
) -> Result<Read<Tail>> {
    let mut request = internal::ListMessagesRequest {
        session_id: session_id.into(),
        rows: Rows::Active.into(),
        span: Span::SinceReset.into(),
        newest_first: true,
        limit: 8,
        ..Default::default()
    };
    let (mut survey, mut at) = (Survey::new(reach), None);
    loop {
        let page = call.store.messages(request.clone()).await?;
        // If a later page is of another revision, the commit will find that the first one's is gone.
        let at = at.get_or_insert_with(|| Head::from(page.head)).clone();
        request.after_position = page.messages.last().map(|message| message.position);
        request.limit = request.limit.saturating_mul(8);
        if !(page.messages.into_iter().all(|message| survey.push(message)) && page.more) {
            return Ok(Read { at, found: survey.finish() });
        }
    }
}

/// The active rows up to a message, and up to the end of any tool results that follow it.
async fn copy(call: &Call, session: &Session, last_id: Option<MessageId>) -> Result<Transcript> {
    let max_bytes = call.node.options.limits.import_bytes;
    let mut request = internal::ListMessagesRequest {
        session_id: session.id.to_string(),
        rows: Rows::Active.into(),
        limit: u32::MAX,
        ..Default::default()
    };
    let (mut rows, mut bytes, mut reached) = (Vec::<MessageRecord>::new(), 0, false);
    'pages: loop {
        let page = call.store.messages(request.clone()).await?;
        for row in page.messages {
            if reached && row.role() != Role::Tool {
                break 'pages;
            }
            let is_last = last_id.as_ref().is_some_and(|id| id.as_str() == row.message_id);
            reached |= is_last && row.position > session.reset_after;
            bytes += row.encoded_len();
            rows.push(row);
        }
        if bytes > max_bytes {
            let message =
                format!("the fork would copy over {max_bytes} bytes; raise `limits.import_bytes`");
            return Err(Error::new(Reason::TooLarge, message));
        }
        if !page.more {
            break;
        }
        request.after_position = rows.last().map(|row| row.position);
    }
    if !reached && let Some(last_id) = last_id {
        let message =
            format!("message `{last_id}` is not on display; it may have been undone or reset");
        return Err(Error::new(Reason::MessageNotFound, message));
    }

    let renumber = |position: u64| rows.partition_point(|row| row.position <= position) as u64;
    let last_position = rows.last().map_or(0, |row| row.position);
    let mut compactions = call.store.all_compactions(&session.id).await?;
    compactions.retain(|compaction| compaction.through_position <= last_position);
    for compaction in &mut compactions {
        compaction.through_position = renumber(compaction.through_position);
        compaction.kept_position = compaction.kept_position.map(renumber);
    }
    let marks = session.standing.marks;
    let (reset_after, reviewed_through) =
        (renumber(session.reset_after), renumber(marks.reviewed_through));
    let automatic_after = Some(renumber(marks.automatic_after));
    let as_copy = |mut row: MessageRecord| {
        row.origin_message_id = Some(std::mem::take(&mut row.message_id));
        row.turn_id.clear();
        row
    };
    let messages = rows.into_iter().map(as_copy).collect();
    Ok(Transcript {
        messages,
        compactions,
        reset_after,
        reviewed_through,
        automatic_after,
        ..Transcript::default()
    })
}

#[cfg(test)]
mod tests {
    use afterword_proto::internal::v1::LaunchPolicy;

    use super::*;
    use crate::plan::State;

    #[test]
    fn a_message_that_lands_between_a_read_and_its_write_is_a_conflict() {
        let new = Session::new(SessionId::fresh(), String::new(), LaunchPolicy::default(), 0);
        let before = State::new(new, Vec::new());
        let mut change = Change::new(&before, 0);
        let read = || Read { at: before.head().clone(), found: Ok(()) };
        assert_eq!(read().verify(&change, None), Ok(()));

        change.submit(vec![Part::text("hi")], WhenBusy::Queue, Default::default(), 1).unwrap();
        assert_eq!(read().verify(&change, None).unwrap_err().reason, Reason::RevisionConflict);
    }
}
