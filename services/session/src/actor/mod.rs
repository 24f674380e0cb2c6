//! A session's owner: one task that takes one input at a time, and is the session's only writer.
//!
//! Each step plans a change, commits it, and only then adopts it, tells the watchers and answers. If a
//! commit's fate is unknown the actor ends rather than guess, and the next one starts from the store,
//! exactly as after a crash.

mod attempt;
mod draft;
mod feed;
mod judge;
mod progress;
mod registry;

use std::{
    future::{pending, poll_fn},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use afterword_kit::{Error, Head, Reason, Result, RunId, SessionId, now_micros, trace::Cause};
use afterword_proto::{
    internal::v1::{Cut, Permission},
    v1::watch_response::Item,
};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until, timeout_at},
};

use self::{
    attempt::{Attempt, Report},
    draft::Unstored,
    feed::Feed,
};
pub(crate) use self::{
    feed::Subscription,
    registry::{Actors, SessionHandle},
};
use crate::{
    grounding::Grounding,
    lease::Tenure,
    node::Node,
    plan::{Change, State},
    quota::Held,
    receipt::RequestKey,
    route::{Route, moved, shutting_down},
    store::{Claim, ProfileStore},
};

const CHILD_RELEASE: Duration = Duration::from_secs(1);

type Reply<T> = oneshot::Sender<Result<T>>;

/// Plans a mutation, and gives its encoded response.
type Plan = Box<dyn FnOnce(&mut Change) -> Result<Vec<u8>> + Send>;

struct Mutation {
    route: Route,
    key: Option<RequestKey>,
    plan: Plan,
    reply: Reply<(Vec<u8>, Head, Option<Cut>)>,
}

enum Request {
    /// Boxed, since even an empty mailbox has room for 32.
    Mutate(Box<Mutation>, Cause),
    Subscribe(Reply<Subscription>),
    /// Has the session start whatever has become due.
    Wake(Reply<()>),
    /// The session has been erased.
    Evict,
}

impl Request {
    fn refuse(self, error: Error) {
        match self {
            Self::Mutate(mutation, _) => drop(mutation.reply.send(Err(error))),
            Self::Subscribe(reply) => drop(reply.send(Err(error))),
            Self::Wake(reply) => drop(reply.send(Err(error))),
            Self::Evict => {}
        }
    }
}

enum Input {
    Request(Request),
    Report(Report),
    CheckpointDue,
    BeatDue,
    IdleTooLong,
    ShutdownBegan,
    GraceEnded,
}

struct Actor {
    actors: Arc<Actors>,
    node: Arc<Node>,
    store: ProfileStore,
    grounding: Arc<Grounding>,
    state: State,
    feed: Feed,
    /// Dropping an attempt drops its channel, so nothing is ever heard from one that is not current.
    attempts: Vec<Attempt>,
    /// The request that each open run came from, by its id.
    causes: Vec<(RunId, Cause)>,
    /// As many as the session has open.
    runs: Held,
    _place: Held,
    /// The calls that wait for an approval, by id.
    permissions: Vec<(String, oneshot::Sender<Permission>)>,
    unstored: Unstored,
    /// Set while a turn runs.
    beat_at: Option<Instant>,
    /// Set once the node is shutting down. From then on nothing new starts.
    grace_ends_at: Option<Instant>,
    erased: bool,
}

impl Actor {
    /// Claims the session, and takes over whatever its last owner left open.
    async fn load(
        actors: Arc<Actors>,
        store: ProfileStore,
        session_id: &SessionId,
    ) -> Result<(Box<Self>, Tenure)> {
        let node = Arc::clone(actors.node());
        let mut tenure = node.lease.tenure();
        let claimed = match store.claim(session_id, &tenure.node_id).await {
            // It may be this node's own lease that has run out, as after a suspend.
            Err(error) if error.reason == Reason::OwnerMoved => {
                node.renew_lease().await?;
                tenure = node.lease.tenure();
                store.claim(session_id, &tenure.node_id).await?
            }
            claimed => claimed?,
        };
        let (session, open_runs) = match claimed {
            Claim::Granted(session, open_runs) => (session, open_runs),
            Claim::OwnedBy(owner) => {
                let owner = Some(Box::new(owner));
                return Err(Error { owner, ..moved("another node owns this session") });
            }
        };
        let mut place = node.quotas.live_sessions.nothing_yet(store.name());
        if open_runs.is_empty() {
            if let Err(full) = place.grow_to(1) {
                store.release(session_id, &session.head).await?;
                return Err(full);
            }
        } else {
            // Runs that are left open have to end, however full the node is.
            place.set(1);
            tracing::info!(runs = open_runs.len(), "took over a session with open runs");
        }
        let mut runs = node.quotas.runs.nothing_yet(store.name());
        runs.set(open_runs.len());
        let state = State::new(*session, open_runs);
        let mut actor = Box::new(Self {
            grounding: Arc::new(Grounding::new(&store, session_id, &node.readings)),
            actors,
            node,
            store,
            state,
            feed: Feed::default(),
            attempts: Vec::new(),
            causes: Vec::new(),
            runs,
            _place: place,
            permissions: Vec::new(),
            erased: false,
            unstored: Unstored::default(),
            beat_at: None,
            grace_ends_at: None,
        });
        let patience = actor.node.options.patience;
        actor.apply(|change| change.recover(patience)).await?;
        Ok((actor, tenure))
    }

