//! What one attempt works with, and the one place where a conversation's request is built.

use std::sync::Arc;

use afterword_proto::{internal::v1::LaunchPolicy, v1::Memory};

use crate::{
    Worker,
    conversation::{self, Said},
    history::SessionKey,
    model::{Model, Request},
    owner::Owner,
    prompt,
    tools::Tool,
};

pub(crate) struct Context<'a> {
    pub(crate) worker: &'a Worker,
    pub(crate) owner: &'a Owner,
    pub(crate) session: SessionKey,
    pub(crate) model: &'a Model,
    /// Those that the system prompt is built from.
    pub(crate) memories: Arc<[Memory]>,
    policy: &'a LaunchPolicy,
    system: String,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        worker: &'a Worker,
        owner: &'a Owner,
        session: SessionKey,
        model: &'a Model,
        memories: Arc<[Memory]>,
        policy: &'a LaunchPolicy,
    ) -> Self {
        let system = prompt::system(&policy.instructions, &memories, &model.options);
        Self { worker, owner, session, model, memories, policy, system }
    }

    /// The same agent on another model.
    pub(crate) fn on(&self, model: &'a Model) -> Self {
        let (session, memories) = (self.session.clone(), Arc::clone(&self.memories));
        Self::new(self.worker, self.owner, session, model, memories, self.policy)
    }

    /// Turns, reviews and asides all build their requests here, so they share a prefix.
    pub(crate) fn request<'r>(
        &'r self,
        history: impl IntoIterator<Item = Said<'r>>,
    ) -> Request<'r> {
        Request {
            system: &self.system,
            entries: conversation::repair(history),
            tools: self.tools().map(Tool::definition).collect(),
            schema: None,
        }
    }

    /// The tools that the model is told of.
    pub(crate) fn tools(&self) -> impl Iterator<Item = Tool> {
        let in_policy = |tool: &Tool| self.policy.tools.iter().any(|name| name == tool.name());
        Tool::ALL.iter().copied().filter(move |tool| self.model.options.tools && in_policy(tool))
    }
}
