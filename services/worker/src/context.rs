//! What one attempt works with, and the one place where a conversation's request is built.

use std::{ops::Deref, sync::Arc};

use afterword_kit::Result;
use afterword_proto::v1::WarningKind;

use crate::{
    calendar::Calendar,
    conversation::{self, Said},
    cores::{Basis, Core},
    head::Heads,
    model::{Deltas, Failed, Model, Reply, Request},
    offer::names_in,
    prompt::{self, Room},
    question::Asker,
    setting::Setting,
    tools::{self, OutsideTools, Tool, Toolbox, Use},
};

/// As many as OpenAI takes.
const MAX_TOOLS: usize = 128;

pub(crate) struct Context<'a> {
    setting: Setting<'a>,
    pub(crate) outside_tools: &'a OutsideTools,
    pub(crate) model: &'a Model,
    basis: Basis,
    core: Arc<Core>,
    system: String,
    pub(crate) calendar: Calendar,
}

impl<'a> Deref for Context<'a> {
    type Target = Setting<'a>;

    fn deref(&self) -> &Setting<'a> {
        &self.setting
    }
}

impl<'a> Context<'a> {
    /// `core` is that of `basis`, for this model.
    pub(crate) fn new(
        setting: Setting<'a>,
        outside_tools: &'a OutsideTools,
        model: &'a Model,
        basis: Basis,
        core: Arc<Core>,
    ) -> Self {
        let system = prompt::system(
            setting.policy,
            &outside_tools.instructions,
            &core.lists,
            &model.options,
        );
        Self {
            setting,
            outside_tools,
            model,
            calendar: Calendar::of(&basis.zone),
            basis,
            core,
            system,
        }
    }

    /// With the knowledge of a snapshot, less what has been withdrawn by now.
    pub(crate) async fn read(
        setting: Setting<'a>,
        outside_tools: &'a OutsideTools,
        model: &'a Model,
        snapshot: u64,
    ) -> Result<Self> {
        let (stamp, zone) = setting.knowledge().stamp().await?;
        let basis = Basis {
            snapshot: snapshot.min(stamp.revision),
            stamp,
            zone,
            project: setting.policy.project.clone(),
        };
        Self::on_basis(setting, outside_tools, model, basis).await
    }

    /// The same agent on another model.
    pub(crate) async fn on(&self, model: &'a Model) -> Result<Self> {
        Self::on_basis(self.setting, self.outside_tools, model, self.basis.clone()).await
    }

    /// The same agent with the knowledge of another snapshot.
    pub(crate) async fn at(&self, snapshot: u64) -> Result<Self> {
        Self::read(self.setting, self.outside_tools, self.model, snapshot).await
    }

    async fn on_basis(
        setting: Setting<'a>,
        outside_tools: &'a OutsideTools,
        model: &'a Model,
        basis: Basis,
    ) -> Result<Self> {
        let room = Room::of(&model.options, setting.worker.limits.knowledge_bytes);
        let core = setting.worker.cores.get(&setting.session.0, &basis, room).await?;
        Ok(Self::new(setting, outside_tools, model, basis, core))
    }

    /// The revision of the knowledge that the system prompt has.
    pub(crate) fn snapshot(&self) -> u64 {
        self.basis.snapshot
    }

    pub(crate) fn basis(&self) -> &Basis {
        &self.basis
    }

    pub(crate) fn core(&self) -> &Core {
        &self.core
    }

    pub(crate) fn room(&self) -> Room {
        Room::of(&self.model.options, self.worker.limits.knowledge_bytes)
    }

    pub(crate) fn asker(&self) -> Asker<'a> {
        Asker { requester: self.setting.requester, model: self.model }
    }

    pub(crate) fn toolbox(&self, usage: Use) -> Toolbox<'a> {
        let offered = tools::offered(self.setting, &self.model.options);
        let may_run =
            |tool: &&Tool| tool.runs_in.contains(&usage) && !(self.is_automatic && tool.needs_user);
        let runnable = offered.filter(may_run).collect();
        Toolbox::new(self.setting, self.asker(), runnable, self.snapshot(), self.calendar.clone())
    }

    pub(crate) async fn complete(
        &self,
        request: &Request<'_>,
        deltas: Deltas,
    ) -> Result<Reply, Failed> {
        self.requester.complete(self.model, request, deltas).await
    }

    /// A reply for the client, by the sampling that it asked for.
    pub(crate) async fn answer(&self, request: Request<'_>) -> Result<Reply, Failed> {
        self.complete(&Request { sampling: self.sampling, ..request }, Deltas::Forward).await
    }

    /// As `Reply::require_finished`, but a limit that the client has set is no failure.
    pub(crate) async fn require_answered(&self, reply: &Reply) -> Result<()> {
        match self.sampling.and_then(|asked| asked.max_output_tokens) {
            Some(_) if reply.is_at_limit() => {
                self.owner
                    .warn(WarningKind::TokenLimit, "The reply ends at its token limit.".to_owned())
                    .await
            }
            _ => reply.require_finished(),
        }
    }

    /// Turns, reviews and asides all build their requests here, so they share a prefix.
    pub(crate) fn request<'r>(
        &'r self,
        history: impl IntoIterator<Item = Said<'r>>,
    ) -> Request<'r> {
        let model = &self.model.options;
        let mut heads = Heads::new(&self.calendar, model.tools);
        let mut entries = conversation::repair(history, |prompt, text| {
            [heads.next(prompt), self.unlisted_skills_in(text).filter(|_| !prompt.is_automatic)]
                .into_iter()
                .flatten()
                .reduce(|head, skills| format!("{head}\n\n{skills}"))
        });
        for step in entries.iter_mut().flat_map(|entry| entry.steps_mut()) {
            step.is_whole = tools::named(&step.call.name).is_some_and(|tool| tool.answers_whole);
        }
        let mut tools: Vec<_> =
            tools::offered(self.setting, model).map(|tool| &tool.definition).collect();
        let built_in = tools.len();
        tools.extend(
            self.outside_tools.definitions().filter(|_| model.tools).take(MAX_TOOLS - built_in),
        );
        Request {
            system: &self.system,
            entries,
            outside_tools: tools.len() - built_in,
            tools,
            ..Request::default()
        }
    }

    fn unlisted_skills_in(&self, message: &str) -> Option<String> {
        let names = self.core.has_unlisted_skills().then(|| names_in(message))?;
        prompt::named_skills(
            names.iter().filter_map(|name| self.core.unlisted_skill(name)),
            &self.model.options,
        )
    }
}