    /// Serves until the session is idle, erased or shut down, or until its state is in doubt.
    async fn run(
        mut self: Box<Self>,
        first: Request,
        mailbox: &mut mpsc::Receiver<Request>,
    ) -> Result<()> {
        let mut input = Input::Request(first);
        loop {
            match input {
                Input::Request(Request::Evict) => return Ok(()),
                // It was posted just before the shutdown began, and must not wait for its end.
                Input::Request(request) if self.grace_ends_at.is_some() => {
                    request.refuse(shutting_down())
                }
                Input::Request(Request::Mutate(mutation, cause)) => {
                    let outcome = cause.scope(self.mutate(*mutation)).await;
                    self.runs.set(self.state.open_runs().count());
                    outcome
                        .or_else(|error| if left_no_trace(&error) { Ok(()) } else { Err(error) })?;
                }
                Input::Request(Request::Subscribe(reply)) => {
                    let _ = reply.send(Ok(self.feed.subscribe(&self.state)));
                }
                Input::Request(Request::Wake(reply)) => {
                    self.apply(|_| {}).await?;
                    let _ = reply.send(Ok(()));
                }
                Input::Report(report) => report.cause.clone().scope(self.on_report(report)).await?,
                Input::CheckpointDue => {
                    let (mut change, streams_until) = (self.change(), self.unstored.take());
                    change.checkpoint();
                    Box::pin(self.write(change, streams_until)).await?;
                }
                Input::BeatDue => {
                    let patience = self.node.options.patience;
                    self.beat_at = None;
                    self.apply(|change| {
                        change.deny_overdue(patience);
                        change.checkpoint();
                    })
                    .await?;
                }
                Input::IdleTooLong if self.feed.is_watched() => {}
                Input::IdleTooLong => {
                    return Box::pin(
                        self.store.release(self.state.session_id(), self.state.head()),
                    )
                    .await;
                }
                Input::ShutdownBegan => {
                    self.grace_ends_at = Some(Instant::now() + self.node.options.shutdown_grace);
                    self.apply(Change::review_gives_way).await?;
                }
                Input::GraceEnded => {
                    let keeps_turn = self.node.hands_turns_on();
                    self.apply(|change| change.give_up(keeps_turn)).await?;
                }
            }
            if self.erased || (self.grace_ends_at.is_some() && self.attempts.is_empty()) {
                return Ok(());
            }
            input = self.next_input(mailbox).await;
        }
    }

