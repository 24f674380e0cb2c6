//! One attempt at a run, from its start to the one item that ends it.

use afterword_kit::{Error, Head, ProfileName, Result};
use afterword_proto::internal::v1::{Ended, Span, Start, start::Task};

use crate::{
    Worker,
    compaction::{self, Occasion},
    context::Context,
    history::History,
    moa,
    owner::Owner,
    review, side, turn,
};

pub(crate) async fn run(worker: &Worker, start: Start, owner: Owner) {
    let ended = work(worker, start, &owner).await.unwrap_or_else(|error| {
        tracing::warn!(reason = %error.reason, "the attempt failed");
        Ended { error: Some(error.into()), ..Ended::default() }
    });
    owner.end(ended).await;
}

async fn work(worker: &Worker, start: Start, owner: &Owner) -> Result<Ended> {
    let session = (ProfileName::parse(&start.profile)?, start.session_id);
    let (head, snapshot) = (Head::from(start.head), start.knowledge_snapshot);
    let policy = start.policy.unwrap_or_default();
    let model = worker.models.get(&policy.model)?;
    let context = |memories| Context::new(worker, owner, session.clone(), model, memories, &policy);
    let agent = || worker.agents.current(session.clone(), head.clone(), snapshot);

    match start.task {
        Some(Task::Turn(task)) => {
            let agent = agent().await?;
            let context = context(agent.memories);
            match task.moa {
                true => moa::run(&context, agent.history).await,
                false => turn::run(&context, agent.history, None).await,
            }
        }
        Some(Task::Compact(task)) => {
            let agent = agent().await?;
            let occasion = Occasion::Asked { focus: &task.focus };
            let compaction =
                compaction::make(&context(agent.memories), &agent.history, occasion).await?;
            Ok(Ended { compaction, ..Ended::default() })
        }
        Some(Task::Review(task)) => {
            let agent = agent().await?;
            let mut history = agent.history;
            // A review reads the originals, also those behind a summary or a reset.
            if !history.is_whole {
                history = History::default();
                history.read_on(&worker.store, &session, Span::Unspecified, Some(&head)).await?;
            }
            review::run(&context(agent.memories), &history.messages, &task.focus).await
        }
        // A turn may be moving the session on, so a side run leaves the live agent alone.
        Some(Task::Side(task)) => {
            let (_, memories) = worker.store.memories(&session.0, Some(snapshot)).await?;
            side::run(&context(memories.into()), task).await
        }
        None => {
            Err(Error::invalid("task", "is not one that this worker knows; upgrade the worker"))
        }
    }
}
