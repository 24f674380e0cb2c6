//! One supervised actor for each live session, started by the first request that needs it.

use std::{
    collections::{HashMap, hash_map::Entry},
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard},
};

use afterword_kit::{Error, Locked, ProfileName, Reason, Result, SessionId, trace::Cause};
use afterword_proto::internal::v1::SubscribeRequest;
use futures::FutureExt;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{Actor, Mutation, Plan, Reply, Request, Subscription};
use crate::{
    node::Node,
    peers::Repeatable,
    plan::Change,
    receipt::{self, RequestKey},
    route::{Notice, Route, moved, shutting_down},
};

const MAILBOX: usize = 1024;

type Key = (ProfileName, SessionId);

pub(crate) struct Actors {
    node: Arc<Node>,
    /// Requests are posted, and actors retire, only under this lock, so none is posted to a retired one.
    mailboxes: Mutex<HashMap<Key, mpsc::Sender<Request>>>,
    tasks: TaskTracker,
}

impl Actors {
    pub(crate) fn new(node: Arc<Node>) -> Arc<Self> {
        Arc::new(Self { node, mailboxes: Mutex::default(), tasks: TaskTracker::new() })
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.node
    }

    /// Takes no more requests, and waits for every actor to end.
    pub(crate) async fn drain(&self) {
        self.node.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Resolves once `drain` has seen the last actor end.
    pub(crate) async fn drained(&self) {
        self.tasks.wait().await;
    }

    /// Drops what this node holds of a profile that is gone. An actor that misses this stops when its next commit fails.
    pub(crate) fn forget(&self, profile: &ProfileName) {
        for (_, mailbox) in self.mailboxes().iter().filter(|((name, _), _)| name == profile) {
            let _ = mailbox.try_send(Request::Evict);
        }
        self.node.lists.erased(profile);
    }

    fn mailboxes(&self) -> MutexGuard<'_, HashMap<Key, mpsc::Sender<Request>>> {
        self.mailboxes.locked()
    }

    /// The next request; if there is none, the session is no longer live.
    fn next_or_retire(&self, key: &Key, mailbox: &mut mpsc::Receiver<Request>) -> Option<Request> {
        let mut mailboxes = self.mailboxes();
        let request = mailbox.try_recv().ok();
        if request.is_none() {
            mailboxes.remove(key);
            self.node.workers.roster.release(&key.0, &key.1);
        }
        request
    }

    pub(crate) fn session(
        self: &Arc<Self>,
        profile: ProfileName,
        session_id: SessionId,
    ) -> SessionHandle {
        SessionHandle { actors: Arc::clone(self), key: (profile, session_id) }
    }
}

/// Reaches a session's actor, whether or not it has one just now.
pub(crate) struct SessionHandle {
    actors: Arc<Actors>,
    key: Key,
}

impl SessionHandle {
    /// Has the actor admit, plan and commit a mutation, and then tells the agent's worker what its route says.
    /// The response is on disk with it, if `key` is given.
    pub(crate) async fn mutate<R: Message + Default>(
        &self,
        route: Route,
        key: Option<RequestKey>,
        plan: impl FnOnce(&mut Change) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let plan: Plan = Box::new(|change| plan(change).map(|response| response.encode_to_vec()));
        let (response, head, cut) = self
            .ask(|reply| {
                Request::Mutate(Box::new(Mutation { route, key, plan, reply }), Cause::current())
            })
            .await?;
        match route.notice() {
            Notice::None => {}
            Notice::Revise => {
                let (node, (profile, id)) = (Arc::clone(&self.actors.node), self.key.clone());
                let tell =
                    async move { node.workers.revise_agent(&profile, &id, &head, cut).await };
                tokio::spawn(Cause::current().scope(tell.in_current_span()));
            }
            Notice::Drop => self.actors.node.workers.drop_agent(&self.key.0, &self.key.1).await,
            Notice::DropAll => {
                self.actors.node.workers.drop_session(&self.key.0, head.instance_id).await
            }
        }
        receipt::decode(&response)
    }

    /// At whichever node owns the session.
    pub(crate) async fn subscribe(&self) -> Result<Subscription> {
        let request = SubscribeRequest {
            profile: self.key.0.to_string(),
            session_id: self.key.1.to_string(),
        };
        Box::pin(self.actors.node.peers.at_owner(
            request,
            |_| self.subscribe_here(),
            Subscription::remote,
        ))
        .await
    }

    pub(crate) async fn subscribe_here(&self) -> Result<Subscription> {
        self.ask(Request::Subscribe).await
    }

    pub(crate) async fn wake(&self) -> Result<()> {
        self.ask(Request::Wake).await
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.post(request(reply))?;
        answer.await.unwrap_or_else(|_| Err(moved("the session's owner stopped")))
    }

    fn post(&self, request: Request) -> Result<()> {
        let actors = &self.actors;
        let mut mailboxes = actors.mailboxes();
        if actors.node.draining.is_cancelled() {
            return Err(shutting_down());
        }
        let mailbox = match mailboxes.entry(self.key.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let ((profile, id), (sender, mailbox)) = (&self.key, mpsc::channel(MAILBOX));
                actors.node.workers.roster.retain(profile, id);
                let span = tracing::info_span!(parent: None, "session", %profile, id = id.as_str());
                actors.tasks.spawn(
                    supervise(Arc::clone(actors), self.key.clone(), mailbox).instrument(span),
                );
                entry.insert(sender)
            }
        };
        let full = "the session has too many requests waiting; try again shortly";
        mailbox.try_send(request).map_err(|_| Error::new(Reason::Overloaded, full))
    }
}

impl Repeatable for SubscribeRequest {
    fn is_repeatable(&self) -> bool {
        true
    }

    fn make_repeatable(&mut self) {}
}

/// Runs one actor after another while there are requests. A failure, even a panic, ends only that actor;
/// the next request or the reaper starts another, which recovers the session from the store.
async fn supervise(actors: Arc<Actors>, key: Key, mut mailbox: mpsc::Receiver<Request>) {
    let node = &actors.node;
    while let Some(first) = actors.next_or_retire(&key, &mut mailbox) {
        if node.draining.is_cancelled() {
            first.refuse(shutting_down());
            continue;
        }
        let life = async {
            let waiting = mailbox.len();
            match Box::pin(Actor::load(Arc::clone(&actors), node.profile(key.0.clone()), &key.1))
                .await
            {
                Ok((actor, tenure)) => tokio::select! {
                    outcome = actor.run(first, &mut mailbox) => outcome,
                    () = tenure.ended.cancelled() => Err(moved("the node's lease is in doubt")),
                },
                Err(error) => {
                    // The answer holds for those who asked before the store was, and not for later ones.
                    let earlier = std::iter::from_fn(|| mailbox.try_recv().ok()).take(waiting);
                    [first]
                        .into_iter()
                        .chain(earlier)
                        .for_each(|request| request.refuse(error.clone()));
                    Ok(())
                }
            }
        };
        match AssertUnwindSafe(Box::pin(life)).catch_unwind().await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(%error, "the actor stopped"),
            Err(_) => tracing::error!("the actor panicked"),
        }
    }
}
