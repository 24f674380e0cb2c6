//! The calls that an owner carries out for its turn: `delegate` and `schedule`. Each is a task beside its attempt's.

use std::sync::Arc;

use afterword_kit::{Error, Reason, Result, RunId, SessionId, now_micros, text::preview};
use afterword_proto::{
    internal::v1::{Child, Errand, ScheduleRecord, attempt_request::Item as Answer, errand::Kind},
    v1::{
        self, Approval, Event, Part, Role, RunState, Schedule, ToolProgress, ToolResult, event,
        watch_response::Item,
    },
};
use serde_json::json;
use tokio::time::sleep;

use super::{Driver, Progress, leash::PAUSE, line::Line};
use crate::{
    actor::{Actors, Subscription},
    present,
    run::Run,
    schedule,
    store::ProfileStore,
};

const PROGRESS_CHARS: usize = 200;

pub(super) struct Errands {
    actors: Arc<Actors>,
    actor: Line,
    store: ProfileStore,
    session_id: SessionId,
}

impl Errands {
    pub(super) fn of(driver: &Driver) -> Self {
        let Driver { actors, actor, store, session_id, .. } = driver;
        Self {
            actors: Arc::clone(actors),
            actor: actor.clone(),
            store: store.clone(),
            session_id: session_id.clone(),
        }
    }

    pub(super) async fn run(self, Errand { call_id, kind }: Errand) -> Result<Answer> {
        let done = match kind {
            Some(Kind::Delegate(task)) => self.delegate(&call_id, task).await,
            Some(Kind::Schedule(wanted)) => self.schedule(&call_id, wanted).await,
            None => Err(Error::invalid("errand", "is of a kind that this release does not know")),
        };
        Ok(Answer::ErrandDone(match done {
            Ok((text, failed)) => ToolResult { call_id, text, failed },
            Err(error)
                if matches!(
                    error.reason,
                    Reason::InvalidField
                        | Reason::TooLarge
                        | Reason::QueueFull
                        | Reason::Overloaded
                ) =>
            {
                ToolResult::refused(call_id, &format!("{}.", error.message))
            }
            Err(error) => return Err(error),
        }))
    }

    async fn delegate(&self, call_id: &str, task: String) -> Result<(String, bool)> {
        let max_bytes = self.actors.node().options.limits.prompt_bytes;
        if task.trim().is_empty() || task.len() > max_bytes {
            return Err(Error::invalid("task", format!("must have from 1 to {max_bytes} bytes")));
        }
        let child = self
            .actor
            .ask(|made| Progress::Delegation { call_id: call_id.to_owned(), task, made })
            .await??;
        let run = self.follow(child).await?;
        let why = match (run.state(), run.error) {
            (RunState::Completed, _) => return Ok((run.text, false)),
            (RunState::Cancelled, _) => "the user cancelled it".to_owned(),
            (_, error) => {
                error.map_or_else(|| "it was interrupted".to_owned(), |error| error.message)
            }
        };
        Ok((
            format!("The subagent did not finish, and may have done a part: {why}.\n{}", run.text)
                .trim_end()
                .to_owned(),
            true,
        ))
    }

    /// Keeps the turn up to date with a child, at whichever node that is, until it has ended. Watching it also starts it.
    async fn follow(&self, child: Child) -> Result<v1::Run> {
        let (session_id, run_id) =
            (SessionId::parse(&child.session_id)?, RunId::parse(&child.run_id)?);
        let session = self.actors.session(self.store.name().clone(), session_id.clone());
        let mut subscription = None;
        loop {
            let found = self.store.run(Some(&session_id), &run_id).await?;
            if let Run::Turn(turn) = &found.run {
                let standing = Box::new(Child { usage: Some(turn.life.usage), ..child.clone() });
                self.actor.tell(Progress::Child(standing, turn.approvals.clone())).await;
            }
            if !found.run.life().state.is_open() {
                return Ok(present::run(found));
            }
            subscription = match subscription {
                Some(subscription) => self.next_event(subscription, &child.call_id).await,
                None => session.subscribe().await.ok(),
            };
            if subscription.is_none() {
                sleep(PAUSE).await;
            }
        }
    }

    /// Waits for a child's next event, and shows what it calls as its own call's progress. `None` if it is cut off.
    async fn next_event(
        &self,
        mut subscription: Subscription,
        call_id: &str,
    ) -> Option<Subscription> {
        loop {
            let item = subscription.next().await?;
            let Item::Event(Event { kind: Some(kind), .. }) = &*item else { continue };
            if let event::Kind::MessageAdded(said) = kind
                && said.role() == Role::Assistant
            {
                let call = said.parts.iter().find_map(Part::as_tool_call);
                let doing = call
                    .map(|call| format!("{} {}", call.name, call.subject().unwrap_or_default()));
                let message = preview(doing.as_ref().unwrap_or(&said.text), PROGRESS_CHARS);
                self.actor
                    .tell(Progress::Tool(ToolProgress {
                        call_id: call_id.to_owned(),
                        message,
                        ..Default::default()
                    }))
                    .await;
            }
            return Some(subscription);
        }
    }

    /// It asks every time, and no answer stands for a later call.
    async fn schedule(&self, call_id: &str, wanted: Schedule) -> Result<(String, bool)> {
        let Schedule { prompt, cron, at, time_zone, .. } = wanted;
        let session = self.store.session(&self.session_id).await?;
        let wanted = Schedule {
            prompt,
            cron,
            at,
            time_zone,
            session_id: session.id.into(),
            ..Schedule::default()
        };
        let plan =
            schedule::Plan::new(self.store.name(), wanted, session.head.instance_id, now_micros())?;
        let when = plan.describe();
        let question = Approval {
            call_id: call_id.to_owned(),
            tool: v1::ToolCall::SCHEDULE.to_owned(),
            arguments: json!({"when": when, "prompt": plan.schedule.prompt}).to_string(),
            ..Approval::default()
        };
        let permission =
            self.actor.ask(|answer| Progress::ApprovalWanted(Box::new(question), answer)).await?;
        if !permission.granted {
            return Ok((format!("Refused: {}", permission.refusal()), true));
        }
        let made_in = Some(plan.instance_id.clone());
        self.store.put_schedule(ScheduleRecord { made_in, ..plan.into_next() }, None).await?;
        self.actors.node().rescheduled.notify_one();
        Ok((
            format!(
                "Scheduled: {when}. The user can change or delete it with `afterword schedules`."
            ),
            false,
        ))
    }
}
