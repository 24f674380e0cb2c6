//! One attempt at a run, from its start to the one item that ends it.

use afterword_kit::{Error, ProfileName, Result};
use afterword_proto::{
    internal::v1::{Ended, LaunchPolicy, Start, start::Task},
    v1::Memory,
};

use crate::{
    Worker,
    agent::Agent,
    conversation::{self, Said},
    memory_tool,
    model::{Model, Request},
    owner::Owner,
    prompt, review, turn,
};

/// Everything that a model request is a function of.
pub(crate) struct Context<'a> {
    pub(crate) model: &'a Model,
    pub(crate) agent: Agent,
    policy: LaunchPolicy,
    system: String,
}

impl Context<'_> {
    /// The request for a history. Turns and reviews both build theirs here, so they share a prefix.
    pub(crate) fn request<'a>(
        &'a self,
        history: impl IntoIterator<Item = Said<'a>>,
    ) -> Request<'a> {
        let offered = self.offers(memory_tool::NAME).then(memory_tool::definition);
        Request {
            system: &self.system,
            entries: conversation::repair(history),
            tools: offered.into_iter().collect(),
            schema: None,
        }
    }

    /// Whether the model is told of a tool, and so whether a call to it is dispatched.
    pub(crate) fn offers(&self, tool: &str) -> bool {
        self.model.options.tools && self.policy.tools.iter().any(|name| name == tool)
    }

    /// The memories that the system prompt was built from.
    pub(crate) fn memories(&self) -> &[Memory] {
        &self.agent.memories
    }
}

pub(crate) async fn run(worker: &Worker, start: Start, mut owner: Owner) {
    let ended = work(worker, start, &mut owner).await.unwrap_or_else(|error| {
        tracing::warn!(reason = %error.reason, "the attempt failed");
        Ended { error: Some(error.into()), ..Ended::default() }
    });
    owner.end(ended).await;
}

async fn work(worker: &Worker, start: Start, owner: &mut Owner) -> Result<Ended> {
    let profile = ProfileName::parse(&start.profile)?;
    let policy = start.policy.unwrap_or_default();
    let model = worker.models.get(&policy.model)?;
    let key = (profile.clone(), start.session_id);
    let agent = worker.agents.current(key, start.head.into(), start.knowledge_snapshot).await?;
    let system = prompt::system(&policy.instructions, &agent.memories, &model.options);
    let context = Context { model, agent, policy, system };

    match start.task {
        Some(Task::Turn(_)) => turn::run(&context, owner, worker.turn_steps).await,
        Some(Task::Review(task)) => {
            let (_, known) = worker.store.memories(&profile, None).await?;
            review::run(&context, owner, &task.focus, &known, worker.review_steps).await
        }
        None => {
            Err(Error::invalid("task", "is not one that this worker knows; upgrade the worker"))
        }
    }
}