    async fn next_input(&mut self, mailbox: &mut mpsc::Receiver<Request>) -> Input {
        let at = |deadline: Option<Instant>| async move {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => pending().await,
            }
        };
        // A child that has ended changes only by its parent's commits, which its actor would not hear of.
        let lingers =
            if self.state.is_child() { CHILD_RELEASE } else { self.node.options.idle_release };
        let idle_at = self.attempts.is_empty().then(|| Instant::now() + lingers);
        let next_beat = || Instant::now() + self.node.options.patience.beat();
        self.beat_at = self.state.turn().map(|_| self.beat_at.unwrap_or_else(next_beat));
        let report = poll_fn(|context| {
            // Taking turns at being asked first keeps one fast stream from starving the others.
            let first = self.attempts.len().min(1);
            self.attempts.rotate_left(first);
            let mut reports = self.attempts.iter_mut().map(|attempt| attempt.poll_report(context));
            reports.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let running = self.grace_ends_at.is_none();
        tokio::select! {
            () = self.node.draining.cancelled(), if running => Input::ShutdownBegan,
            Some(request) = mailbox.recv() => Input::Request(request),
            report = report => Input::Report(report),
            () = at(self.unstored.checkpoint_at()) => Input::CheckpointDue,
            () = at(self.beat_at) => Input::BeatDue,
            () = at(self.grace_ends_at) => Input::GraceEnded,
            () = at(idle_at) => Input::IdleTooLong,
        }
    }

    /// Answers the caller, and returns an error only if the commit failed.
    async fn mutate(&mut self, Mutation { route, key, plan, reply }: Mutation) -> Result<()> {
        let mut change = self.change();
        let response = route
            .admit(self.state.is_busy(), self.state.is_child())
            .and_then(|()| plan(&mut change));
        let response = response
            .and_then(|response| self.runs.grow_to(change.open_run_count()).map(|()| response));
        let committed = match &response {
            Ok(response) => {
                change.set_receipt(key.map(|key| key.receipt(response.clone())));
                self.commit(change).await
            }
            Err(_) => Ok(()),
        };
        let _ = reply.send(
            committed
                .clone()
                .and(response)
                .map(|response| (response, self.state.head().clone(), self.state.cut)),
        );
        committed
    }

    fn change(&self) -> Box<Change> {
        Box::new(Change::new(&self.state, now_micros()))
    }

    fn apply(&mut self, plan: impl FnOnce(&mut Change)) -> impl Future<Output = Result<()>> {
        let mut change = self.change();
        plan(&mut change);
        self.commit(change)
    }

    /// Boxed, so that an idle actor does not hold the room for a commit.
    fn commit(&mut self, change: Box<Change>) -> impl Future<Output = Result<()>> {
        Box::pin(self.write(change, None))
    }

    /// A change that leaves the turn as it is may let its text through meanwhile, up to `streams_until`.
    async fn write(
        &mut self,
        mut change: Box<Change>,
        streams_until: Option<Instant>,
    ) -> Result<()> {
        if self.grace_ends_at.is_none() {
            change.review_if_due(self.node.options.auto_review);
            change.schedule();
        }
        if change.is_empty() {
            return Ok(());
        }
        let events = if self.feed.is_watched() { change.events()? } else { Vec::new() };
        let listed = change.listed();
        let (commit, mut state) = change.into_commit();
        let erases = commit.erase;
        let ended: Vec<_> = commit
            .runs
            .iter()
            .filter(|run| !run.state().is_open())
            .map(|run| (run.kind(), run.state()))
            .collect();
        let landed = {
            let mut landing = pin!(self.store.commit(commit));
            let turn =
                self.attempts.iter_mut().find(|attempt| attempt.is_turn()).zip(streams_until);
            let relay = async {
                let Some((turn, until)) = turn else { return };
                while Instant::now() < until
                    && let Ok(Some(streamed)) = timeout_at(until, turn.next_text()).await
                {
                    self.unstored.show(&streamed, &mut state, &mut self.feed);
                }
            };
            tokio::select! {
                biased;
                landed = &mut landing => landed,
                () = relay => landing.await,
            }
        };
        state.set_knowledge_snapshot(landed?.knowledge_snapshot);
        (self.state, self.erased) = (state, erases);
        self.runs.set(self.state.open_runs().count());
        for (kind, state) in ended {
            metrics::counter!("afterword_runs_ended_total", "kind" => kind.as_str_name(), "state" => state.as_str_name()).increment(1);
        }

        for event in events {
            self.feed.publish(Item::Event(event));
        }
        if !listed.is_empty() {
            self.node.lists.changed(self.store.name(), &listed);
        }
        self.align_attempts();
        self.pass_on_answers();
        Ok(())
    }

    /// Makes the attempts on the workers the ones that the stored state calls for.
    fn align_attempts(&mut self) {
        let Self { actors, store, grounding, state, attempts, causes, .. } = self;
        // A queued run belongs to the trace that queued it, and not to the one whose end lets it start.
        let cause_of = |causes: &[(RunId, Cause)], run_id: &RunId| {
            let known = causes.iter().find(|(id, _)| id == run_id);
            known.map_or_else(Cause::current, |(_, cause)| cause.clone())
        };
        *causes =
            state.open_runs().map(|run| (run.id.clone(), cause_of(causes, &run.id))).collect();

        attempts.retain(|attempt| state.running().any(|run| attempt.is_for(run.life())));
        for run in state.running() {
            if !attempts.iter().any(|attempt| attempt.is_for(run.life())) {
                let cause = cause_of(causes, &run.life().id);
                attempts.push(Attempt::start(actors, store, grounding, state, run, &cause));
            }
        }
        attempts.shrink_to_fit();
    }
}

/// Whether the store refused a commit outright, so that the actor's state is still the stored one.
fn left_no_trace(error: &Error) -> bool {
    matches!(
        error.reason,
        Reason::RequestIdReused | Reason::KnowledgeConflict | Reason::SessionExists
    )
}
