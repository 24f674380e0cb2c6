//! One attempt at a run, from its start to the one item that ends it.

use afterword_kit::{Error, Head, ProfileName, Result, SessionId};
use afterword_knowledge::rules::Scene;
use afterword_proto::{
    internal::v1::{Ended, Span, Start, start::Task},
    v1::RunKind,
};

use crate::{
    compaction::{self, Occasion},
    context::Context,
    curation,
    history::History,
    moa,
    model::{Priority, Requester},
    opinion,
    owner::Owner,
    prompt::Room,
    question::Asker,
    review,
    setting::Setting,
    side,
    tools::OutsideTools,
    turn,
    worker::Worker,
};

pub(crate) async fn run(worker: &Worker, start: Start, owner: Owner) {
    let ended = work(worker, start, &owner).await.unwrap_or_else(|error| {
        tracing::warn!(reason = %error.reason, "the attempt failed");
        Ended { error: Some(error.into()), ..Ended::default() }
    });
    owner.end(ended).await;
}

async fn work(worker: &Worker, mut start: Start, owner: &Owner) -> Result<Ended> {
    let session = (ProfileName::parse(&start.profile)?, SessionId::parse(&start.session_id)?);
    let (task, policy) = (start.task.take(), start.policy.take().unwrap_or_default());
    let is_check = matches!(&task, Some(Task::Side(task)) if task.kind() == RunKind::Check);
    let is_review = is_check || matches!(task, Some(Task::Review(_) | Task::Curation(_)));
    let scope = worker.scopes.of(&session.0);
    let name = scope.models.for_reviews().filter(|_| is_review).unwrap_or(&policy.model);
    let model = &*scope.models.get(name).await?;
    let priority = if is_review { Priority::Review } else { Priority::Live };
    let requester = &Requester::new(&scope.models, &worker.store, &session, owner, priority);
    if is_check {
        return opinion::check(owner, Asker { requester, model }).await;
    }
    if let Some(Task::Curation(_)) = task {
        return curation::run(owner, Asker { requester, model }).await;
    }
    let instance_id = &Head::from(start.head.clone()).instance_id;
    let servers = &match &policy.parent {
        Some(parent) => {
            let key = (session.0.clone(), SessionId::parse(&parent.session_id)?);
            worker.scopes.servers_of(&key, &parent.instance_id)
        }
        None => worker.scopes.servers_of(&session, instance_id),
    };
    let setting = Setting {
        worker,
        owner,
        session: &session,
        instance_id,
        policy: &policy,
        is_automatic: matches!(&task, Some(Task::Turn(task)) if task.automatic),
        sampling: start.sampling.as_ref(),
        scope,
        servers,
        requester,
    };
    // A review and an aside are told of tools that they cannot run, so that they share the turns' prefix.
    let outside_tools = &match &task {
        Some(Task::Turn(_)) if policy.tool_set.is_none() && model.options.tools => {
            OutsideTools::freeze(&setting).await?
        }
        Some(Task::Turn(_) | Task::Review(_)) => {
            OutsideTools::frozen(worker, &session, &policy).await?
        }
        Some(Task::Side(task)) if task.kind() == RunKind::Aside => {
            OutsideTools::frozen(worker, &session, &policy).await?
        }
        Some(Task::Compact(_) | Task::Side(_) | Task::Curation(_) | Task::Complete(_)) | None => {
            OutsideTools::default()
        }
    };
    let agent = async || {
        let room = Room::of(&model.options, worker.limits.knowledge_bytes);
        let (agent, basis) = worker
            .agents
            .current(session.clone(), &start, &policy.project, &worker.cores, room)
            .await?;
        Ok::<_, Error>((
            Context::new(setting, outside_tools, model, basis, agent.core),
            agent.history,
        ))
    };
    match task {
        Some(Task::Turn(task)) => {
            let (context, mut history) = agent().await?;
            Box::pin(turn::settle_files(&context)).await?;
            let steps = worker.limits.turn_steps.saturating_sub(task.steps);
            Box::pin(turn::finish_step(&context, &mut history, &task, steps == 0)).await?;
            turn::recollect(&context, &mut history).await?;
            match task.moa {
                true => moa::run(context, history, steps).await,
                false => turn::run(context, history, steps, None).await,
            }
        }
        Some(Task::Compact(task)) => {
            let (context, history) = agent().await?;
            let occasion = Occasion::Asked { focus: &task.focus };
            let compaction = compaction::make(&context, &history, occasion).await?;
            Ok(Ended { compaction, ..Ended::default() })
        }
        Some(Task::Review(task)) => {
            let (context, mut history) = agent().await?;
            // A review reads the originals, also those behind a summary or a reset.
            if !history.is_whole {
                let after = task.after_position.saturating_sub(Scene::ROWS.into());
                history = History { after: Some(after), ..History::default() };
                let head = Head::from(start.head.clone());
                history.read_on(&worker.store, &session, Span::Unspecified, Some(&head)).await?;
            }
            let said =
                Vec::from_iter(history.messages.iter().filter(|row| !row.automatic).cloned());
            review::run(&context, &said, task).await
        }
        // A turn may be moving the session on, so a side run leaves the live agent alone.
        Some(Task::Side(task)) => {
            side::run(
                &Context::read(setting, outside_tools, model, start.knowledge_snapshot).await?,
                task,
            )
            .await
        }
        Some(Task::Complete(task)) => {
            let context =
                Context::read(setting, outside_tools, model, start.knowledge_snapshot).await?;
            Box::pin(side::complete(&context, task)).await
        }
        Some(Task::Curation(_)) | None => {
            Err(Error::invalid("task", "is not one that this worker knows; upgrade the worker"))
        }
    }
}
