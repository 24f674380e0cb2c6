//! Starts the turn that answers a question, or joins the one that already does.
//!
//! Each change names the revision that it was planned on. So of two chats that are alike so far, only one can take a session.

use std::collections::HashMap;

use afterword_kit::Reason;
use afterword_proto::v1::*;
use http::StatusCode;

use super::{
    alignment::Step,
    exchange::Stored,
    failure::Failure,
    finder::{Finder, Found, SOURCE},
    labels::Labels,
    question::Question,
    view::View,
};
use crate::caller::Caller;

/// How often a turn is planned, since each change to its session takes a new look.
const MAX_TRIES: usize = 12;

pub(super) struct Turn {
    /// From before it started, or else from when it was joined.
    pub(super) view: View,
    /// Has a state only if an earlier request started it.
    pub(super) run: Run,
}

pub(super) async fn start(
    caller: &Caller,
    labels: &Labels,
    question: &Question,
    session_id: &mut Option<String>,
) -> Result<Turn, Failure> {
    let (finder, mut tries) = (Finder { caller, labels, question }, 0);
    loop {
        tries += 1;
        match Box::pin(attempt(&finder, session_id)).await {
            Err(failure) if is_race(&failure) && tries < MAX_TRIES => {}
            outcome => return outcome,
        }
    }
}

fn is_race(failure: &Failure) -> bool {
    use Reason::{RevisionConflict, SessionBusy, SessionExists};
    matches!(failure.reason, Some(RevisionConflict | SessionBusy | SessionExists))
}

async fn attempt(finder: &Finder<'_>, session_id: &mut Option<String>) -> Result<Turn, Failure> {
    let Finder { caller, labels, question } = *finder;
    let Found { mut view, mut step, is_repeat, is_new } = finder.find().await?;
    let id = session_id.insert(view.session.session_id.clone()).clone();
    if step == Step::Again
        && (is_repeat || view.is_busy())
        && let Some(run) = joinable(finder, &view).await?
    {
        return Ok(Turn { view, run });
    }
    if step == Step::Foreign {
        let message = "the named session holds another conversation; name a new one, or send only the new message";
        return Err(Failure::new(StatusCode::CONFLICT, "history_mismatch", message));
    }
    if view.is_busy() {
        return Err(view.wait_until_idle().await);
    }
    if let Step::Rewrite { hide_from, first, has_prompt } = step {
        let request = ImportSessionRequest {
            profile: labels.profile.clone(),
            session_id: id.clone(),
            append: true,
            unless_forgotten: true,
            expected_revision: Some(view.session.revision),
            rewind_from_message_id: hide_from.unwrap_or_default(),
            messages: dated(question.messages_from(first, !has_prompt), &view.stored),
            ..Default::default()
        };
        (view.session, step) = (finder.import(request).await?, Step::Next);
    }
    let request_id = labels.request_id(&id).filter(|_| !is_repeat).unwrap_or_default();
    let taken = take(finder, step, &view.session, request_id).await;
    // A request that is refused leaves nothing behind.
    if is_new && taken.as_ref().is_err_and(|failure| !is_race(failure)) {
        let (profile, expected_revision) = (labels.profile.clone(), Some(view.session.revision));
        let request = DeleteSessionRequest {
            profile,
            session_id: id,
            expected_revision,
            ..Default::default()
        };
        *session_id = None;
        drop(caller.sessions().delete_session(request).await);
    }
    Ok(Turn { run: Run { run_id: taken?, ..Run::default() }, view })
}

/// A prompt that is imported anew was said when it was first said, or it would outdate what was learned since.
fn dated(mut messages: Vec<Message>, stored: &[Stored]) -> Vec<Message> {
    let dates: HashMap<_, _> =
        stored.iter().map(|turn| (turn.exchange.prompt.text.trim(), turn.said_at)).collect();
    let mut said_at = None;
    for message in &mut messages {
        if message.role() == Role::User {
            said_at = dates.get(Part::joined_text(&message.parts).trim()).copied().flatten();
        }
        message.created_at = said_at;
    }
    messages
}

/// The session's latest turn, if it gives what the question asks for.
async fn joinable(finder: &Finder<'_>, view: &View) -> Result<Option<Run>, Failure> {
    let session = &view.session;
    let Some(mut run) = finder.same_turn(session).await? else { return Ok(None) };
    if run.run_id == session.active_run_id {
        // If it has ended since the view was taken, the watch has the rest.
        run.set_state(RunState::Running);
    } else if view.is_busy() || run.state() != RunState::Completed {
        return Ok(None);
    }
    Ok(Some(run))
}

/// Gives the run's id.
async fn take(
    finder: &Finder<'_>,
    step: Step,
    session: &Session,
    request_id: String,
) -> Result<String, Failure> {
    let Finder { caller, labels, question } = *finder;
    let (profile, session_id, expected_revision) =
        (labels.profile.clone(), session.session_id.clone(), Some(session.revision));
    let (text, attachments) = (question.prompt.text.clone(), question.prompt.attachments.clone());
    // Another frontend's session keeps its own instructions, unless the request has some.
    let instructions = Some(question.all_instructions())
        .filter(|given| !given.is_empty() || session.source == SOURCE);
    let settings = Some(TurnSettings {
        model: question.model.clone(),
        instructions,
        sampling: Some(question.sampling.clone()),
    });
    let mut sessions = caller.sessions();
    Ok(match step {
        Step::Again => {
            let request = RetryRequest {
                profile,
                session_id,
                request_id,
                expected_revision,
                settings,
                keep_files: false,
            };
            sessions.retry(request).await?.into_inner().run_id
        }
        Step::Edit { message_id } => {
            let request = EditTurnRequest {
                profile,
                session_id,
                request_id,
                expected_revision,
                message_id,
                text,
                attachments,
                settings,
                drop_attachments: true,
                ..Default::default()
            };
            sessions.edit_turn(request).await?.into_inner().run_id
        }
        Step::Next | Step::Rewrite { .. } | Step::Foreign => {
            let when_busy = WhenBusy::Reject.into();
            let request = SubmitRequest {
                profile,
                session_id,
                request_id,
                expected_revision,
                text,
                attachments,
                settings,
                when_busy,
                moa: false,
            };
            sessions.submit(request).await?.into_inner().run_id
        }
    })
}
