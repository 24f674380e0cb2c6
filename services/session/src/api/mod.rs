//! The operations behind the public API, by feature. Each exists once: RPCs and slash commands both
//! call these functions.

pub(crate) mod admin;
mod attachments;
mod children;
pub(crate) mod commands;
pub(crate) mod completion;
pub(crate) mod curation;
pub(crate) mod export;
pub(crate) mod history;
pub(crate) mod import;
mod input;
pub(crate) mod knowledge;
pub(crate) mod list;
pub(crate) mod messages;
mod paging;
pub(crate) mod profiles;
pub(crate) mod runs;
pub(crate) mod schedules;
pub(crate) mod sessions;
pub(crate) mod statistics;
pub(crate) mod stream;
pub(crate) mod tools;
pub(crate) mod watch;
pub(crate) mod workspace;

use std::sync::Arc;

use afterword_kit::{ProfileName, Reason, RequestId, Result, SessionId, trace::Cause};
use afterword_proto::internal::v1::{MakeRoomRequest, Receipt};
use prost::{Message, Name};

use crate::{
    access::{Access, Need},
    actor::{Actors, SessionHandle},
    node::Node,
    plan::{Catalog, Change},
    receipt::RequestKey,
    route::Route,
    store::{ProfileStore, call},
};

/// One request's view of the node: a single profile, and the request's id if it has one.
#[derive(Clone)]
pub(crate) struct Call {
    node: Arc<Node>,
    actors: Arc<Actors>,
    access: Access,
    store: ProfileStore,
    key: Option<RequestKey>,
}

impl Call {
    /// This is the only place where an empty name means `default`, and no call is made without its permission.
    pub(crate) fn new(
        actors: &Arc<Actors>,
        access: &Access,
        need: Need,
        profile: &str,
    ) -> Result<Self> {
        let name = match profile {
            "" => ProfileName::default_profile(),
            name => ProfileName::parse(name)?,
        };
        access.require(need, &name)?;
        let node = actors.node();
        Ok(Self {
            actors: Arc::clone(actors),
            node: Arc::clone(node),
            access: access.clone(),
            store: node.profile(name),
            key: None,
        })
    }

    pub(crate) fn profile(&self) -> &ProfileName {
        self.store.name()
    }

    /// `request` must have been emptied of its profile and its id, which are not part of what it asks.
    pub(crate) fn with_request_id(mut self, id: String, request: &impl Name) -> Result<Self> {
        self.key = RequestId::parse_optional(&id)?.map(|id| RequestKey::new(id, request));
        Ok(self)
    }

    /// Runs a mutation, unless this request has been answered before.
    pub(crate) async fn once<Q, R, F>(
        &self,
        operation: impl FnOnce(Self, Q) -> F,
        request: Q,
    ) -> Result<R>
    where
        R: Message + Default,
        F: Future<Output = Result<R>>,
    {
        let outcome = operation(self.clone(), request).await;
        match &self.key {
            Some(key) => key.settle(&self.store, outcome).await,
            None => outcome,
        }
    }

    /// For what removes something. Removing is writing too, so on a full disk it may use the store's reserve.
    async fn with_room<R, F>(&self, removal: impl Fn() -> F) -> Result<R>
    where
        F: Future<Output = Result<R>>,
    {
        match removal().await {
            Err(error) if error.reason == Reason::DiskFull => {
                call!(self.node.store, make_room, MakeRoomRequest {})?;
                removal().await
            }
            outcome => outcome,
        }
    }

    async fn models(&self) -> Catalog {
        self.node.workers.models(self.store.name()).await
    }

    fn receipt(&self, response: &impl Message) -> Option<Receipt> {
        self.key.as_ref().map(|key| key.receipt(response.encode_to_vec()))
    }

    fn session(&self, session_id: &SessionId) -> SessionHandle {
        self.actors.session(self.store.name().clone(), session_id.clone())
    }

    async fn mutate<R: Message + Default>(
        &self,
        session_id: &SessionId,
        route: Route,
        plan: impl FnOnce(&mut Change) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        if route.reaches_files() {
            Box::pin(workspace::require_access(self, session_id)).await?;
        }
        self.session(session_id).mutate(route, self.key.clone(), plan).await
    }
}

/// Finishes `work` even if the client hangs up, for a write that others must then be told of.
async fn to_the_end<R: Send + 'static>(
    work: impl Future<Output = Result<R>> + Send + 'static,
) -> Result<R> {
    tokio::spawn(Cause::current().scope(work))
        .await
        .unwrap_or_else(|_| Err(crate::route::shutting_down()))
}
